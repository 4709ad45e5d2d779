#include "layer/run/queues.h"

#include "layer/run/claims.h"
#include "layer/run/fences.h"
#include "layer/run/offload.h"

#include <stdlib.h>

enum { BUCKET_BITS = 8 };

/* Every command looks its queue up, so that takes no lock: a record stays in its bucket for good, and is reused. */
static _Atomic(struct fy_queue *) buckets[1 << BUCKET_BITS];

atomic_bool fy_has_unseen_queue;

static _Atomic(struct fy_queue *) *bucket_of(cl_command_queue handle) {
    return &buckets[(uint64_t)(uintptr_t)handle * 0x9E3779B97F4A7C15U >> (64 - BUCKET_BITS)];
}

static struct fy_queue *search(struct fy_queue *queue, cl_command_queue handle) {
    while (queue && queue->handle != handle)
        queue = queue->next_in_bucket;
    return queue;
}

static struct fy_queue *find(cl_command_queue handle) {
    return handle ? search(*bucket_of(handle), handle) : NULL;
}

struct fy_queue *fy_queue_enter(cl_command_queue handle, bool may_block, uint64_t *turn) {
    fy_call_begin();
    struct fy_queue *queue = find(handle);
    if (!queue) {
        if (handle)
            fy_has_unseen_queue = true;
        return NULL;
    }
    /* A claimant publishes and then reads `entered`, so at least one of the two sees the other. */
    uint64_t number = ++queue->entered;
    if (queue->claim)
        fy_claim_settle(queue, may_block);
    if (turn)
        *turn = queue->left == number - 1 && queue->entered == number ? number : 0;
    return queue;
}

void fy_queue_cover(struct fy_queue *queue, uint64_t calls) {
    uint64_t known = queue->covered;
    while (known < calls && !atomic_compare_exchange_weak(&queue->covered, &known, calls))
        continue;
}

void fy_queue_flush(struct fy_queue *queue) {
    queue->is_flushed_by_us = true;
    fy_next.clFlush(queue->handle);
}

static cl_int finish_known(struct fy_queue *queue, cl_command_queue handle) {
    if (queue->claim)
        fy_claim_settle(queue, true);
    uint64_t calls = queue->left;
    /* The clFinish of Mesa 22.3 overlooks what has been flushed, and the program may not have flushed anything. */
    if (queue->is_flushed_by_us && atomic_exchange(&queue->is_flushed_by_us, false))
        fy_next.clEnqueueMarkerWithWaitList(handle, 0, NULL, NULL);
    cl_int code = fy_next.clFinish(handle);
    if (code == CL_SUCCESS)
        fy_queue_cover(queue, calls);
    return code;
}

static cl_int finish(cl_command_queue handle) {
    struct fy_queue *queue = find(handle);
    fy_call_begin();
    cl_int code = queue ? finish_known(queue, handle) : fy_next.clFinish(handle);
    fy_call_end();
    fy_relay_drain();
    return code;
}

/* With the lock held. */
static struct fy_queue *vacant_record(cl_command_queue handle) {
    _Atomic(struct fy_queue *) *bucket = bucket_of(handle);
    struct fy_queue *queue = search(*bucket, NULL);
    if (!queue && (queue = aligned_alloc(alignof(struct fy_queue), sizeof *queue))) {
        *queue = (struct fy_queue){.next_in_bucket = *bucket};
        *bucket = queue;
    }
    return queue;
}

static cl_command_queue enlist(cl_command_queue handle, cl_context owner, cl_device_id device) {
    if (!handle)
        return NULL;
    cl_command_queue_properties properties = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    fy_next.clGetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    fy_critical_begin();
    struct fy_context *context = fy_context_meet(owner);
    if (!context) {
        fy_critical_end();
        return handle;
    }
    fy_lock();
    /* Asking for the default on-device queue again returns the same one. */
    struct fy_queue *queue = find(handle);
    if (queue) {
        queue->handles += queue->handles != 0;
    } else if ((queue = vacant_record(handle))) {
        queue->context = context;
        queue->device = device;
        queue->smallest_gain_bytes = 0;
        queue->is_in_order = !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        atomic_store_explicit(&queue->is_contended, false, memory_order_relaxed);
        queue->rest = queue->next_rest = 0;
        queue->handles = queue->pins = 1;
        queue->next_in_context = context->queues;
        context->queues = queue;
        fy_queue_cover(queue, queue->entered);
        queue->handle = handle;
    }
    fy_unlock();
    fy_context_end_call(context);
    fy_critical_end();
    return handle;
}

static cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties properties,
                                     cl_int *result) {
    return enlist(fy_next.clCreateCommandQueue(context, device, properties, result), context, device);
}

static cl_command_queue create_queue_with_properties(cl_context context, cl_device_id device,
                                                     const cl_queue_properties *properties, cl_int *result) {
    return enlist(fy_next.clCreateCommandQueueWithProperties(context, device, properties, result), context, device);
}

cl_int fy_queue_unpin(struct fy_queue *queue) {
    struct fy_context *context = queue->context;
    cl_command_queue handle = queue->handle;
    fy_lock();
    bool ends = --queue->pins == 0;
    if (ends) {
        struct fy_queue **link = &context->queues;
        while (*link != queue)
            link = &(*link)->next_in_context;
        *link = queue->next_in_context;
        queue->handle = NULL;
        context->calls++;
    }
    fy_unlock();
    if (!ends)
        return CL_SUCCESS;
    fy_context_end_call(context);
    return fy_next.clReleaseCommandQueue(handle);
}

static cl_int retain_queue(cl_command_queue handle) {
    cl_int code = fy_next.clRetainCommandQueue(handle);
    fy_lock();
    struct fy_queue *queue = find(handle);
    if (queue && queue->handles && code == CL_SUCCESS)
        queue->handles++;
    fy_unlock();
    return code;
}

static void fence(void *queue) {
    if (!fy_fence_queue(queue))
        fy_has_unseen_queue = true;
}

/* Its commands outlive it. They may use a buffer that is released later, and keep the device busy. */
static void fence_released(struct fy_queue *queue) {
    if (fy_is_orphan || fy_was_interrupted() || (queue->context->shares_host_memory && !fy_is_forced))
        return;
    fy_critical_begin();
    fy_call_with_stack(fence, queue);
    fy_critical_end();
}

/* The program's handles hold one pin between them. */
static cl_int release_queue(cl_command_queue handle) {
    fy_call_begin();
    fy_lock();
    struct fy_queue *queue = find(handle);
    bool is_last = queue && queue->handles && --queue->handles == 0;
    fy_unlock();
    if (is_last)
        fence_released(queue);
    cl_int code = is_last ? fy_queue_unpin(queue) : fy_next.clReleaseCommandQueue(handle);
    fy_call_end();
    return code;
}

void fy_wrap_queues(cl_icd_dispatch *table) {
    table->clCreateCommandQueue = create_queue;
    table->clCreateCommandQueueWithProperties = create_queue_with_properties;
    table->clRetainCommandQueue = retain_queue;
    table->clReleaseCommandQueue = release_queue;
    table->clFinish = finish;
}
