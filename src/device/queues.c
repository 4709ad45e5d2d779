/* The device's own queues, and what is known of the progress of the caller's. */
#include "device/device.h"

ferry_status fy_private_queue(ferry_device *dev, enum fy_queue_role role, cl_command_queue *queue, ferry_error *err) {
    cl_int code = CL_SUCCESS;
    fy_mutex_lock(&dev->lock);
    if (!dev->private_queues[role])
        dev->private_queues[role] = dev->cl->clCreateCommandQueue(dev->context, dev->caps.id, 0, &code);
    *queue = dev->private_queues[role];
    fy_mutex_unlock(&dev->lock);
    return fy_cl(code, "create a queue", err);
}

cl_command_queue fy_service_queue(ferry_device *dev) {
    cl_command_queue queue;
    fy_private_queue(dev, FY_QUEUE_SERVICE, &queue, NULL);
    return queue;
}

uint64_t fy_queue_mark(ferry_device *dev) {
    return atomic_fetch_add_explicit(&dev->marks_issued, 1, memory_order_release) + 1;
}

uint64_t fy_queue_latest(const ferry_device *dev) {
    return atomic_load_explicit(&dev->marks_issued, memory_order_acquire);
}

void fy_queue_passed(ferry_device *dev, uint64_t mark) {
    uint64_t known = atomic_load_explicit(&dev->marks_passed, memory_order_relaxed);
    while (known < mark && !atomic_compare_exchange_weak_explicit(&dev->marks_passed, &known, mark,
                                                                  memory_order_release, memory_order_relaxed))
        continue;
}

bool fy_queue_has_passed(const ferry_device *dev, uint64_t mark) {
    return atomic_load_explicit(&dev->marks_passed, memory_order_acquire) >= mark;
}

ferry_status fy_queue_order(const ferry_device *dev, cl_command_queue queue, ferry_error *err) {
    if (!dev->is_out_of_order || queue != dev->queue)
        return FERRY_OK;
    return fy_cl(dev->cl->clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL), "enqueue a barrier", err);
}

ferry_status fy_queue_finish(ferry_device *dev, ferry_error *err) {
    uint64_t latest = fy_queue_latest(dev);
    FY_TRY(fy_cl(dev->cl->clFinish(dev->queue), "finish the commands on the queue", err));
    fy_queue_passed(dev, latest);
    return FERRY_OK;
}

static cl_int ask_state(const ferry_device *dev, cl_event event, cl_int *state) {
    return dev->cl->clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof *state, state, NULL);
}

bool fy_event_has_ended(const ferry_device *dev, cl_event event) {
    cl_int state = CL_COMPLETE;
    return ask_state(dev, event, &state) != CL_SUCCESS || state <= CL_COMPLETE;
}

static cl_event exchange_stalled(ferry_device *dev, cl_event event) {
    fy_mutex_lock(&dev->lock);
    cl_event previous = dev->stalled;
    dev->stalled = event;
    fy_mutex_unlock(&dev->lock);
    return previous;
}

/* Takes over the event, and keeps it if it has not ended in time. */
static bool outlasts(ferry_device *dev, cl_event event, double seconds) {
    bool has_ended;
    for (double start = fy_seconds(), waited; !(has_ended = fy_event_has_ended(dev, event));) {
        if ((waited = fy_seconds() - start) >= seconds)
            break;
        if (waited < FY_POLL_SPIN_SECONDS)
            fy_yield();
        else
            fy_sleep(waited / 100);
    }
    cl_event spare = has_ended ? event : exchange_stalled(dev, event);
    if (spare)
        dev->cl->clReleaseEvent(spare);
    return !has_ended;
}

bool fy_queue_is_stalled(ferry_device *dev, cl_event event) {
    cl_event earlier = exchange_stalled(dev, NULL);
    if (earlier && outlasts(dev, earlier, 0))
        return true;
    /* If the driver fails here, the wait that follows says so. */
    if ((event ? dev->cl->clRetainEvent(event) : dev->cl->clEnqueueMarkerWithWaitList(dev->queue, 0, NULL, &event)) !=
        CL_SUCCESS)
        return false;
    return outlasts(dev, event, dev->cl->clFlush(dev->queue) == CL_SUCCESS ? FY_STALL_SECONDS : 0);
}

ferry_status fy_events_wait(const ferry_device *dev, cl_uint count, const cl_event *events, const char *action,
                            ferry_error *err) {
    /* One at a time, since a wait on several may end at the first that fails. */
    cl_int failure = CL_SUCCESS;
    for (cl_uint i = 0; i < count; i++) {
        cl_int code = dev->cl->clWaitForEvents(1, &events[i]);
        cl_int state = CL_COMPLETE;
        /* NVIDIA's wait succeeds on an event that has failed. */
        if (code == CL_SUCCESS)
            code = ask_state(dev, events[i], &state);
        if (failure == CL_SUCCESS)
            failure = state < 0 ? state : code;
    }
    return fy_cl(failure, action, err);
}

static ferry_status failed_already(uint32_t index, cl_int state, ferry_error *err) {
    fy_error_set(err, FERRY_FAILED, "event %u of the wait list has failed, with status %d", index, state);
    if (err)
        err->cl_code = state;
    return FERRY_FAILED;
}

ferry_status fy_wait_list_check(const ferry_device *dev, const cl_event *events, uint32_t count, ferry_error *err) {
    if (count && !events)
        return fy_fail(err, FERRY_INVALID, "wait_count is %u but wait_list is NULL", count);
    if (events && !count)
        return fy_fail(err, FERRY_INVALID, "wait_list is set but wait_count is 0");
    for (uint32_t i = 0; i < count; i++) {
        cl_int state = CL_COMPLETE;
        cl_int code = events[i] ? ask_state(dev, events[i], &state) : CL_INVALID_EVENT;
        if (code == CL_INVALID_EVENT)
            return fy_fail(err, FERRY_INVALID, "entry %u of the wait list is no event", i);
        FY_TRY(fy_cl(code, "describe an event of the wait list", err));
        if (state < 0)
            return failed_already(i, state, err);
    }
    return FERRY_OK;
}
