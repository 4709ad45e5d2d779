/* A trace does not show whether a program looks at an error code, only what it does next. So a failure stays open until
 * the program tries again or does without, which is no finding, or goes on to use what the call should have made. */
#include "doctor/errors.h"
#include "doctor/rules.h"

#include <inttypes.h>

enum { MOST_OPEN = 64, MOST_OUTPUTS = 16, LEAST_REPEATS = 3, CALLS_BEFORE_CRASH = 4 };

enum job { CREATES, BUILDS, SETS_ARGUMENT, LAUNCHES, WRITES, READS, ASKS, DOES_OTHER };

/* The failures of one call site with one code. */
struct failure {
    enum job job;
    const char *function, *what;
    const struct fy_stack *stack;
    uint64_t error, count, calls, commands; /* the last two as the process had counted them then */
    bool is_limit;
    enum fy_handle_type type; /* of the object that it should have created, or else of `subject` */
    bool has_successor;       /* an object of that type has been created since */
    uint64_t subject, index;  /* the handle of its program, kernel or event, and the argument */
    const char *kernel_name;

    /* The serials of the roots that it should have written or read. */
    uint64_t outputs[MOST_OUTPUTS];
    size_t output_count;
    uint64_t latest_unknown_output; /* if an output was not set, any object up to this serial may be it */
    bool was_read;                  /* a launch's output was, perhaps to do its work on the host */
};

struct state {
    struct failure open[MOST_OPEN]; /* oldest first */
    size_t count;
    struct fy_argument_record refused; /* the latest; its failure record follows */
    bool has_ignored;                  /* a failure has made a later call fail */
};

enum verdict { OPEN, HANDLED, SUSPECTED, IGNORED };

/* Gives each open failure the verdict of `judge`, the latest first. */
static void settle(struct fy_check *check, enum verdict (*judge)(struct fy_check *, struct failure *, const void *),
                   const void *evidence) {
    struct state *state = check->state;
    for (size_t i = state->count; i--;) {
        struct failure *failure = &state->open[i];
        enum verdict verdict = judge(check, failure, evidence);
        if (verdict >= SUSPECTED)
            FY_FOUND(check, .stack = failure->stack, .what = failure->what, .count = failure->count,
                     .is_suspected = verdict == SUSPECTED);
        if (verdict != OPEN)
            memmove(failure, failure + 1, (--state->count - i) * sizeof *failure);
    }
}

/* ---- What later commands show ---- */

static bool is_output(const struct failure *failure, const struct fy_memory *memory) {
    for (size_t i = 0; i < failure->output_count; i++)
        if (failure->outputs[i] == memory->root->object.serial)
            return true;
    return false;
}

static enum verdict judge_launch(struct failure *failure, const struct fy_command *command, bool touches, bool writes) {
    enum verdict ignored = failure->is_limit ? SUSPECTED : IGNORED;
    if (command->operation == FY_OP_KERNEL) {
        bool is_same = command->kernel && command->kernel->name == failure->kernel_name;
        if (failure->was_read)
            return SUSPECTED;
        if (is_same ? writes || !failure->output_count : writes && failure->is_limit)
            return HANDLED;
        return touches ? SUSPECTED : OPEN;
    }
    if (writes)
        return HANDLED;
    bool fetches = command->operation == FY_OP_READ || command->operation == FY_OP_MAP;
    bool may_be_output =
        command->access_count && command->accesses->memory->object.serial <= failure->latest_unknown_output;
    if (!touches && !(fetches && may_be_output))
        return OPEN;
    failure->was_read = true;
    return fetches && failure->is_limit ? OPEN : ignored;
}

/* For a command on the object that was not written. Reading old contents back is also how a test checks a refusal. */
static enum verdict judge_write(const struct fy_command *command, bool writes) {
    const struct fy_memory *root = command->accesses->memory->root;
    bool had_contents = root->has_been_used || root->flags & (CL_MEM_COPY_HOST_PTR | CL_MEM_USE_HOST_PTR);
    if (command->operation == FY_OP_KERNEL)
        return SUSPECTED;
    return writes ? HANDLED : command->operation == FY_OP_COPY || !had_contents ? SUSPECTED : OPEN;
}

static enum verdict judge_by_command(struct fy_check *check, struct failure *failure, const void *evidence) {
    (void)check;
    const struct fy_command *command = evidence;
    bool touches = false;
    bool writes = false;
    FOR_EACH_ACCESS (command, access) {
        if (!is_output(failure, access->memory) || command->operation == FY_OP_UNMAP)
            continue;
        touches = true;
        writes |= access->writing || (command->operation == FY_OP_MAP && command->record->map_flags != CL_MAP_READ);
    }
    bool is_retry = !failure->output_count && fy_starts_with(failure->function, fy_command_name(command->record->type));
    switch (failure->job) {
    case LAUNCHES:
        return judge_launch(failure, command, touches, writes);
    case WRITES:
        return is_retry ? HANDLED : touches ? judge_write(command, writes) : OPEN;
    case READS:
        return is_retry || (touches && command->operation != FY_OP_KERNEL && command->operation != FY_OP_WRITE)
                   ? HANDLED
                   : OPEN;
    case SETS_ARGUMENT:
        if (command->record->kernel != failure->subject)
            return OPEN;
        /* The launch was accepted, so only an argument that the kernel has can be stale. */
        return command->kernel && failure->index < command->kernel->count && !failure->is_limit ? IGNORED : SUSPECTED;
    case DOES_OTHER:
        return is_retry ? HANDLED : OPEN;
    default:
        return OPEN;
    }
}

/* ---- What later calls show ---- */

static bool is_null_memory(struct fy_check *check, const struct fy_argument_record *record) {
    const struct fy_kernel *kernel = fy_table_get(&check->process->objects[FY_KERNEL], record->kernel);
    return kernel && record->index < kernel->count && !record->value && record->form != FY_ARGUMENT_INDIRECT &&
           kernel->arguments[record->index].qualifiers & (FY_IS_POINTER | FY_IS_READ_IMAGE | FY_IS_WRITE_IMAGE);
}

static enum fy_handle_type type_created_by(const struct fy_record *record) {
    switch (record->kind) {
    case FY_RECORD_CONTEXT:
        return FY_CONTEXT;
    case FY_RECORD_QUEUE:
        return FY_QUEUE;
    case FY_RECORD_MEMORY:
        return FY_MEMORY;
    case FY_RECORD_KERNEL:
        return FY_KERNEL;
    case FY_RECORD_PROGRAM:
        return FY_PROGRAM;
    default:
        return FY_HANDLE_TYPES;
    }
}

static enum verdict judge_by_success(struct fy_check *check, struct failure *failure, const void *evidence) {
    const struct fy_record *record = evidence;
    bool is_argument = record->kind == FY_RECORD_ARGUMENT;
    /* Its handle may come to be another object's. */
    if ((failure->job == SETS_ARGUMENT && record->kind == FY_RECORD_KERNEL &&
         record->kernel.kernel == failure->subject) ||
        (failure->job == BUILDS && record->kind == FY_RECORD_PROGRAM && record->program.program == failure->subject))
        return HANDLED;
    switch (failure->job) {
    case CREATES:
        if (type_created_by(record) == failure->type) {
            failure->has_successor = true;
            return fy_stack_of(check->process, record->call.stack) == failure->stack ? HANDLED : OPEN;
        }
        /* NULL is a valid argument, which may be meant. */
        return is_argument && failure->type == FY_MEMORY && !(failure->is_limit && failure->has_successor) &&
                       is_null_memory(check, &record->argument)
                   ? SUSPECTED
                   : OPEN;
    case BUILDS:
        return record->kind == FY_RECORD_BUILD && record->build.program == failure->subject ? HANDLED : OPEN;
    case SETS_ARGUMENT:
        return is_argument && record->argument.kernel == failure->subject && record->argument.index == failure->index
                   ? HANDLED
                   : OPEN;
    default:
        return OPEN;
    }
}

static bool is_given_nothing(struct fy_check *check, const struct fy_attempt_record *attempt,
                             enum fy_handle_type type) {
    /* A failed command leaves its event as it was. */
    FOR_EACH_GIVEN(attempt, given)
    if (given.type == type &&
        (type == FY_EVENT ? !fy_table_get(&check->process->objects[type], given.handle) : !given.handle))
        return true;
    return false;
}

/* A call that failed or never returned, and whether an earlier failure has been found to be its cause. */
struct sequel {
    const struct fy_record *record;
    bool *is_explained;
};

static enum verdict judge_by_attempt(struct fy_check *check, struct failure *failure, const void *evidence) {
    const struct sequel *sequel = evidence;
    const struct fy_record *record = sequel->record;
    const struct fy_attempt_record *attempt = &record->attempt;
    if (failure->job == SETS_ARGUMENT)
        return fy_is_launch(record->text) && fy_given_handle(attempt, FY_KERNEL) == failure->subject ? IGNORED : OPEN;
    /* The second of a pair of questions, as for the start and the end. */
    if (failure->job == ASKS && failure->calls == check->process->diagnosis->calls &&
        !strcmp(record->text, failure->function) && fy_given_handle(attempt, FY_EVENT) == failure->subject &&
        fy_stack_of(check->process, record->call.stack) != failure->stack) {
        *sequel->is_explained = true;
        return SUSPECTED;
    }
    if (failure->was_read && fy_is_launch(record->text))
        return SUSPECTED;
    bool is_cause = false;
    if (failure->job == CREATES)
        is_cause = is_given_nothing(check, attempt, failure->type);
    else if (failure->job == BUILDS)
        is_cause =
            fy_starts_with(record->text, "clCreateKernel") && fy_given_handle(attempt, FY_PROGRAM) == failure->subject;
    else if (fy_starts_with(failure->function, "clEnqueue"))
        is_cause = (!record->call.error || fy_is_handle_error(record->call.error)) &&
                   is_given_nothing(check, attempt, FY_EVENT);
    if (!is_cause || *sequel->is_explained)
        return OPEN;
    *sequel->is_explained = true;
    return IGNORED;
}

static enum verdict judge_at_exit(struct fy_check *check, struct failure *failure, const void *evidence) {
    (void)evidence;
    const struct fy_process *process = check->process;
    const struct fy_run_record *run = &process->diagnosis->run;
    if (failure->job == ASKS || failure->job == WRITES)
        return HANDLED;
    /* As when the NULL of a map is used. An abort is how programs react to an error that they have seen. */
    if (failure->was_read ||
        (fy_signal_of(run) == FY_SIGSEGV && process->diagnosis->calls - failure->calls < CALLS_BEFORE_CRASH))
        return SUSPECTED;
    if (process->is_cut || run->exit_status)
        return HANDLED;
    bool went_on = process->commands > failure->commands;
    if (failure->job == READS)
        return !failure->is_limit || failure->count >= LEAST_REPEATS ? SUSPECTED : HANDLED;
    return !failure->is_limit && (failure->count >= LEAST_REPEATS || (failure->job == DOES_OTHER && went_on))
               ? SUSPECTED
               : HANDLED;
}

/* ---- New failures ---- */

static void classify(struct failure *failure) {
    static const struct {
        const char *prefix;
        enum job job;
        enum fy_handle_type type;
    } calls[] = {
        {"clCreateContext", CREATES, FY_CONTEXT},
        {"clCreateCommandQueue", CREATES, FY_QUEUE},
        {"clCreateKernel", CREATES, FY_KERNEL},
        {"clCloneKernel", CREATES, FY_KERNEL},
        {"clCreateProgram", CREATES, FY_PROGRAM},
        {"clLinkProgram", CREATES, FY_PROGRAM},
        {"clCreateUserEvent", CREATES, FY_EVENT},
        {"clCreateEvent", CREATES, FY_EVENT},
        {"clCreate", CREATES, FY_MEMORY},
        {"clBuildProgram", BUILDS, FY_PROGRAM},
        {"clCompileProgram", BUILDS, FY_PROGRAM},
        {"clSetKernelArg", SETS_ARGUMENT, FY_KERNEL},
        {"clEnqueueNDRangeKernel", LAUNCHES, FY_KERNEL},
        {"clEnqueueTask", LAUNCHES, FY_KERNEL},
        {"clEnqueueWrite", WRITES, FY_MEMORY},
        {"clEnqueueFill", WRITES, FY_MEMORY},
        {"clEnqueueCopy", WRITES, FY_MEMORY},
        {"clEnqueueRead", READS, FY_MEMORY},
        {"clEnqueueMap", READS, FY_MEMORY},
        {"clGet", ASKS, FY_EVENT},
        {"", DOES_OTHER, FY_QUEUE},
    };
    size_t i = 0;
    while (!fy_starts_with(failure->function, calls[i].prefix))
        i++;
    failure->job = calls[i].job;
    failure->type = calls[i].type;
}

static void add_output(struct failure *failure, const struct fy_memory *memory) {
    if (memory && failure->output_count < MOST_OUTPUTS)
        failure->outputs[failure->output_count++] = memory->root->object.serial;
}

/* Returns the first argument that has not been set, or NULL. */
static const struct fy_argument *describe_launch(struct fy_process *process, struct failure *failure,
                                                 const struct fy_kernel *kernel) {
    const struct fy_argument *unset = NULL;
    bool lacks_output = false;
    for (size_t i = kernel ? kernel->count : 0; i--;) {
        const struct fy_argument *argument = &kernel->arguments[i];
        unset = argument->is_set ? unset : argument;
        lacks_output |= !argument->is_set && argument->qualifiers != FY_IS_DESCRIBED &&
                        fy_is_declared_writable(argument->qualifiers);
        if (fy_is_declared_writable(argument->qualifiers))
            add_output(failure, argument->is_svm ? fy_svm_find(process, argument->value)
                                                 : fy_table_get(&process->objects[FY_MEMORY], argument->value));
    }
    failure->kernel_name = kernel ? kernel->name : NULL;
    if (lacks_output || !failure->output_count)
        failure->latest_unknown_output = process->object_count;
    return unset;
}

/* Other rules say more about these, and clean-up code releases what it never got. */
static bool is_left_out(struct fy_check *check, const struct fy_record *record) {
    struct fy_process *process = check->process;
    const struct fy_argument_record *refused = &((struct state *)check->state)->refused;
    const struct fy_memory *memory =
        fy_table_get(&process->objects[FY_MEMORY], fy_given_handle(&record->attempt, FY_MEMORY));
    uint64_t error = record->call.error;
    return process->flags & FY_FORKED_AFTER_LOADING || fy_attempt_has_released(process, record) ||
           (fy_starts_with(record->text, "clSetKernelArg") &&
            fy_table_get(&process->released[FY_MEMORY], refused->value)) ||
           fy_is_error(error, CL_MISALIGNED_SUB_BUFFER_OFFSET) ||
           (fy_is_error(error, CL_INVALID_OPERATION) && memory &&
            memory->flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS)) ||
           (fy_starts_with(record->text, "clGet") && !fy_is_error(error, CL_PROFILING_INFO_NOT_AVAILABLE));
}

static void open_failure(struct fy_check *check, const struct fy_record *record) {
    struct state *state = check->state;
    struct fy_process *process = check->process;
    struct fy_diagnosis *diagnosis = process->diagnosis;
    struct fy_error_facts facts = fy_explain_error(record->text, record->call.error);
    struct failure failure = {.function = fy_intern(diagnosis, record->text),
                              .stack = fy_stack_of(process, record->call.stack),
                              .error = record->call.error,
                              .count = 1,
                              .calls = diagnosis->calls,
                              .commands = process->commands,
                              .is_limit = facts.is_limit};
    classify(&failure);
    uint64_t subject = fy_given_handle(&record->attempt, failure.type);
    failure.subject = failure.job == CREATES ? 0 : subject;
    const struct fy_kernel *kernel =
        failure.type == FY_KERNEL ? fy_table_get(&process->objects[FY_KERNEL], failure.subject) : NULL;
    const char *object = kernel ? fy_format(diagnosis, " for %.60s", kernel->name) : "";
    if (failure.job == LAUNCHES) {
        const struct fy_argument *unset = describe_launch(process, &failure, kernel);
        if (unset && fy_is_error(failure.error, CL_INVALID_KERNEL_ARGS))
            facts.cause = fy_format(diagnosis, "argument %zu has not been set", unset->index);
    } else if (failure.job == SETS_ARGUMENT) {
        failure.index = state->refused.index;
        object = fy_format(diagnosis, " for argument %" PRIu64 " of %.60s", failure.index,
                           kernel ? kernel->name : "a kernel");
    } else if (failure.job == WRITES || failure.job == READS) {
        add_output(&failure, fy_table_get(&process->objects[FY_MEMORY], subject));
    }
    failure.what = fy_format(diagnosis, "%s%s returned %s (-%" PRIu64 "): %s", failure.function, object, facts.name,
                             failure.error, facts.cause);

    size_t at = 0;
    while (at < state->count && (state->open[at].stack != failure.stack || state->open[at].what != failure.what))
        at++;
    if (at < state->count)
        failure.count += state->open[at].count;
    at %= MOST_OPEN; /* a full list loses its oldest */
    if (at < state->count)
        memmove(&state->open[at], &state->open[at + 1], (--state->count - at) * sizeof failure);
    state->open[state->count++] = failure;
}

static void on_record(struct fy_check *check, const struct fy_record *record) {
    struct state *state = check->state;
    if (record->kind == FY_RECORD_FAILURE || record->kind == FY_RECORD_UNFINISHED) {
        if (fy_starts_with(record->text, "clRelease"))
            return;
        bool is_explained = false;
        settle(check, judge_by_attempt, &(struct sequel){record, &is_explained});
        /* Once a failure has been ignored, every call on the NULL that it left fails too. */
        state->has_ignored |= is_explained;
        for (int type = 0; type < FY_EVENT && state->has_ignored; type++)
            is_explained |= is_given_nothing(check, &record->attempt, (enum fy_handle_type)type);
        if (record->kind == FY_RECORD_FAILURE && !is_explained && !is_left_out(check, record))
            open_failure(check, record);
    } else if (record->kind == FY_RECORD_ARGUMENT && record->call.error) {
        state->refused = record->argument;
    } else if (record->kind >= FY_FIRST_CALL_RECORD && !record->call.error) {
        settle(check, judge_by_success, record);
    }
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    settle(check, judge_by_command, command);
}

static void on_process_exit(struct fy_check *check) {
    settle(check, judge_at_exit, NULL);
}

const struct fy_rule fy_rule_call_failed = {
    .id = "call-failed",
    .severity = FY_ERROR,
    .summary = "A call fails, and the program goes on as if it had not. Its results are stale or undefined.",
    .fix_opencl = "Remove the cause, and check the code of every call.",
    .fix_clferry = "Each call takes a ferry_error, whose text says what failed and why.",
    .state_bytes = sizeof(struct state),
    .on_record = on_record,
    .on_command = on_command,
    .on_exit = on_process_exit,
};
