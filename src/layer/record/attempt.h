/* What is recorded of every call, from the types of its parameters alone: while it runs, that it does, and afterwards
 * that it failed. The former is in a slot of the shared memory, and so outlasts a crash or a kill. */
#pragma once

#include "layer/record/call.h"

/* On the stack of the call's entry point. Only `function` is set at first, and the rest is zeroed. */
struct fy_attempt {
    enum fy_function function;
    struct fy_attempt_record record;
    size_t handle_count;
    cl_uint latest_count; /* a wait list follows its length */
    cl_int **result;      /* the last parameter of this type, through which a creator reports */
    cl_int code;
    struct fy_call_slot *slot;
    uint64_t outer_stack;
    int programs_errno;
};

static inline void fy_give_handle(struct fy_attempt *attempt, enum fy_handle_type type, const void *handle) {
    if (attempt->handle_count == FY_MOST_GIVEN_HANDLES)
        return;
    attempt->record.types |= (uint64_t)(type + 1) << FY_GIVEN_TYPE_BITS * attempt->handle_count;
    attempt->record.handles[attempt->handle_count++] = fy_number(handle);
}

static inline void fy_give_events(struct fy_attempt *attempt, const cl_event *events) {
    for (size_t i = 0; events && i < attempt->latest_count && attempt->handle_count < FY_MOST_GIVEN_HANDLES; i++)
        fy_give_handle(attempt, FY_EVENT, events[i]);
}

/* For FY_EACH: shows a parameter to the variable `attempt`. Every branch has to compile for every type. */
/* clang-format off */
#define FY_AS(type, name) _Generic(name, type: name, default: (type)0) /* NOLINT(bugprone-macro-parentheses) */
#define FY_GIVE(type, name) \
    _Generic(name, \
        cl_context: fy_give_handle(&attempt, FY_CONTEXT, FY_AS(cl_context, name)), \
        cl_command_queue: fy_give_handle(&attempt, FY_QUEUE, FY_AS(cl_command_queue, name)), \
        cl_mem: fy_give_handle(&attempt, FY_MEMORY, FY_AS(cl_mem, name)), \
        cl_kernel: fy_give_handle(&attempt, FY_KERNEL, FY_AS(cl_kernel, name)), \
        cl_event: fy_give_handle(&attempt, FY_EVENT, FY_AS(cl_event, name)), \
        cl_program: fy_give_handle(&attempt, FY_PROGRAM, FY_AS(cl_program, name)), \
        const cl_event *: fy_give_events(&attempt, FY_AS(const cl_event *, name)), \
        cl_uint: (void)(attempt.latest_count = FY_AS(cl_uint, name)), \
        cl_int *: (void)(attempt.result = (cl_int **)(void *)&(name)), \
        default: (void)0)
/* clang-format on */

/* Begin follows the parameters. Before end, set `code` if the call returns it. The program's errno is kept. */
void fy_attempt_begin(struct fy_attempt *attempt);
void fy_attempt_end(struct fy_attempt *attempt);

void fy_attempts_after_fork(void);
