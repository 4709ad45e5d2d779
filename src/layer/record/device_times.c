#include "layer/record/device_times.h"

#include "layer/record/budget.h"
#include "layer/record/callbacks.h"
#include "layer/record/objects.h"

#include <stdlib.h>

struct followed {
    cl_event event;
    uint64_t command;
    struct followed *next;
};

/* Under the lists' lock. */
static struct fy_queue_entry *busy_queues;
static atomic_size_t followed_count; /* relaxed: a limit and a hint */

static bool lacks_profiling(cl_command_queue handle) {
    if (!fy_is_late || !fy_lists_lock())
        return false;
    const struct fy_queue_entry *queue = fy_find_queue(handle, false);
    bool lacks = queue && queue->lacks_profiling;
    fy_lists_unlock();
    return lacks;
}

bool fy_times_wanted(cl_command_queue queue, enum fy_operation operation, bool blocks) {
    enum fy_budget budget = operation == FY_OP_KERNEL ? FY_TIMING_KERNELS
                            : blocks                  ? FY_TIMING_BLOCKING_CALLS
                                                      : FY_TIMING_THE_REST;
    return operation < FY_OP_MARKER && !lacks_profiling(queue) &&
           atomic_load_explicit(&followed_count, memory_order_relaxed) < FY_RECORD_MOST_TIMED_EVENTS &&
           fy_budget_take(budget, 1);
}

bool fy_times_read(cl_event event, struct fy_times_record *times) {
    static const cl_profiling_info moments[] = {CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_START,
                                                CL_PROFILING_COMMAND_END};
    cl_ulong at[FY_COUNT(moments)];
    for (size_t i = 0; i < FY_COUNT(moments); i++)
        if (fy_next.clGetEventProfilingInfo(event, moments[i], sizeof *at, &at[i], NULL) != CL_SUCCESS || !at[i])
            return false;
    times->delay = at[1] > at[0] ? at[1] - at[0] : 0;
    times->duration = at[2] > at[1] ? at[2] - at[1] : 0;
    return true;
}

/* With the lock held. */
static struct followed *take_all(struct fy_queue_entry *queue) {
    struct followed *taken = queue->oldest;
    queue->oldest = NULL;
    queue->end = &queue->oldest;
    return taken;
}

/* With the lock held. */
static void mark_busy(struct fy_queue_entry *queue) {
    if (queue->is_busy)
        return;
    queue->is_busy = true;
    queue->next_busy = busy_queues;
    busy_queues = queue;
}

/* Logs the commands that have ended, up to the first that has not, and passes over those with a callback to come. With
 * `gives_up` it releases the events of the others too. */
static void poll_queue(struct fy_queue_entry *queue, bool gives_up) {
    if (!fy_lists_lock())
        return;
    struct followed **end = queue->end;
    struct followed *list = take_all(queue);
    fy_lists_unlock();
    struct followed **link = &list;
    for (struct followed *followed; (followed = *link);) {
        bool may_ask = fy_may_poll() && !fy_has_callback(followed->event);
        if (!may_ask && !gives_up) {
            link = &followed->next;
            continue;
        }
        cl_int status = may_ask ? fy_event_status(followed->event) : CL_QUEUED;
        if (status > CL_COMPLETE && !gives_up)
            break;
        struct fy_times_record times = {.command = followed->command};
        if (status == CL_COMPLETE && fy_times_read(followed->event, &times))
            FY_LOG(FY_RECORD_TIMES, &times);
        fy_next.clReleaseEvent(followed->event);
        *link = followed->next;
        free(followed);
        atomic_fetch_sub_explicit(&followed_count, 1, memory_order_relaxed);
    }
    if (!list || !fy_lists_lock())
        return;
    /* What is left goes before the events that other threads have added meanwhile. */
    end = *link ? end : link;
    if (!(*end = queue->oldest))
        queue->end = end;
    queue->oldest = list;
    mark_busy(queue);
    fy_lists_unlock();
}

/* Returns whether there was a queue to look at. */
static bool poll_busy_queues(bool gives_up) {
    enum { AT_A_TIME = 64 };
    struct fy_queue_entry *taken[AT_A_TIME];
    size_t count = 0;
    if (!fy_may_poll() || !fy_lists_lock())
        return false;
    for (; busy_queues && count < AT_A_TIME; busy_queues = busy_queues->next_busy) {
        taken[count++] = busy_queues;
        busy_queues->is_busy = false;
    }
    fy_lists_unlock();
    for (size_t i = count; i--;)
        poll_queue(taken[i], gives_up);
    return count;
}

void fy_times_drop_queue(cl_command_queue queue) {
    if (!fy_lists_lock())
        return;
    struct fy_queue_entry *entry = fy_find_queue(queue, false);
    fy_lists_unlock();
    if (entry)
        poll_queue(entry, true);
}

void fy_times_drop_all(void) {
    while (poll_busy_queues(true))
        continue;
}

void fy_times_follow(cl_command_queue queue, cl_event event, uint64_t command) {
    struct followed *followed = malloc(sizeof *followed);
    bool is_locked = followed && fy_lists_lock();
    struct fy_queue_entry *entry = is_locked ? fy_find_queue(queue, false) : NULL;
    if (entry) {
        *followed = (struct followed){event, command, NULL};
        *entry->end = followed;
        entry->end = &followed->next;
        mark_busy(entry);
    }
    if (is_locked)
        fy_lists_unlock();
    if (!entry) {
        fy_next.clReleaseEvent(event);
        free(followed);
    } else if ((atomic_fetch_add_explicit(&followed_count, 1, memory_order_relaxed) + 1) % FY_RECORD_TIMED_BURST == 0) {
        poll_busy_queues(false); /* for a program that never waits */
    }
}

void fy_times_collect(void) {
    if (atomic_load_explicit(&followed_count, memory_order_relaxed))
        poll_busy_queues(false);
}

void fy_times_after_fork(void) {
    for (; busy_queues; busy_queues = busy_queues->next_busy) {
        take_all(busy_queues);
        busy_queues->is_busy = false;
    }
    atomic_store_explicit(&followed_count, 0, memory_order_relaxed);
}
