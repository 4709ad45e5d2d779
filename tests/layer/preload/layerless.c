/* An OpenCL library that knows nothing of layers, as NVIDIA's loader and a board's own library are. PoCL does the work.
 */
#include "driver/calls.h"

#include <dlfcn.h>
#include <string.h>

#ifdef IS_LOADER
const char vendors_folder[] = "/etc/OpenCL/vendors";
#endif

static const cl_icd_dispatch *driver;
static cl_platform_id platform;

static cl_int list_platforms(cl_uint num_entries, cl_platform_id *platforms, cl_uint *num_platforms) {
    if (!driver) {
        void *(*find)(const char *) =
            (void *(*)(const char *))dlsym(dlopen(POCL_LIBRARY, RTLD_NOW), "clGetExtensionFunctionAddress");
        ((clIcdGetPlatformIDsKHR_fn)find("clIcdGetPlatformIDsKHR"))(1, &platform, NULL);
        driver = *(const cl_icd_dispatch **)platform;
    }
    if (platforms && num_entries)
        *platforms = platform;
    if (num_platforms)
        *num_platforms = 1;
    return CL_SUCCESS;
}

cl_int clGetPlatformIDs(cl_uint num_entries, cl_platform_id *platforms, cl_uint *num_platforms) {
    return list_platforms(num_entries, platforms, num_platforms);
}

/* As Mali's library can, it also serves a loader as its driver. */
void *clGetExtensionFunctionAddress(const char *func_name) {
    return strcmp(func_name, "clIcdGetPlatformIDsKHR") == 0 ? (void *)list_platforms : NULL;
}

#define FORWARD(result, name, ...)                      \
    result name(FY_PARAMETERS(__VA_ARGS__)) {           \
        return driver->name(FY_ARGUMENTS(__VA_ARGS__)); \
    }
#define QUERY(name, object) FORWARD(cl_int, name, object, cl_uint, size_t, void *, size_t *)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): generated */
FY_PLAIN_COMMANDS(FORWARD)
QUERY(clGetPlatformInfo, cl_platform_id)
QUERY(clGetDeviceInfo, cl_device_id)
QUERY(clGetContextInfo, cl_context)
QUERY(clGetCommandQueueInfo, cl_command_queue)
QUERY(clGetMemObjectInfo, cl_mem)
QUERY(clGetEventInfo, cl_event)
FORWARD(cl_event, clCreateUserEvent, cl_context, cl_int *)
FORWARD(cl_int, clRetainEvent, cl_event)
FORWARD(cl_int, clGetDeviceIDs, cl_platform_id, cl_device_type, cl_uint, cl_device_id *, cl_uint *)
FORWARD(cl_context, clCreateContext, const cl_context_properties *, cl_uint, const cl_device_id *, fy_context_notice *,
        void *, cl_int *)
FORWARD(cl_int, clRetainContext, cl_context)
FORWARD(cl_int, clReleaseContext, cl_context)
FORWARD(cl_command_queue, clCreateCommandQueue, cl_context, cl_device_id, cl_command_queue_properties, cl_int *)
FORWARD(cl_int, clRetainCommandQueue, cl_command_queue)
FORWARD(cl_int, clReleaseCommandQueue, cl_command_queue)
FORWARD(cl_mem, clCreateBuffer, cl_context, cl_mem_flags, size_t, void *, cl_int *)
FORWARD(cl_int, clRetainMemObject, cl_mem)
FORWARD(cl_int, clReleaseMemObject, cl_mem)
FORWARD(cl_int, clSetMemObjectDestructorCallback, cl_mem, fy_destructor *, void *)
FORWARD(cl_int, clReleaseEvent, cl_event)
FORWARD(cl_int, clWaitForEvents, cl_uint, const cl_event *)
FORWARD(cl_int, clFlush, cl_command_queue)
FORWARD(cl_int, clFinish, cl_command_queue)
FORWARD(void *, clEnqueueMapBuffer, cl_command_queue, cl_mem, cl_bool, cl_map_flags, size_t, size_t, FY_WAITS, cl_int *)
FORWARD(cl_int, clEnqueueUnmapMemObject, cl_command_queue, cl_mem, void *, FY_WAITS)
FORWARD(cl_int, clEnqueueWriteBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t, const void *, FY_WAITS)
FORWARD(cl_int, clEnqueueReadBufferRect, cl_command_queue, cl_mem, cl_bool, fy_sizes, fy_sizes, fy_sizes, size_t,
        size_t, size_t, size_t, void *, FY_WAITS)

/* One exported call in terms of another, which must not come back into the layer. */
cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem mem, cl_bool blocks, size_t offset, size_t bytes, void *to,
                           cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
    return clEnqueueReadBufferRect(queue, mem, blocks, (size_t[3]){offset}, (size_t[3]){0}, (size_t[3]){bytes, 1, 1}, 0,
                                   0, 0, 0, to, wait_count, wait_list, event);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
