#include "doctor/rules.h"

enum { KEPT_WRITES = 64 };

struct notes {
    /* The non-blocking writes that are still watched, in no order. */
    struct write {
        uint64_t start, end, hash, bytes;
        struct fy_stamp stamp;
        struct fy_stack *stack;
    } writes[KEPT_WRITES];
    size_t count, evictions;
    bool has_native_kernels;
};

static void forget(struct notes *notes, size_t index) {
    notes->writes[index] = notes->writes[--notes->count];
}

static bool is_in_flight(const struct fy_process *process, const struct write *write) {
    return !process->is_blind && !fy_is_before(write->stamp, &process->order.host);
}

static void report(struct fy_process *process, const struct write *write, bool was_incomplete) {
    /* One that had ended was lucky, unless the program learnt of that in some unseen way. */
    FY_FOUND(process, .stack = write->stack, .bytes = write->bytes, .is_suspected = !was_incomplete,
             .what = was_incomplete ? "before the write had ended" : "before the program had waited for the write");
}

static void excuse(const struct fy_process *process, struct notes *notes, uint64_t start, uint64_t bytes) {
    for (size_t i = notes->count; i--;) {
        const struct write *write = &notes->writes[i];
        if ((write->start < start + bytes && start < write->end) || !is_in_flight(process, write))
            forget(notes, i);
    }
}

/* Commands may change a source in their own order. */
static void excuse_targets(const struct fy_process *process, struct notes *notes, const struct fy_command *command) {
    if (command->operation == FY_OP_READ || command->operation == FY_OP_MAP)
        excuse(process, notes, command->record->host, command->record->host_extent);
    FOR_EACH_ACCESS (command, access)
        if (access->writing && access->memory->root->host)
            excuse(process, notes, access->memory->root->host, access->memory->root->bytes);
    /* A driver may do as it likes with a mapping's memory after the unmap. */
    if (command->mapping)
        excuse(process, notes, command->mapping->host, command->mapping->bytes);
    /* clEnqueueSVMMemcpy also copies between plain host arrays. */
    if (command->operation == FY_OP_HOST_CODE || (command->operation == FY_OP_COPY && !command->access_count))
        notes->count = 0;
}

/* Whether an earlier command may have yet to fill the source. */
static bool is_unsettled(const struct fy_process *process, const struct notes *notes,
                         const struct fy_command *command) {
    return notes->has_native_kernels || fy_host_is_being_written(process, command->record);
}

static void watch(struct fy_process *process, struct notes *notes, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct write write = {
        record->host, record->host + record->host_extent, record->hash, record->bytes, command->stamp, command->stack};
    for (size_t i = notes->count; i--;) {
        const struct write *earlier = &notes->writes[i];
        /* One array that is filled anew for each write shows in their hashes alone. */
        bool is_refilled = earlier->start == write.start && earlier->end == write.end &&
                           earlier->bytes == write.bytes && earlier->hash != write.hash;
        bool is_over = !is_in_flight(process, earlier);
        if (is_refilled && !is_over)
            report(process, earlier, false);
        if (is_refilled || is_over)
            forget(notes, i);
    }
    if (!is_unsettled(process, notes, command))
        notes->writes[notes->count < KEPT_WRITES ? notes->count++ : notes->evictions++ % KEPT_WRITES] = write;
}

static void on_command(struct fy_process *process, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct notes *notes = FY_NOTES(process, process, struct notes);
    notes->has_native_kernels |= record->type == CL_COMMAND_NATIVE_KERNEL;
    if (notes->count)
        excuse_targets(process, notes, command);
    if (record->marks & FY_BLOCKS)
        return;
    if (command->operation == FY_OP_WRITE && record->hash)
        watch(process, notes, command);
}

static void on_host_lost(struct fy_process *process, const struct fy_host_lost_record *record) {
    struct notes *notes = FY_NOTES(process, process, struct notes);
    if (record->how == FY_HOST_FREED)
        excuse(process, notes, record->host, record->bytes); /* that is another finding */
    for (size_t i = notes->count; i--;)
        if (notes->writes[i].stamp.number == record->command && is_in_flight(process, &notes->writes[i])) {
            report(process, &notes->writes[i], record->was_incomplete);
            forget(notes, i);
        }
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
