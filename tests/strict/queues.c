/* Runs every command as late as the specification allows. A batch of commands sits behind a gate, a user event that is
 * set once the batch has been flushed and some thread waits for anything. */
#include "state.h"

#include <stdlib.h>

struct gate {
    cl_command_queue queue;
    cl_event event;
    bool is_flushed;
    struct gate *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct gate *gates;
static size_t waiters;

void hold_back(cl_command_queue queue) {
    pthread_mutex_lock(&lock);
    struct gate **end = &gates;
    while (*end && ((*end)->queue != queue || (*end)->is_flushed))
        end = &(*end)->next;
    if (!*end) {
        cl_context context;
        pocl.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, NULL);
        *end = calloc(1, sizeof **end);
        **end = (struct gate){.queue = queue, .event = pocl.clCreateUserEvent(context, NULL)};
        pocl.clEnqueueMarkerWithWaitList(queue, 1, &(*end)->event, NULL);
    }
    pthread_mutex_unlock(&lock);
}

/* Marks the queue, which may be NULL, as flushed; changes the number of waiters; and opens the gates that are due. */
static void advance(cl_command_queue flushed, int more_waiters) {
    pthread_mutex_lock(&lock);
    waiters += (size_t)more_waiters;
    for (struct gate **link = &gates; *link;) {
        struct gate *gate = *link;
        gate->is_flushed |= gate->queue == flushed;
        if (!gate->is_flushed || !waiters) {
            link = &gate->next;
            continue;
        }
        pocl.clSetUserEventStatus(gate->event, CL_COMPLETE);
        pocl.clReleaseEvent(gate->event);
        *link = gate->next;
        free(gate);
    }
    pthread_mutex_unlock(&lock);
}

static cl_int await(cl_command_queue queue, cl_event event) {
    advance(queue, 1);
    cl_int code = pocl.clWaitForEvents(1, &event);
    advance(NULL, -1);
    return code;
}

cl_int conclude(cl_command_queue queue, cl_int code, cl_event done, cl_bool blocks, cl_event *event) {
    if (code != CL_SUCCESS)
        return code;
    if (blocks) {
        tallies.waits++;
        code = await(queue, done);
    }
    if (event)
        *event = hand_out(done);
    else
        pocl.clReleaseEvent(done);
    return code;
}

static cl_int flush(cl_command_queue queue) {
    FAIL_IF_INJECTED(clFlush);
    advance(queue, 0);
    return CL_SUCCESS;
}

/* PoCL's own would also wait for what other threads enqueue meanwhile, which nobody may have flushed. */
static cl_int drain(cl_command_queue queue) {
    cl_event done = NULL;
    cl_int code = pocl.clEnqueueMarkerWithWaitList(queue, 0, NULL, &done);
    return conclude(queue, code, done, CL_TRUE, NULL);
}

/* Calls that wait fail only after waiting: a driver that reports a failure has stopped touching memory. */
static cl_int finish(cl_command_queue queue) {
    cl_int code = drain(queue);
    FAIL_IF_INJECTED(clFinish);
    return code;
}

static cl_int wait_for_events(cl_uint count, const cl_event *events) {
    cl_int code = CL_SUCCESS;
    tallies.waits++;
    for (cl_uint i = 0; i < count && code == CL_SUCCESS; i++) {
        cl_command_queue queue = NULL;
        pocl.clGetEventInfo(events[i], CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, NULL);
        code = await(queue, events[i]);
    }
    FAIL_IF_INJECTED(clWaitForEvents);
    return code;
}

static cl_int get_event_info(cl_event event, cl_event_info what, size_t room, void *to, size_t *needed) {
    if (what == CL_EVENT_COMMAND_EXECUTION_STATUS) {
        advance(NULL, 1);
        advance(NULL, -1);
    }
    return pocl.clGetEventInfo(event, what, room, to, needed);
}

static cl_event create_user_event(cl_context context, cl_int *result) {
    return hand_out(pocl.clCreateUserEvent(context, result));
}

static cl_int retain_event(cl_event event) {
    return pocl.clRetainEvent(hand_out(event));
}

static cl_int release_event(cl_event event) {
    tallies.live_objects--;
    return pocl.clReleaseEvent(event);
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
    advance(queue, 1);
    advance(NULL, -1);
    return pocl.clReleaseCommandQueue(queue);
}

void install_queues(void) {
    table.clFlush = flush;
    table.clFinish = finish;
    table.clWaitForEvents = wait_for_events;
    table.clGetEventInfo = get_event_info;
    table.clCreateUserEvent = create_user_event;
    table.clRetainEvent = retain_event;
    table.clReleaseEvent = release_event;
    table.clCreateCommandQueue = create_queue;
    table.clCreateCommandQueueWithProperties = create_queue_with_properties;
    table.clRetainCommandQueue = retain_queue;
    table.clReleaseCommandQueue = release_queue;
}
