/* The calls on contexts and queues themselves. */
#include "layer/run/deferred_writes.h"
#include "layer/run/fences.h"
#include "layer/run/queue_slot.h"
#include "layer/run/wrappers/wrappers.h"

/* ---- Contexts ---- */

enum handle_change { CREATED, RETAINED, RELEASED };

static cl_context count_handle(cl_context handle, enum handle_change change) {
    if (!handle)
        return NULL;
    fy_critical_begin();
    struct fy_context *context = change == RELEASED ? fy_context_get(handle) : fy_context_get_or_add(handle);
    if (context) {
        fy_lock();
        if (change == RELEASED)
            context->handles -= context->handles != 0; /* one from a second loader was never counted */
        else
            context->handles++;
        if (change == CREATED)
            context->is_from_first_loader = true;
        fy_unlock();
        fy_context_put(context);
    }
    fy_critical_end();
    return handle;
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
                                 fy_context_notice *notify, void *user, cl_int *result) {
    fy_wrap_error_callback(&notify, &user);
    return count_handle(fy_next.clCreateContext(properties, count, ids, notify, user, result), CREATED);
}

static cl_context create_context_from_type(const cl_context_properties *properties, cl_device_type type,
                                           fy_context_notice *notify, void *user, cl_int *result) {
    fy_wrap_error_callback(&notify, &user);
    return count_handle(fy_next.clCreateContextFromType(properties, type, notify, user, result), CREATED);
}

static cl_int retain_context(cl_context handle) {
    cl_int code = fy_next.clRetainContext(handle);
    if (code == CL_SUCCESS)
        count_handle(handle, RETAINED);
    return code;
}

static cl_int release_context(cl_context handle) {
    fy_call_begin();
    cl_int code = fy_next.clReleaseContext(count_handle(handle, RELEASED));
    fy_call_end();
    return code;
}

static void drop_own_objects(void *argument) {
    struct fy_context *context = argument;
    fy_deferred_writes_finish();
    fy_context_trim(context);
    fy_fences_poll(&context->fences);
}

static cl_int get_context_info(cl_context handle, cl_context_info what, size_t room, void *to, size_t *needed) {
    /* Drivers differ in which objects count as references, so the exact answer is the one without the layer's. */
    struct fy_context *context = what == CL_CONTEXT_REFERENCE_COUNT ? fy_context_get(handle) : NULL;
    if (context) {
        if (fy_disabled_reason() != FY_PASS_LEAVING && !fy_self.callbacks && !fy_has_unset_user_event())
            fy_call_with_stack(drop_own_objects, context);
        fy_context_put(context);
    }
    return fy_next.clGetContextInfo(handle, what, room, to, needed);
}

/* ---- Queues ---- */

static cl_command_queue add_queue(cl_command_queue handle, cl_context owner, cl_device_id device) {
    if (handle)
        fy_context_add_queue(owner, handle, device);
    return handle;
}

static cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                     cl_int *result) {
    return add_queue(fy_next.clCreateCommandQueue(context, device, properties, result), context, device);
}

static cl_command_queue create_queue_with_properties(cl_context context, cl_device_id device,
                                                     const cl_queue_properties *properties, cl_int *result) {
    return add_queue(fy_next.clCreateCommandQueueWithProperties(context, device, properties, result), context, device);
}

static cl_int retain_queue(cl_command_queue handle) {
    cl_int code = fy_next.clRetainCommandQueue(handle);
    fy_lock();
    struct fy_queue *queue = fy_queue_find(handle);
    if (queue && queue->handles && code == CL_SUCCESS)
        queue->handles++;
    fy_unlock();
    return code;
}

static void fence_released(void *queue) {
    if (!fy_fence_queue(queue))
        atomic_store_explicit(&fy_has_unseen_queue, true, memory_order_relaxed);
}

static cl_int release_queue(cl_command_queue handle) {
    fy_call_begin();
    fy_lock();
    struct fy_queue *queue = fy_queue_find(handle);
    bool is_last = queue && queue->handles && --queue->handles == 0;
    if (is_last)
        queue->context->references++;
    fy_unlock();
    if (is_last)
        fy_deferred_writes_finish();
    /* Its commands outlive it. They may use a buffer that is released later, and keep the device busy. */
    if (is_last && fy_may_call_driver() && (!queue->context->shares_host_memory || fy_is_forced))
        fy_call_with_stack(fence_released, queue);
    cl_int code = is_last ? fy_context_put_with_queue(queue) : fy_next.clReleaseCommandQueue(handle);
    fy_call_end();
    return code;
}

static cl_int finish_known(struct fy_queue *queue, cl_command_queue handle) {
    fy_slot_resolve(queue, true);
    uint64_t calls = atomic_load_explicit(&queue->left, memory_order_acquire);
    /* The clFinish of Mesa 22.3 overlooks what has been flushed, and the program may not have flushed anything. */
    if (atomic_exchange_explicit(&queue->was_flushed_by_layer, false, memory_order_relaxed))
        queue->context->enqueue_marker(handle, 0, NULL, NULL);
    cl_int code = fy_next.clFinish(handle);
    if (code == CL_SUCCESS)
        fy_queue_end_calls(queue, calls);
    return code;
}

static cl_int finish(cl_command_queue handle) {
    struct fy_queue *queue = fy_queue_find(handle);
    fy_call_begin();
    cl_int code = queue ? finish_known(queue, handle) : fy_next.clFinish(handle);
    fy_call_end();
    fy_callbacks_drain();
    return code;
}

void fy_wrap_contexts(cl_icd_dispatch *table) {
    table->clCreateContext = create_context;
    table->clCreateContextFromType = create_context_from_type;
    table->clRetainContext = retain_context;
    table->clReleaseContext = release_context;
    table->clGetContextInfo = get_context_info;
    table->clCreateCommandQueue = create_queue;
    table->clCreateCommandQueueWithProperties = create_queue_with_properties;
    table->clRetainCommandQueue = retain_queue;
    table->clReleaseCommandQueue = release_queue;
    table->clFinish = finish;
}
