#include "doctor/rules.h"

enum { KEPT_WRITES = 64 };

struct notes {
    struct write {
        struct fy_extent host;
        struct fy_stamp stamp;
        struct fy_stack *stack;
        uint64_t hash, bytes;
    } writes[KEPT_WRITES];
    size_t count;
};

static bool is_in_flight(const struct fy_process *process, const struct write *write) {
    return write->hash && !process->is_blind && !fy_is_before(write->stamp, &process->order.host);
}

static void report(struct fy_process *process, struct write *write, bool was_incomplete) {
    /* One that had ended was lucky, unless the program learnt of that in some unseen way. */
    FY_FOUND(process, .stack = write->stack, .bytes = write->bytes, .is_suspected = !was_incomplete,
             .what = was_incomplete ? "before the write had ended" : "before the program had waited for the write");
    write->hash = 0;
}

/* Commands may change a source in their own order. */
static void excuse(struct notes *notes, struct fy_extent host) {
    for (size_t i = 0; i < fy_min(notes->count, KEPT_WRITES); i++)
        if (fy_extents_meet(&notes->writes[i].host, &host))
            notes->writes[i].hash = 0;
}

static void on_command(struct fy_process *process, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct notes *notes = FY_NOTES(process, process, struct notes);
    struct fy_extent host = fy_extent_line(record->host, record->host_extent);
    if (command->operation == FY_OP_READ || command->operation == FY_OP_MAP)
        excuse(notes, host);
    FOR_EACH_ACCESS (command, access) {
        const struct fy_memory *root = access->memory->root;
        if (root->host && access->writing)
            excuse(notes, fy_extent_line(root->host, root->bytes));
    }
    /* A driver may do as it likes with a mapping's memory after the unmap. */
    if (command->mapping)
        excuse(notes, fy_extent_line(command->mapping->host, command->mapping->bytes));
    if (command->operation == FY_OP_HOST_CODE)
        excuse(notes, fy_extent_line(0, UINT64_MAX));
    if (command->operation != FY_OP_WRITE || !record->hash || record->marks & FY_BLOCKS)
        return;

    /* One array that is filled anew for each write shows in their hashes alone. */
    for (struct write *write = notes->writes; write < notes->writes + fy_min(notes->count, KEPT_WRITES); write++)
        if (write->host.start == host.start && write->host.end == host.end && write->bytes == record->bytes &&
            write->hash != record->hash && is_in_flight(process, write))
            report(process, write, false);
    if (!fy_host_is_being_written(process, &host))
        notes->writes[notes->count++ % KEPT_WRITES] =
            (struct write){host, command->stamp, command->stack, record->hash, record->bytes};
}

static void on_host_lost(struct fy_process *process, const struct fy_host_lost_record *record) {
    struct notes *notes = FY_NOTES(process, process, struct notes);
    if (record->how == FY_HOST_FREED)
        excuse(notes, fy_extent_line(record->host, record->bytes)); /* that is another finding */
    for (struct write *write = notes->writes; write < notes->writes + KEPT_WRITES; write++)
        if (write->stamp.number == record->command && is_in_flight(process, write))
            report(process, write, record->was_incomplete);
}

const struct fy_rule fy_rule_host_changed_in_flight = {
    .id = "host-changed-in-flight",
    .severity = FY_ERROR,
    .summary = "The source of a non-blocking write is changed too early. The device may get the old bytes, the new "
               "ones or a mix.",
    .fix_opencl = "Wait for the write's event before touching the array again, or take turns with two arrays.",
    .fix_clferry = "Use ferry_write, which returns when the array is free, or wait for the transfer's ticket.",
    .on_command = on_command,
    .on_host_lost = on_host_lost,
};
