#include "layer/run/contexts.h"

#include "base/exit.h"
#include "device/settings.h"
#include "driver/opencl_11.h"
#include "layer/run/buffer_cache.h"
#include "layer/run/engines.h"
#include "layer/run/fences.h"
#include "layer/run/offload.h"
#include "memory/pool.h"

#include <stdlib.h>

static struct fy_context *contexts;  /* under the lock; newest first */
static _Atomic uint64_t last_serial; /* relaxed: it publishes nothing */

bool fy_has_seen_context(void) {
    return atomic_load_explicit(&last_serial, memory_order_relaxed) != 0;
}

void fy_contexts_stop(void) {
    if (fy_exit_has_killed_threads())
        return;
    fy_shut_down();
    fy_callbacks_drain();
    if (fy_is_forked_child)
        return;
    fy_buffer_cache_stop();
    fy_exit_wait();
}

static void describe(struct fy_context *context) {
    cl_device_id ids[FY_RUN_MAX_DEVICES];
    size_t list_bytes = 0;
    cl_ulong memory_bytes = 0;
    cl_device_type type = 0;
    cl_bool unified = CL_FALSE;
    context->lacks_opencl_12 = fy_context_lacks_opencl_12(&fy_next, context->handle);
    context->enqueue_marker =
        fy_patched_dispatch(&fy_next, &(struct fy_workarounds){.lacks_opencl_12 = context->lacks_opencl_12})
            ->clEnqueueMarkerWithWaitList;
    if (fy_next.clGetContextInfo(context->handle, CL_CONTEXT_DEVICES, sizeof ids, ids, &list_bytes) != CL_SUCCESS ||
        !list_bytes)
        return;
    cl_device_id id = ids[0];
    fy_next.clGetDeviceInfo(id, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof memory_bytes, &memory_bytes, NULL);
    fy_next.clGetDeviceInfo(id, CL_DEVICE_TYPE, sizeof type, &type, NULL);
    fy_next.clGetDeviceInfo(id, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof unified, &unified, NULL);
    context->only_device = list_bytes == sizeof(cl_device_id) ? id : NULL;
    context->shares_host_memory = context->only_device && (unified || type & CL_DEVICE_TYPE_CPU);
    context->defers_writes = fy_workarounds_of(&fy_next, id).reads_sources_early;
    struct fy_settings *settings = malloc(sizeof *settings); /* too large for a small stack */
    if (settings && fy_settings_read(&(struct ferry_open_params){0}, settings, NULL) == FERRY_OK) {
        context->cache_limit_bytes = fy_pool_limit(settings->pool_bytes, memory_bytes);
        context->pins = fy_pin_client_for(&fy_next, context->handle, id, settings);
    }
    free(settings);
    /* Before the first frame is allocated, or its arrays could not be kept. */
    if (context->pins.limit_bytes)
        fy_watch_allocations();
}

/* The link that points to the handle's record, or the list's end. With the lock held. */
static struct fy_context **find_link(cl_context handle) {
    struct fy_context **link = &contexts;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

struct fy_context *fy_context_get(cl_context handle) {
    fy_lock();
    struct fy_context *context = *find_link(handle);
    if (context)
        context->references++;
    fy_unlock();
    return context;
}

struct fy_context *fy_context_get_or_add(cl_context handle) {
    if (!fy_self.is_exit_watched && fy_is_main_thread())
        fy_watch_thread_exit();
    struct fy_context *context = fy_context_get(handle);
    if (context || !(context = malloc(sizeof *context)))
        return context;
    uint64_t serial = atomic_fetch_add_explicit(&last_serial, 1, memory_order_relaxed) + 1;
    *context = (struct fy_context){.handle = handle, .serial = serial, .references = 1};
    /* Exit handlers run newest first, so the layer stops before the driver, which is in use by now. Where exit
     * kills threads, the loader's call comes too late. */
    if (serial == 1 && (!fy_loader_stops_layer || FY_EXIT_KILLS_THREADS))
        fy_at_exit(fy_contexts_stop);
    describe(context);
    fy_lock();
    bool is_new = !*find_link(handle);
    if (is_new) {
        context->next = contexts;
        contexts = context;
    }
    fy_unlock();
    if (is_new)
        return context;
    free(context);
    return fy_context_get(handle);
}

void fy_context_add_queue(cl_context owner, cl_command_queue handle, cl_device_id device) {
    fy_critical_begin();
    struct fy_context *context = fy_context_get_or_add(owner);
    if (context) {
        fy_queue_add(context, handle, device);
        fy_context_put(context);
    }
    fy_critical_end();
}

/* It counts one handle. If the program has more, the record ends at the first release, and is made again. */
struct fy_queue *fy_adopt_queue(cl_command_queue handle) {
    static fy_mutex lock = FY_MUTEX_INIT; /* or two threads would count two handles */
    cl_context owner;
    cl_device_id device;
    if (!fy_may_call_driver() ||
        fy_next.clGetCommandQueueInfo(handle, CL_QUEUE_CONTEXT, sizeof(cl_context), &owner, NULL) != CL_SUCCESS ||
        fy_next.clGetCommandQueueInfo(handle, CL_QUEUE_DEVICE, sizeof(cl_device_id), &device, NULL) != CL_SUCCESS)
        return NULL;
    fy_critical_begin();
    fy_mutex_lock(&lock);
    if (!fy_queue_find(handle))
        fy_context_add_queue(owner, handle, device);
    fy_mutex_unlock(&lock);
    fy_critical_end();
    return fy_queue_find(handle);
}

bool fy_device_is_idle(struct fy_context *context, double seconds) {
    struct fy_context *busy[FY_RUN_MAX_BUSY_CONTEXTS];
    size_t count = 0;
    bool is_idle = true;
    double deadline = fy_seconds() + fy_timeout(seconds);
    fy_lock();
    for (struct fy_context *other = contexts; other && is_idle; other = other->next) {
        bool may_share = !other->only_device || !context->only_device || other->only_device == context->only_device;
        if (other != context && may_share && fy_context_may_be_busy(other) &&
            (is_idle = count < FY_RUN_MAX_BUSY_CONTEXTS)) {
            other->references++;
            busy[count++] = other;
        }
    }
    fy_unlock();
    is_idle = is_idle && fy_context_becomes_idle(context, deadline);
    while (count--) {
        is_idle = is_idle && fy_context_becomes_idle(busy[count], deadline);
        fy_context_put(busy[count]);
    }
    return is_idle;
}

/* Closing an engine enqueues commands, so this waits for it only where they cannot be behind the program's. */
static void close_engines(struct fy_context *context) {
    bool may_wait = fy_own_wait_begin_anyway();
    bool waits = may_wait && fy_device_is_idle(context, FY_RUN_IDLE_TO_CLOSE_SECONDS);
    /* At exit nothing may be left to run, since the driver is about to go. */
    if (waits || fy_disabled_reason() != FY_PASS_LEAVING)
        fy_engines_close(context);
    if (waits)
        fy_engines_await_closing();
    if (may_wait)
        fy_own_wait_end();
}

void fy_context_trim(struct fy_context *context) {
    fy_lock();
    /* With more references than the caller's, another thread may be using it. */
    cl_command_queue own_queue =
        context->references <= 1 ? atomic_exchange_explicit(&context->own_queue, NULL, memory_order_acquire) : NULL;
    fy_unlock();
    fy_buffer_cache_clear(context);
    fy_pin_cache_release(context->handle);
    if (fy_engines_are_open(context))
        close_engines(context);
    if (own_queue)
        fy_next.clReleaseCommandQueue(own_queue);
}

static void destroy(void *argument) {
    struct fy_context *context = argument;
    fy_context_trim(context);
    fy_fences_free(&context->fences);
    fy_engines_free(context);
    free(context);
}

void fy_context_put(struct fy_context *context) {
    fy_lock();
    bool ends = --context->references == 0 && !context->handles && !context->queues && fy_may_call_driver();
    if (ends)
        *find_link(context->handle) = context->next;
    fy_unlock();
    if (ends)
        fy_call_with_stack(destroy, context);
}

/* The program's queue goes last, so that the driver ends the context in that call and not in one of the layer's. */
cl_int fy_context_put_with_queue(struct fy_queue *queue) {
    struct fy_context *context = queue->context;
    cl_command_queue released = fy_queue_put(queue);
    fy_context_put(context);
    return released ? fy_next.clReleaseCommandQueue(released) : CL_SUCCESS;
}

bool fy_release_all_memory(void) {
    if (!fy_may_call_driver())
        return false;
    fy_critical_begin();
    bool had_any = fy_pin_cache_bytes() != 0;
    fy_pin_cache_release(NULL);
    had_any |= fy_buffer_cache_clear(NULL);
    bool defers_callbacks = fy_own_wait_begin_anyway();
    had_any |= fy_engines_close(NULL);
    fy_engines_await_closing();
    if (defers_callbacks)
        fy_own_wait_end();
    fy_critical_end();
    return had_any;
}

/* Even beside an unset user event, since the program's call fails otherwise. */
bool fy_reclaim_memory(cl_int code) {
    return (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_RESOURCES || code == CL_OUT_OF_HOST_MEMORY) &&
           fy_release_all_memory();
}
