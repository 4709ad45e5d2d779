#include "doctor/repeats.h"

#define SMALLEST_BYTES (4 * KiB)

enum { KEPT_TRANSFERS = 32 };

struct transfer {
    uint64_t command;
    struct fy_contents contents;
    uint64_t bytes, context, host;
    double seconds;
    bool is_read;
};

struct state {
    struct transfer transfers[KEPT_TRANSFERS];
    size_t count;
    struct fy_contents latest_moved; /* of the latest data that came back from another address */
};

static void remember(struct state *state, struct transfer transfer) {
    state->transfers[state->count++ % KEPT_TRANSFERS] = transfer;
}

static void on_record(struct fy_check *check, const struct fy_record *record) {
    if (record->kind != FY_RECORD_CONTENT)
        return;
    struct state *state = check->state;
    for (struct transfer *read = state->transfers; read < state->transfers + KEPT_TRANSFERS; read++)
        if (read->command == record->content.command && read->is_read)
            read->contents = (struct fy_contents){record->content.hash, record->content.sample};
}

/* Only bytes that the device made count. Others that look the same, such as zeros, may be the host's own. */
static void on_upload(struct fy_check *check, struct transfer write, const struct fy_stack *stack) {
    struct state *state = check->state;
    struct transfer *read = NULL;
    enum fy_likeness likeness = FY_DIFFERENT;
    bool is_host_data = false;
    for (struct transfer *earlier = state->transfers; earlier < state->transfers + KEPT_TRANSFERS; earlier++) {
        enum fy_likeness found =
            earlier->bytes == write.bytes ? fy_compare_contents(earlier->contents, write.contents) : FY_DIFFERENT;
        if (!earlier->is_read) {
            is_host_data |= found >= FY_ALIKE;
        } else if (found != FY_DIFFERENT && earlier->context == write.context &&
                   (!read || earlier->command > read->command)) {
            read = earlier;
            likeness = found;
        }
    }
    struct fy_series *series =
        read ? fy_table_ensure(&check->table, (uintptr_t)stack, sizeof *series, FY_DOCTOR_MOST_SITES) : NULL;
    if (series)
        fy_series_note(series, likeness);
    if (!series || likeness == FY_REFUTED || is_host_data) {
        remember(state, write);
        return;
    }
    /* Another array with the same bytes may be a constant. It is a copy if it keeps up with results that change. */
    bool is_moved = read->host != write.host;
    struct fy_occurrence occurrence = {
        .stack = stack, .bytes = write.bytes, .seconds = write.seconds + read->seconds, .is_suspected = is_moved};
    if (is_moved && (!fy_contents_known(state->latest_moved) ||
                     fy_compare_contents(state->latest_moved, write.contents) >= FY_ALIKE))
        remember(state, write);
    else if (likeness == FY_SAME)
        fy_findings_add(check, &occurrence);
    else
        fy_series_add(series, occurrence);
    state->latest_moved = is_moved ? write.contents : state->latest_moved;
    read->seconds = 0;
}

static void on_memory(struct fy_check *check, const struct fy_memory_record *record, struct fy_memory *memory) {
    struct fy_contents contents = {record->hash, record->sample};
    if (fy_contents_known(contents) && memory->bytes >= SMALLEST_BYTES)
        on_upload(check,
                  (struct transfer){0, contents, memory->bytes, memory->context, record->host,
                                    fy_transfer_seconds(memory->device, FY_PAGEABLE, FY_TO_DEVICE, memory->bytes),
                                    false},
                  memory->object.stack);
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    /* An object's state tells whether the device has written it. Reading back any other only checks an upload. */
    FOR_EACH_ACCESS (command, access)
        if (access->writing && (access->argument || command->operation == FY_OP_COPY))
            *FY_MEMORY_STATE(check, access->memory, bool) = true;
    if (!fy_is_transfer(command) || record->bytes < SMALLEST_BYTES || fy_uses_own_memory(command))
        return;
    struct transfer transfer = {check->process->commands,
                                {record->hash, record->sample},
                                record->bytes,
                                command->accesses->memory->context,
                                record->host,
                                command->seconds,
                                command->operation == FY_OP_READ};
    if (transfer.is_read && *FY_MEMORY_STATE(check, command->accesses->memory, bool))
        remember(check->state, transfer);
    else if (!transfer.is_read && fy_contents_known(transfer.contents) &&
             !fy_host_is_being_written(check->process, record))
        on_upload(check, transfer, command->stack);
}

static void on_process_exit(struct fy_check *check) {
    FOR_EACH_SLOT (&check->table, slot)
        fy_series_report(check, slot->value);
}

const struct fy_rule fy_rule_round_trip = {
    .id = "round-trip",
    .severity = FY_WASTE,
    .summary = "Data is read from the device and written back to it unchanged.",
    .fix_opencl =
        "Give the next kernel the buffer that has the data, or use clEnqueueCopyBuffer. Read only what the host needs.",
    .fix_clferry = "Keep it in a ferry_buffer, which stays on the device until the host asks for it.",
    .for_images.fix_opencl =
        "Give the next kernel the image that has the pixels, or use clEnqueueCopyImage. Read only what the host needs.",
    .for_images.fix_clferry = "The same; call ferry_transfer only for the images that the host needs.",
    .least_bytes = 64 * KiB,
    .state_bytes = sizeof(struct state),
    .on_memory = on_memory,
    .on_command = on_command,
    .on_record = on_record,
    .on_exit = on_process_exit,
};
