#include "layer/run/records.h"

#include <stdlib.h>

enum { BUCKET_BITS = 8 };

/* Every command looks its queue up, so that takes no lock: a record stays in its bucket for good, and is reused.
 * Written under the lock with release, read with acquire. */
static _Atomic(struct fy_queue *) buckets[1 << BUCKET_BITS];

atomic_bool fy_has_unseen_queue;

cl_command_queue fy_context_own_queue(struct fy_context *context) {
    cl_command_queue queue = atomic_load_explicit(&context->own_queue, memory_order_acquire);
    cl_command_queue made = queue ? NULL : fy_next.clCreateCommandQueue(context->handle, context->only_device, 0, NULL);
    if (!made)
        return queue;
    if (atomic_compare_exchange_strong_explicit(&context->own_queue, &queue, made, memory_order_acq_rel,
                                                memory_order_acquire))
        return made;
    fy_next.clReleaseCommandQueue(made);
    return queue;
}

static _Atomic(struct fy_queue *) *bucket_of(cl_command_queue handle) {
    return &buckets[fy_scramble((uintptr_t)handle) >> (64 - BUCKET_BITS)];
}

static struct fy_queue *search(_Atomic(struct fy_queue *) *bucket, cl_command_queue handle) {
    struct fy_queue *queue = atomic_load_explicit(bucket, memory_order_acquire);
    while (queue && atomic_load_explicit(&queue->handle, memory_order_acquire) != handle)
        queue = queue->next_in_bucket;
    return queue;
}

struct fy_queue *fy_queue_find(cl_command_queue handle) {
    return handle ? search(bucket_of(handle), handle) : NULL;
}

/* With the lock held. */
static struct fy_queue *free_record(_Atomic(struct fy_queue *) *bucket) {
    struct fy_queue *queue = search(bucket, NULL);
    if (!queue && (queue = fy_aligned_alloc(alignof(struct fy_queue), sizeof *queue))) {
        *queue = (struct fy_queue){.next_in_bucket = atomic_load_explicit(bucket, memory_order_relaxed)};
        atomic_store_explicit(bucket, queue, memory_order_release);
    }
    return queue;
}

void fy_queue_add(struct fy_context *context, cl_command_queue handle, cl_device_id device) {
    cl_command_queue_properties properties = CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    fy_next.clGetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    fy_lock();
    /* Asking for the default on-device queue again returns the same one. */
    struct fy_queue *queue = fy_queue_find(handle);
    if (queue) {
        queue->handles += queue->handles != 0;
    } else if ((queue = free_record(bucket_of(handle)))) {
        queue->context = context;
        queue->device = device;
        queue->is_in_order = !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
        queue->backoff = queue->next_backoff = 0;
        queue->handles = queue->references = 1;
        queue->next_in_context = context->queues;
        context->queues = queue;
        fy_queue_end_calls(queue, atomic_load_explicit(&queue->entered, memory_order_relaxed));
        /* One call stands for the commands that an older queue may have. */
        atomic_fetch_add_explicit(&queue->entered, fy_is_late, memory_order_seq_cst);
        atomic_fetch_add_explicit(&queue->left, fy_is_late, memory_order_release);
        atomic_store_explicit(&queue->smallest_gain_bytes, 0, memory_order_relaxed);
        atomic_store_explicit(&queue->is_contended, false, memory_order_relaxed);
        atomic_store_explicit(&queue->handle, handle, memory_order_release);
    }
    fy_unlock();
}

cl_command_queue fy_queue_put(struct fy_queue *queue) {
    cl_command_queue handle = NULL;
    fy_lock();
    if (--queue->references == 0) {
        struct fy_queue **link = &queue->context->queues;
        while (*link != queue)
            link = &(*link)->next_in_context;
        *link = queue->next_in_context;
        handle = atomic_exchange_explicit(&queue->handle, NULL, memory_order_relaxed);
    }
    fy_unlock();
    return handle;
}

void fy_queue_flush(struct fy_queue *queue) {
    atomic_store_explicit(&queue->was_flushed_by_layer, true, memory_order_relaxed);
    fy_next.clFlush(atomic_load_explicit(&queue->handle, memory_order_relaxed));
}

void fy_queue_cover(struct fy_queue *queue, uint64_t calls) {
    uint64_t known = atomic_load_explicit(&queue->covered, memory_order_relaxed);
    while (known < calls && !atomic_compare_exchange_weak_explicit(&queue->covered, &known, calls, memory_order_release,
                                                                   memory_order_relaxed))
        continue;
}

void fy_queue_end_calls(struct fy_queue *queue, uint64_t calls) {
    fy_queue_cover(queue, calls);
    /* A thread that stores an older count only makes the queue seem busy. */
    atomic_store_explicit(&queue->ended, calls, memory_order_release);
}
