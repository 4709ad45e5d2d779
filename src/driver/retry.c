#include "driver/retry.h"

static const cl_icd_dispatch *driver;
static cl_icd_dispatch retrying;

static cl_int CL_API_CALL finish(cl_command_queue queue) {
    cl_int code = driver->clFinish(queue);
    if (code != CL_SUCCESS)
        driver->clFinish(queue);
    return code;
}

static cl_int CL_API_CALL wait_for_events(cl_uint count, const cl_event *events) {
    cl_int code = driver->clWaitForEvents(count, events);
    if (code != CL_SUCCESS && code != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        driver->clWaitForEvents(count, events);
    return code;
}

static cl_int CL_API_CALL unmap(cl_command_queue queue, cl_mem mem, void *pointer, cl_uint wait_count,
                                const cl_event *wait_list, cl_event *event) {
    cl_int code = driver->clEnqueueUnmapMemObject(queue, mem, pointer, wait_count, wait_list, event);
    return code == CL_SUCCESS ? code
                              : driver->clEnqueueUnmapMemObject(queue, mem, pointer, wait_count, wait_list, event);
}

const cl_icd_dispatch *fy_retrying_dispatch(const cl_icd_dispatch *cl) {
    static fy_mutex lock = FY_MUTEX_INIT;
    fy_mutex_lock(&lock);
    if (!driver) {
        driver = cl;
        retrying = *cl;
        retrying.clFinish = finish;
        retrying.clWaitForEvents = wait_for_events;
        retrying.clEnqueueUnmapMemObject = unmap;
    }
    fy_mutex_unlock(&lock);
    return &retrying;
}
