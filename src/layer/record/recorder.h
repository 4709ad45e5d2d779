/* What the recorder's files share. docs/doctor.md lists the little that a program can see of it. */
#pragma once

#include "layer/common/entry.h"
#include "layer/record/lock.h"
#include "layer/record/log.h"
#include "layer/record/stacks.h"

/* The lock of the recorder's lists. If it cannot be had, leave them alone. */
#define fy_lists_lock() fy_lock_take(FY_LISTS_LOCK)
#define fy_lists_unlock() fy_lock_release(FY_LISTS_LOCK)

struct fy_this_recorder {
    unsigned depth; /* OpenCL calls in progress, since the innermost callback began */
    bool is_in_callback;
};
extern _Thread_local volatile struct fy_this_recorder fy_this_recorder;

/* A call within another comes from a signal handler or the driver, and the outer one may hold any lock of the driver's
 * or of malloc's. */
static inline bool fy_is_nested_call(void) {
    return fy_this_recorder.depth > 1;
}

/* Whether the recorder may now ask the driver about events that this call does not name. */
static inline bool fy_may_poll(void) {
    return !fy_is_nested_call() && !fy_this_recorder.is_in_callback;
}

extern bool fy_is_hashing;

/* Starts the clock of a call, after finding its stack if that is wanted. */
struct fy_call fy_call_begin(bool wants_stack);

static inline void fy_call_end(struct fy_call *call, cl_int code) {
    call->duration = fy_log_time() - call->start;
    call->error = (uint64_t) - (int64_t)code;
}

/* Logs the time since `began` as spent on looking at memory. */
static inline void fy_log_hashing(uint64_t began) {
    uint64_t nanoseconds = fy_log_time() - began;
    FY_LOG(FY_RECORD_HASHING, &nanoseconds);
}

static inline uint64_t fy_number(const void *pointer) {
    return (uintptr_t)pointer;
}

/* Logs the device if it is new. */
void fy_note_device(cl_device_id id);

/* Whether the pointer is into memory from clSVMAlloc. */
bool fy_is_svm(const void *pointer);
void fy_forget_svm(const void *pointer);

/* Each file puts its wrappers into the table. */
void fy_wrap_commands(cl_icd_dispatch *table);
void fy_wrap_handles(cl_icd_dispatch *table);
void fy_wrap_kernels(cl_icd_dispatch *table);
void fy_wrap_memory(cl_icd_dispatch *table);
void fy_wrap_queues(cl_icd_dispatch *table);
void fy_wrap_waits(cl_icd_dispatch *table);
