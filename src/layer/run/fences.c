#include "layer/run/fences.h"

#include <stdlib.h>

struct fy_fence {
    cl_event marker;
    struct fy_fence *next;
};

static bool needs_fence(const struct fy_queue *queue) {
    uint64_t covered = atomic_load_explicit(&queue->covered, memory_order_acquire);
    return covered != atomic_load_explicit(&queue->entered, memory_order_relaxed);
}

static uint64_t count_added(const struct fy_fences *fences) {
    fy_lock();
    uint64_t added = fences->added;
    fy_unlock();
    return added;
}

bool fy_fence_queue(struct fy_queue *queue) {
    struct fy_fences *fences = &queue->context->fences;
    cl_command_queue handle = atomic_load_explicit(&queue->handle, memory_order_relaxed);
    uint64_t calls = atomic_load_explicit(&queue->left, memory_order_acquire);
    if (!needs_fence(queue))
        return true;
    uint64_t passed = fy_fences_poll(fences);
    struct fy_fence *fence = count_added(fences) - passed < FY_RUN_MAX_OPEN_FENCES ? calloc(1, sizeof *fence) : NULL;
    if (!fence || queue->context->enqueue_marker(handle, 0, NULL, &fence->marker) != CL_SUCCESS) {
        free(fence);
        return false;
    }
    fy_queue_flush(queue);
    fy_lock();
    *(fences->oldest ? &fences->newest->next : &fences->oldest) = fence;
    fences->newest = fence;
    fences->added++;
    fy_unlock();
    fy_queue_cover(queue, calls);
    return true;
}

bool fy_fence_context(struct fy_context *context, uint64_t *last) {
    struct fy_queue *busy[FY_RUN_MAX_BUSY_QUEUES];
    size_t count = 0;
    bool is_fenced = true;
    fy_fences_poll(&context->fences);
    fy_lock();
    for (struct fy_queue *queue = context->queues; queue && is_fenced; queue = queue->next_in_context)
        if (needs_fence(queue) && (is_fenced = count < FY_RUN_MAX_BUSY_QUEUES)) {
            queue->references++;
            busy[count++] = queue;
        }
    fy_unlock();
    while (count--) {
        is_fenced = is_fenced && fy_fence_queue(busy[count]);
        cl_command_queue released = fy_queue_put(busy[count]);
        if (released)
            fy_next.clReleaseCommandQueue(released);
    }
    *last = count_added(&context->fences);
    return is_fenced && !atomic_load_explicit(&fy_has_unseen_queue, memory_order_relaxed);
}

static void free_oldest(struct fy_fences *fences) {
    fy_lock();
    struct fy_fence *fence = fences->oldest;
    fences->oldest = fence->next;
    fences->passed++;
    fy_unlock();
    fy_next.clReleaseEvent(fence->marker);
    free(fence);
}

uint64_t fy_fences_poll(struct fy_fences *fences) {
    fy_lock();
    for (bool goes_on = !fences->is_polling; goes_on && fences->oldest;) {
        cl_event marker = fences->oldest->marker;
        fences->is_polling = true;
        fy_unlock();
        /* One that has failed never passes: the commands before it may still be running. */
        if ((goes_on = fy_event_status(marker) == CL_COMPLETE))
            free_oldest(fences);
        fy_lock();
        fences->is_polling = false;
    }
    uint64_t passed = fences->passed;
    fy_unlock();
    return passed;
}

static bool pass_by(struct fy_fences *fences, uint64_t count, double deadline) {
    for (; fy_fences_poll(fences) < count; fy_yield())
        if (fy_seconds() > deadline)
            return false;
    return true;
}

/* Older fences come first, so that a busy queue does not get a new one for each call. */
bool fy_context_becomes_idle(struct fy_context *context, double deadline) {
    uint64_t last = count_added(&context->fences);
    return pass_by(&context->fences, last, deadline) && fy_fence_context(context, &last) &&
           pass_by(&context->fences, last, deadline);
}

bool fy_context_may_be_busy(const struct fy_context *context) {
    const struct fy_queue *queue = context->queues;
    while (queue && !needs_fence(queue))
        queue = queue->next_in_context;
    return queue || context->fences.oldest;
}

void fy_fences_free(struct fy_fences *fences) {
    while (fences->oldest)
        free_oldest(fences);
}
