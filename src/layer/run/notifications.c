/* Destructor callbacks, and a context's callback for errors. The program expects them in step with the driver, so one
 * that is relayed is also waited for, unless it blocks. */
#include "layer/run/notifications.h"

#include "layer/run/objects.h"

#include <stdlib.h>
#include <string.h>

/* Inside a call of the program's, a callback runs just where it would without the layer. */
static bool begin_callback(void) {
    bool is_programs_call = fy_is_in_call() && !fy_is_critical();
    return fy_callback_begin() && !is_programs_call;
}

static void deliver(struct fy_job *job) {
    bool is_relayed = begin_callback() && fy_relay(job);
    if (!is_relayed)
        job->run(job);
    fy_callback_end();
    if (is_relayed)
        fy_relay_drain();
}

/* ---- Destructors ---- */

struct destructor {
    struct fy_job job;
    fy_destructor *of_mem;
    fy_context_destructor *of_context;
    void *object, *user;
};

static void run_destructor(struct fy_job *job) {
    struct destructor destructor = *(struct destructor *)job;
    free(job);
    if (destructor.of_mem)
        destructor.of_mem(destructor.object, destructor.user);
    else
        destructor.of_context(destructor.object, destructor.user);
}

/* NULL if the callback is to go to the driver as it is. */
static struct destructor *new_destructor(struct destructor given) {
    if (!given.of_mem && !given.of_context)
        return NULL;
    struct destructor *destructor = malloc(sizeof *destructor);
    given.job.run = run_destructor;
    if (destructor)
        *destructor = given;
    else
        fy_stand_down(FY_PASS_NO_RESOURCES);
    return destructor;
}

static void CL_CALLBACK on_mem_destroyed(cl_mem mem, void *job) {
    (void)mem;
    deliver(job);
}

static void CL_CALLBACK on_context_destroyed(cl_context context, void *job) {
    (void)context;
    deliver(job);
}

static cl_int set_mem_destructor(cl_mem mem, fy_destructor *callback, void *user) {
    fy_object_keep_off_shelf(mem);
    struct destructor *ours = new_destructor((struct destructor){.of_mem = callback, .object = mem, .user = user});
    cl_int code = ours ? fy_next.clSetMemObjectDestructorCallback(mem, on_mem_destroyed, ours)
                       : fy_next.clSetMemObjectDestructorCallback(mem, callback, user);
    if (code != CL_SUCCESS)
        free(ours);
    return code;
}

static cl_int set_context_destructor(cl_context context, fy_context_destructor *callback, void *user) {
    struct destructor *ours =
        new_destructor((struct destructor){.of_context = callback, .object = context, .user = user});
    cl_int code = ours ? fy_next.clSetContextDestructorCallback(context, on_context_destroyed, ours)
                       : fy_next.clSetContextDestructorCallback(context, callback, user);
    if (code != CL_SUCCESS)
        free(ours);
    return code;
}

void fy_wrap_notifications(cl_icd_dispatch *table) {
    table->clSetMemObjectDestructorCallback = set_mem_destructor;
    table->clSetContextDestructorCallback = set_context_destructor;
}

/* ---- Errors ---- */

/* Before OpenCL 3.0 nothing tells when a context has made its last call, so these stay, one for each distinct pair. */
static struct listener {
    fy_context_notice *callback;
    void *user;
    struct listener *next;
} * listeners;

struct report {
    struct fy_job job;
    const struct listener *listener;
    size_t private_bytes;
    _Alignas(max_align_t) char copy[]; /* the private data, and then the text */
};

static void run_report(struct fy_job *job) {
    struct report *report = (struct report *)job;
    report->listener->callback(report->copy + report->private_bytes, report->private_bytes ? report->copy : NULL,
                               report->private_bytes, report->listener->user);
    free(report);
}

static bool relay_report(const struct listener *listener, const char *text, const void *data, size_t bytes) {
    size_t text_bytes = strlen(text) + 1;
    struct report *report = malloc(sizeof *report + bytes + text_bytes);
    if (!report)
        return false;
    *report = (struct report){{run_report, NULL}, listener, bytes};
    if (bytes)
        memcpy(report->copy, data, bytes);
    memcpy(report->copy + bytes, text, text_bytes);
    bool is_relayed = fy_relay(&report->job);
    if (!is_relayed)
        free(report);
    return is_relayed;
}

static void CL_CALLBACK on_error(const char *text, const void *data, size_t bytes, void *argument) {
    const struct listener *listener = argument;
    bool is_relayed = begin_callback() && text && relay_report(listener, text, data, data ? bytes : 0);
    if (!is_relayed)
        listener->callback(text, data, bytes, listener->user);
    fy_callback_end();
    if (is_relayed)
        fy_relay_drain();
}

void fy_wrap_error_callback(fy_context_notice **callback, void **user) {
    if (!*callback)
        return;
    fy_lock();
    struct listener *listener = listeners;
    while (listener && (listener->callback != *callback || listener->user != *user))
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
        fy_stand_down(FY_PASS_NO_RESOURCES);
    }
}
