/* What the layer holds in a context. It lets go as soon as the program has released the context and its queues. */
#pragma once

#include "layer/run/callbacks.h"

struct fy_context {
    struct fy_region key;
    cl_context handle;
    uint64_t serial;
    cl_device_id only_device; /* NULL if it has several */
    bool shares_host_memory;  /* by that device's own claim */
    size_t shelf_limit_bytes;
    _Atomic(cl_command_queue) own_queue;
    bool is_from_first_loader; /* another's lookups of extensions are not seen */

    /* Under the lock. */
    struct fy_context *next;
    size_t handles, calls;
    struct fy_queue *queues;
    struct fy_fences {
        struct fy_fence *oldest, *newest;
        uint64_t added, passed;
        bool is_polling;
    } fences;
};

bool fy_has_seen_context(void);

/* Keeps the record until fy_context_end_call. NULL for a context that the program no longer holds. */
struct fy_context *fy_context_begin_call(cl_context handle);
void fy_context_end_call(struct fy_context *context);

/* The same for a context that a queue has just been made in; it gets a record if it has none. Call in a
 * critical section. */
struct fy_context *fy_context_meet(cl_context handle);

/* A queue on the only device for short commands of the layer's, or NULL. */
cl_command_queue fy_context_own_queue(struct fy_context *context);

/* Whether every command that the program has given the context's devices, in any context, ends within about this time.
 * Call in a critical section. */
bool fy_device_is_idle(struct fy_context *context, double patience_seconds);

/* Gives up the shelf and every staging ring. Tells whether there was anything. */
bool fy_make_room(void);

/* True if the code may mean that memory is short and the layer has now given some up, so the call is worth repeating.
 */
static inline bool fy_relieves(cl_int code) {
    return (code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_RESOURCES || code == CL_OUT_OF_HOST_MEMORY) &&
           fy_make_room();
}
