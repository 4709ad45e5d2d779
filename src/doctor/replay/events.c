/* The order of commands, as queues, events and the host's waits establish it. */
#include "doctor/replay/replay.h"

/* The queue's previous lane if `before` covers all of it, else the oldest lane that it covers, else the oldest. */
static uint32_t choose_lane(const struct fy_clock *issued, uint32_t previous, const struct fy_clock *before) {
    const uint32_t *last = issued->numbers;
    if (before->numbers[previous] >= last[previous])
        return previous;
    uint32_t chosen = 0;
    for (uint32_t lane = 1; lane < FY_REPLAY_LANES; lane++) {
        bool is_free = before->numbers[lane] >= last[lane];
        bool was_free = before->numbers[chosen] >= last[chosen];
        if (is_free != was_free ? is_free : last[lane] < last[chosen])
            chosen = lane;
    }
    return chosen;
}

void fy_order_enter(struct fy_process *process, struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct fy_queue *queue = command->queue;
    struct fy_clock *before = &command->before;
    bool waits_for_all =
        (command->operation == FY_OP_MARKER || command->operation == FY_OP_BARRIER) && !record->wait_count;
    *before = record->flags & FY_LOST_WAITS ? process->issued : waits_for_all ? queue->issued : queue->barrier;
    fy_clock_join(before, &process->completed);
    for (size_t i = 0; i < record->wait_count && i < FY_MOST_WAITS; i++) {
        struct fy_event *event = fy_object_find(process, FY_EVENT, record->waits[i]);
        fy_clock_join(before, event ? &event->clock : &process->issued);
        if (event && event->is_unset && !event->is_awaited) {
            event->is_awaited = true;
            process->awaited_user_events++;
        }
    }
    /* If no lane was free, this invents an order, which can hide a race but never show a false one. */
    uint32_t lane = queue->lane = choose_lane(&process->issued, queue->lane, before);
    before->numbers[lane] = process->issued.numbers[lane];
    command->stamp = (struct fy_stamp){lane, process->issued.numbers[lane] = (uint32_t)process->commands};
}

static void note_wait(struct fy_process *process, const struct fy_call *call, const struct fy_clock *clock) {
    fy_clock_join(&process->completed, clock);
    fy_clock_join(&process->waited[call->thread % FY_REPLAY_THREADS], clock);
}

static void note_event_wait(struct fy_process *process, const struct fy_call *call, const struct fy_event *event) {
    if (event)
        note_wait(process, call, &event->clock);
    else
        fy_assume_complete(process, &process->issued);
}

static void note_idle(struct fy_process *process, const struct fy_call *call, struct fy_queue *queue) {
    queue->is_busy = false;
    queue->idle_since = call->start + call->duration;
    fy_host_note_finish(process, call->thread, queue);
}

void fy_order_leave(struct fy_process *process, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct fy_queue *queue = command->queue;
    struct fy_clock after = command->before;
    after.numbers[command->stamp.lane] = command->stamp.number;
    fy_clock_join(&queue->issued, &after);
    if (!queue->is_out_of_order || command->operation == FY_OP_BARRIER)
        queue->barrier = after;
    if (record->flags & FY_BLOCKS)
        note_wait(process, &record->call, &after);
    else if (command->operation == FY_OP_HOST_CODE)
        fy_assume_complete(process, &after);
    queue->is_busy = !(record->flags & FY_BLOCKS) || queue->is_out_of_order;
    if (!queue->is_busy)
        note_idle(process, &record->call, queue);
    struct fy_event *event = fy_object_add(process, FY_EVENT, record->event, record->call.stack, sizeof *event);
    if (!event)
        return;
    event->clock = after;
    event->context = queue->context;
    event->queue = record->queue;
    event->thread = record->call.thread;
    event->command = process->commands;
    event->stamp = command->stamp;
}

void fy_replay_event(struct fy_process *process, const struct fy_handle_record *record) {
    struct fy_event *event = record->action == FY_CREATE_USER_EVENT
                                 ? fy_object_add(process, FY_EVENT, record->handle, record->call.stack, sizeof *event)
                                 : fy_object_find(process, FY_EVENT, record->handle);
    if (record->action == FY_CREATE_USER_EVENT && event) {
        event->is_unset = true;
    } else if (record->action == FY_SET_USER_EVENT && event) {
        process->awaited_user_events -= event->is_awaited;
        event->is_awaited = event->is_unset = false;
        event->clock = process->completed;
    } else if (record->action == FY_SEE_COMPLETE) {
        note_event_wait(process, &record->call, event);
    } else if (record->action == FY_SET_CALLBACK) { /* it can tell the program of the end at any time */
        fy_assume_complete(process, event ? &event->clock : &process->issued);
        if (event)
            event->has_callback = true;
    }
}

void fy_replay_unfinished(struct fy_process *process, const struct fy_record *record) {
    FOR_EACH_GIVEN(&record->attempt, given) {
        struct fy_event *event = given.type == FY_EVENT ? fy_object_find(process, FY_EVENT, given.handle) : NULL;
        if (event && event->is_unset)
            event->is_awaited = true;
    }
}

void fy_replay_wait(struct fy_process *process, const struct fy_wait_record *record) {
    struct fy_queue *queue = fy_object_find(process, FY_QUEUE, record->queue);
    if (queue) {
        note_wait(process, &record->call, &queue->issued);
        note_idle(process, &record->call, queue);
    }
    for (size_t i = 0; i < record->wait_count && i < FY_MOST_WAITS; i++)
        note_event_wait(process, &record->call, fy_object_find(process, FY_EVENT, record->waits[i]));
}
