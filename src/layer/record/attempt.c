#include "layer/record/attempt.h"

#include "layer/record/earlier.h"
#include "layer/record/stacks.h"

#include <errno.h>

static _Thread_local struct {
    bool is_known, is_main;
    unsigned slot;           /* the one that it had last */
    unsigned frequent_calls; /* up to FY_RECORD_FREQUENT_STACKS */
} this_thread;

/* Programs make these several times for each command. */
static bool is_frequent(enum fy_function function) {
    switch (function) {
    case FY_FUNCTION_clSetKernelArg:
    case FY_FUNCTION_clSetKernelArgSVMPointer:
    case FY_FUNCTION_clGetContextInfo:
    case FY_FUNCTION_clGetCommandQueueInfo:
    case FY_FUNCTION_clGetMemObjectInfo:
    case FY_FUNCTION_clGetImageInfo:
    case FY_FUNCTION_clGetKernelInfo:
    case FY_FUNCTION_clGetKernelWorkGroupInfo:
    case FY_FUNCTION_clGetEventInfo:
    case FY_FUNCTION_clGetEventProfilingInfo:
    case FY_FUNCTION_clRetainContext:
    case FY_FUNCTION_clRetainCommandQueue:
    case FY_FUNCTION_clRetainMemObject:
    case FY_FUNCTION_clRetainKernel:
    case FY_FUNCTION_clRetainEvent:
    case FY_FUNCTION_clFlush:
        return true;
    default:
        return false;
    }
}

/* A new stack takes malloc and the dynamic linker's lock, which a nested call may have interrupted. It also begins the
 * log, which a process that only looks for extensions does without. */
static bool wants_stack(enum fy_function function) {
    if (fy_is_nested_call() || function == FY_FUNCTION_clGetExtensionFunctionAddress ||
        function == FY_FUNCTION_clGetExtensionFunctionAddressForPlatform)
        return false;
    if (!is_frequent(function))
        return true;
    if (this_thread.frequent_calls == FY_RECORD_FREQUENT_STACKS)
        return false;
    this_thread.frequent_calls++;
    return true;
}

/* NULL if all are taken. */
static struct fy_call_slot *take_slot(void) {
    for (unsigned i = 0; i < FY_CALL_SLOTS; i++) {
        unsigned index = (this_thread.slot + i) % FY_CALL_SLOTS;
        struct fy_call_slot *slot = &fy_logs->slots[index];
        uint32_t owner = atomic_load_explicit(&slot->log, memory_order_relaxed);
        if (!owner && atomic_compare_exchange_strong_explicit(&slot->log, &owner, FY_SLOT_IS_TAKEN,
                                                              memory_order_acquire, memory_order_relaxed)) {
            this_thread.slot = index;
            return slot;
        }
    }
    return NULL;
}

void fy_attempt_begin(struct fy_attempt *attempt) {
    attempt->programs_errno = errno;
    attempt->outer_stack = fy_thread_calls.stack;
    fy_thread_calls.depth++;
    fy_thread_calls.stack = 0;
    if (!fy_is_recording())
        return;
    if (attempt->result && !*attempt->result)
        *attempt->result = &attempt->code;
    fy_describe_earlier(&attempt->record);
    struct fy_call *call = &attempt->record.call;
    call->thread = fy_thread_number();
    if (wants_stack(attempt->function)) {
        fy_thread_calls.stack = call->stack = fy_stack_number();
        call->start = fy_run_time();
    }
    uint32_t log = fy_log_number();
    if (!this_thread.is_known) {
        this_thread.is_main = fy_is_main_thread();
        this_thread.slot = (unsigned)(fy_process_id() + call->thread);
        this_thread.is_known = true;
    }
    attempt->record.is_on_main_thread = this_thread.is_main;
    struct fy_call_slot *slot = attempt->slot = log ? take_slot() : NULL;
    if (slot) {
        slot->function = attempt->function;
        slot->record = attempt->record;
        atomic_store_explicit(&slot->log, log, memory_order_release);
    }
}

static void log_failure(struct fy_attempt *attempt, cl_int code) {
    struct fy_call *call = &attempt->record.call;
    if (!call->stack && !fy_is_nested_call())
        call->stack = fy_stack_number();
    if (!call->start)
        call->start = fy_run_time();
    fy_call_end(call, code);
    const char *name = fy_function_name(attempt->function);
    fy_log_append(FY_RECORD_FAILURE, &attempt->record, sizeof attempt->record, name, strlen(name));
}

void fy_attempt_end(struct fy_attempt *attempt) {
    if (attempt->slot)
        atomic_store_explicit(&attempt->slot->log, 0, memory_order_release);
    cl_int code = attempt->result && *attempt->result ? **attempt->result : attempt->code;
    if (code != CL_SUCCESS && fy_is_recording())
        log_failure(attempt, code);
    fy_thread_calls.stack = attempt->outer_stack;
    fy_thread_calls.depth--;
    errno = attempt->programs_errno;
}

void fy_attempts_after_fork(void) {
    this_thread.is_known = false;
    this_thread.frequent_calls = 0;
    fy_thread_calls.stack = 0;
}
