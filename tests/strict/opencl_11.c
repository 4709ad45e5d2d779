/* In a model of OpenCL 1.1, every later call, flag and build option is a violation, and fails. */
#include "state.h"

#include <string.h>

static cl_icd_dispatch inner;

#define LATER_MEM_FLAGS (CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS)

static cl_int refuse_call(void) {
    violation("a call is newer than OpenCL 1.1");
    return CL_INVALID_OPERATION;
}

static void *refuse_object(void) {
    refuse_call();
    return NULL;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *result) {
    if (!(flags & LATER_MEM_FLAGS))
        return inner.clCreateBuffer(context, flags, bytes, host, result);
    violation("a flag is newer than OpenCL 1.1");
    return refuse(CL_INVALID_VALUE, result);
}

static void *map_buffer(cl_command_queue queue, cl_mem mem, cl_bool blocks, cl_map_flags flags, size_t offset,
                        size_t bytes, WAITS, cl_int *result) {
    if (!(flags & CL_MAP_WRITE_INVALIDATE_REGION))
        return inner.clEnqueueMapBuffer(queue, mem, blocks, flags, offset, bytes, wait_count, wait_list, event, result);
    violation("a flag is newer than OpenCL 1.1");
    return refuse(CL_INVALID_VALUE, result);
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
                    void(CL_CALLBACK *notify)(cl_program, void *), void *user) {
    if (!options || !strstr(options, "-cl-kernel-arg-info"))
        return inner.clBuildProgram(program, count, ids, options, notify, user);
    violation("a build option is newer than OpenCL 1.1");
    return CL_INVALID_BUILD_OPTIONS;
}

void install_opencl_11(void) {
    if (strcmp(model->version, "1.1") != 0)
        return;
    inner = table;
    void **slots = (void **)&table;
    for (size_t i = offsetof(cl_icd_dispatch, clCreateSubDevices) / sizeof *slots; i < sizeof table / sizeof *slots;
         i++)
        slots[i] = (void *)refuse_call;
#define RETURNS_OBJECT(name) *(void **)&table.name = (void *)refuse_object
    RETURNS_OBJECT(clCreateImage);
    RETURNS_OBJECT(clGetExtensionFunctionAddressForPlatform);
    RETURNS_OBJECT(clCreateCommandQueueWithProperties);
    RETURNS_OBJECT(clSVMAlloc);
    RETURNS_OBJECT(clCreateBufferWithProperties);
    table.clCreateBuffer = create_buffer;
    table.clEnqueueMapBuffer = map_buffer;
    table.clBuildProgram = build;
}
