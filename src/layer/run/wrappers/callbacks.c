/* The calls that register a callback. The driver gets one of the layer's, which can defer the program's. */
#include "layer/run/deferred_writes.h"
#include "layer/run/events.h"
#include "layer/run/mem_objects.h"
#include "layer/run/wrappers/wrappers.h"

#include <stdlib.h>
#include <string.h>

/* What the layer's callback needs to make the program's. One of the three functions is set. */
struct callback {
    struct fy_job job;
    fy_event_callback *of_event;
    fy_destructor *of_mem;
    fy_context_destructor *of_context;
    void *object, *user;
    cl_int status;
    bool holds_record; /* of a transfer's event, whose times it may ask for after the program's last release */
    bool holds_event;  /* while it is deferred */
    bool is_early;     /* it would run inside clSetEventCallback, where the program may hold a lock */
};

static void run_callback(void *argument) {
    struct callback callback = *(struct callback *)argument;
    free(argument);
    if (callback.of_event)
        callback.of_event(callback.object, callback.status, callback.user);
    else if (callback.of_mem)
        callback.of_mem(callback.object, callback.user);
    else
        callback.of_context(callback.object, callback.user);
    if (callback.holds_record)
        fy_event_reference(callback.object, -1);
    if (callback.holds_event)
        fy_next.clReleaseEvent(callback.object);
}

/* NULL if the program's callback is to go to the driver as it is. */
static struct callback *new_callback(struct callback given) {
    fy_deferred_writes_stop();
    if (!given.of_event && !given.of_mem && !given.of_context)
        return NULL;
    struct callback *callback = malloc(sizeof *callback);
    given.job = (struct fy_job){.run = run_callback, .argument = callback};
    if (callback)
        *callback = given;
    else
        fy_disable(FY_PASS_NO_RESOURCES);
    return callback;
}

/* ---- Events ---- */

static void CL_CALLBACK on_event(cl_event event, cl_int status, void *argument) {
    struct callback *callback = argument;
    callback->status = status;
    callback->holds_event = (fy_callback_begin() || callback->is_early) && fy_next.clRetainEvent(event) == CL_SUCCESS;
    if (callback->holds_event)
        fy_callback_defer(&callback->job);
    else
        run_callback(callback);
    fy_callback_end();
}

static cl_int set_event_callback(cl_event event, cl_int status, fy_event_callback *function, void *user) {
    struct callback *ours = new_callback((struct callback){.of_event = function, .object = event, .user = user});
    if (!ours)
        return fy_next.clSetEventCallback(event, status, function, user);
    struct fy_event record = fy_event_reference(event, 0);
    ours->is_early = record.is_early;
    if ((ours->holds_record = fy_is_transfer_event(record)))
        fy_event_reference(event, 1);
    cl_int code = fy_next.clSetEventCallback(event, status, on_event, ours);
    if (code != CL_SUCCESS) {
        if (ours->holds_record)
            fy_event_reference(event, -1);
        free(ours);
    }
    return code;
}

/* ---- Destructors and errors ---- */

/* Tells whether to defer. Inside a call of the program's, they run just where they would without the layer. */
static bool begin_synchronous(void) {
    bool is_programs_call = fy_self.calls && !fy_is_critical();
    return fy_callback_begin() && !is_programs_call;
}

/* The program expects these in step with the driver, so one that is deferred is also waited for, unless it blocks. */
static void end_deferred(struct fy_job *job) {
    fy_callback_defer(job);
    fy_callback_end();
    fy_callbacks_drain();
}

static void CL_CALLBACK on_mem_destroyed(cl_mem unused, void *argument) {
    (void)unused;
    struct callback *callback = argument;
    if (begin_synchronous()) {
        end_deferred(&callback->job);
    } else {
        run_callback(callback);
        fy_callback_end();
    }
}

static void CL_CALLBACK on_context_destroyed(cl_context unused, void *callback) {
    (void)unused;
    on_mem_destroyed(NULL, callback);
}

static cl_int set_mem_destructor(cl_mem mem, fy_destructor *function, void *user) {
    fy_mem_object_forbid_caching(mem);
    struct callback *ours = new_callback((struct callback){.of_mem = function, .object = mem, .user = user});
    cl_int code = ours ? fy_next.clSetMemObjectDestructorCallback(mem, on_mem_destroyed, ours)
                       : fy_next.clSetMemObjectDestructorCallback(mem, function, user);
    if (code != CL_SUCCESS)
        free(ours);
    return code;
}

static cl_int set_context_destructor(cl_context context, fy_context_destructor *function, void *user) {
    struct callback *ours = new_callback((struct callback){.of_context = function, .object = context, .user = user});
    cl_int code = ours ? fy_next.clSetContextDestructorCallback(context, on_context_destroyed, ours)
                       : fy_next.clSetContextDestructorCallback(context, function, user);
    if (code != CL_SUCCESS)
        free(ours);
    return code;
}

/* Before OpenCL 3.0 nothing tells when a context has made its last call, so these stay, one for each distinct pair. */
static struct listener {
    fy_context_notice *function;
    void *user;
    struct listener *next;
} * listeners;

struct error_report {
    struct fy_job job;
    const struct listener *listener;
    size_t private_bytes;
    alignas(max_align_t) char copy[]; /* the private data, and then the text */
};

static void run_report(void *argument) {
    struct error_report *report = argument;
    report->listener->function(report->copy + report->private_bytes, report->private_bytes ? report->copy : NULL,
                               report->private_bytes, report->listener->user);
    free(report);
}

static void CL_CALLBACK on_error(const char *text, const void *data, size_t bytes, void *argument) {
    const struct listener *listener = argument;
    size_t private_bytes = data ? bytes : 0;
    struct error_report *report =
        begin_synchronous() && text ? malloc(sizeof *report + private_bytes + strlen(text) + 1) : NULL;
    if (!report) {
        listener->function(text, data, bytes, listener->user);
        fy_callback_end();
        return;
    }
    *report = (struct error_report){{.run = run_report, .argument = report}, listener, private_bytes};
    if (data)
        memcpy(report->copy, data, bytes);
    memcpy(report->copy + private_bytes, text, strlen(text) + 1);
    end_deferred(&report->job);
}

void fy_wrap_error_callback(fy_context_notice **callback, void **user) {
    if (!*callback)
        return;
    fy_lock();
    struct listener *listener = listeners;
    while (listener && (listener->function != *callback || listener->user != *user))
        listener = listener->next;
    if (!listener && (listener = malloc(sizeof *listener))) {
        *listener = (struct listener){*callback, *user, listeners};
        listeners = listener;
    }
    fy_unlock();
    if (listener) {
        *callback = on_error;
        *user = listener;
    } else {
        fy_disable(FY_PASS_NO_RESOURCES);
    }
}

void fy_wrap_callbacks(cl_icd_dispatch *table) {
    table->clSetEventCallback = set_event_callback;
    table->clSetMemObjectDestructorCallback = set_mem_destructor;
    table->clSetContextDestructorCallback = set_context_destructor;
}
