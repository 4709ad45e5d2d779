#include "measure/kernels.h"

#include "measure/random_data.h"

#define VECTOR_BYTES 16

static const char *const kernel_names[FY_KERNELS] = {"add_one", "search", "stamp"};

static const char source[] =
    "kernel void add_one(global const uint4 *restrict in, global uint4 *restrict out, uint unused) {\n"
    "    out[get_global_id(0)] = in[get_global_id(0)] + 1u;\n"
    "}\n"
    "kernel void search(global const uint4 *restrict in, global uint *restrict found, uint wanted) {\n"
    "    uint4 v = in[get_global_id(0)];\n"
    "    if ((v.x == wanted) & ((v.y | v.z | v.w) != 0u)) *found = wanted;\n"
    "}\n"
    "kernel void stamp(global uint4 *restrict out, global uint *unused, uint number) {\n"
    "    out[get_global_id(0)] = (uint4)(((uint)get_global_id(0) + number) * 2654435761u);\n"
    "}\n";

static ferry_status create_kernel(struct fy_kernels *kernels, const char *name, cl_kernel *kernel, ferry_error *err) {
    const ferry_device *dev = kernels->dev;
    cl_int code;
    size_t most = 1;
    *kernel = dev->cl->clCreateKernel(kernels->program, name, &code);
    if (code == CL_SUCCESS)
        code = dev->cl->clGetKernelWorkGroupInfo(*kernel, dev->caps.id, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most,
                                                 NULL);
    while (kernels->group_size > most)
        kernels->group_size /= 2;
    return fy_cl(code, "create a kernel", err);
}

ferry_status fy_kernels_open(ferry_device *dev, struct fy_kernels *kernels, ferry_error *err) {
    /* One group size for all launches, because PoCL compiles a kernel anew for each. */
    *kernels = (struct fy_kernels){.dev = dev, .group_size = FY_SIZE_STEP / VECTOR_BYTES};
    cl_int code;
    kernels->program = dev->cl->clCreateProgramWithSource(dev->context, 1, (const char *[]){source}, NULL, &code);
    if (code == CL_SUCCESS)
        code = dev->cl->clBuildProgram(kernels->program, 1, &dev->caps.id, "", NULL, NULL);
    FY_TRY(fy_cl(code, "build the measuring kernels", err));
    for (size_t set = 0; set < FY_COUNT(kernels->kernels); set++)
        for (size_t i = 0; i < FY_KERNELS; i++)
            FY_TRY(create_kernel(kernels, kernel_names[i], &kernels->kernels[set][i], err));
    kernels->result.mem = dev->cl->clCreateBuffer(dev->context, CL_MEM_READ_WRITE, FY_SIZE_STEP, NULL, &code);
    return fy_cl(code, "create a buffer", err);
}

void fy_kernels_close(struct fy_kernels *kernels) {
    const cl_icd_dispatch *cl = kernels->dev->cl;
    for (size_t set = 0; set < FY_COUNT(kernels->kernels); set++)
        for (size_t i = 0; i < FY_KERNELS; i++)
            if (kernels->kernels[set][i])
                cl->clReleaseKernel(kernels->kernels[set][i]);
    if (kernels->result.mem)
        cl->clReleaseMemObject(kernels->result.mem);
    if (kernels->program)
        cl->clReleaseProgram(kernels->program);
}

static ferry_status set_argument(const ferry_device *dev, cl_kernel kernel, cl_uint index, struct fy_kernel_arg arg,
                                 ferry_error *err) {
    return fy_cl(arg.svm ? dev->cl->clSetKernelArgSVMPointer(kernel, index, arg.svm)
                         : dev->cl->clSetKernelArg(kernel, index, sizeof(cl_mem), &arg.mem),
                 "set a kernel argument", err);
}

ferry_status fy_kernels_launch(struct fy_kernels *kernels, enum fy_kernel kernel, struct fy_kernel_arg first,
                               struct fy_kernel_arg second, uint32_t number, size_t bytes, ferry_error *err) {
    const ferry_device *dev = kernels->dev;
    cl_kernel chosen = kernels->kernels[first.svm != NULL][kernel];
    size_t items = bytes / VECTOR_BYTES;
    FY_TRY(set_argument(dev, chosen, 0, first, err));
    FY_TRY(set_argument(dev, chosen, 1, second, err));
    FY_TRY(fy_cl(dev->cl->clSetKernelArg(chosen, 2, sizeof number, &number), "set a kernel argument", err));
    return fy_cl(
        dev->cl->clEnqueueNDRangeKernel(dev->queue, chosen, 1, NULL, &items, &kernels->group_size, 0, NULL, NULL),
        "launch a kernel", err);
}

ferry_status fy_launch_add_one(struct fy_kernels *kernels, cl_mem in, cl_mem out, size_t bytes, ferry_error *err) {
    return fy_kernels_launch(kernels, FY_ADD_ONE, (struct fy_kernel_arg){.mem = in}, (struct fy_kernel_arg){.mem = out},
                             0, bytes, err);
}

void fy_kernels_unbind(struct fy_kernels *kernels) {
    for (size_t i = 0; i < FY_KERNELS; i++)
        for (cl_uint index = 0; index < 2; index++)
            set_argument(kernels->dev, kernels->kernels[0][i], index, kernels->result, NULL);
}

ferry_status fy_plain_write(const ferry_device *dev, cl_mem mem, const void *from, size_t bytes, bool blocks,
                            ferry_error *err) {
    return fy_cl(dev->cl->clEnqueueWriteBuffer(dev->queue, mem, blocks, 0, bytes, from, 0, NULL, NULL),
                 "write to the device", err);
}

ferry_status fy_plain_read(const ferry_device *dev, cl_mem mem, void *to, size_t bytes, ferry_error *err) {
    return fy_cl(dev->cl->clEnqueueReadBuffer(dev->queue, mem, CL_TRUE, 0, bytes, to, 0, NULL, NULL),
                 "read from the device", err);
}

ferry_status fy_run_checked(void *context, double *seconds, ferry_error *err) {
    const struct fy_checked_work *work = context;
    uint32_t seed = ++work->kernels->seed;
    fy_random_data_fill(work->in, work->bytes, seed);
    double began = fy_seconds();
    FY_TRY(work->run(work, err));
    *seconds = fy_seconds() - began;
    return fy_random_data_check(work->out, work->bytes, seed, work->added, work->name, err);
}
