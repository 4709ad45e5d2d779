/* A handle is used, or released again, after the program has given up its last reference. */
#include "doctor/rules.h"

/* Whether the call shows by itself that the handle is no longer an object. */
enum outcome { SUCCEEDED, WAS_REFUSED, NEVER_RETURNED };

enum use { USES, RETAINS, RELEASES };

static const char *noun_of(enum fy_handle_type type, const struct fy_released *released) {
    static const char *const forms[] = {"a buffer", "a sub-buffer", "an image", "SVM"};
    static const char *const types[] = {[FY_CONTEXT] = "a context",
                                        [FY_QUEUE] = "a queue",
                                        [FY_KERNEL] = "a kernel",
                                        [FY_EVENT] = "an event",
                                        [FY_PROGRAM] = "a program"};
    return type == FY_MEMORY ? forms[released->form] : types[type];
}

static void check_handle(struct fy_check *check, const struct fy_call *call, enum fy_handle_type type, uint64_t handle,
                         enum use use, enum outcome outcome) {
    struct fy_process *process = check->process;
    struct fy_released *released = fy_released_before(process, type, handle, call);
    if (!released)
        return;
    /* A queue takes no commands once it is released, whatever keeps it alive. */
    bool may_be_alive = released->is_reachable && use != RELEASES && (type != FY_QUEUE || use == RETAINS);
    bool may_be_another = process->has_unseen_objects || (type == FY_EVENT && process->misses_commands);
    bool is_doubtful = may_be_alive || may_be_another;
    const struct fy_stack *stack = fy_stack_of(process, call->stack);
    /* Some calls have a record of their own before that of their failure. */
    if (outcome == SUCCEEDED ? is_doubtful : released->reported_at == stack)
        return;
    released->reported_at = stack;
    const char *noun = noun_of(type, released);
    struct fy_place_name place = fy_name_place(released->stack);
    if (!stack->count)
        FY_FOUND(check, .stack = released->stack, .what = fy_format(process->diagnosis, "%s is used after this", noun));
    else
        FY_FOUND(check, .stack = stack, .is_suspected = is_doubtful && outcome != WAS_REFUSED,
                 .what = fy_format(process->diagnosis, "%s %s that was released%s at %s",
                                   use == RELEASES ? "releases" : "uses", noun, use == RELEASES ? " already" : "",
                                   place.text));
}

static void check_events(struct fy_check *check, const struct fy_call *call, const uint64_t *events, uint64_t count) {
    for (size_t i = 0; i < count && i < FY_MOST_WAITS; i++)
        check_handle(check, call, FY_EVENT, events[i], USES, SUCCEEDED);
}

/* clSetKernelArg takes no reference; only the launch does. */
static void check_arguments(struct fy_check *check, const struct fy_call *call, const struct fy_kernel *kernel) {
    struct fy_process *process = check->process;
    for (size_t i = 0; kernel && i < kernel->count; i++) {
        const struct fy_argument *argument = &kernel->arguments[i];
        if (!fy_argument_is_released(process, argument))
            continue;
        const struct fy_released *released = fy_table_get(&process->released[FY_MEMORY], argument->value);
        /* A kernel may leave a pointer unused, but the driver itself uses a memory object. */
        FY_FOUND(check, .stack = fy_stack_of(process, call->stack), .argument = argument,
                 .what = released
                             ? fy_format(process->diagnosis, "was released at %s", fy_name_place(released->stack).text)
                             : "was released after it was set",
                 .is_suspected = argument->is_svm);
    }
}

static void check_command(struct fy_check *check, const struct fy_command_record *command) {
    const struct fy_call *call = &command->call;
    check_handle(check, call, FY_QUEUE, command->queue, USES, SUCCEEDED);
    check_handle(check, call, FY_KERNEL, command->kernel, USES, SUCCEEDED);
    check_events(check, call, command->waits, command->wait_count);
    check_arguments(check, call, fy_table_get(&check->process->objects[FY_KERNEL], command->kernel));
    /* The address of freed SVM may be malloc's by now. */
    if (fy_is_svm_command(command->type))
        return;
    check_handle(check, call, FY_MEMORY, command->place.memory, USES, SUCCEEDED);
    check_handle(check, call, FY_MEMORY, command->source.memory, USES, SUCCEEDED);
}

static void check_attempt(struct fy_check *check, const struct fy_record *record) {
    enum outcome outcome = record->kind == FY_RECORD_FAILURE ? WAS_REFUSED : NEVER_RETURNED;
    enum use use = fy_starts_with(record->text, "clRelease") ? RELEASES : USES;
    check_arguments(check, &record->call, fy_launched_kernel(check->process, record));
    if (outcome == WAS_REFUSED && !fy_is_handle_error(record->call.error))
        return;
    FOR_EACH_GIVEN(&record->attempt, given)
    check_handle(check, &record->call, given.type, given.handle, use, outcome);
}

static void check_action(struct fy_check *check, const struct fy_handle_record *record) {
    uint64_t action = record->action;
    if (record->type >= FY_HANDLE_TYPES || action == FY_CREATE_USER_EVENT || action == FY_CREATE_UNDESCRIBED)
        return;
    enum use use = action == FY_RELEASE || action == FY_FREE_SVM ? RELEASES : action == FY_RETAIN ? RETAINS : USES;
    check_handle(check, &record->call, (enum fy_handle_type)record->type, record->handle, use, SUCCEEDED);
}

static void on_record(struct fy_check *check, const struct fy_record *record) {
    const struct fy_call *call = &record->call;
    if (record->kind == FY_RECORD_FAILURE || record->kind == FY_RECORD_UNFINISHED)
        check_attempt(check, record);
    if (record->kind == FY_RECORD_ARGUMENT && record->argument.form == FY_ARGUMENT_VALUE)
        check_handle(check, call, FY_MEMORY, record->argument.value, USES, call->error ? WAS_REFUSED : SUCCEEDED);
    if (record->kind < FY_FIRST_CALL_RECORD || call->error)
        return;
    if (record->kind == FY_RECORD_COMMAND) {
        check_command(check, &record->command);
    } else if (record->kind == FY_RECORD_HANDLE) {
        check_action(check, &record->handle);
    } else if (record->kind == FY_RECORD_ARGUMENT) {
        check_handle(check, call, FY_KERNEL, record->argument.kernel, USES, SUCCEEDED);
    } else if (record->kind == FY_RECORD_MEMORY) {
        check_handle(check, call, FY_MEMORY, record->memory.parent, USES, SUCCEEDED);
    } else if (record->kind == FY_RECORD_WAIT) {
        check_handle(check, call, FY_QUEUE, record->wait.queue, USES, SUCCEEDED);
        check_events(check, call, record->wait.waits, record->wait.wait_count);
    }
}

const struct fy_rule fy_rule_use_after_release = {
    .id = "use-after-release",
    .severity = FY_ERROR,
    .summary = "An object is used or released after its last release. The driver may crash, or use whatever has its "
               "place now.",
    .fix_opencl = "Release it once, after its last use. clSetKernelArg takes no reference, so keep an argument until "
                  "the launch; a copy of a handle that is released too needs a retain of its own.",
    .fix_clferry = "Its calls that destroy an object clear your pointer to it, so a second one does nothing.",
    .on_record = on_record,
};
