/* The OpenCL call that this thread is in. */
#pragma once

#include "layer/common/entry.h"
#include "layer/record/log.h"

/* Volatile, since a signal handler on this thread may call OpenCL. */
struct fy_thread_calls {
    unsigned library_depth; /* the `depth` of a call that the clferry library makes, or 0 */
    unsigned depth;         /* OpenCL calls in progress, since the innermost callback began */
    bool is_in_callback;
    uint64_t stack; /* of the innermost call, or 0 if it has not been looked up */
};
extern _Thread_local volatile struct fy_thread_calls fy_thread_calls;

/* A call within another comes from a signal handler or the driver, and the outer one may hold any lock of the driver's
 * or of malloc's. */
static inline bool fy_is_nested_call(void) {
    return fy_thread_calls.depth > 1;
}

/* Whether the recorder may now ask the driver about events that this call does not name. */
static inline bool fy_may_poll(void) {
    return !fy_is_nested_call() && !fy_thread_calls.is_in_callback;
}

/* From 1, in the order of the threads' first calls. */
uint64_t fy_thread_number(void);

/* Starts the clock of a call. It gets its stack if that is known already or wanted. */
struct fy_call fy_call_begin(bool wants_stack);

static inline void fy_call_end(struct fy_call *call, cl_int code) {
    call->duration = fy_run_time() - call->start;
    call->error = (uint64_t) - (int64_t)code;
}

void fy_log_handle(struct fy_call call, const void *handle, enum fy_handle_type type, enum fy_handle_action action);

/* Logs the time since `began` as the recorder's own, which the report leaves out. */
void fy_log_hashing(uint64_t began);
extern _Thread_local uint64_t fy_hashed_bytes; /* since then */

static inline uint64_t fy_number(const void *pointer) {
    return (uintptr_t)pointer;
}
