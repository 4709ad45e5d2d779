/* A kernel may use a part of its argument or none, and the host may ignore what it fetches. So this takes only bytes of
 * which none was ever written, and is only ever suspected. */
#include "doctor/rules.h"

/* Programs pass smaller ones for arguments that a kernel does not use. */
#define SMALLEST_BYTES 64

enum { KEPT_RANGES = 8 };

struct state {
    bool is_blank;                         /* it was created so, and is written only by commands */
    struct fy_extent written[KEPT_RANGES]; /* they cover at least what was */
    size_t count;
    uint64_t failures_then; /* at its creation */

    struct fy_occurrence found; /* the first use of blank bytes */
    struct fy_argument argument;
    uint64_t results_then;
    bool is_found_in_map;

    struct fy_host_view_record first_view;
};

struct process_state {
    uint64_t results; /* reads and maps so far */
    uint64_t failures;
    bool has_launched, is_unclear;
};

static bool is_unwritten(const struct state *state, const struct fy_extent *extent) {
    for (size_t i = 0; i < state->count; i++)
        if (fy_extents_meet(&state->written[i], extent))
            return false;
    return state->is_blank;
}

static void note_written(struct state *state, const struct fy_extent *extent) {
    struct fy_extent *range = state->written;
    while (range < state->written + state->count && (range->start > extent->end || extent->start > range->end))
        range++;
    if (range == state->written + KEPT_RANGES)
        range--;
    else if (range == state->written + state->count)
        state->written[state->count++] = *extent;
    *range = fy_extent_line(fy_min64(range->start, extent->start),
                            fy_max64(range->end, extent->end) - fy_min64(range->start, extent->start));
}

static void on_memory(struct fy_check *check, const struct fy_memory_record *record, struct fy_memory *memory) {
    const struct process_state *shared = check->state;
    /* The library lets the host store without a map where it has found that to work. */
    if (memory == memory->root && record->is_blank && !record->parent && !fy_is_fine_svm(memory) &&
        !memory->object.stack->is_library)
        *FY_MEMORY_STATE(check, memory, struct state) =
            (struct state){.is_blank = true, .failures_then = shared->failures};
}

/* After a call that failed, blank memory is a consequence. So it is if the host stores to SVM without a map. */
static void on_record(struct fy_check *check, const struct fy_record *record) {
    struct process_state *shared = check->state;
    shared->failures += record->kind == FY_RECORD_COMMAND && record->call.error;
    const struct fy_host_view_record *view = &record->host_view;
    const struct fy_memory *memory =
        record->kind == FY_RECORD_HOST_VIEW ? fy_table_get(&check->process->objects[FY_MEMORY], view->memory) : NULL;
    if (!memory || memory->form != FY_SVM)
        return;
    struct state *state = FY_MEMORY_STATE(check, memory, struct state);
    if (!state->first_view.memory)
        state->first_view = *view;
    else if (view->sample != state->first_view.sample ||
             (view->hash && state->first_view.hash && view->hash != state->first_view.hash))
        state->is_blank = false;
}

static bool has_other_output(const struct fy_command *command, const struct fy_access *input) {
    bool has_output = false;
    FOR_EACH_ACCESS (command, access) {
        if (access->writing && access->memory->root == input->memory->root &&
            fy_extents_meet(&access->extent, &input->extent))
            return false;
        has_output |= access->writing != FY_NEVER_WRITES;
    }
    return has_output || !fy_is_declared_writable(input->argument->qualifiers);
}

/* What uses these bytes as data, or NULL. Without any kernel, a read is a measurement. A buffer in host memory is often
 * mapped only to have pinned pages. */
static const char *describe_use(const struct fy_check *check, const struct fy_command *command,
                                const struct fy_access *access) {
    const struct process_state *shared = check->state;
    uint64_t flags = access->memory->flags;
    if (access->argument)
        return access->writing || flags & CL_MEM_WRITE_ONLY || !has_other_output(command, access) ? NULL
               : access->memory->form == FY_SVM ? "has never been written or mapped"
                                                : "has never been written";
    if (!shared->has_launched)
        return NULL;
    if (command->operation == FY_OP_MAP && command->record->map_flags == CL_MAP_READ &&
        !(flags & CL_MEM_ALLOC_HOST_PTR))
        return "maps what nothing has written";
    return command->operation == FY_OP_READ ? "reads what nothing has written" : NULL;
}

static void check_use(struct fy_check *check, const struct fy_command *command, const struct fy_access *access) {
    const struct process_state *shared = check->state;
    struct state *state = FY_MEMORY_STATE(check, access->memory, struct state);
    bool is_vague = access->memory->form == FY_IMAGE && access->memory != access->memory->root;
    if (state->found.what || is_vague || access->memory->bytes < SMALLEST_BYTES ||
        !is_unwritten(state, &access->extent) || shared->is_unclear || state->failures_then != shared->failures ||
        check->process->misses_commands || check->process->awaited_user_events ||
        (access->memory->root->form == FY_SVM && check->process->has_indirect_svm))
        return;
    state->argument = access->argument ? *access->argument : (struct fy_argument){0};
    state->results_then = shared->results;
    state->is_found_in_map = command->operation == FY_OP_MAP;
    state->found = (struct fy_occurrence){.stack = command->stack,
                                          .what = describe_use(check, command, access),
                                          .argument = access->argument ? &state->argument : NULL,
                                          .bytes = access->extent.end - access->extent.start,
                                          .is_suspected = true};
}

/* Such a copy leaves its destination as undefined as it was. */
static bool copies_blank_bytes(const struct fy_check *check, const struct fy_command *command) {
    const struct process_state *shared = check->state;
    if (command->operation != FY_OP_COPY || check->process->awaited_user_events)
        return false;
    FOR_EACH_ACCESS (command, access) {
        const struct fy_memory *memory = access->memory;
        const struct state *state = FY_MEMORY_STATE(check, memory, struct state);
        if (!access->writing)
            return memory->root->form != FY_SVM && (memory->form != FY_IMAGE || memory == memory->root) &&
                   state->failures_then == shared->failures && is_unwritten(state, &access->extent);
    }
    return false;
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct process_state *shared = check->state;
    bool is_map = command->operation == FY_OP_MAP;
    shared->is_unclear |= command->operation == FY_OP_HOST_CODE && record->type != CL_COMMAND_SVM_FREE;
    FOR_EACH_ACCESS (command, access)
        if (access->reads)
            check_use(check, command, access);
    if (copies_blank_bytes(check, command))
        return;
    FOR_EACH_ACCESS (command, access) {
        const struct fy_memory *memory = access->memory;
        struct state *state = FY_MEMORY_STATE(check, memory, struct state);
        bool writes = access->writing || (is_map && record->map_flags != CL_MAP_READ) ||
                      record->flags & FY_IS_CHANGED || (access->argument && !has_other_output(command, access));
        if (!writes || !state->is_blank)
            continue;
        /* A launch whose results nobody has fetched by the time that its input arrives was a warm-up. */
        if (!access->argument && state->found.argument && state->results_then == shared->results)
            state->found = (struct fy_occurrence){0};
        /* Likewise a mapping that is made ahead of the data. */
        if (state->is_found_in_map)
            state->found = (struct fy_occurrence){0};
        struct fy_extent whole = fy_whole(memory->root);
        note_written(state, memory->form == FY_IMAGE && memory != memory->root ? &whole : &access->extent);
    }
    shared->has_launched |= command->operation == FY_OP_KERNEL;
    shared->results += command->operation == FY_OP_READ || (is_map && record->map_flags & CL_MAP_READ);
}

static void on_memory_end(struct fy_check *check, struct fy_memory *root) {
    const struct state *state = FY_MEMORY_STATE(check, root, struct state);
    if (state->found.what)
        fy_findings_add(check, &state->found);
}

const struct fy_rule fy_rule_uninitialised_read = {
    .id = "uninitialised-read",
    .severity = FY_ERROR,
    .summary =
        "Memory is read before anything has written it. A new object holds zeros on some drivers, and old data on "
        "others.",
    .fix_opencl = "Write it first, or clear it with clEnqueueFillBuffer or clEnqueueSVMMemFill.",
    .fix_clferry = "Fill it through ferry_buffer_host with FERRY_OVERWRITE before its first use.",
    .for_images.fix_opencl = "Write the image first, or clear it with clEnqueueFillImage.",
    .for_images.fix_clferry = "Write the image with ferry_transfer before its first use.",
    .state_bytes = sizeof(struct process_state),
    .on_record = on_record,
    .on_memory = on_memory,
    .on_command = on_command,
    .on_memory_end = on_memory_end,
};
