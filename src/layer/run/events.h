/* Records of two kinds of event: user events that are still unset, and the markers that accelerated transfers return.
 * Such a marker is a real event of the program's queue, so only its type and times have to be answered for it. */
#pragma once

#include "layer/run/state.h"

struct fy_event {
    struct fy_region map_key;
    size_t references;    /* the program's handles, and callbacks yet to run */
    cl_command_type type; /* CL_COMMAND_USER, or the transfer's */
    bool is_early;        /* the call was non-blocking, so the driver would not have completed it yet */
    cl_ulong nanoseconds; /* that the transfer took */
};

/* Starts a record with one reference. False without memory. */
bool fy_event_add(cl_event handle, struct fy_event record);

/* Adds `change` to the references. Returns a copy of the record, or zeros for any other event. */
struct fy_event fy_event_reference(cl_event handle, int change);

/* Call before a user event gets this status: afterwards another thread may release it, and the handle may recur. */
void fy_user_event_set(cl_event handle, cl_int status);

static inline bool fy_is_transfer_event(struct fy_event event) {
    return event.type && event.type != CL_COMMAND_USER;
}
