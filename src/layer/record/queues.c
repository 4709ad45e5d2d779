#include "layer/record/queues.h"

#include "base/regions.h"
#include "layer/record/callbacks.h"
#include "layer/record/flights.h"

#include <stdlib.h>

/* So many commands are timed at once, and then one in each interval. */
enum { TIMED_AT_ONCE = 2048, TIMING_INTERVAL_NANOSECONDS = 200000 };

enum { MOST_FOLLOWED = 4 * TIMED_AT_ONCE, MOST_PROPERTIES = 32 };

struct followed {
    cl_event event;
    uint64_t command;
    struct followed *next;
};

struct queue {
    struct fy_region key;
    size_t handles;
    bool hides_profiling;
    size_t property_count; /* of the list as the program gave it */
    cl_queue_properties properties[MOST_PROPERTIES];
    struct followed *oldest, **end;
    struct queue *next_busy;
    bool is_busy; /* it is in the list of those that may have followed events */
};

/* A record outlives its queue, whose events may still be asked for their times. A new queue's replaces it. */
static struct fy_regions queues;
static struct queue *busy_queues;
static atomic_size_t followed_count;

static struct queue *find(cl_command_queue handle) {
    return (struct queue *)fy_regions_find(&queues, handle, 1);
}

/* ---- Times ---- */

bool fy_timing_wants(enum fy_budget budget, uint64_t now) {
    static _Atomic uint64_t paid_until[FY_BUDGETS];
    const uint64_t credit = (uint64_t)TIMED_AT_ONCE * TIMING_INTERVAL_NANOSECONDS;
    uint64_t until = paid_until[budget];
    if (until > now + credit || followed_count >= MOST_FOLLOWED || !fy_is_recording)
        return false;
    paid_until[budget] = (until > now ? until : now) + TIMING_INTERVAL_NANOSECONDS;
    return true;
}

bool fy_timing_read(cl_event event, struct fy_times_record *times) {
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
static struct followed *take_all(struct queue *queue) {
    struct followed *taken = queue->oldest;
    queue->oldest = NULL;
    queue->end = &queue->oldest;
    return taken;
}

/* With the lock held. */
static void put_first(struct queue *queue, struct followed *list, struct followed **end) {
    if (!(*end = queue->oldest))
        queue->end = end;
    queue->oldest = list;
}

static void mark_busy(struct queue *queue) {
    if (queue->is_busy)
        return;
    queue->is_busy = true;
    queue->next_busy = busy_queues;
    busy_queues = queue;
}

/* Logs the commands that have ended, up to the first that has not, and passes over those with a callback to come. With
 * `is_last` it gives up on the others. */
static void harvest(struct queue *queue, bool is_last) {
    if (!fy_lists_lock())
        return;
    struct followed **end = queue->end;
    struct followed *list = take_all(queue);
    fy_lists_unlock();
    struct followed **link = &list;
    for (struct followed *followed; (followed = *link);) {
        bool may_ask = fy_may_poll() && !fy_has_callback(followed->event);
        if (!may_ask && !is_last) {
            link = &followed->next;
            continue;
        }
        cl_int status = may_ask ? fy_event_status(followed->event) : CL_QUEUED;
        if (status > CL_COMPLETE && !is_last)
            break;
        struct fy_times_record times = {.command = followed->command};
        if (status == CL_COMPLETE && fy_timing_read(followed->event, &times))
            FY_LOG(FY_RECORD_TIMES, &times);
        fy_next.clReleaseEvent(followed->event);
        *link = followed->next;
        free(followed);
        followed_count--;
    }
    if (!list || !fy_lists_lock())
        return;
    put_first(queue, list, *link ? end : link);
    mark_busy(queue);
    fy_lists_unlock();
}

/* Returns whether there was a queue to look at. */
static bool harvest_some(bool is_last) {
    enum { AT_A_TIME = 64 };
    struct queue *taken[AT_A_TIME];
    size_t count = 0;
    if (!fy_may_poll() || !fy_lists_lock())
        return false;
    for (; busy_queues && count < AT_A_TIME; busy_queues = busy_queues->next_busy) {
        taken[count++] = busy_queues;
        busy_queues->is_busy = false;
    }
    fy_lists_unlock();
    for (size_t i = count; i--;)
        harvest(taken[i], is_last);
    return count;
}

void fy_timing_stop(void) {
    while (harvest_some(true))
        continue;
}

void fy_timing_follow(cl_command_queue queue, cl_event event, uint64_t command) {
    struct followed *followed = malloc(sizeof *followed);
    bool is_locked = followed && fy_lists_lock();
    struct queue *record = is_locked ? find(queue) : NULL;
    if (record) {
        *followed = (struct followed){event, command, NULL};
        *record->end = followed;
        record->end = &followed->next;
        mark_busy(record);
    }
    if (is_locked)
        fy_lists_unlock();
    if (!record) {
        fy_next.clReleaseEvent(event);
        free(followed);
    } else if (++followed_count % TIMED_AT_ONCE == 0) {
        harvest_some(false); /* for a program that never waits */
    }
}

void fy_after_wait(void) {
    if (followed_count)
        harvest_some(false);
    fy_flights_land();
}

void fy_timing_forget(void) {
    for (; busy_queues; busy_queues = busy_queues->next_busy) {
        take_all(busy_queues);
        busy_queues->is_busy = false;
    }
    followed_count = 0;
}

/* ---- Queues ---- */

static bool hides_profiling(cl_command_queue handle) {
    if (!fy_lists_lock())
        return false;
    const struct queue *queue = find(handle);
    bool hides = queue && queue->hides_profiling;
    fy_lists_unlock();
    return hides;
}

bool fy_hides_profiling(cl_event event) {
    cl_command_queue queue = NULL;
    return event &&
           fy_next.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, NULL) ==
               CL_SUCCESS &&
           queue && hides_profiling(queue);
}

static void enlist(cl_command_queue handle, bool hides, const cl_queue_properties *properties, size_t count) {
    if (!fy_lists_lock())
        return;
    struct queue *queue = find(handle);
    if (!queue && (queue = calloc(1, sizeof *queue))) {
        queue->key = (struct fy_region){(uintptr_t)handle, 1};
        queue->end = &queue->oldest;
        if (!fy_regions_add(&queues, &queue->key)) {
            free(queue);
            queue = NULL;
        }
    }
    if (queue) {
        queue->handles = 1;
        queue->hides_profiling = hides;
        queue->property_count = count;
        if (count)
            memcpy(queue->properties, properties, count * sizeof *properties);
    }
    fy_lists_unlock();
}

static void log_queue(struct fy_call call, cl_command_queue handle, cl_context context, cl_device_id device,
                      cl_command_queue_properties bits) {
    if (handle)
        fy_note_device(device);
    struct fy_queue_record record = {call, fy_number(handle), fy_number(context), fy_number(device),
                                     bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE};
    FY_LOG(FY_RECORD_QUEUE, &record);
}

static cl_command_queue create_queue(cl_context context, cl_device_id device, cl_command_queue_properties bits,
                                     cl_int *result) {
    struct fy_call call = fy_call_begin(true);
    cl_int code = CL_SUCCESS;
    cl_command_queue handle = fy_next.clCreateCommandQueue(context, device, bits | CL_QUEUE_PROFILING_ENABLE, &code);
    if (!handle)
        handle = fy_next.clCreateCommandQueue(context, device, bits, &code);
    fy_call_end(&call, code);
    if (handle)
        enlist(handle, !(bits & CL_QUEUE_PROFILING_ENABLE), NULL, 0);
    log_queue(call, handle, context, device, bits);
    fy_report(code, result);
    return handle;
}

static cl_command_queue create_queue_with_properties(cl_context context, cl_device_id device,
                                                     const cl_queue_properties *properties, cl_int *result) {
    cl_queue_properties timed[MOST_PROPERTIES + 2] = {0};
    size_t count = 0;
    size_t bits_at = FY_NEVER;
    for (; properties && count + 2 < MOST_PROPERTIES && properties[count]; count += 2) {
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
        enlist(handle, adds, properties, adds && properties ? count + 1 : 0);
    log_queue(call, handle, context, device, bits);
    fy_report(code, result);
    return handle;
}

static cl_int get_queue_info(cl_command_queue handle, cl_command_queue_info what, size_t room, void *to,
                             size_t *needed) {
    bool hides = (what == CL_QUEUE_PROPERTIES || what == CL_QUEUE_PROPERTIES_ARRAY) && hides_profiling(handle);
    if (hides && what == CL_QUEUE_PROPERTIES_ARRAY &&
        fy_next.clGetCommandQueueInfo(handle, what, 0, NULL, &(size_t){0}) == CL_SUCCESS && fy_lists_lock()) {
        const struct queue *queue = find(handle);
        cl_int code = fy_answer(queue->properties, queue->property_count * sizeof *queue->properties, room, to, needed);
        fy_lists_unlock();
        return code;
    }
    cl_int code = fy_next.clGetCommandQueueInfo(handle, what, room, to, needed);
    if (hides && what == CL_QUEUE_PROPERTIES && code == CL_SUCCESS && to)
        *(cl_command_queue_properties *)to &= ~(cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE;
    return code;
}

void fy_queue_count_handle(cl_command_queue handle, int change) {
    if (!fy_lists_lock())
        return;
    struct queue *queue = find(handle);
    bool is_last = queue && queue->handles && (queue->handles += (size_t)change) == 0;
    fy_lists_unlock();
    /* Our events would keep the queue and its context alive. */
    if (is_last && !fy_is_nested_call()) {
        harvest(queue, true);
        fy_flights_abandon(handle);
    }
}

void fy_wrap_queues(cl_icd_dispatch *table) {
    table->clCreateCommandQueue = create_queue;
    table->clCreateCommandQueueWithProperties = create_queue_with_properties;
    table->clGetCommandQueueInfo = get_queue_info;
}
