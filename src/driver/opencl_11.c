#include "driver/opencl_11.h"

#include "driver/calls.h"

#include <stdlib.h>
#include <string.h>

static const cl_icd_dispatch *driver;

long fy_version_number(const char *version) {
    char *end;
    long major = strtol(version + strcspn(version, "0123456789"), &end, 10);
    return major * 10 + (*end == '.' ? strtol(end + 1, NULL, 10) : 0);
}

bool fy_lacks_opencl_12(const cl_icd_dispatch *cl, cl_device_id id) {
    char version[256];
    if (!cl->clEnqueueMarkerWithWaitList)
        return true;
    /* One that does not answer gets the older calls, which newer drivers have too. */
    return cl->clGetDeviceInfo(id, CL_DEVICE_VERSION, sizeof version, version, NULL) == CL_SUCCESS
               ? fy_version_number(version) < 12
               : fy_has_opencl_11(cl);
}

bool fy_context_lacks_opencl_12(const cl_icd_dispatch *cl, cl_context context) {
    cl_device_id ids[64];
    size_t bytes = 0;
    if (cl->clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof ids, ids, &bytes) != CL_SUCCESS)
        return fy_has_opencl_11(cl);
    for (size_t i = 0; i < bytes / sizeof(cl_device_id); i++)
        if (fy_lacks_opencl_12(cl, ids[i]))
            return true;
    return false;
}

bool fy_has_opencl_11(const cl_icd_dispatch *cl) {
    return cl->clEnqueueMarker && cl->clEnqueueBarrier && cl->clEnqueueWaitForEvents;
}

static cl_int CL_API_CALL marker(cl_command_queue queue, WAITS) {
    cl_int code = wait_count ? driver->clEnqueueWaitForEvents(queue, wait_count, wait_list) : CL_SUCCESS;
    cl_event done;
    if (code != CL_SUCCESS || (code = driver->clEnqueueMarker(queue, &done)) != CL_SUCCESS)
        return code;
    if (event)
        *event = done;
    else
        driver->clReleaseEvent(done);
    return CL_SUCCESS;
}

static cl_int CL_API_CALL barrier(cl_command_queue queue, WAITS) {
    cl_int code =
        wait_count ? driver->clEnqueueWaitForEvents(queue, wait_count, wait_list) : driver->clEnqueueBarrier(queue);
    return code == CL_SUCCESS && event ? driver->clEnqueueMarker(queue, event) : code;
}

static void *CL_API_CALL map(TARGET, cl_map_flags flags, size_t offset, size_t bytes, WAITS, cl_int *code) {
    return driver->clEnqueueMapBuffer(queue, mem, blocks, flags & CL_MAP_WRITE_INVALIDATE_REGION ? CL_MAP_WRITE : flags,
                                      offset, bytes, wait_count, wait_list, event, code);
}

/* clferry creates only 2D images. */
static cl_mem CL_API_CALL create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                                       const cl_image_desc *shape, void *host, cl_int *code) {
    if (driver->clCreateImage2D && shape->image_type == CL_MEM_OBJECT_IMAGE2D)
        return driver->clCreateImage2D(context, flags, format, shape->image_width, shape->image_height,
                                       shape->image_row_pitch, host, code);
    *code = CL_INVALID_OPERATION;
    return NULL;
}

void fy_emulate_opencl_12(const cl_icd_dispatch *cl, cl_icd_dispatch *table) {
    driver = cl;
    table->clEnqueueMarkerWithWaitList = marker;
    table->clEnqueueBarrierWithWaitList = barrier;
    table->clEnqueueMapBuffer = map;
    table->clCreateImage = create_image;
}
