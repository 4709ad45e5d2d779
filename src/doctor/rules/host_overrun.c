#include "doctor/rules.h"

/* Each thread's overrun, until its call has returned or the process has died in it. */
struct state {
    struct fy_overrun_record pending[FY_REPLAY_THREADS];
};

static void settle(struct fy_check *check, struct fy_overrun_record *overrun, bool was_refused) {
    if (overrun->bytes && !was_refused)
        FY_FOUND(check, .stack = fy_stack_of(check->process, overrun->stack), .bytes = overrun->bytes - overrun->room,
                 .what = overrun->room         ? overrun->is_written ? "stores past the end of a heap block"
                                                                     : "loads past the end of a heap block"
                         : overrun->is_written ? "stores to pages that are not mapped"
                                               : "loads from pages that are not mapped");
    overrun->bytes = 0;
}

static void on_record(struct fy_check *check, const struct fy_record *record) {
    struct state *state = check->state;
    /* With CL_INVALID_VALUE and the codes after it, the driver has refused the call before touching any memory. */
    if (record->kind == FY_RECORD_OVERRUN)
        state->pending[record->overrun.thread % FY_REPLAY_THREADS] = record->overrun;
    else if (record->kind == FY_RECORD_COMMAND || record->kind == FY_RECORD_MEMORY)
        settle(check, &state->pending[record->call.thread % FY_REPLAY_THREADS],
               record->call.error >= -CL_INVALID_VALUE);
}

/* A mapping of a part of a buffer may go on in the next one. */
static uint64_t excess_over_mapping(const struct fy_process *process, const struct fy_extent *host) {
    for (size_t i = 0; i < FY_REPLAY_PINNED_RANGES && i < process->pinned_count; i++) {
        const struct fy_extent *pinned = &process->pinned[i].host;
        if (host->start < pinned->start || host->start >= pinned->end || host->end <= pinned->end)
            continue;
        const struct fy_memory *root = fy_table_get(&process->objects[FY_MEMORY], process->pinned[i].owner);
        if (root && root->mappings && root->form == FY_BUFFER && !root->host && !root->object.stack->is_library &&
            root->mappings->host == pinned->start && root->mappings->bytes == root->bytes)
            return host->end - pinned->end;
    }
    return 0;
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    struct fy_extent host = fy_host_extent(command->record);
    uint64_t excess = command->is_pinned ? excess_over_mapping(check->process, &host) : 0;
    if (excess)
        FY_FOUND(check, .stack = command->stack, .bytes = excess, .what = "goes past the end of a mapped buffer");
    /* Drivers need not check the size of a command on SVM. */
    FOR_EACH_ACCESS (command, access)
        if (access->memory->form == FY_SVM && access->extent.end > access->memory->bytes &&
            command->operation != FY_OP_UNMAP)
            FY_FOUND(check, .stack = command->stack, .bytes = access->extent.end - access->memory->bytes,
                     .what = "goes past the end of an SVM allocation");
}

static void on_process_exit(struct fy_check *check) {
    struct state *state = check->state;
    for (size_t i = 0; i < FY_REPLAY_THREADS; i++)
        settle(check, &state->pending[i], false);
}

const struct fy_rule fy_rule_host_overrun = {
    .id = "host-overrun",
    .severity = FY_ERROR,
    .summary = "A call is given more bytes than its host memory has. The driver then crashes, sends other data, or "
               "overwrites whatever comes next.",
    .fix_opencl = "Allocate as many bytes as the call moves. Check the size of an element, the offset and the pitches.",
    .fix_clferry = "Allocate it with ferry_alloc: a transfer past the end of such a block is refused.",
    .state_bytes = sizeof(struct state),
    .on_record = on_record,
    .on_command = on_command,
    .on_exit = on_process_exit,
};
