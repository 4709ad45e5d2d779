/* A driver may hold commands back until their queue is flushed. A wait flushes only the queues that it names, and
 * polling an event flushes none. */
#include "doctor/rules.h"

enum { MOST_DEPENDENCIES = 64 };

/* Something that cannot end before a queue is flushed. Queues go by their `number`. */
struct dependency {
    uint64_t unflushed, producer; /* the queue, and the thread that enqueued the command that it holds */
    uint64_t queue, command;      /* what waits for that; 0 if the host polls it */
    const struct fy_stack *stack;
    uint64_t waiter, waited_until; /* the first thread to wait for it, and when that returned */
};

struct state {
    struct dependency list[MOST_DEPENDENCIES];
    size_t count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its variable */
#define FOR_EACH_DEPENDENCY(state, each) \
    for (struct dependency *each = (state)->list, *end_ = each + (state)->count; each < end_; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void add(struct state *state, struct dependency dependency) {
    if (state->count < MOST_DEPENDENCIES)
        state->list[state->count++] = dependency;
}

static struct fy_queue *queue_of(const struct fy_check *check, const struct fy_event *event) {
    struct fy_queue *queue = event ? fy_table_get(&check->process->objects[FY_QUEUE], event->queue) : NULL;
    return queue && queue->object.serial < event->object.serial ? queue : NULL;
}

/* The rule's table has the count of commands at each queue's last flush. */
static bool is_flushed(const struct fy_check *check, const struct fy_queue *queue, const struct fy_event *event) {
    const uint64_t *flushed = fy_table_get(&check->table, queue->number);
    return flushed && *flushed >= event->command;
}

static void report(struct fy_check *check, const struct dependency *dependency) {
    FY_FOUND(check, .stack = dependency->stack, .is_suspected = !dependency->queue || check->process->is_cut,
             .what = dependency->queue ? "waits for an event of another queue, which has not been flushed"
                                       : "polls an event whose queue has not been flushed");
}

/* A flush counts as in time if another thread could have made it while the waiter waited. */
static void flush(struct fy_check *check, const struct fy_queue *queue, const struct fy_call *call) {
    struct state *state = check->state;
    if (!queue)
        return;
    *(uint64_t *)fy_table_ensure(&check->table, queue->number, sizeof(uint64_t), SIZE_MAX) = check->process->commands;
    size_t kept = 0;
    FOR_EACH_DEPENDENCY(state, each) {
        if (each->unflushed != queue->number)
            state->list[kept++] = *each;
        else if (each->waited_until && each->waited_until <= call->start &&
                 (call->thread == each->waiter || each->producer == each->waiter))
            report(check, each);
    }
    state->count = kept;
}

/* Whether that command of the queue comes after the dependency. UINT64_MAX stands for all its commands. */
static bool follows(const struct dependency *dependency, const struct fy_queue *queue, uint64_t command) {
    return dependency->queue == queue->number &&
           (queue->is_out_of_order && command != UINT64_MAX ? command == dependency->command
                                                            : command >= dependency->command);
}

static void note_wait(struct dependency *dependency, const struct fy_call *call) {
    dependency->waiter = call->thread;
    dependency->waited_until = call->start + call->duration;
}

static void wait_for(struct fy_check *check, const struct fy_queue *queue, uint64_t command,
                     const struct fy_call *call) {
    struct state *state = check->state;
    FOR_EACH_DEPENDENCY(state, each)
    if (queue && !each->waited_until && follows(each, queue, command))
        note_wait(each, call);
}

static void wait_for_events(struct fy_check *check, const uint64_t *handles, size_t count, const struct fy_call *call) {
    const struct fy_table *events = &check->process->objects[FY_EVENT];
    for (size_t i = 0; i < count; i++)
        flush(check, queue_of(check, fy_table_get(events, handles[i])), call);
    for (size_t i = 0; i < count; i++) {
        const struct fy_event *event = fy_table_get(events, handles[i]);
        if (event)
            wait_for(check, queue_of(check, event), event->command, call);
    }
}

static void depend_on(struct fy_check *check, const struct fy_queue *queue, uint64_t handle,
                      const struct fy_call *call) {
    struct state *state = check->state;
    struct fy_process *process = check->process;
    const struct fy_event *event = fy_table_get(&process->objects[FY_EVENT], handle);
    const struct fy_queue *other = queue_of(check, event);
    if (!other || (other == queue && !queue->is_out_of_order))
        return;
    FOR_EACH_DEPENDENCY(state, each)
    if (!each->waited_until && follows(each, other, event->command))
        add(state,
            (struct dependency){each->unflushed, each->producer, queue->number, process->commands, each->stack, 0, 0});
    if (other != queue && !is_flushed(check, other, event) &&
        !fy_is_before(event->stamp, &process->waited[call->thread % FY_REPLAY_THREADS]))
        add(state, (struct dependency){other->number, event->thread, queue->number, process->commands,
                                       fy_stack_of(process, call->stack), 0, 0});
}

static bool is_checked(const struct fy_process *process) {
    return process->flags & FY_HAS_FLUSHES && !process->misses_commands;
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    if (!is_checked(check->process))
        return;
    for (size_t i = 0; i < record->wait_count && i < FY_MOST_WAITS; i++)
        depend_on(check, command->queue, record->waits[i], &record->call);
    /* The release of shared objects may flush too. */
    if (record->flags & FY_BLOCKS || command->operation == FY_OP_HOST_CODE)
        flush(check, command->queue, &record->call);
    if (record->flags & FY_BLOCKS)
        wait_for(check, command->queue, check->process->commands, &record->call);
}

/* Polling counts as a wait once it has seen the end, or if it is the last that the process does. */
static void note_poll(struct fy_check *check, const struct fy_handle_record *record) {
    struct state *state = check->state;
    const struct fy_event *event = fy_table_get(&check->process->objects[FY_EVENT], record->handle);
    const struct fy_queue *queue = queue_of(check, event);
    if (!queue)
        return;
    if (record->action == FY_SEE_PENDING && !is_flushed(check, queue, event))
        add(state, (struct dependency){queue->number, event->thread, 0, event->command,
                                       fy_stack_of(check->process, record->call.stack), 0, 0});
    if (record->action != FY_SEE_COMPLETE)
        return;
    wait_for(check, queue, event->command, &record->call);
    FOR_EACH_DEPENDENCY(state, each)
    if (!each->queue && each->command == event->command && !each->waited_until)
        note_wait(each, &record->call);
}

static void note_unfinished(struct fy_check *check, const struct fy_record *record) {
    struct fy_process *process = check->process;
    const struct fy_queue *queue =
        fy_table_get(&process->objects[FY_QUEUE], fy_given_handle(&record->attempt, FY_QUEUE));
    struct fy_call call = record->call;
    call.duration = UINT64_MAX - call.start;
    if (process->blocked[call.thread % FY_REPLAY_THREADS].thread != call.thread)
        return;
    if (!queue) {
        wait_for_events(check, record->attempt.handles, FY_MOST_GIVEN_HANDLES, &call);
        return;
    }
    FOR_EACH_GIVEN(&record->attempt, given)
    if (given.type == FY_EVENT)
        depend_on(check, queue, given.handle, &call);
    flush(check, queue, &call);
    wait_for(check, queue, UINT64_MAX, &call);
}

static void on_record(struct fy_check *check, const struct fy_record *record) {
    const struct fy_table *queues = &check->process->objects[FY_QUEUE];
    const struct fy_handle_record *handle = &record->handle;
    if (!is_checked(check->process))
        return;
    if (record->kind == FY_RECORD_WAIT) {
        const struct fy_queue *queue = fy_table_get(queues, record->wait.queue);
        flush(check, queue, &record->call);
        wait_for(check, queue, UINT64_MAX, &record->call);
        wait_for_events(check, record->wait.waits, (size_t)fy_min64(record->wait.wait_count, FY_MOST_WAITS),
                        &record->call);
    } else if (record->kind == FY_RECORD_HANDLE && handle->type == FY_QUEUE && handle->action != FY_RETAIN) {
        flush(check, fy_table_get(queues, handle->handle), &record->call); /* a release flushes too */
    } else if (record->kind == FY_RECORD_HANDLE && handle->type == FY_EVENT) {
        note_poll(check, handle);
    } else if (record->kind == FY_RECORD_UNFINISHED) {
        note_unfinished(check, record);
    }
}

static void on_process_exit(struct fy_check *check) {
    struct state *state = check->state;
    FOR_EACH_DEPENDENCY(state, each)
    if (is_checked(check->process) && (each->waited_until || (!each->queue && check->process->diagnosis->run.signal)))
        report(check, each);
}

const struct fy_rule fy_rule_missing_flush = {
    .id = "missing-flush",
    .severity = FY_ERROR,
    .summary =
        "The program waits for a command whose queue it has not flushed. A driver that holds commands back until "
        "a flush never starts it, and the program hangs.",
    .fix_opencl = "Call clFlush on the queue of the event, before you wait on another queue or poll.",
    .fix_clferry = "A ferry_pipeline flushes its own queues; flush yours before you give it one of your events.",
    .state_bytes = sizeof(struct state),
    .on_record = on_record,
    .on_command = on_command,
    .on_exit = on_process_exit,
};
