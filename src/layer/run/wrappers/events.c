/* The calls on events. They make the marker of an accelerated transfer look like that transfer's own event. */
#include "layer/run/events.h"

#include "layer/run/wrappers/wrappers.h"

static cl_int retain_event(cl_event event) {
    cl_int code = fy_next.clRetainEvent(event);
    if (code == CL_SUCCESS)
        fy_event_reference(event, 1);
    return code;
}

static cl_int release_event(cl_event event) {
    fy_event_reference(event, -1);
    return fy_next.clReleaseEvent(event);
}

static cl_int get_event_info(cl_event event, cl_event_info what, size_t room, void *to, size_t *needed) {
    cl_int code = fy_next.clGetEventInfo(event, what, room, to, needed);
    if (what == CL_EVENT_COMMAND_TYPE && code == CL_SUCCESS && to) {
        struct fy_event record = fy_event_reference(event, 0);
        if (fy_is_transfer_event(record))
            *(cl_command_type *)to = record.type;
    }
    return code;
}

/* The transfer began when the marker ended, which puts it on the device's clock. */
static cl_int get_profiling_info(cl_event event, cl_profiling_info what, size_t room, void *to, size_t *needed) {
    cl_int code = fy_next.clGetEventProfilingInfo(event, what, room, to, needed);
    if (code != CL_SUCCESS || !to || what == CL_PROFILING_COMMAND_QUEUED || what == CL_PROFILING_COMMAND_SUBMIT)
        return code;
    struct fy_event record = fy_event_reference(event, 0);
    if (!fy_is_transfer_event(record))
        return code;
    code = fy_next.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, room, to, needed);
    if (code == CL_SUCCESS && what != CL_PROFILING_COMMAND_START)
        *(cl_ulong *)to += record.nanoseconds;
    return code;
}

static cl_event create_user_event(cl_context context, cl_int *result) {
    cl_event event = fy_next.clCreateUserEvent(context, result);
    if (event && !fy_event_add(event, (struct fy_event){.type = CL_COMMAND_USER}))
        fy_disable(FY_PASS_NO_RESOURCES);
    return event;
}

static cl_int set_user_event_status(cl_event event, cl_int status) {
    /* NVIDIA refuses this for a transfer, but not for a marker. */
    if (fy_is_transfer_event(fy_event_reference(event, 0)))
        return CL_INVALID_EVENT;
    fy_user_event_set(event, status);
    return fy_next.clSetUserEventStatus(event, status);
}

static cl_int wait_for_events(cl_uint count, const cl_event *list) {
    fy_call_begin();
    cl_int code = fy_next.clWaitForEvents(count, list);
    fy_call_end();
    fy_callbacks_drain();
    return code;
}

void fy_wrap_events(cl_icd_dispatch *table) {
    table->clWaitForEvents = wait_for_events;
    table->clRetainEvent = retain_event;
    table->clReleaseEvent = release_event;
    table->clGetEventInfo = get_event_info;
    table->clGetEventProfilingInfo = get_profiling_info;
    table->clCreateUserEvent = create_user_event;
    table->clSetUserEventStatus = set_user_event_status;
}
