#include "probe/rig.h"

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

static ferry_status create_kernel(struct fy_rig *rig, const char *name, cl_kernel *kernel, ferry_error *err) {
    cl_int code;
    *kernel = rig->dev->cl->clCreateKernel(rig->program, name, &code);
    size_t most = 1;
    if (code == CL_SUCCESS)
        code = rig->dev->cl->clGetKernelWorkGroupInfo(*kernel, rig->dev->caps.id, CL_KERNEL_WORK_GROUP_SIZE,
                                                      sizeof most, &most, NULL);
    while (rig->group_size > most)
        rig->group_size /= 2;
    return fy_cl(code, "create a kernel", err);
}

static ferry_status build(struct fy_rig *rig, ferry_error *err) {
    const ferry_device *dev = rig->dev;
    cl_int code;
    rig->program = rig->dev->cl->clCreateProgramWithSource(dev->context, 1, (const char *[]){source}, NULL, &code);
    if (code == CL_SUCCESS)
        code = rig->dev->cl->clBuildProgram(rig->program, 1, &dev->caps.id, "", NULL, NULL);
    FY_TRY(fy_cl(code, "build the measuring kernels", err));
    for (size_t set = 0; set < FY_COUNT(rig->kernels); set++)
        for (size_t i = 0; i < FY_KERNELS; i++)
            FY_TRY(create_kernel(rig, kernel_names[i], &rig->kernels[set][i], err));
    rig->witness = rig->dev->cl->clCreateBuffer(dev->context, CL_MEM_READ_WRITE, FY_SIZE_STEP, NULL, &code);
    return fy_cl(code, "create a buffer", err);
}

ferry_status fy_rig_open(ferry_device *dev, struct fy_rig *rig, ferry_error *err) {
    /* One group size for all launches, because PoCL compiles a kernel anew for each. */
    *rig = (struct fy_rig){.dev = dev, .group_size = FY_SIZE_STEP / VECTOR_BYTES};
    ferry_status status = build(rig, err);
    if (status != FERRY_OK)
        fy_rig_close(rig);
    return status;
}

void fy_rig_close(struct fy_rig *rig) {
    for (size_t set = 0; set < FY_COUNT(rig->kernels); set++)
        for (size_t i = 0; i < FY_KERNELS; i++)
            if (rig->kernels[set][i])
                rig->dev->cl->clReleaseKernel(rig->kernels[set][i]);
    if (rig->witness)
        rig->dev->cl->clReleaseMemObject(rig->witness);
    if (rig->program)
        rig->dev->cl->clReleaseProgram(rig->program);
    *rig = (struct fy_rig){0};
}

static ferry_status set_operand(const struct fy_rig *rig, cl_kernel kernel, cl_uint index, struct fy_operand operand,
                                ferry_error *err) {
    return fy_cl(operand.svm ? rig->dev->cl->clSetKernelArgSVMPointer(kernel, index, operand.svm)
                             : rig->dev->cl->clSetKernelArg(kernel, index, sizeof(cl_mem), &operand.mem),
                 "set a kernel argument", err);
}

ferry_status fy_rig_launch(struct fy_rig *rig, enum fy_kernel kernel, struct fy_operand first, struct fy_operand second,
                           uint32_t number, size_t bytes, ferry_error *err) {
    cl_kernel chosen = rig->kernels[first.svm != NULL][kernel];
    size_t items = bytes / VECTOR_BYTES;
    FY_TRY(set_operand(rig, chosen, 0, first, err));
    FY_TRY(set_operand(rig, chosen, 1, second, err));
    FY_TRY(fy_cl(rig->dev->cl->clSetKernelArg(chosen, 2, sizeof number, &number), "set a kernel argument", err));
    return fy_cl(
        rig->dev->cl->clEnqueueNDRangeKernel(rig->dev->queue, chosen, 1, NULL, &items, &rig->group_size, 0, NULL, NULL),
        "launch a kernel", err);
}

void fy_rig_drop_arguments(struct fy_rig *rig) {
    for (size_t i = 0; i < FY_KERNELS; i++)
        for (cl_uint index = 0; index < 2; index++)
            set_operand(rig, rig->kernels[0][i], index, (struct fy_operand){.mem = rig->witness}, NULL);
}

ferry_status fy_rig_read_witness(struct fy_rig *rig, void *to, size_t bytes, ferry_error *err) {
    return fy_cl(rig->dev->cl->clEnqueueReadBuffer(rig->dev->queue, rig->witness, CL_TRUE, 0, bytes, to, 0, NULL, NULL),
                 "read from the device", err);
}
