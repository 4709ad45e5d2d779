#include "doctor/rules.h"

enum { KEPT_WRITES = 64 };

struct state {
    /* The non-blocking writes that are still watched, in no order. */
    struct write {
        uint64_t start, end, hash, bytes;
        struct fy_stamp stamp;
        struct fy_stack *stack;
    } writes[KEPT_WRITES];
    size_t count, evictions;
    bool has_native_kernels;
};

static void forget(struct state *state, size_t index) {
    state->writes[index] = state->writes[--state->count];
}

static bool is_in_flight(const struct fy_check *check, const struct write *write) {
    return !check->process->misses_commands && !fy_is_complete(check->process, write->stamp);
}

static void report(struct fy_check *check, const struct write *write, bool was_incomplete) {
    /* If the write had ended, the program was lucky, or learnt of that in a way that the trace does not show. */
    FY_FOUND(check, .stack = write->stack, .bytes = write->bytes, .is_suspected = !was_incomplete,
             .what = was_incomplete ? "before the write had ended" : "before the program had waited for the write");
}

static void forget_range(const struct fy_check *check, struct state *state, uint64_t start, uint64_t bytes) {
    for (size_t i = state->count; i--;) {
        const struct write *write = &state->writes[i];
        if ((write->start < start + bytes && start < write->end) || !is_in_flight(check, write))
            forget(state, i);
    }
}

/* A later command may change the source legally: OpenCL orders the two. */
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
    struct write write = {
        record->host, record->host + record->host_extent, record->hash, record->bytes, command->stamp, command->stack};
    for (size_t i = state->count; i--;) {
        const struct write *earlier = &state->writes[i];
        /* One array that is filled anew for each write shows in their hashes alone. */
        bool is_refilled = earlier->start == write.start && earlier->end == write.end &&
                           earlier->bytes == write.bytes && earlier->hash != write.hash;
        bool is_over = !is_in_flight(check, earlier);
        if (is_refilled && !is_over)
            report(check, earlier, false);
        if (is_refilled || is_over)
            forget(state, i);
    }
    /* The hash is stale if an earlier command has yet to fill the source. */
    if (!state->has_native_kernels && !fy_host_is_being_written(check->process, record))
        state->writes[state->count < KEPT_WRITES ? state->count++ : state->evictions++ % KEPT_WRITES] = write;
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct state *state = check->state;
    state->has_native_kernels |= record->type == CL_COMMAND_NATIVE_KERNEL;
    if (state->count)
        forget_overwritten(check, state, command);
    if (command->operation == FY_OP_WRITE && record->hash && !(record->flags & FY_BLOCKS))
        watch(check, state, command);
}

static void on_record(struct fy_check *check, const struct fy_record *any) {
    if (any->kind != FY_RECORD_HOST_CHANGE)
        return;
    const struct fy_host_change_record *record = &any->host_change;
    struct state *state = check->state;
    if (record->how == FY_HOST_FREED)
        forget_range(check, state, record->host, record->bytes); /* that is another finding */
    for (size_t i = state->count; i--;)
        if (state->writes[i].stamp.number == record->command && is_in_flight(check, &state->writes[i])) {
            report(check, &state->writes[i], record->was_incomplete);
            forget(state, i);
        }
}

const struct fy_rule fy_rule_host_changed_in_flight = {
    .id = "host-changed-in-flight",
    .severity = FY_ERROR,
    .summary = "The source of a non-blocking write is changed too early. The device may get the old bytes, the new "
               "ones or a mix.",
    .fix_opencl = "Wait for the write's event before touching the array again, or take turns with two arrays.",
    .fix_clferry = "Use ferry_write, which returns when the array is free, or wait for the transfer's ticket.",
    .for_images.fix_clferry =
        "Give the image to ferry_transfer, which returns when the array is free, or wait for its ticket.",
    .state_bytes = sizeof(struct state),
    .on_command = on_command,
    .on_record = on_record,
};
