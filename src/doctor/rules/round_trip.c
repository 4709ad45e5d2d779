#include "doctor/rules.h"

#define SMALLEST_BYTES (4 * KiB)

enum { KEPT_TRANSFERS = 32 };

struct transfer {
    uint64_t command, hash, bytes, context, host;
    double seconds;
    bool is_read;
};

struct notes {
    struct transfer transfers[KEPT_TRANSFERS];
    size_t count;
    uint64_t latest_moved_hash; /* of the latest data that came back from another address */
};

static void remember(struct notes *notes, struct transfer transfer) {
    notes->transfers[notes->count++ % KEPT_TRANSFERS] = transfer;
}

static void on_content(struct fy_process *process, const struct fy_content_record *record) {
    struct notes *notes = FY_NOTES(process, process, struct notes);
    for (struct transfer *read = notes->transfers; read < notes->transfers + KEPT_TRANSFERS; read++)
        if (read->command == record->command && read->is_read)
            read->hash = record->hash;
}

/* Only bytes that the device made count. Others that look the same, such as zeros, may be the host's own. */
static void on_upload(struct fy_process *process, struct transfer write, const struct fy_stack *stack) {
    struct notes *notes = FY_NOTES(process, process, struct notes);
    struct transfer *read = NULL;
    bool is_hosts = false;
    for (struct transfer *earlier = notes->transfers; earlier < notes->transfers + KEPT_TRANSFERS; earlier++) {
        if (earlier->hash != write.hash || earlier->bytes != write.bytes)
            continue;
        if (!earlier->is_read)
            is_hosts = true;
        else if (earlier->context == write.context)
            read = earlier;
    }
    if (!read || is_hosts) {
        remember(notes, write);
        return;
    }
    /* Another array with the same bytes may be a constant. It is a copy if it keeps up with results that change. */
    bool is_moved = read->host != write.host;
    if (!is_moved || (notes->latest_moved_hash && notes->latest_moved_hash != write.hash))
        FY_FOUND(process, .stack = stack, .bytes = write.bytes, .seconds = write.seconds + read->seconds,
                 .is_suspected = is_moved);
    else
        remember(notes, write);
    notes->latest_moved_hash = is_moved ? write.hash : notes->latest_moved_hash;
    read->seconds = 0;
}

static void on_memory(struct fy_process *process, const struct fy_memory_record *record, struct fy_memory *memory) {
    if (memory && record->hash && memory->bytes >= SMALLEST_BYTES)
        on_upload(process,
                  (struct transfer){0, record->hash, memory->bytes, memory->context, record->host,
                                    fy_moving_seconds(memory->device, FY_PAGEABLE, FY_TO_DEVICE, memory->bytes), false},
                  memory->thing.stack);
}

static void on_command(struct fy_process *process, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    /* A root's note tells whether the device has written it. Reading back any other only checks an upload. */
    FOR_EACH_ACCESS (command, access)
        if (access->writing && (access->argument || command->operation == FY_OP_COPY))
            *FY_NOTES(process, access->memory->root, bool) = true;
    if (!fy_is_transfer(command) || record->bytes < SMALLEST_BYTES || fy_uses_own_memory(command))
        return;
    struct transfer transfer = {process->commands,
                                record->hash,
                                record->bytes,
                                command->accesses->memory->context,
                                record->host,
                                command->seconds,
                                command->operation == FY_OP_READ};
    if (transfer.is_read && *FY_NOTES(process, command->accesses->memory->root, bool))
        remember(FY_NOTES(process, process, struct notes), transfer);
    else if (!transfer.is_read && transfer.hash && !fy_host_is_being_written(process, record))
        on_upload(process, transfer, command->stack);
}

const struct fy_rule fy_rule_round_trip = {
    .id = "round-trip",
    .severity = FY_WASTE,
    .summary = "Data is read from the device and written back to it unchanged.",
    .fix_opencl =
        "Give the next kernel the buffer that has the data, or use clEnqueueCopyBuffer. Read only what the host needs.",
    .fix_clferry = "Keep it in a ferry_buffer, which stays on the device until the host asks for it.",
    .least_bytes = 64 * KiB,
    .on_memory = on_memory,
    .on_command = on_command,
    .on_content = on_content,
};
