/* The recorder logs views of an object's host memory. If one differs from the last, and no command or mapping could
 * have changed the memory in between, the program did. That matters once the device reads the object. */
#include "doctor/repeats.h"

enum { KEPT_VIEWS = 8 };

struct state {
    /* Of the root and its sub-buffers, since the last command that may have changed any. */
    struct view {
        uint64_t memory;
        struct fy_contents contents;
        bool has_changed, is_before_unmap;
    } views[KEPT_VIEWS];
    size_t view_count;

    struct fy_clock writers;
    uint64_t writing_thread;
    bool has_writers_on_threads; /* a blocking call is logged only after its effects show, so views prove nothing */
    struct fy_extent unfetched;  /* around what the device wrote: a driver with a copy may bring it back at any time */
    uint64_t reading_thread;
    struct fy_argument argument;
    struct fy_occurrence found; /* their sum, at the first */
};

static bool is_mapped_for_writing(const struct fy_memory *root) {
    for (const struct fy_mapping *mapping = root->mappings; mapping; mapping = mapping->next)
        if (mapping->flags != CL_MAP_READ)
            return true;
    return false;
}

static bool have_writers_ended(const struct fy_process *process, const struct state *state, uint64_t thread) {
    for (size_t lane = 0; lane < FY_REPLAY_LANES; lane++)
        if (state->writers.numbers[lane] > process->waited[thread % FY_REPLAY_THREADS].numbers[lane])
            return false;
    return true;
}

static void on_record(struct fy_check *check, const struct fy_record *any) {
    const struct fy_host_view_record *record = &any->host_view;
    const struct fy_memory *memory =
        any->kind == FY_RECORD_HOST_VIEW ? fy_table_get(&check->process->objects[FY_MEMORY], record->memory) : NULL;
    if (!memory)
        return;
    struct state *state = FY_MEMORY_STATE(check, memory, struct state);
    struct fy_contents contents = {record->hash, record->sample};
    if (!fy_contents_known(contents) || !have_writers_ended(check->process, state, record->thread))
        return;
    if (state->unfetched.end &&
        !fy_device_is(memory->device, memory->root->form == FY_SVM ? FY_ZERO_COPY : FY_SHARES_USE))
        return;
    struct view *view = state->views;
    while (view < state->views + state->view_count && view->memory != record->memory)
        view++;
    if (view == state->views + KEPT_VIEWS)
        return;
    /* While it is mapped, changes are the program's right or another finding. */
    if (view == state->views + state->view_count || memory->root->mappings) {
        state->view_count += view == state->views + state->view_count;
        *view = (struct view){record->memory, contents, false, record->is_before_unmap};
        return;
    }
    enum fy_likeness likeness = fy_compare_contents(view->contents, contents);
    bool is_comparable = (view->contents.hash && contents.hash) || (view->contents.sample && contents.sample);
    view->has_changed |= is_comparable && likeness < FY_ALIKE;
    if (likeness != FY_ALIKE)
        view->contents = contents;
}

/* A new sub-buffer may have an old one's handle. */
static void on_memory(struct fy_check *check, const struct fy_memory_record *record, struct fy_memory *memory) {
    struct state *state =
        memory->root->host && memory != memory->root ? FY_MEMORY_STATE(check, memory, struct state) : NULL;
    for (size_t i = 0; state && i < state->view_count; i++)
        if (state->views[i].memory == record->memory)
            state->views[i] = state->views[--state->view_count];
}

static void note_read(struct fy_check *check, const struct fy_command *command, const struct fy_access *access) {
    const struct fy_memory *memory = access->memory;
    struct state *state = FY_MEMORY_STATE(check, memory, struct state);
    for (struct view *view = state->views; view < state->views + state->view_count; view++) {
        if (view->memory != memory->object.handle || !view->has_changed || is_mapped_for_writing(memory->root))
            continue;
        view->has_changed = false;
        if (!state->found.count++) {
            state->reading_thread = command->record->call.thread;
            state->argument = access->argument ? *access->argument : (struct fy_argument){0};
            state->found.stack = command->stack;
            state->found.argument = access->argument ? &state->argument : NULL;
            state->found.what = memory->root->form == FY_SVM ? "is coarse-grained SVM that changed without a map"
                                                             : "has host memory that changed without a map";
            state->found.is_suspected = true;
        }
        state->found.bytes += memory->bytes;
        /* Many drivers copy only at the first use, and a kernel may not read what it can write. */
        state->found.is_suspected &= !memory->root->has_been_used || state->unfetched.end || access->writing;
    }
}

static void note_writer(struct state *state, const struct fy_command *command) {
    uint64_t thread = command->record->call.thread;
    state->has_writers_on_threads |= state->writing_thread && state->writing_thread != thread;
    state->writing_thread = thread;
    state->writers.numbers[command->stamp.lane] = command->stamp.number;
    state->view_count = 0;
}

/* Other views of a mapped object are from before the program's last stores. */
static void keep_latest_view(struct state *state, const struct fy_memory *unmapped) {
    size_t kept = 0;
    for (size_t i = 0; i < state->view_count; i++)
        if (state->views[i].memory == unmapped->object.handle && state->views[i].is_before_unmap)
            state->views[kept++] = state->views[i];
    state->view_count = kept;
}

static void note_unfetched(struct state *state, const struct fy_extent *extent, bool is_written) {
    struct fy_extent *unfetched = &state->unfetched;
    uint64_t start = unfetched->end ? fy_min64(unfetched->start, extent->start) : extent->start;
    if (is_written)
        *unfetched = fy_extent_line(start, fy_max64(unfetched->end, extent->end) - start);
    else if (fy_extent_covers(extent, unfetched))
        *unfetched = (struct fy_extent){0};
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    enum fy_operation operation = command->operation;
    bool *is_unclear = check->state;
    *is_unclear |= operation == FY_OP_HOST_CODE && command->record->type != CL_COMMAND_SVM_FREE;
    FOR_EACH_ACCESS (command, access)
        if (access->memory->root->host && access->reads && operation != FY_OP_MAP)
            note_read(check, command, access);
    FOR_EACH_ACCESS (command, access) {
        if (!access->memory->root->host)
            continue;
        struct state *state = FY_MEMORY_STATE(check, access->memory, struct state);
        bool fetches = operation == FY_OP_MAP || (operation == FY_OP_READ && fy_uses_own_memory(command));
        /* Flags do not stop a kernel. An unmap only sends what the view just before it showed. */
        bool writes = access->argument ? fy_is_declared_writable(access->argument->qualifiers) &&
                                             (access->writing || command->access_count == 1)
                                       : access->writing && operation != FY_OP_UNMAP;
        if (fetches || writes) {
            note_writer(state, command);
            note_unfetched(state, &access->extent,
                           writes && !(operation == FY_OP_WRITE && fy_uses_own_memory(command)));
        } else if (operation == FY_OP_UNMAP) {
            keep_latest_view(state, access->memory);
        }
    }
}

static void on_memory_end(struct fy_check *check, struct fy_memory *root) {
    if (!root->host)
        return;
    const struct state *state = FY_MEMORY_STATE(check, root, struct state);
    const bool *is_unclear = check->state;
    bool has_one_thread =
        !state->has_writers_on_threads && (!state->writing_thread || state->writing_thread == state->reading_thread);
    if (state->found.count && has_one_thread && !*is_unclear && !root->is_aliased && !check->process->misses_commands &&
        !(root->form == FY_SVM && (check->process->has_indirect_svm || fy_is_fine_svm(root))))
        fy_findings_add(check, &state->found);
}

const struct fy_rule fy_rule_host_changed_unmapped = {
    .id = "host-changed-unmapped",
    .severity = FY_ERROR,
    .summary =
        "The host changes the memory of a CL_MEM_USE_HOST_PTR object or of coarse-grained SVM without mapping it. "
        "Where the driver keeps a copy, the device still reads the old data.",
    .fix_opencl = "Map it with CL_MAP_WRITE_INVALIDATE_REGION before changing it, and unmap it before the launch.",
    .fix_clferry = "Adopt the memory, and call ferry_buffer_host before changing it.",
    .for_images.fix_opencl =
        "Map the image with CL_MAP_WRITE_INVALIDATE_REGION before changing it, and unmap it before the launch.",
    .for_images.fix_clferry = "Create the image without a host pointer, and send each change with ferry_transfer.",
    .state_bytes = sizeof(bool),
    .on_record = on_record,
    .on_memory = on_memory,
    .on_command = on_command,
    .on_memory_end = on_memory_end,
};
