/* Every queue is created with profiling, and a program that did not ask for that is not shown it. */
#include "layer/record/device_times.h"
#include "layer/record/earlier.h"
#include "layer/record/in_flight.h"
#include "layer/record/objects.h"
#include "layer/record/wrappers.h"

static bool hides_profiling(cl_command_queue handle) {
    if (!fy_lists_lock())
        return false;
    const struct fy_queue_entry *queue = fy_find_queue(handle, false);
    bool hides = queue && queue->hides_profiling;
    fy_lists_unlock();
    return hides;
}

cl_int fy_wrap_clGetEventProfilingInfo(cl_event event, cl_profiling_info what, size_t room, void *to, size_t *needed) {
    cl_command_queue queue = NULL;
    if (event)
        fy_next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, NULL);
    if (queue && hides_profiling(queue))
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    cl_int code = fy_next.clGetEventProfilingInfo(event, what, room, to, needed);
    if (code == CL_SUCCESS)
        fy_log_handle(fy_call_begin(false), event, FY_EVENT, FY_SEE_COMPLETE);
    return code;
}

static void remember(cl_command_queue handle, bool hides, const cl_queue_properties *properties, size_t count) {
    if (!fy_lists_lock())
        return;
    struct fy_queue_entry *queue = fy_find_queue(handle, true);
    if (queue) {
        queue->references = 1;
        queue->hides_profiling = hides;
        queue->lacks_profiling = false;
        queue->property_count = count;
        if (count)
            memcpy(queue->properties, properties, count * sizeof *properties);
    }
    fy_lists_unlock();
}

static void log_queue(struct fy_call call, cl_command_queue handle, cl_context context, cl_device_id device,
                      cl_command_queue_properties bits) {
    fy_note_created(handle);
    if (handle)
        fy_note_device(device);
    struct fy_queue_record record = {
        call, fy_number(handle), fy_number(context), fy_number(device), bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE,
        false};
    FY_LOG(FY_RECORD_QUEUE, &record);
}

cl_command_queue fy_wrap_clCreateCommandQueue(cl_context context, cl_device_id device, cl_command_queue_properties bits,
                                              cl_int *result) {
    struct fy_call call = fy_call_begin(true);
    cl_int code = CL_SUCCESS;
    cl_command_queue handle = fy_next.clCreateCommandQueue(context, device, bits | CL_QUEUE_PROFILING_ENABLE, &code);
    if (!handle)
        handle = fy_next.clCreateCommandQueue(context, device, bits, &code);
    fy_call_end(&call, code);
    if (handle)
        remember(handle, !(bits & CL_QUEUE_PROFILING_ENABLE), NULL, 0);
    log_queue(call, handle, context, device, bits);
    fy_report(code, result);
    return handle;
}

cl_command_queue fy_wrap_clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                            const cl_queue_properties *properties, cl_int *result) {
    cl_queue_properties timed[FY_MOST_QUEUE_PROPERTIES + 2] = {0};
    size_t count = 0;
    size_t bits_at = FY_NEVER;
    for (; properties && count + 2 < FY_MOST_QUEUE_PROPERTIES && properties[count]; count += 2) {
        memcpy(&timed[count], &properties[count], 2 * sizeof *timed);
        bits_at = properties[count] == CL_QUEUE_PROPERTIES ? count : bits_at;
    }
    bits_at = fy_min(bits_at, count);
    cl_command_queue_properties bits = timed[bits_at + 1];
    timed[bits_at] = CL_QUEUE_PROPERTIES;
    timed[bits_at + 1] |= CL_QUEUE_PROFILING_ENABLE;
    bool adds = !(bits & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE)) && !(properties && properties[count]);

    struct fy_call call = fy_call_begin(true);
    cl_int code = CL_SUCCESS;
    cl_command_queue handle = adds ? fy_next.clCreateCommandQueueWithProperties(context, device, timed, &code) : NULL;
    adds = handle != NULL;
    if (!handle)
        handle = fy_next.clCreateCommandQueueWithProperties(context, device, properties, &code);
    fy_call_end(&call, code);
    if (handle)
        remember(handle, adds, properties, adds && properties ? count + 1 : 0);
    log_queue(call, handle, context, device, bits);
    fy_report(code, result);
    return handle;
}

cl_int fy_wrap_clGetCommandQueueInfo(cl_command_queue handle, cl_command_queue_info what, size_t room, void *to,
                                     size_t *needed) {
    bool hides = (what == CL_QUEUE_PROPERTIES || what == CL_QUEUE_PROPERTIES_ARRAY) && hides_profiling(handle);
    if (hides && what == CL_QUEUE_PROPERTIES_ARRAY &&
        fy_next.clGetCommandQueueInfo(handle, what, 0, NULL, &(size_t){0}) == CL_SUCCESS && fy_lists_lock()) {
        const struct fy_queue_entry *queue = fy_find_queue(handle, false);
        cl_int code = fy_answer(queue->properties, queue->property_count * sizeof *queue->properties, room, to, needed);
        fy_lists_unlock();
        return code;
    }
    cl_int code = fy_next.clGetCommandQueueInfo(handle, what, room, to, needed);
    if (hides && what == CL_QUEUE_PROPERTIES && code == CL_SUCCESS && to)
        *(cl_command_queue_properties *)to &= ~(cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE;
    return code;
}

/* Returns whether that was the program's last reference. */
static bool count_reference(cl_command_queue handle, int change) {
    if (!fy_lists_lock())
        return false;
    struct fy_queue_entry *queue = fy_find_queue(handle, false);
    bool is_last = queue && queue->references && (queue->references += (size_t)change) == 0;
    fy_lists_unlock();
    return is_last;
}

cl_int fy_wrap_clRetainCommandQueue(cl_command_queue handle) {
    cl_int code = fy_next.clRetainCommandQueue(handle);
    if (code == CL_SUCCESS) {
        fy_log_handle(fy_call_begin(false), handle, FY_QUEUE, FY_RETAIN);
        count_reference(handle, 1);
    }
    return code;
}

cl_int fy_wrap_clReleaseCommandQueue(cl_command_queue handle) {
    /* Our events would keep the queue and its context alive. */
    if (count_reference(handle, -1) && !fy_is_nested_call()) {
        fy_times_drop_queue(handle);
        fy_in_flight_drop_queue(handle);
    }
    fy_log_handle(fy_call_begin(false), handle, FY_QUEUE, FY_RELEASE);
    return fy_next.clReleaseCommandQueue(handle);
}
