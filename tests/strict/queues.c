/* Runs every command as late as the specification allows. A batch of commands waits for a gate, a user event that is
 * set once the batch has been flushed and some thread waits for anything, or the driver's patience has run out. */
#include "state.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TICK_MICROSECONDS = 20000, PATIENCE_TICKS = 6 };

struct gate {
    cl_command_queue queue;
    cl_event event;
    bool is_flushed;
    unsigned ticks; /* since the flush */
    struct gate *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gate *gates;
static size_t waiters;
static bool is_clock_running;

static cl_event retain_gate(cl_command_queue queue) {
    pthread_mutex_lock(&lock);
    struct gate **end = &gates;
    while (*end && ((*end)->queue != queue || (*end)->is_flushed))
        end = &(*end)->next;
    if (!*end) {
        cl_context context;
        pocl.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
        *end = calloc(1, sizeof **end);
        **end = (struct gate){.queue = queue, .event = pocl.clCreateUserEvent(context, NULL)};
    }
    cl_event event = (*end)->event;
    pocl.clRetainEvent(event);
    pthread_mutex_unlock(&lock);
    return event;
}

struct hold hold_back(cl_command_queue queue, cl_uint wait_count, const cl_event *wait_list) {
    /* A malformed list is for PoCL to refuse. */
    if (!wait_count != !wait_list)
        return (struct hold){.queue = queue, .count = wait_count, .list = wait_list};
    cl_event *list = calloc(wait_count + 1, sizeof(cl_event));
    list[0] = retain_gate(queue);
    if (wait_list)
        memcpy(list + 1, wait_list, wait_count * sizeof(cl_event));
    return (struct hold){queue, wait_count + 1, list, list};
}

/* Unlocks first: opening a gate can run the program's callbacks, and they may enqueue. */
static void unlock_and_open_due_gates(void) {
    struct gate *due = NULL;
    struct gate **due_end = &due;
    for (struct gate **link = &gates; *link;) {
        struct gate *gate = *link;
        if (gate->ticks >= PATIENCE_TICKS || (gate->is_flushed && waiters)) {
            *link = gate->next;
            gate->next = NULL;
            *due_end = gate;
            due_end = &gate->next;
        } else {
            link = &gate->next;
        }
    }
    pthread_mutex_unlock(&lock);
    while (due) {
        struct gate *gate = due;
        due = gate->next;
        pocl.clSetUserEventStatus(gate->event, CL_COMPLETE);
        pocl.clReleaseEvent(gate->event);
        free(gate);
    }
}

/* Flushed work has to run even if the program only sleeps. The thread ends when there is none. */
static void *run_clock(void *unused) {
    for (bool runs = true; runs;) {
        usleep(TICK_MICROSECONDS);
        pthread_mutex_lock(&lock);
        runs = false;
        for (struct gate *gate = gates; gate; gate = gate->next) {
            gate->ticks += gate->is_flushed;
            runs |= gate->is_flushed;
        }
        is_clock_running = runs;
        unlock_and_open_due_gates();
    }
    return unused;
}

static void start_clock(void) {
    pthread_t thread;
    if (!is_clock_running && pthread_create(&thread, NULL, run_clock, NULL) == 0) {
        is_clock_running = true;
        pthread_detach(thread);
    }
}

void advance(cl_command_queue flushed, int more_waiters) {
    pthread_mutex_lock(&lock);
    waiters += (size_t)more_waiters;
    for (struct gate *gate = gates; gate; gate = gate->next) {
        gate->is_flushed |= gate->queue == flushed;
        if (gate->is_flushed && !waiters)
            start_clock();
    }
    unlock_and_open_due_gates();
}

void poll_once(cl_command_queue flushed) {
    advance(flushed, 1);
    advance(NULL, -1);
}

void open_every_gate(void) {
    pthread_mutex_lock(&lock);
    for (struct gate *gate = gates; gate; gate = gate->next)
        gate->ticks = PATIENCE_TICKS;
    unlock_and_open_due_gates();
}

cl_int conclude(struct hold hold, cl_int code, cl_event done, cl_bool blocks, cl_event *event) {
    if (hold.owned)
        pocl.clReleaseEvent(hold.owned[0]);
    free(hold.owned);
    if (code != CL_SUCCESS)
        return code;
    count_command();
    if (blocks) {
        tallies.waits++;
        advance(hold.queue, 1);
        code = pocl.clWaitForEvents(1, &done);
        advance(NULL, -1);
        tallies.polled_events = 0;
    }
    if (event && code == CL_SUCCESS)
        *event = hand_out(done);
    else
        pocl.clReleaseEvent(done);
    return code;
}

static cl_int flush(cl_command_queue queue) {
    FAIL_IF_INJECTED(clFlush);
    tallies.flushes++;
    advance(queue, 0);
    return CL_SUCCESS;
}

/* PoCL's own would also wait for what other threads enqueue meanwhile, which nobody may have flushed. */
static cl_int drain(cl_command_queue queue) {
    cl_event done = NULL;
    cl_int code = pocl.clEnqueueMarkerWithWaitList(queue, 0, NULL, &done);
    return conclude((struct hold){.queue = queue}, code, done, CL_TRUE, NULL);
}

/* Calls that wait fail only after waiting: a driver that reports a failure has stopped touching memory. */
static cl_int finish(cl_command_queue queue) {
    cl_int code = drain(queue);
    FAIL_IF_INJECTED(clFinish);
    return code;
}

static cl_command_queue create_queue(cl_context context, cl_device_id id, cl_command_queue_properties properties,
                                     cl_int *result) {
    REFUSE_IF_INJECTED(clCreateCommandQueue, result);
    return hand_out(pocl.clCreateCommandQueue(context, id, properties, result));
}

static cl_command_queue create_queue_with_properties(cl_context context, cl_device_id id,
                                                     const cl_queue_properties *properties, cl_int *result) {
    return hand_out(pocl.clCreateCommandQueueWithProperties(context, id, properties, result));
}

static cl_int retain_queue(cl_command_queue queue) {
    return pocl.clRetainCommandQueue(hand_out(queue));
}

static cl_int release_queue(cl_command_queue queue) {
    tallies.live_objects--;
    poll_once(queue);
    return pocl.clReleaseCommandQueue(queue);
}

void install_queues(void) {
    table.clFlush = flush;
    table.clFinish = finish;
    table.clCreateCommandQueue = create_queue;
    table.clCreateCommandQueueWithProperties = create_queue_with_properties;
    table.clRetainCommandQueue = retain_queue;
    table.clReleaseCommandQueue = release_queue;
}
