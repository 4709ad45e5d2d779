#include "doctor/ending.h"

#include "doctor/replay/costs.h"

/* ---- The last calls ---- */

/* NULL for the calls that would crowd out those that matter. */
static const char *function_of(const struct fy_record *record) {
    static const char *const releases[FY_HANDLE_TYPES] = {"clReleaseContext",   "clReleaseCommandQueue",
                                                          "clReleaseMemObject", "clReleaseKernel",
                                                          "clReleaseEvent",     "clReleaseProgram"};
    static const char *const actions[] = {[FY_CREATE_USER_EVENT] = "clCreateUserEvent",
                                          [FY_SET_USER_EVENT] = "clSetUserEventStatus",
                                          [FY_FREE_SVM] = "clSVMFree",
                                          [FY_FLUSH] = "clFlush",
                                          [FY_SEE_PENDING] = "clGetEventInfo"};
    const struct fy_handle_record *handle = &record->handle;
    switch (record->kind) {
    case FY_RECORD_CONTEXT:
        return "clCreateContext";
    case FY_RECORD_QUEUE:
        return "clCreateCommandQueue";
    case FY_RECORD_MEMORY:
        return fy_creator_name(record->memory.form);
    case FY_RECORD_BUILD:
        return "clBuildProgram";
    case FY_RECORD_KERNEL:
        return "clCreateKernel";
    case FY_RECORD_COMMAND:
        return fy_command_name(record->command.type);
    case FY_RECORD_WAIT:
        return record->wait.queue ? "clFinish" : "clWaitForEvents";
    case FY_RECORD_HANDLE:
        if (handle->action == FY_RELEASE)
            return handle->type < FY_HANDLE_TYPES ? releases[handle->type] : NULL;
        return handle->action < FY_COUNT(actions) ? actions[handle->action] : NULL;
    default:
        return NULL;
    }
}

/* At a normal exit, other threads may well be waiting for the device. */
static bool is_abnormal(const struct fy_run_record *run, const struct fy_attempt_record *unfinished) {
    return run->signal || run->exit_status || unfinished->is_on_main_thread;
}

/* Programs ask what a driver may not know, and go on without the answer. */
static bool is_refused_query(const struct fy_record *record) {
    return record->kind == FY_RECORD_FAILURE && fy_starts_with(record->text, "clGet") &&
           !fy_is_handle_error(record->call.error);
}

void fy_ending_note_record(struct fy_history *history, struct fy_process *process, const struct fy_record *record) {
    bool is_unfinished = record->kind == FY_RECORD_UNFINISHED;
    bool is_attempt = is_unfinished || record->kind == FY_RECORD_FAILURE;
    const char *function = is_attempt ? fy_intern(process->diagnosis, record->text) : function_of(record);
    if (!function || is_refused_query(record) ||
        (is_unfinished && !is_abnormal(&process->diagnosis->run, &record->attempt)))
        return;
    uint64_t handle = is_attempt                          ? fy_given_handle(&record->attempt, FY_KERNEL)
                      : record->kind == FY_RECORD_COMMAND ? record->command.kernel
                                                          : 0;
    const struct fy_kernel *kernel = fy_table_get(&process->objects[FY_KERNEL], handle);
    const struct fy_call *call = &record->call;
    struct fy_last_call *last = &history->calls[(history->call_count + FY_LAST_CALLS - 1) % FY_LAST_CALLS];
    /* The call may have a record of its own already, which began a little later. */
    bool is_same = is_attempt && history->call_count && !last->is_unfinished && last->thread == call->thread &&
                   call->start && last->start >= call->start && last->stack_number == call->stack;
    if (!is_same)
        last = &history->calls[history->call_count++ % FY_LAST_CALLS];
    *last = (struct fy_last_call){.function = function,
                                  .kernel = kernel ? kernel->name : "",
                                  .stack_number = call->stack,
                                  .thread = call->thread,
                                  .start = call->start,
                                  .error = call->error,
                                  .is_unfinished = is_unfinished};
    history->is_waiting |= is_unfinished && process->blocked[call->thread % FY_REPLAY_THREADS].thread == call->thread;
}

void fy_ending_note_command(struct fy_history *history, const struct fy_command *command) {
    if (command->kernel)
        history->launches[history->launch_count++ % FY_RECENT_LAUNCHES] = (struct fy_launch){
            command->stamp, command->kernel->name, command->stack, fy_device_is(command->queue->device, FY_IS_CPU)};
}

/* ---- The culprit, as far as the state of the process shows it ---- */

/* The oldest recent launch that the program has not seen end. */
static const struct fy_launch *running_launch(const struct fy_history *history, const struct fy_process *process) {
    for (uint64_t i = history->launch_count - fy_min64(history->launch_count, FY_RECENT_LAUNCHES);
         i < history->launch_count; i++) {
        const struct fy_launch *launch = &history->launches[i % FY_RECENT_LAUNCHES];
        bool was_awaited = false;
        for (size_t thread = 0; thread < FY_REPLAY_THREADS; thread++)
            was_awaited |= fy_is_before(launch->stamp, &process->waited[thread]);
        if (!was_awaited)
            return launch;
    }
    return NULL;
}

static const struct fy_event *unset_event(const struct fy_process *process) {
    const struct fy_event *oldest = NULL;
    FOR_EACH_SLOT (&process->objects[FY_EVENT], slot) {
        const struct fy_event *event = slot->value;
        if (event->is_unset && event->is_awaited && (!oldest || event->object.serial < oldest->object.serial))
            oldest = event;
    }
    return oldest;
}

static void blame(struct fy_ending *ending, const struct fy_stack *stack, const char *culprit) {
    ending->culprit_stack = stack;
    ending->culprit = culprit;
}

static void blame_for_crash(const struct fy_history *history, struct fy_process *process, struct fy_ending *ending) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    const struct fy_last_call *last = fy_last_call_of(ending);
    const struct fy_launch *launch = running_launch(history, process);
    const char *argument = "a handle that was never set, or a pointer to less than the call reads";
    if (strstr(last->function, "Read") || strstr(last->function, "Write") || strstr(last->function, "Memcpy"))
        argument = "its host pointer must be valid for the whole size, which counts bytes";
    else if (!strcmp(last->function, "clSetKernelArg"))
        argument = "it takes the address of a cl_mem, not the cl_mem or the host's array";
    else if (fy_is_launch(last->function))
        argument = "one of the kernel's is no valid object or, on a CPU device, is used out of bounds";

    if (last->error)
        blame(ending, last->stack, fy_format(diagnosis, "the failure of %s, just before.", last->function));
    else if (launch && launch->is_on_cpu)
        blame(ending, launch->stack,
              fy_format(diagnosis,
                        "the kernel %.80s, which had not been seen to end. On this device it runs inside the process, "
                        "so check its indices against its buffers and its global size.%s",
                        launch->name,
                        last->is_unfinished && strcmp(last->function, "clFinish") != 0
                            ? " Otherwise an argument of the last call."
                            : ""));
    else if (last->is_unfinished)
        blame(ending, last->stack, fy_format(diagnosis, "an argument of %s: %s.", last->function, argument));
    else
        blame(ending, NULL, "the program's own code, or memory that was damaged earlier.");
}

static void blame_for_hang(const struct fy_history *history, struct fy_process *process, struct fy_ending *ending) {
    const struct fy_launch *launch = running_launch(history, process);
    const struct fy_event *event = unset_event(process);
    const struct fy_last_call *last = fy_last_call_of(ending);
    if (history->is_waiting && (event || process->awaited_user_events)) {
        ending->is_culprit_certain = true;
        blame(ending, event ? event->object.stack : NULL,
              "a user event that is waited for and was never set. Call clSetUserEventStatus on every path, and from a "
              "thread that does not wait for it.");
    } else if (!last->is_unfinished || (ending->kind != FY_HUNG && process->diagnosis->run.signal)) {
        return; /* it was stopped at its work */
    } else if (history->is_waiting && launch) {
        blame(ending, launch->stack,
              fy_format(process->diagnosis,
                        "the kernel %.80s, which had not been seen to end. If it is not just slow, look for an endless "
                        "loop, a barrier that only some work-items reach, or an index out of bounds.",
                        launch->name));
    } else {
        blame(ending, last->stack,
              fy_format(process->diagnosis, "%s itself; the recorded calls show nothing that holds it up.",
                        last->function));
    }
}

/* ---- The kind of ending ---- */

static bool is_crash(uint64_t signal) {
    return signal == FY_SIGSEGV || signal == FY_SIGILL || signal == FY_SIGABRT || signal == FY_SIGBUS ||
           signal == FY_SIGFPE;
}

static enum fy_ending_kind kind_of(const struct fy_run_record *run, const struct fy_last_call *unfinished) {
    if (is_crash(fy_signal_of(run)))
        return FY_CRASHED;
    if (!unfinished)
        return run->signal ? FY_WAS_STOPPED : FY_ENDED_NORMALLY;
    bool was_long = unfinished->start && run->wall > unfinished->start + FY_DOCTOR_HANG_NANOSECONDS;
    return was_long && (run->signal || run->exit_status) ? FY_HUNG : FY_LEFT_A_CALL;
}

void fy_ending_note_exit(struct fy_history *history, struct fy_process *process) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    struct fy_ending ending = {.process = process->name, .pid = process->pid, .culprit = ""};
    for (uint64_t i = history->call_count - fy_min64(history->call_count, FY_LAST_CALLS); i < history->call_count;
         i++) {
        struct fy_last_call *call = &ending.calls[ending.call_count++];
        *call = history->calls[i % FY_LAST_CALLS];
        call->stack = fy_stack_of(process, call->stack_number);
    }
    /* Of several processes, the one to describe was in a call, or else was the last to make one. */
    const struct fy_ending *chosen = &diagnosis->ending;
    const struct fy_last_call *last = fy_last_call_of(&ending);
    const struct fy_last_call *other = fy_last_call_of(chosen);
    if (last &&
        (!other || (last->is_unfinished != other->is_unfinished ? last->is_unfinished : last->start > other->start))) {
        ending.kind = kind_of(&diagnosis->run, last->is_unfinished ? last : NULL);
        /* The signal of a child is not known, but a call that does not block seldom hangs. */
        ending.looks_like_crash = ending.kind == FY_CRASHED ||
                                  (ending.kind == FY_LEFT_A_CALL && !diagnosis->run.signal && !history->is_waiting);
        /* Otherwise these are not its last calls. */
        if (!diagnosis->caveats.is_cut && !diagnosis->caveats.lost_records)
            (ending.looks_like_crash ? blame_for_crash : blame_for_hang)(history, process, &ending);
        diagnosis->ending = ending;
    }
    *history = (struct fy_history){0};
}

static const struct fy_finding *first_finding(const struct fy_diagnosis *diagnosis, const char *const *ids) {
    for (; *ids; ids++)
        for (size_t i = 0; i < diagnosis->finding_count; i++)
            if (!strcmp(diagnosis->findings[i].id, *ids))
                return &diagnosis->findings[i];
    return NULL;
}

void fy_ending_finish(struct fy_diagnosis *diagnosis) {
    static const char *const of_crashes[] = {"use-after-release",
                                             "used-after-fork",
                                             "host-overrun",
                                             "freed-in-flight",
                                             "wrong-context",
                                             "call-failed",
                                             NULL};
    static const char *const of_hangs[] = {"used-after-fork", "use-after-release", "missing-flush", "host-overrun",
                                           NULL};
    static const char *const of_stops[] = {"missing-flush", NULL};
    struct fy_ending *ending = &diagnosis->ending;
    if (!ending->call_count)
        *ending = (struct fy_ending){.kind = kind_of(&diagnosis->run, NULL), .process = "", .culprit = ""};
    if (ending->kind == FY_ENDED_NORMALLY || ending->is_culprit_certain)
        return;
    const struct fy_finding *finding = first_finding(diagnosis, ending->looks_like_crash         ? of_crashes
                                                                : ending->kind == FY_WAS_STOPPED ? of_stops
                                                                                                 : of_hangs);
    if (finding)
        blame(ending, finding->sites->stack, fy_format(diagnosis, "the finding %s.", finding->id));
}
