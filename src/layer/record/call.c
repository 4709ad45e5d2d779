#include "layer/record/call.h"

#include "layer/record/stacks.h"

_Thread_local volatile struct fy_thread_calls fy_thread_calls;
_Thread_local uint64_t fy_hashed_bytes;

uint64_t fy_thread_number(void) {
    static _Atomic uint64_t thread_count; /* relaxed: it only hands out numbers */
    static _Thread_local uint64_t thread;
    if (!thread)
        thread = atomic_fetch_add_explicit(&thread_count, 1, memory_order_relaxed) + 1;
    return thread;
}

struct fy_call fy_call_begin(bool wants_stack) {
    uint64_t stack = fy_thread_calls.stack;
    if (!stack && wants_stack && fy_is_recording())
        stack = fy_stack_number();
    return (struct fy_call){.thread = fy_thread_number(), .stack = stack, .start = fy_run_time()};
}

void fy_log_handle(struct fy_call call, const void *handle, enum fy_handle_type type, enum fy_handle_action action) {
    struct fy_handle_record record = {call, fy_number(handle), type, action};
    FY_LOG(FY_RECORD_HANDLE, &record);
}

void fy_log_hashing(uint64_t began) {
    const uint64_t numbers[] = {fy_run_time() - began, fy_hashed_bytes};
    fy_hashed_bytes = 0;
    FY_LOG(FY_RECORD_HASHING, &numbers);
}
