#include "layer/run/events.h"

#include <stdlib.h>

static struct fy_handle_map events;

bool fy_event_add(cl_event handle, struct fy_event record) {
    record.references = 1;
    bool is_added = fy_handle_map_add(&events, handle, &record, sizeof record);
    atomic_fetch_add_explicit(&fy_unset_user_events, is_added && record.type == CL_COMMAND_USER, memory_order_relaxed);
    return is_added;
}

/* With the lock held. */
static void remove_record(struct fy_event *event) {
    atomic_fetch_sub_explicit(&fy_unset_user_events, event->type == CL_COMMAND_USER, memory_order_release);
    fy_handle_map_remove(&events, &event->map_key);
    free(event);
}

struct fy_event fy_event_reference(cl_event handle, int change) {
    struct fy_event *event = fy_handle_map_lock(&events, handle);
    if (!event)
        return (struct fy_event){0};
    struct fy_event copy = *event;
    if ((event->references += (size_t)change) == 0)
        remove_record(event);
    fy_unlock();
    return copy;
}

void fy_user_event_set(cl_event handle, cl_int status) {
    struct fy_event *event = status <= CL_COMPLETE ? fy_handle_map_lock(&events, handle) : NULL;
    if (!event)
        return;
    /* Drivers differ in what they make of the commands that follow a failure. */
    if (status < 0)
        fy_disable(FY_PASS_USER_EVENT);
    remove_record(event);
    fy_unlock();
}
