#include "measure/kernels.h"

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
    cl_int code;
    *kernel = kernels->dev->cl->clCreateKernel(kernels->program, name, &code);
    size_t most = 1;
    if (code == CL_SUCCESS)
        code = kernels->dev->cl->clGetKernelWorkGroupInfo(*kernel, kernels->dev->caps.id, CL_KERNEL_WORK_GROUP_SIZE,
                                                          sizeof most, &most, NULL);
    while (kernels->group_size > most)
        kernels->group_size /= 2;
    return fy_cl(code, "create a kernel", err);
}

static ferry_status build(struct fy_kernels *kernels, ferry_error *err) {
    const ferry_device *dev = kernels->dev;
    cl_int code;
    kernels->program =
        kernels->dev->cl->clCreateProgramWithSource(dev->context, 1, (const char *[]){source}, NULL, &code);
    if (code == CL_SUCCESS)
        code = kernels->dev->cl->clBuildProgram(kernels->program, 1, &dev->caps.id, "", NULL, NULL);
    FY_TRY(fy_cl(code, "build the measuring kernels", err));
    for (size_t set = 0; set < FY_COUNT(kernels->kernels); set++)
        for (size_t i = 0; i < FY_KERNELS; i++)
            FY_TRY(create_kernel(kernels, kernel_names[i], &kernels->kernels[set][i], err));
    kernels->witness = kernels->dev->cl->clCreateBuffer(dev->context, CL_MEM_READ_WRITE, FY_SIZE_STEP, NULL, &code);
    return fy_cl(code, "create a buffer", err);
}

ferry_status fy_kernels_open(ferry_device *dev, struct fy_kernels *kernels, ferry_error *err) {
    /* One group size for all launches, because PoCL compiles a kernel anew for each. */
    *kernels = (struct fy_kernels){.dev = dev, .group_size = FY_SIZE_STEP / VECTOR_BYTES};
    ferry_status status = build(kernels, err);
    if (status != FERRY_OK)
        fy_kernels_close(kernels);
    return status;
}

void fy_kernels_close(struct fy_kernels *kernels) {
    for (size_t set = 0; set < FY_COUNT(kernels->kernels); set++)
        for (size_t i = 0; i < FY_KERNELS; i++)
            if (kernels->kernels[set][i])
                kernels->dev->cl->clReleaseKernel(kernels->kernels[set][i]);
    if (kernels->witness)
        kernels->dev->cl->clReleaseMemObject(kernels->witness);
    if (kernels->program)
        kernels->dev->cl->clReleaseProgram(kernels->program);
    *kernels = (struct fy_kernels){0};
}

static ferry_status set_operand(const struct fy_kernels *kernels, cl_kernel kernel, cl_uint index,
                                struct fy_operand operand, ferry_error *err) {
    return fy_cl(operand.svm ? kernels->dev->cl->clSetKernelArgSVMPointer(kernel, index, operand.svm)
                             : kernels->dev->cl->clSetKernelArg(kernel, index, sizeof(cl_mem), &operand.mem),
                 "set a kernel argument", err);
}

ferry_status fy_kernels_launch(struct fy_kernels *kernels, enum fy_kernel kernel, struct fy_operand first,
                               struct fy_operand second, uint32_t number, size_t bytes, ferry_error *err) {
    cl_kernel chosen = kernels->kernels[first.svm != NULL][kernel];
    size_t items = bytes / VECTOR_BYTES;
    FY_TRY(set_operand(kernels, chosen, 0, first, err));
    FY_TRY(set_operand(kernels, chosen, 1, second, err));
    FY_TRY(fy_cl(kernels->dev->cl->clSetKernelArg(chosen, 2, sizeof number, &number), "set a kernel argument", err));
    return fy_cl(kernels->dev->cl->clEnqueueNDRangeKernel(kernels->dev->queue, chosen, 1, NULL, &items,
                                                          &kernels->group_size, 0, NULL, NULL),
                 "launch a kernel", err);
}

void fy_kernels_drop_arguments(struct fy_kernels *kernels) {
    for (size_t i = 0; i < FY_KERNELS; i++)
        for (cl_uint index = 0; index < 2; index++)
            set_operand(kernels, kernels->kernels[0][i], index, (struct fy_operand){.mem = kernels->witness}, NULL);
}

ferry_status fy_kernels_read_witness(struct fy_kernels *kernels, void *to, size_t bytes, ferry_error *err) {
    return fy_cl(kernels->dev->cl->clEnqueueReadBuffer(kernels->dev->queue, kernels->witness, CL_TRUE, 0, bytes, to, 0,
                                                       NULL, NULL),
                 "read from the device", err);
}
