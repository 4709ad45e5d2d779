/* Programs and kernels: captured and counted, and otherwise PoCL's. */
#include "state.h"

static cl_program from_source(cl_context context, cl_uint count, const char **sources, const size_t *lengths,
                              cl_int *result) {
    return hand_out(pocl.clCreateProgramWithSource(context, count, sources, lengths, result));
}

static cl_program from_binaries(cl_context context, cl_uint count, const cl_device_id *ids, const size_t *lengths,
                                const unsigned char **binaries, cl_int *statuses, cl_int *result) {
    return hand_out(pocl.clCreateProgramWithBinary(context, count, ids, lengths, binaries, statuses, result));
}

static cl_program from_built_ins(cl_context context, cl_uint count, const cl_device_id *ids, const char *names,
                                 cl_int *result) {
    return hand_out(pocl.clCreateProgramWithBuiltInKernels(context, count, ids, names, result));
}

static cl_program from_il(cl_context context, const void *il, size_t bytes, cl_int *result) {
    if (!pocl.clCreateProgramWithIL)
        return refuse(CL_INVALID_OPERATION, result);
    return hand_out(pocl.clCreateProgramWithIL(context, il, bytes, result));
}

static cl_program link_program(cl_context context, cl_uint id_count, const cl_device_id *ids, const char *options,
                               cl_uint count, const cl_program *inputs, void(CL_CALLBACK *notify)(cl_program, void *),
                               void *user, cl_int *result) {
    return hand_out(pocl.clLinkProgram(context, id_count, ids, options, count, inputs, notify, user, result));
}

static cl_int retain_program(cl_program program) {
    return pocl.clRetainProgram(hand_out(program));
}

static cl_int release_program(cl_program program) {
    tallies.live_objects--;
    return pocl.clReleaseProgram(program);
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *result) {
    return hand_out(pocl.clCreateKernel(program, name, result));
}

static cl_int create_kernels(cl_program program, cl_uint room, cl_kernel *kernels, cl_uint *count) {
    cl_uint made = 0;
    cl_int code = pocl.clCreateKernelsInProgram(program, room, kernels, &made);
    for (cl_uint i = 0; code == CL_SUCCESS && kernels && i < made; i++)
        hand_out(kernels[i]);
    if (count)
        *count = made;
    return code;
}

static cl_kernel clone_kernel(cl_kernel kernel, cl_int *result) {
    return pocl.clCloneKernel ? hand_out(pocl.clCloneKernel(kernel, result)) : refuse(CL_INVALID_OPERATION, result);
}

static cl_int retain_kernel(cl_kernel kernel) {
    return pocl.clRetainKernel(hand_out(kernel));
}

static cl_int release_kernel(cl_kernel kernel) {
    tallies.live_objects--;
    return pocl.clReleaseKernel(kernel);
}

void install_programs(void) {
    table.clCreateProgramWithSource = from_source;
    table.clCreateProgramWithBinary = from_binaries;
    table.clCreateProgramWithBuiltInKernels = from_built_ins;
    table.clCreateProgramWithIL = from_il;
    table.clLinkProgram = link_program;
    table.clRetainProgram = retain_program;
    table.clReleaseProgram = release_program;
    table.clCreateKernel = create_kernel;
    table.clCreateKernelsInProgram = create_kernels;
    table.clCloneKernel = clone_kernel;
    table.clRetainKernel = retain_kernel;
    table.clReleaseKernel = release_kernel;
}
