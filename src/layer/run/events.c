#include "layer/run/events.h"

#include "layer/run/callbacks.h"

#include <stdlib.h>

/* A marker in disguise, or a user event that is still unset. */
struct event {
    struct fy_region key;
    size_t holders; /* the program's handles, and callbacks yet to run */
    cl_command_type type;
    bool is_early; /* the driver would not have completed it yet */
    cl_ulong nanoseconds;
};

static struct fy_register events;
static atomic_size_t unset_user_events;

bool fy_has_unset_user_event(void) {
    return unset_user_events != 0;
}

static bool enlist(cl_event handle, cl_command_type type, bool is_early) {
    struct event *event = malloc(sizeof *event);
    if (!event)
        return false;
    *event = (struct event){.holders = 1, .type = type, .is_early = is_early};
    fy_lock();
    bool is_added = fy_register_add(&events, &event->key, handle);
    unset_user_events += is_added && type == CL_COMMAND_USER;
    fy_unlock();
    if (!is_added)
        free(event);
    return is_added;
}

/* With the lock held. */
static void dismiss(struct event *event) {
    unset_user_events -= event->type == CL_COMMAND_USER;
    fy_register_remove(&events, &event->key);
    free(event);
}

/* Returns a copy of the record, which is empty for an ordinary event. */
static struct event change_holders(cl_event handle, int change) {
    struct event found = {0};
    if (!events.count)
        return found;
    fy_lock();
    struct event *event = fy_register_find(&events, handle);
    if (event) {
        found = *event;
        if ((event->holders += (size_t)change) == 0)
            dismiss(event);
    }
    fy_unlock();
    return found;
}

static bool is_disguised(struct event event) {
    return event.type && event.type != CL_COMMAND_USER;
}

bool fy_event_disguise(cl_event marker, cl_command_type type, bool has_blocked) {
    return enlist(marker, type, !has_blocked);
}

void fy_event_set_duration(cl_event marker, double seconds) {
    fy_lock();
    ((struct event *)fy_register_find(&events, marker))->nanoseconds = (cl_ulong)(seconds * 1e9);
    fy_unlock();
}

static cl_int retain_event(cl_event event) {
    cl_int code = fy_next.clRetainEvent(event);
    if (code == CL_SUCCESS)
        change_holders(event, 1);
    return code;
}

cl_int fy_event_release(cl_event event) {
    change_holders(event, -1);
    return fy_next.clReleaseEvent(event);
}

static cl_int get_event_info(cl_event event, cl_event_info what, size_t room, void *to, size_t *needed) {
    cl_int code = fy_next.clGetEventInfo(event, what, room, to, needed);
    if (what == CL_EVENT_COMMAND_TYPE && code == CL_SUCCESS && to) {
        struct event found = change_holders(event, 0);
        if (is_disguised(found))
            *(cl_command_type *)to = found.type;
    }
    return code;
}

/* The transfer began when the marker ended, which puts it on the device's clock. */
static cl_int get_profiling_info(cl_event event, cl_profiling_info what, size_t room, void *to, size_t *needed) {
    cl_int code = fy_next.clGetEventProfilingInfo(event, what, room, to, needed);
    if (code != CL_SUCCESS || !to || what == CL_PROFILING_COMMAND_QUEUED || what == CL_PROFILING_COMMAND_SUBMIT)
        return code;
    struct event found = change_holders(event, 0);
    if (!is_disguised(found))
        return code;
    code = fy_next.clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, room, to, needed);
    if (code == CL_SUCCESS && what != CL_PROFILING_COMMAND_START)
        *(cl_ulong *)to += found.nanoseconds;
    return code;
}

static cl_event create_user_event(cl_context context, cl_int *result) {
    cl_event event = fy_next.clCreateUserEvent(context, result);
    if (event && !enlist(event, CL_COMMAND_USER, false))
        fy_stand_down(FY_PASS_NO_RESOURCES);
    return event;
}

static cl_int set_user_event_status(cl_event handle, cl_int status) {
    /* NVIDIA refuses this for a transfer, but not for a marker. */
    if (is_disguised(change_holders(handle, 0)))
        return CL_INVALID_EVENT;
    /* The record goes first: once the event is set, another thread may release it and the handle may return. */
    fy_lock();
    struct event *event = fy_register_find(&events, handle);
    if (event && event->type == CL_COMMAND_USER && status <= CL_COMPLETE) {
        /* Drivers differ in what they make of the commands that follow a failure. */
        if (status < 0)
            fy_stand_down(FY_PASS_USER_EVENT);
        dismiss(event);
    }
    fy_unlock();
    return fy_next.clSetUserEventStatus(handle, status);
}

struct notice {
    struct fy_job job;
    fy_event_callback *callback;
    void *user;
    cl_event event;
    cl_int status;
    bool holds_disguise;
    bool
        is_early; /* it would run inside clSetEventCallback, where the program does not expect it and may hold a lock */
};

static void deliver(struct notice *notice) {
    notice->callback(notice->event, notice->status, notice->user);
    if (notice->holds_disguise)
        change_holders(notice->event, -1);
    free(notice);
}

static void deliver_late(struct fy_job *job) {
    cl_event event = ((struct notice *)job)->event;
    deliver((struct notice *)job);
    fy_next.clReleaseEvent(event);
}

static void CL_CALLBACK on_event(cl_event event, cl_int status, void *argument) {
    struct notice *notice = argument;
    notice->status = status;
    if (!(fy_callback_begin() || notice->is_early) || fy_next.clRetainEvent(event) != CL_SUCCESS)
        deliver(notice);
    else if (!fy_relay(&notice->job))
        deliver_late(&notice->job);
    fy_callback_end();
}

static cl_int set_event_callback(cl_event event, cl_int status, fy_event_callback *callback, void *user) {
    struct notice *notice = callback ? malloc(sizeof *notice) : NULL;
    if (!notice) {
        if (callback)
            fy_stand_down(FY_PASS_NO_RESOURCES);
        return fy_next.clSetEventCallback(event, status, callback, user);
    }
    /* The callback may ask for the event's times after the program's last release. */
    struct event found = change_holders(event, 0);
    bool holds_disguise = is_disguised(found);
    if (holds_disguise)
        change_holders(event, 1);
    *notice = (struct notice){{deliver_late, NULL}, callback, user, event, 0, holds_disguise, found.is_early};
    cl_int code = fy_next.clSetEventCallback(event, status, on_event, notice);
    if (code != CL_SUCCESS) {
        if (holds_disguise)
            change_holders(event, -1);
        free(notice);
    }
    return code;
}

static cl_int wait_for_events(cl_uint count, const cl_event *list) {
    fy_call_begin();
    cl_int code = fy_next.clWaitForEvents(count, list);
    fy_call_end();
    fy_relay_drain();
    return code;
}

void fy_wrap_events(cl_icd_dispatch *table) {
    table->clWaitForEvents = wait_for_events;
    table->clRetainEvent = retain_event;
    table->clReleaseEvent = fy_event_release;
    table->clGetEventInfo = get_event_info;
    table->clGetEventProfilingInfo = get_profiling_info;
    table->clCreateUserEvent = create_user_event;
    table->clSetUserEventStatus = set_user_event_status;
    table->clSetEventCallback = set_event_callback;
}
