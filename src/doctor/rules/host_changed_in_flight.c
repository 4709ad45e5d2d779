#include "doctor/repeats.h"

enum { KEPT_TRANSFERS = 64 };

struct state {
    /* The non-blocking transfers that are still watched, in no order. */
    struct transfer {
        uint64_t start, end, bytes;
        struct fy_contents contents; /* of a write */
        bool is_read;
        struct fy_stamp stamp;
        struct fy_stack *stack;
    } transfers[KEPT_TRANSFERS];
    size_t count, evictions;
    bool has_native_kernels;

    /* What was known to have ended before the latest call, and that call's thread. */
    struct fy_clock completed_before;
    uint64_t latest_thread;
};

static void forget(struct state *state, size_t index) {
    state->transfers[index] = state->transfers[--state->count];
}

static bool is_in_flight(const struct fy_check *check, const struct transfer *transfer) {
    return !check->process->misses_commands && !fy_is_complete(check->process, transfer->stamp);
}

static void report(struct fy_check *check, const struct transfer *transfer, bool was_incomplete) {
    /* If it had ended, the program was lucky, or learnt of that in a way that the trace does not show. */
    FY_FOUND(check, .stack = transfer->stack, .bytes = transfer->bytes, .is_suspected = !was_incomplete,
             .what = transfer->is_read ? "the destination, before the program had waited for the read"
                     : was_incomplete  ? "before the write had ended"
                                       : "before the program had waited for the write");
}

static void forget_range(const struct fy_check *check, struct state *state, uint64_t start, uint64_t bytes) {
    for (size_t i = state->count; i--;) {
        const struct transfer *transfer = &state->transfers[i];
        if ((transfer->start < start + bytes && start < transfer->end) || !is_in_flight(check, transfer))
            forget(state, i);
    }
}

/* A later command may change the memory legally: OpenCL orders the two. */
static void forget_overwritten(const struct fy_check *check, struct state *state, const struct fy_command *command) {
    if (command->operation == FY_OP_READ || command->operation == FY_OP_MAP)
        forget_range(check, state, command->record->host, command->record->host_extent);
    FOR_EACH_ACCESS (command, access)
        if (access->writing && access->memory->root->host)
            forget_range(check, state, access->memory->root->host, access->memory->root->bytes);
    /* A driver may do as it likes with a mapping's memory after the unmap. */
    if (command->mapping)
        forget_range(check, state, command->mapping->host, command->mapping->bytes);
    /* clEnqueueSVMMemcpy also copies between plain host arrays. */
    if (command->operation == FY_OP_HOST_CODE || (command->operation == FY_OP_COPY && !command->access_count))
        state->count = 0;
}

static void watch(struct fy_check *check, struct state *state, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    bool is_read = command->operation == FY_OP_READ;
    struct transfer added = {record->host,  record->host + record->host_extent,
                             record->bytes, {record->hash, record->sample},
                             is_read,       command->stamp,
                             command->stack};
    for (size_t i = state->count; i--;) {
        const struct transfer *earlier = &state->transfers[i];
        /* One array that is filled anew for each write shows in their hashes alone. */
        bool is_comparable = (earlier->contents.hash && record->hash) || (earlier->contents.sample && record->sample);
        bool is_refilled = earlier->start == added.start && earlier->end == added.end &&
                           earlier->bytes == added.bytes && is_comparable &&
                           fy_compare_contents(earlier->contents, added.contents) < FY_ALIKE;
        bool is_over = !is_in_flight(check, earlier);
        if (is_refilled && !is_over)
            report(check, earlier, false);
        if (is_refilled || is_over)
            forget(state, i);
    }
    /* An earlier command may have yet to change the memory. */
    if (!state->has_native_kernels && !fy_host_is_being_written(check->process, record))
        state->transfers[state->count < KEPT_TRANSFERS ? state->count++ : state->evictions++ % KEPT_TRANSFERS] = added;
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct state *state = check->state;
    state->has_native_kernels |= record->type == CL_COMMAND_NATIVE_KERNEL;
    if (state->count)
        forget_overwritten(check, state, command);
    bool is_hashed_write = command->operation == FY_OP_WRITE && (record->hash || record->sample);
    if ((is_hashed_write || command->operation == FY_OP_READ) && !(record->flags & FY_BLOCKS))
        watch(check, state, command);
}

/* Whether the program could not yet know of the end, when the memory changed. */
static bool was_early(const struct fy_check *check, const struct transfer *transfer,
                      const struct fy_host_change_record *record) {
    const struct state *state = check->state;
    if (record->how != FY_HOST_OVERWRITTEN)
        return is_in_flight(check, transfer);
    return !check->process->misses_commands && state->latest_thread == record->thread &&
           !fy_is_before(transfer->stamp, &state->completed_before);
}

static void on_record(struct fy_check *check, const struct fy_record *any) {
    struct state *state = check->state;
    if (any->kind >= FY_FIRST_CALL_RECORD && state->count) {
        state->completed_before = check->process->completed;
        state->latest_thread = any->call.thread;
    }
    if (any->kind != FY_RECORD_HOST_CHANGE)
        return;
    const struct fy_host_change_record *record = &any->host_change;
    if (record->how == FY_HOST_FREED)
        forget_range(check, state, record->host, record->bytes); /* that is another finding */
    for (size_t i = state->count; i--;)
        if (state->transfers[i].stamp.number == record->command && was_early(check, &state->transfers[i], record)) {
            report(check, &state->transfers[i], record->was_incomplete);
            forget(state, i);
        }
}

const struct fy_rule fy_rule_host_changed_in_flight = {
    .id = "host-changed-in-flight",
    .severity = FY_ERROR,
    .summary = "The host memory of a non-blocking write or read is changed too early. It or the device may get the old "
               "bytes, the new ones or a mix.",
    .fix_opencl = "Wait for the command's event before touching the array again, or take turns with two arrays.",
    .fix_clferry = "Use ferry_write, which returns when the array is free, or wait for the transfer's ticket.",
    .for_images.fix_clferry =
        "Give the image to ferry_transfer, which returns when the array is free, or wait for its ticket.",
    .state_bytes = sizeof(struct state),
    .on_command = on_command,
    .on_record = on_record,
};
