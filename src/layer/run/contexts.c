#include "layer/run/contexts.h"

#include "device/settings.h"
#include "layer/run/events.h"
#include "layer/run/fences.h"
#include "layer/run/notifications.h"
#include "layer/run/offload.h"
#include "layer/run/ports.h"
#include "layer/run/shelf.h"
#include "memory/pool.h"

#include <stdlib.h>

/* Closing an engine takes longer than this wait for the device to fall idle. */
#define IDLE_PATIENCE_SECONDS 2e-3

enum { MOST_CONTEXTS_A_DEVICE = 16 };

static struct fy_register contexts;
static struct fy_context *newest;
static _Atomic uint64_t last_serial;

bool fy_has_seen_context(void) {
    return last_serial != 0;
}

static void describe(struct fy_context *context) {
    cl_uint count = 0;
    cl_device_id id = NULL;
    cl_ulong memory_bytes = 0;
    cl_device_type type = 0;
    cl_bool unified = CL_FALSE;
    fy_next.clGetContextInfo(context->handle, CL_CONTEXT_NUM_DEVICES, sizeof count, &count, NULL);
    if (count != 1 ||
        fy_next.clGetContextInfo(context->handle, CL_CONTEXT_DEVICES, sizeof(cl_device_id), &id, NULL) != CL_SUCCESS)
        return;
    fy_next.clGetDeviceInfo(id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof memory_bytes, &memory_bytes, NULL);
    fy_next.clGetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    fy_next.clGetDeviceInfo(id, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof unified, &unified, NULL);
    context->only_device = id;
    context->shares_host_memory = unified || type & CL_DEVICE_TYPE_CPU;
    struct fy_settings *settings = malloc(sizeof *settings); /* too large for a small stack */
    if (settings && fy_settings_read(&(struct ferry_open_params){0}, settings, NULL) == FERRY_OK)
        context->shelf_limit_bytes = fy_pool_limit(settings->pool_bytes, memory_bytes);
    free(settings);
}

struct fy_context *fy_context_begin_call(cl_context handle) {
    fy_lock();
    struct fy_context *context = fy_register_find(&contexts, handle);
    if (context)
        context->calls++;
    fy_unlock();
    return context;
}

struct fy_context *fy_context_meet(cl_context handle) {
    fy_watch_main_thread_exit();
    struct fy_context *context = fy_context_begin_call(handle);
    if (context || !(context = calloc(1, sizeof *context)))
        return context;
    *context = (struct fy_context){.handle = handle, .serial = ++last_serial, .calls = 1};
    if (context->serial == 1)
        fy_watch_exit();
    describe(context);
    fy_lock();
    bool is_added = fy_register_add(&contexts, &context->key, handle);
    if (is_added) {
        context->next = newest;
        newest = context;
    }
    fy_unlock();
    if (is_added)
        return context;
    free(context);
    return fy_context_begin_call(handle);
}

/* Older fences come first, so that a busy queue does not get a new one for each call. */
static bool falls_idle(struct fy_context *context, double deadline) {
    fy_lock();
    uint64_t last = context->fences.added;
    fy_unlock();
    return fy_fences_await(&context->fences, last, deadline) && fy_fence_context(context, &last) &&
           fy_fences_await(&context->fences, last, deadline);
}

bool fy_device_is_idle(struct fy_context *context, double patience_seconds) {
    struct fy_context *others[MOST_CONTEXTS_A_DEVICE];
    size_t count = 0;
    bool is_idle = true;
    double deadline = fy_seconds() + patience_seconds + (fy_is_forced ? FY_FORCED_PATIENCE_SECONDS : 0);
    fy_lock();
    for (struct fy_context *other = newest; other && is_idle; other = other->next) {
        bool is_apart = other->only_device && context->only_device && other->only_device != context->only_device;
        if (other == context || is_apart || !fy_context_may_be_busy(other) ||
            !(is_idle = count < MOST_CONTEXTS_A_DEVICE))
            continue;
        other->calls++;
        others[count++] = other;
    }
    fy_unlock();
    is_idle = is_idle && falls_idle(context, deadline);
    while (count--) {
        is_idle = is_idle && falls_idle(others[count], deadline);
        fy_context_end_call(others[count]);
    }
    return is_idle;
}

/* Everything here can be made again on demand. Closing an engine enqueues commands, so the caller waits for that only
 * where they cannot be behind the program's. */
static void let_go(struct fy_context *context, cl_command_queue own_queue) {
    fy_shelf_clear(context->serial);
    if (fy_ports_are_open(context)) {
        bool is_working = !fy_is_in_callback() && fy_work_insist();
        bool waits = is_working && fy_device_is_idle(context, IDLE_PATIENCE_SECONDS);
        /* At exit nothing may be left to run, since the driver is about to go. */
        if (waits || fy_standing_reason != FY_PASS_LEAVING)
            fy_ports_close(context);
        if (waits)
            fy_ports_await_closing();
        if (is_working)
            fy_work_end();
    }
    if (own_queue)
        fy_next.clReleaseCommandQueue(own_queue);
}

static void end(void *argument) {
    struct fy_context *context = argument;
    let_go(context, context->own_queue);
    fy_fences_drop(&context->fences);
    fy_ports_free(context);
    free(context);
}

void fy_context_end_call(struct fy_context *context) {
    fy_lock();
    bool ends =
        --context->calls == 0 && !context->handles && !context->queues && !fy_is_orphan && !fy_was_interrupted();
    if (ends) {
        fy_register_remove(&contexts, &context->key);
        struct fy_context **link = &newest;
        while (*link != context)
            link = &(*link)->next;
        *link = context->next;
    }
    fy_unlock();
    if (!ends)
        return;
    fy_critical_begin();
    fy_call_with_stack(end, context);
    fy_critical_end();
}

cl_command_queue fy_context_own_queue(struct fy_context *context) {
    if (!context->own_queue) {
        cl_command_queue made = fy_next.clCreateCommandQueue(context->handle, context->only_device, 0, NULL);
        if (made && !atomic_compare_exchange_strong(&context->own_queue, &(cl_command_queue){NULL}, made))
            fy_next.clReleaseCommandQueue(made);
    }
    return context->own_queue;
}

static cl_context add_handle(cl_context handle, bool is_new) {
    fy_critical_begin();
    struct fy_context *context = handle ? fy_context_meet(handle) : NULL;
    if (context) {
        fy_lock();
        context->handles++;
        if (is_new)
            context->is_from_first_loader = true;
        fy_unlock();
        fy_context_end_call(context);
    }
    fy_critical_end();
    return handle;
}

static cl_context create_context(const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
                                 fy_context_notice *notify, void *user, cl_int *result) {
    fy_wrap_error_callback(&notify, &user);
    return add_handle(fy_next.clCreateContext(properties, count, ids, notify, user, result), true);
}

static cl_context create_context_from_type(const cl_context_properties *properties, cl_device_type type,
                                           fy_context_notice *notify, void *user, cl_int *result) {
    fy_wrap_error_callback(&notify, &user);
    return add_handle(fy_next.clCreateContextFromType(properties, type, notify, user, result), true);
}

static cl_int retain_context(cl_context handle) {
    cl_int code = fy_next.clRetainContext(handle);
    if (code == CL_SUCCESS)
        add_handle(handle, false);
    return code;
}

static cl_int release_context(cl_context handle) {
    fy_call_begin();
    fy_critical_begin();
    struct fy_context *context = fy_context_begin_call(handle);
    if (context) {
        fy_lock();
        context->handles -= context->handles != 0; /* one from a second loader was never counted */
        fy_unlock();
        fy_context_end_call(context);
    }
    fy_critical_end();
    cl_int code = fy_next.clReleaseContext(handle);
    fy_call_end();
    return code;
}

/* Drivers differ in which objects count as references, so the exact answer is the one without ours. */
static void step_aside(void *argument) {
    struct fy_context *context = argument;
    fy_lock();
    cl_command_queue own_queue = context->calls == 1 ? atomic_exchange(&context->own_queue, NULL) : NULL;
    fy_unlock();
    let_go(context, own_queue);
    fy_fences_poll(&context->fences);
}

static bool may_step_aside(void) {
    return fy_standing_reason != FY_PASS_LEAVING && !fy_is_in_callback() && !fy_has_unset_user_event();
}

/* Even beside an unset user event, since the program's call fails otherwise. */
bool fy_make_room(void) {
    if (fy_is_orphan || fy_was_interrupted())
        return false;
    fy_critical_begin();
    bool had_any = fy_shelf_clear(0);
    bool is_working = !fy_is_in_callback() && fy_work_insist();
    had_any |= fy_ports_close(NULL);
    fy_ports_await_closing();
    if (is_working)
        fy_work_end();
    fy_critical_end();
    return had_any;
}

static cl_int get_context_info(cl_context handle, cl_context_info what, size_t room, void *to, size_t *needed) {
    struct fy_context *context = what == CL_CONTEXT_REFERENCE_COUNT ? fy_context_begin_call(handle) : NULL;
    if (context) {
        fy_critical_begin();
        if (may_step_aside())
            fy_call_with_stack(step_aside, context);
        fy_context_end_call(context);
        fy_critical_end();
    }
    return fy_next.clGetContextInfo(handle, what, room, to, needed);
}

void fy_wrap_contexts(cl_icd_dispatch *table) {
    table->clCreateContext = create_context;
    table->clCreateContextFromType = create_context_from_type;
    table->clRetainContext = retain_context;
    table->clReleaseContext = release_context;
    table->clGetContextInfo = get_context_info;
}
