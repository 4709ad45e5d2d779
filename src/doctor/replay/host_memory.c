/* The host memory that commands use after their calls have returned. */
#include "doctor/replay/replay.h"

#define FOR_EACH_WRITE(process)                                      \
    for (struct fy_pending_write *write = (process)->pending_writes; \
         write < (process)->pending_writes + (process)->pending_write_count; write++)

static bool was_waited_for(const struct fy_process *process, const struct fy_pending_write *write) {
    return !write->is_assumed_complete &&
           fy_is_before(write->stamp, &process->waited[write->thread % FY_REPLAY_THREADS]);
}

static void add_pending_write(struct fy_process *process, struct fy_pending_write added) {
    size_t kept = 0;
    FOR_EACH_WRITE (process) {
        bool is_superseded =
            write->start == added.start && write->end == added.end && write->stamp.lane == added.stamp.lane;
        if (!is_superseded && !was_waited_for(process, write))
            process->pending_writes[kept++] = *write;
    }
    /* To forget one would be to trust a stale hash, so two become one that covers both. */
    if (kept == FY_REPLAY_PENDING_WRITES) {
        const struct fy_pending_write *last = &process->pending_writes[--kept];
        added.start = fy_min64(last->start, added.start);
        added.end = fy_max64(last->end, added.end);
        added.queue = last->queue == added.queue && last->thread == added.thread ? added.queue : 0;
        added.is_assumed_complete = last->is_assumed_complete || last->stamp.lane != added.stamp.lane;
    }
    process->pending_writes[kept] = added;
    process->pending_write_count = kept + 1;
}

static void add_use(struct fy_process *process, const struct fy_command *command, struct fy_host_use use) {
    use.stamp = command->stamp;
    use.stack = command->stack;
    process->host_uses[process->host_use_count++ % FY_REPLAY_HOST_USES] = use;
    if (use.is_written)
        add_pending_write(process, (struct fy_pending_write){use.host.start, use.host.end, command->record->call.thread,
                                                             command->queue->number, command->stamp, false});
}

void fy_host_note_command(struct fy_process *process, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    bool is_map = command->operation == FY_OP_MAP;
    if (record->flags & FY_BLOCKS)
        return;
    if ((fy_is_transfer(command) || is_map) && record->host)
        add_use(process, command,
                (struct fy_host_use){.host = fy_host_extent(record),
                                     .is_written = command->operation != FY_OP_WRITE,
                                     .is_managed = command->is_pinned || is_map});
    FOR_EACH_ACCESS (command, access) {
        const struct fy_memory *root = access->memory->root;
        /* Hardly any program waits for a buffer's last unmap, and drivers allow for that. clSVMFree does not. */
        bool is_unmap = command->operation == FY_OP_UNMAP;
        if (root->host && (!is_unmap || root->form == FY_SVM))
            add_use(process, command,
                    (struct fy_host_use){.host = fy_extent_line(root->host, root->bytes),
                                         .is_written = (access->writing && !is_unmap) || is_map,
                                         .is_managed = root->has_callback || root->form == FY_SVM,
                                         .is_host_ptr = true});
    }
    for (size_t i = 0; command->kernel && i < FY_REPLAY_INDIRECT_POINTERS && command->kernel->indirect[i]; i++)
        add_use(process, command,
                (struct fy_host_use){
                    .host = fy_extent_line(command->kernel->indirect[i], 1), .is_managed = true, .is_host_ptr = true});
}

bool fy_host_is_being_written(struct fy_process *process, const struct fy_command_record *transfer) {
    struct fy_extent host = fy_host_extent(transfer);
    FOR_EACH_WRITE (process)
        if (write->start < host.end && host.start < write->end && !was_waited_for(process, write))
            return true;
    return false;
}

void fy_host_note_finish(struct fy_process *process, uint64_t thread, const struct fy_queue *queue) {
    size_t kept = 0;
    FOR_EACH_WRITE (process)
        if (write->queue != queue->number || write->thread != thread)
            process->pending_writes[kept++] = *write;
    process->pending_write_count = kept;
}

void fy_host_note_free(struct fy_process *process, uint64_t start, uint64_t bytes) {
    size_t kept = 0;
    FOR_EACH_WRITE (process)
        if (write->start < start || write->end > start + bytes)
            process->pending_writes[kept++] = *write;
    process->pending_write_count = kept;
}

void fy_assume_complete(struct fy_process *process, const struct fy_clock *clock) {
    FOR_EACH_WRITE (process)
        write->is_assumed_complete |= fy_is_before(write->stamp, clock) && !fy_is_complete(process, write->stamp);
    fy_clock_join(&process->completed, clock);
}
