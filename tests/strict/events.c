/* Events. Waiting for one, or asking after it, is what lets flushed commands run. */
#include "state.h"

#include <stdlib.h>

/* The event of a map or unmap, which is another command to PoCL. */
struct disguise {
    cl_event event;
    cl_command_type type;
    size_t handles;
    struct disguise *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct disguise *disguises;

void disguise(cl_event event, cl_command_type type) {
    struct disguise *record = malloc(sizeof *record);
    pthread_mutex_lock(&lock);
    *record = (struct disguise){event, type, 1, disguises};
    disguises = record;
    pthread_mutex_unlock(&lock);
}

/* Returns the type that the event is disguised as, or 0. The last handle takes the disguise with it. */
static cl_command_type visit_disguise(cl_event event, int more_handles) {
    pthread_mutex_lock(&lock);
    struct disguise **link = &disguises;
    while (*link && (*link)->event != event)
        link = &(*link)->next;
    struct disguise *record = *link;
    cl_command_type type = record ? record->type : 0;
    if (record && (record->handles += (size_t)more_handles) == 0) {
        *link = record->next;
        free(record);
    }
    pthread_mutex_unlock(&lock);
    return type;
}

static cl_command_queue queue_of(cl_event event) {
    cl_command_queue queue = NULL;
    pocl.clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, NULL);
    return queue;
}

static _Thread_local cl_event last_awaited;

static bool has_just_waited_for(cl_event event) {
    bool has = event == last_awaited;
    last_awaited = NULL;
    return has;
}

/* Fails only after waiting, as clFinish does. */
static cl_int wait_for_events(cl_uint count, const cl_event *events) {
    tallies.waits++;
    advance(NULL, 1);
    for (cl_uint i = 0; events && i < count; i++)
        advance(queue_of(events[i]), 0);
    cl_int code = pocl.clWaitForEvents(count, events);
    advance(NULL, -1);
    tallies.polled_events = 0;
    last_awaited = events && count ? events[count - 1] : NULL;
    FAIL_IF_INJECTED(clWaitForEvents);
    return code;
}

static cl_int get_event_info(cl_event event, cl_event_info what, size_t room, void *to, size_t *needed) {
    if (what == CL_EVENT_COMMAND_EXECUTION_STATUS)
        poll_once(NULL);
    cl_int code = pocl.clGetEventInfo(event, what, room, to, needed);
    if (what == CL_EVENT_COMMAND_EXECUTION_STATUS && code == CL_SUCCESS && to && *(cl_int *)to == CL_COMPLETE &&
        !has_just_waited_for(event))
        tallies.polled_events++;
    cl_command_type type = code == CL_SUCCESS && to && what == CL_EVENT_COMMAND_TYPE ? visit_disguise(event, 0) : 0;
    if (type)
        *(cl_command_type *)to = type;
    return code;
}

static cl_int set_callback(cl_event event, cl_int status, void(CL_CALLBACK *notify)(cl_event, cl_int, void *),
                           void *user) {
    cl_command_queue queue = queue_of(event);
    cl_int code = pocl.clSetEventCallback(event, status, notify, user);
    poll_once(queue);
    return code;
}

static cl_event create_user_event(cl_context context, cl_int *result) {
    return hand_out(pocl.clCreateUserEvent(context, result));
}

static cl_int set_user_event_status(cl_event event, cl_int status) {
    /* PoCL frees a failed command that a closed gate still points to. */
    if (status < 0)
        open_every_gate();
    cl_int code = pocl.clSetUserEventStatus(event, status);
    poll_once(NULL);
    return code;
}

static cl_int retain_event(cl_event event) {
    visit_disguise(event, 1);
    return pocl.clRetainEvent(hand_out(event));
}

static cl_int release_event(cl_event event) {
    visit_disguise(event, -1);
    tallies.live_objects--;
    return pocl.clReleaseEvent(event);
}

void install_events(void) {
    table.clWaitForEvents = wait_for_events;
    table.clGetEventInfo = get_event_info;
    table.clSetEventCallback = set_callback;
    table.clCreateUserEvent = create_user_event;
    table.clSetUserEventStatus = set_user_event_status;
    table.clRetainEvent = retain_event;
    table.clReleaseEvent = release_event;
}
