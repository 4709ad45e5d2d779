#include "doctor/rules.h"

#define BOTH_WAYS (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY)

enum { KEPT_MAPPINGS = 64 };

static void check_host(struct fy_check *check, const struct fy_command_record *command,
                       const struct fy_memory *memory) {
    uint64_t map_flags = command->operation == FY_OP_MAP ? command->map_flags : 0;
    bool reads = command->operation == FY_OP_READ || map_flags & CL_MAP_READ;
    bool writes = command->operation == FY_OP_WRITE || map_flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION);
    const char *what = NULL;
    if ((reads || writes) && memory->flags & CL_MEM_HOST_NO_ACCESS)
        what = "the host uses a CL_MEM_HOST_NO_ACCESS object";
    else if (reads && memory->flags & CL_MEM_HOST_WRITE_ONLY)
        what = "the host reads a CL_MEM_HOST_WRITE_ONLY object";
    else if (writes && memory->flags & CL_MEM_HOST_READ_ONLY)
        what = "the host writes a CL_MEM_HOST_READ_ONLY object";
    if (what)
        FY_FOUND(check, .stack = fy_stack_of(check->process, command->call.stack), .what = what,
                 .bytes = memory->bytes);
}

/* A kernel has to write somewhere, so if no other argument can take the result, a READ_ONLY one does. */
static bool has_nowhere_else_to_write(const struct fy_check *check, const struct fy_command *command) {
    FOR_EACH_ACCESS (command, access)
        if (access->writing)
            return false;
    size_t pointers = 0;
    for (size_t i = 0; i < command->kernel->count; i++)
        pointers += command->kernel->arguments[i].qualifiers & (FY_IS_POINTER | FY_IS_READ_IMAGE | FY_IS_WRITE_IMAGE) &&
                    command->kernel->arguments[i].value;
    return command->kernel->is_described && !check->process->has_indirect_svm && pointers == command->access_count;
}

static void check_argument(struct fy_check *check, const struct fy_command *command, const struct fy_access *access) {
    const struct fy_argument *argument = access->argument;
    uint64_t flags = access->memory->flags;
    bool is_image = argument->qualifiers & (FY_IS_READ_IMAGE | FY_IS_WRITE_IMAGE);
    bool is_writable = fy_is_declared_writable(argument->qualifiers);
    const char *what = NULL;
    if (flags & CL_MEM_WRITE_ONLY && (!is_writable || argument->qualifiers & FY_IS_READ_IMAGE))
        what = "is read, but its object is CL_MEM_WRITE_ONLY";
    else if (flags & CL_MEM_READ_ONLY && is_writable && (is_image || has_nowhere_else_to_write(check, command)))
        what = "is written, but its object is CL_MEM_READ_ONLY";
    else if (flags & BOTH_WAYS && is_writable && (argument->seen_flags & BOTH_WAYS) == BOTH_WAYS)
        what = "gets CL_MEM_READ_ONLY and CL_MEM_WRITE_ONLY objects in turn";
    /* A kernel may leave a pointer unused. For an image the declaration alone is against the rules. */
    if (what)
        FY_FOUND(check, .stack = command->stack, .argument = argument, .what = what, .bytes = access->memory->bytes,
                 .is_suspected = !is_image);
}

/* The mappings for reading that only the program's own stores could change. */
struct state {
    struct watched {
        const struct fy_memory *root;
        struct fy_extent host;
    } mappings[KEPT_MAPPINGS];
    size_t count;
};

static void forget_mappings(struct state *state, const struct fy_memory *root, const struct fy_extent *host) {
    for (size_t i = state->count; i--;)
        if (state->mappings[i].root == root || (host && fy_extents_meet(&state->mappings[i].host, host)))
            state->mappings[i] = state->mappings[--state->count];
}

/* For the storage of an object: the commands that may write it. */
static bool comes_after_writers(struct fy_check *check, const struct fy_command *map) {
    const struct fy_clock *writers = FY_MEMORY_STATE(check, map->accesses->memory, struct fy_clock);
    for (size_t lane = 0; lane < FY_REPLAY_LANES; lane++)
        if (writers->numbers[lane] > map->before.numbers[lane])
            return false;
    return true;
}

/* Programs commonly read other buffers into pinned memory that they have mapped for reading, and drivers allow it. */
static void check_mappings(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct state *state = check->state;
    struct fy_extent host = fy_host_extent(record);
    const struct fy_memory *root = command->access_count ? command->accesses->memory->root : NULL;
    const struct fy_mapping *ended = command->mapping;
    for (size_t i = 0; root && ended && record->flags & FY_IS_CHANGED && i < state->count; i++)
        if (state->mappings[i].root == root && state->mappings[i].host.start == ended->host && !root->is_aliased &&
            !check->process->misses_commands)
            FY_FOUND(check, .stack = ended->stack, .bytes = ended->bytes,
                     .what = "the host writes through a CL_MAP_READ mapping");
    bool is_map = command->operation == FY_OP_MAP;
    if (command->operation == FY_OP_HOST_CODE || (command->operation == FY_OP_COPY && !root) ||
        (command->kernel && check->process->has_indirect_svm))
        state->count = 0;
    if (command->operation == FY_OP_READ)
        forget_mappings(state, NULL, &host);
    FOR_EACH_ACCESS (command, access) {
        if (access->writing)
            FY_MEMORY_STATE(check, access->memory, struct fy_clock)->numbers[command->stamp.lane] =
                command->stamp.number;
        if (access->writing || is_map || ended)
            forget_mappings(state, access->memory->root, NULL);
    }
    if (is_map && root && record->map_flags == CL_MAP_READ && !root->mappings && !fy_is_fine_svm(root) &&
        state->count < KEPT_MAPPINGS && comes_after_writers(check, command))
        state->mappings[state->count++] = (struct watched){root, host};
}

static void on_memory_end(struct fy_check *check, struct fy_memory *root) {
    forget_mappings(check->state, root, NULL);
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    check_mappings(check, command);
    FOR_EACH_ACCESS (command, access) {
        if (access->argument)
            check_argument(check, command, access);
        else
            check_host(check, command->record, access->memory);
    }
}

/* A driver may refuse the call for this very reason. */
static void on_record(struct fy_check *check, const struct fy_record *record) {
    if (record->kind != FY_RECORD_COMMAND || !record->call.error)
        return;
    const struct fy_memory *memory = fy_object_find(check->process, FY_MEMORY, record->command.place.memory);
    check->is_about_image = memory && memory->form == FY_IMAGE;
    if (memory)
        check_host(check, &record->command, memory);
}

const struct fy_rule fy_rule_access_flags_contradicted = {
    .id = "access-flags-contradicted",
    .severity = FY_ERROR,
    .summary = "An object or a mapping is used in a way that its flags rule out. A driver that relies on them gives "
               "wrong data or refuses the call.",
    .fix_opencl = "Create it with CL_MEM_READ_WRITE and without CL_MEM_HOST_ flags; mark a kernel's inputs const "
                  "restrict instead. Map with CL_MAP_WRITE what the host changes.",
    .fix_clferry = "A ferry_buffer allows every access, and ferry_swap exchanges two.",
    .for_images.fix_opencl = "Create the image with CL_MEM_READ_WRITE and without CL_MEM_HOST_ flags; read_only and "
                             "write_only on the kernel's arguments say enough.",
    .for_images.fix_clferry = "The same; ferry_transfer then moves the image either way.",
    .state_bytes = sizeof(struct state),
    .on_command = on_command,
    .on_memory_end = on_memory_end,
    .on_record = on_record,
};
