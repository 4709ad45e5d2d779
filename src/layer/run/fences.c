#include "layer/run/fences.h"

#include <stdlib.h>

/* Past either, a buffer is released instead of shelved. */
enum { MOST_BUSY_QUEUES = 16, MOST_OPEN_FENCES = 256 };

struct fy_fence {
    cl_event marker;
    struct fy_fence *next;
};

bool fy_fence_queue(struct fy_queue *queue) {
    struct fy_fences *fences = &queue->context->fences;
    uint64_t calls = queue->left;
    if (queue->covered == queue->entered)
        return true;
    fy_fences_poll(fences);
    fy_lock();
    bool has_room = fences->added - fences->passed < MOST_OPEN_FENCES;
    fy_unlock();
    struct fy_fence *fence = has_room ? calloc(1, sizeof *fence) : NULL;
    if (!fence || fy_next.clEnqueueMarkerWithWaitList(queue->handle, 0, NULL, &fence->marker) != CL_SUCCESS) {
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
    struct fy_queue *busy[MOST_BUSY_QUEUES];
    size_t count = 0;
    fy_fences_poll(&context->fences);
    fy_lock();
    bool is_fenced = true;
    for (struct fy_queue *queue = context->queues; queue && is_fenced; queue = queue->next_in_context) {
        if (queue->covered == queue->entered || !(is_fenced = count < MOST_BUSY_QUEUES))
            continue;
        queue->pins++;
        busy[count++] = queue;
    }
    fy_unlock();

    while (count--) {
        is_fenced = is_fenced && fy_fence_queue(busy[count]);
        fy_queue_unpin(busy[count]);
    }
    fy_lock();
    *last = context->fences.added;
    fy_unlock();
    return is_fenced && !fy_has_unseen_queue;
}

static void drop_oldest(struct fy_fences *fences) {
    fy_lock();
    struct fy_fence *fence = fences->oldest;
    fences->oldest = fence->next;
    fences->passed++;
    fy_unlock();
    fy_next.clReleaseEvent(fence->marker);
    free(fence);
}

void fy_fences_poll(struct fy_fences *fences) {
    fy_lock();
    for (bool goes_on = !fences->is_polling; goes_on && fences->oldest;) {
        cl_event marker = fences->oldest->marker;
        fences->is_polling = true;
        fy_unlock();
        /* One that has failed never passes: the commands before it may still be running. */
        if ((goes_on = fy_event_status(marker) == CL_COMPLETE))
            drop_oldest(fences);
        fy_lock();
        fences->is_polling = false;
    }
    fy_unlock();
}

bool fy_fences_await(struct fy_fences *fences, uint64_t count, double deadline) {
    for (;; fy_yield()) {
        fy_fences_poll(fences);
        fy_lock();
        bool have_passed = fences->passed >= count;
        fy_unlock();
        if (have_passed || fy_seconds() > deadline)
            return have_passed;
    }
}

bool fy_context_may_be_busy(const struct fy_context *context) {
    const struct fy_queue *queue = context->queues;
    while (queue && queue->covered == queue->entered)
        queue = queue->next_in_context;
    return queue || context->fences.oldest;
}

void fy_fences_drop(struct fy_fences *fences) {
    while (fences->oldest)
        drop_oldest(fences);
}
