/* An object that merely lingers, as under a garbage collector, does no harm, and neither do two that are only read. So
 * both have to be used while both exist, and one has to be written on the device. */
#include "doctor/rules.h"

/* The times count commands. */
struct state {
    uint64_t used_at, written_at;
    enum fy_writing writing;
    bool is_reported;
};

static void judge(struct fy_check *check, const struct fy_memory *older, const struct fy_memory *newer) {
    const struct state *first = FY_MEMORY_STATE(check, older, struct state);
    struct state *second = FY_MEMORY_STATE(check, newer, struct state);
    uint64_t since = newer->object.created_at;
    enum fy_writing writing =
        first->written_at > since && first->writing > second->writing ? first->writing : second->writing;
    if (second->is_reported || first->used_at <= since || !second->used_at || !writing)
        return;
    second->is_reported = true;
    const struct fy_extent *a = &older->host_extent;
    const struct fy_extent *b = &newer->host_extent;
    FY_FOUND(check, .stack = newer->object.stack, .bytes = fy_min64(a->end, b->end) - fy_max64(a->start, b->start),
             .what = a->start == b->start ? "has the pointer of an earlier object" : "overlaps an earlier object",
             .is_suspected = writing == FY_MAY_WRITE);
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_process *process = check->process;
    FOR_EACH_ACCESS (command, access) {
        const struct fy_memory *root = access->memory->root;
        /* Objects that are only ever mapped are there to pin their pages. */
        if (!root->is_aliased || command->operation == FY_OP_UNMAP)
            continue;
        struct state *state = FY_MEMORY_STATE(check, root, struct state);
        state->used_at = process->commands;
        if (access->writing) {
            state->written_at = process->commands;
            state->writing = access->writing > state->writing ? access->writing : state->writing;
        }
        for (size_t i = 0; i < FY_REPLAY_WRAPPERS && i < process->wrapper_count; i++) {
            const struct fy_memory *other = process->wrappers[i];
            if (!other || other == root || !fy_extents_overlap(&other->host_extent, &root->host_extent))
                continue;
            bool is_newer = root->wrapper_number > other->wrapper_number;
            judge(check, is_newer ? other : root, is_newer ? root : other);
        }
    }
}

const struct fy_rule fy_rule_overlapping_host_pointers = {
    .id = "overlapping-host-pointers",
    .severity = FY_ERROR,
    .summary =
        "Two CL_MEM_USE_HOST_PTR objects are in use on the same host memory, and one is written. Where the driver "
        "keeps a copy of each, neither sees the other's results.",
    .fix_opencl = "Create one buffer for the memory, and pass it twice or cut sub-buffers from it.",
    .fix_clferry = "Adopt the memory once. A second adoption is refused.",
    .for_images.fix_opencl = "Give each image host memory of its own.",
    .for_images.fix_clferry = "Create the images without a host pointer, and move their pixels with ferry_transfer.",
    .on_command = on_command,
};
