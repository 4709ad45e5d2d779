/* The host memory that commands use after their calls have returned. */
#include "doctor/rules.h"

static bool has_arrived(const struct fy_process *process, const struct fy_arrival *arrival) {
    return !arrival->is_assumed_over &&
           fy_is_before(arrival->stamp, &process->waited[arrival->thread % FY_KEPT_THREADS]);
}

static void add_arrival(struct fy_process *process, struct fy_arrival added) {
    size_t kept = 0;
    for (size_t i = 0; i < process->arrival_count; i++) {
        const struct fy_arrival *arrival = &process->arrivals[i];
        bool is_followed =
            arrival->start == added.start && arrival->end == added.end && arrival->stamp.lane == added.stamp.lane;
        if (!is_followed && !has_arrived(process, arrival))
            process->arrivals[kept++] = *arrival;
    }
    /* To forget one would be to trust a stale hash, so two become one that covers both. */
    if (kept == FY_KEPT_ARRIVALS) {
        const struct fy_arrival *last = &process->arrivals[--kept];
        added.start = last->start < added.start ? last->start : added.start;
        added.end = last->end > added.end ? last->end : added.end;
        added.queue = last->queue == added.queue && last->thread == added.thread ? added.queue : 0;
        added.is_assumed_over = last->is_assumed_over || last->stamp.lane != added.stamp.lane;
    }
    process->arrivals[kept] = added;
    process->arrival_count = kept + 1;
}

static void add_flight(struct fy_process *process, const struct fy_command *command, struct fy_flight flight) {
    flight.stamp = command->stamp;
    flight.stack = command->stack;
    process->flights[process->flight_count++ % FY_KEPT_FLIGHTS] = flight;
    if (flight.is_written)
        add_arrival(process, (struct fy_arrival){flight.host.start, flight.host.end, command->record->call.thread,
                                                 command->queue->number, command->stamp, false});
}

void fy_host_note_command(struct fy_process *process, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    bool is_map = command->operation == FY_OP_MAP;
    if (record->marks & FY_BLOCKS)
        return;
    if ((fy_is_transfer(command) || is_map) && record->host)
        add_flight(process, command,
                   (struct fy_flight){.host = fy_extent_line(record->host, record->host_extent),
                                      .is_written = command->operation != FY_OP_WRITE,
                                      .is_excused = command->is_pinned || is_map});
    FOR_EACH_ACCESS (command, access) {
        const struct fy_memory *root = access->memory->root;
        /* Unmaps are left to end by themselves everywhere. */
        if (root->host && command->operation != FY_OP_UNMAP)
            add_flight(process, command,
                       (struct fy_flight){.host = fy_extent_line(root->host, root->bytes),
                                          .is_written = access->writing || is_map,
                                          .is_excused = root->has_callback || root->form == FY_SVM,
                                          .is_lent = true});
    }
}

bool fy_host_is_being_written(const struct fy_process *process, const struct fy_command_record *transfer) {
    struct fy_extent host = fy_extent_line(transfer->host, transfer->host_extent);
    for (const struct fy_arrival *arrival = process->arrivals; arrival < process->arrivals + process->arrival_count;
         arrival++)
        if (arrival->start < host.end && host.start < arrival->end && !has_arrived(process, arrival))
            return true;
    return false;
}

void fy_host_note_finish(struct fy_process *process, uint64_t thread, const struct fy_queue *queue) {
    size_t kept = 0;
    for (const struct fy_arrival *arrival = process->arrivals; arrival < process->arrivals + process->arrival_count;
         arrival++)
        if (arrival->queue != queue->number || arrival->thread != thread)
            process->arrivals[kept++] = *arrival;
    process->arrival_count = kept;
}

void fy_host_note_free(struct fy_process *process, uint64_t start, uint64_t bytes) {
    size_t kept = 0;
    for (const struct fy_arrival *arrival = process->arrivals; arrival < process->arrivals + process->arrival_count;
         arrival++)
        if (arrival->start < start || arrival->end > start + bytes)
            process->arrivals[kept++] = *arrival;
    process->arrival_count = kept;
}

void fy_assume_over(struct fy_process *process, const struct fy_clock *clock) {
    for (struct fy_arrival *arrival = process->arrivals; arrival < process->arrivals + process->arrival_count;
         arrival++)
        arrival->is_assumed_over |=
            fy_is_before(arrival->stamp, clock) && !fy_is_before(arrival->stamp, &process->order.host);
    fy_clock_join(&process->order.host, clock);
}
