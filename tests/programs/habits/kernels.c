/* The kernels, which differ in what they declare. All take their first row last. */
#include "habits.h"

#include <pthread.h>

static const char source[] =
    "#define AT (get_global_id(1) + first) * get_global_size(0) + get_global_id(0)\n"
    "#define IN global const uint *restrict\n"
    "#define ANY global uint *\n"
    "kernel void step_once(IN in, ANY restrict out, uint first) { out[AT] = in[AT] + 1; }\n"
    "kernel void bump(ANY data, uint first) { data[AT]++; }\n"
    "kernel void without_const(ANY in, ANY out, uint first) { out[AT] = in[AT] + 1; }\n"
    "kernel void without_restrict(global const uint *in, ANY out, uint first) { out[AT] = in[AT] + 1; }\n"
    "kernel void maybe_in_place(global const uint *in, ANY out, uint first) { out[AT] = in[AT] + 1; }\n"
    "kernel void with_scratch(IN in, ANY scratch, ANY out, uint first) { out[AT] = scratch[AT] = in[AT] + 1; }\n"
    "kernel void subtract(ANY a, ANY b, ANY out, uint first) { out[AT] = a[AT] - b[AT]; }\n"
    "#ifdef __IMAGE_SUPPORT__\n"
    "kernel void step_image(read_only image2d_t in, write_only image2d_t out, uint first) {\n"
    "    int2 at = (int2)(get_global_id(0), get_global_id(1) + first);\n"
    "    write_imageui(out, at, (read_imageui(in, at) + 1) & 255);\n"
    "}\n"
    "#endif\n";

static cl_kernel create(const char *name) {
    static cl_program program;
    cl_int code;
    if (!program) {
        program = clCreateProgramWithSource(context, 1, (const char *[]){source}, NULL, &code);
        OK(code);
        OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    }
    /* OpenCL C has a `step` of its own. */
    if (!strcmp(name, "step"))
        name = form == IMAGE ? "step_image" : "step_once";
    cl_kernel kernel = clCreateKernel(program, name, &code);
    OK(code);
    return kernel;
}

cl_kernel new_step_kernel(void) {
    return create("step");
}

static cl_kernel find(const char *name) {
    static struct entry {
        const char *name;
        cl_kernel kernel;
    } made[16];
    struct entry *entry = made;
    while (entry->name && strcmp(entry->name, name) != 0)
        entry++;
    if (!entry->name)
        *entry = (struct entry){name, create(name)};
    return entry->kernel;
}

void start(const char *name, const struct array *arrays, size_t count, struct how how) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const size_t items[2] = {ROW_BYTES / sizeof(cl_uint), how.rows ? how.rows : arrays->rows};
    pthread_mutex_lock(&lock);
    cl_kernel kernel = find(name);
    for (cl_uint i = 0; i < count; i++)
        if (arrays[i].svm)
            OK(clSetKernelArgSVMPointer(kernel, i, arrays[i].svm));
        else
            OK(clSetKernelArg(kernel, i, sizeof(cl_mem), &arrays[i].mem));
    OK(clSetKernelArg(kernel, (cl_uint)count, sizeof(cl_uint), &(cl_uint){(cl_uint)how.first}));
    OK(clEnqueueNDRangeKernel(lane(how.lane), kernel, 2, NULL, items, (size_t[]){64, 1}, WAITS_OF(how)));
    pthread_mutex_unlock(&lock);
}
