#include "layer/record/callbacks.h"

#include "layer/record/objects.h"

#include <stdlib.h>

struct event_entry {
    struct fy_region key;
    size_t callbacks;
};

/* Under the lists' lock. */
static struct fy_regions events;

struct closure {
    fy_event_callback *callback;
    void *user;
};

static bool add_callback(cl_event event) {
    if (!fy_lists_lock())
        return false;
    struct event_entry *entry = fy_handle_entry(&events, event, sizeof *entry);
    if (entry)
        entry->callbacks++;
    fy_lists_unlock();
    return entry;
}

static void remove_callback(cl_event event) {
    if (!fy_lists_lock())
        return;
    struct event_entry *entry = fy_handle_entry(&events, event, 0);
    if (entry && --entry->callbacks == 0)
        fy_regions_drop(&events, event, 1);
    fy_lists_unlock();
}

bool fy_has_callback(cl_event event) {
    if (!fy_lists_lock())
        return true;
    bool has_callback = fy_regions_find(&events, event, 1);
    fy_lists_unlock();
    return has_callback;
}

static void CL_CALLBACK run_callback(cl_event event, cl_int status, void *argument) {
    struct closure *closure = argument;
    struct fy_thread_calls outer = fy_thread_calls;
    fy_thread_calls = (struct fy_thread_calls){.is_in_callback = true};
    closure->callback(event, status, closure->user);
    fy_thread_calls = outer;
    remove_callback(event);
    free(closure);
}

cl_int fy_set_event_callback(cl_event event, cl_int status, fy_event_callback *callback, void *user) {
    struct closure *closure = callback ? malloc(sizeof *closure) : NULL;
    if (!closure || !add_callback(event)) {
        free(closure);
        return fy_next.clSetEventCallback(event, status, callback, user);
    }
    *closure = (struct closure){callback, user};
    cl_int code = fy_next.clSetEventCallback(event, status, run_callback, closure);
    if (code != CL_SUCCESS) {
        remove_callback(event);
        free(closure);
    }
    return code;
}
