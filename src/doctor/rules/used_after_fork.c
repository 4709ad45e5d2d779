/* A fork copies the driver's state, but neither its threads nor its connection to the device. */
#include "doctor/rules.h"

/* A child that exits normally runs its parent's clean-up, which matters only if it goes wrong. */
static bool is_use(const struct fy_record *record) {
    if (record->kind == FY_RECORD_UNFINISHED)
        return true;
    if (record->kind == FY_RECORD_FAILURE)
        return !fy_starts_with(record->text, "clRelease");
    return record->kind >= FY_FIRST_CALL_RECORD && record->kind != FY_RECORD_HANDLE;
}

static void on_record(struct fy_check *check, const struct fy_record *record) {
    bool *is_reported = check->state;
    uint64_t flags = check->process->flags;
    if (*is_reported || !(flags & FY_FORKED_AFTER_LOADING) || !is_use(record))
        return;
    *is_reported = true;
    bool had_context = flags & FY_FORKED_AFTER_CONTEXT;
    struct fy_stack *stack = fy_stack_of(check->process, record->call.stack);
    stack->is_first_after_fork = true;
    FY_FOUND(check, .stack = stack, .is_suspected = !had_context,
             .what = had_context ? "the child's first call; its parent had created a context"
                                 : "the child's first call; its parent had listed the platforms");
}

const struct fy_rule fy_rule_used_after_fork = {
    .id = "used-after-fork",
    .severity = FY_ERROR,
    .summary =
        "A forked child calls OpenCL after its parent did. The driver's threads are gone there, so calls hang or "
        "fail, even in a new context.",
    .fix_opencl =
        "Fork before the first OpenCL call, or exec in the child. In Python, use multiprocessing's \"spawn\".",
    .fix_clferry = "The same holds for ferry_open: call it after the fork, and only in the child.",
    .state_bytes = sizeof(bool),
    .on_record = on_record,
};
