#include "doctor/rules.h"

enum { KEPT_RANGES = 8 };

/* What uploads have put into a memory object, and nothing can have changed since. */
struct state {
    struct content {
        struct fy_extent extent;
        uint64_t hash;
    } contents[KEPT_RANGES];
    size_t count;
};

static void remember(struct fy_check *check, struct fy_memory *root, struct fy_extent extent, uint64_t hash) {
    struct state *state = FY_MEMORY_STATE(check, root, struct state);
    struct content *place = state->contents;
    while (place < state->contents + KEPT_RANGES && place->hash)
        place++;
    if (place == state->contents + KEPT_RANGES)
        place = &state->contents[state->count++ % KEPT_RANGES];
    *place = (struct content){extent, hash};
}

/* Forgets what the extent held. Returns whether that was exactly these bytes. */
static bool overwrite(struct state *state, const struct fy_extent *extent, uint64_t hash) {
    bool was_there = false;
    for (size_t i = 0; i < KEPT_RANGES; i++) {
        struct content *content = &state->contents[i];
        if (content->hash && fy_extents_meet(&content->extent, extent)) {
            was_there |= content->hash == hash && fy_extents_equal(&content->extent, extent);
            content->hash = 0;
        }
    }
    return was_there;
}

static void on_memory(struct fy_check *check, const struct fy_memory_record *record, struct fy_memory *memory) {
    if (record->hash && memory == memory->root)
        remember(check, memory, fy_whole(memory), record->hash);
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    /* From then on, something unseen may write to any object. */
    bool *is_unclear = check->state;
    *is_unclear |= command->operation == FY_OP_HOST_CODE && record->type != CL_COMMAND_SVM_FREE;
    FOR_EACH_ACCESS (command, access) {
        struct fy_memory *root = access->memory->root;
        if (!access->writing)
            continue;
        /* The host can store to shared memory without a call, and an image over a buffer has a pitch of its own.
         * The hash was taken at the call, which may be before an earlier command has filled the source. */
        bool is_clear = command->operation == FY_OP_WRITE && record->hash && !*is_unclear &&
                        !check->process->misses_commands && !fy_is_fine_svm(root) &&
                        !(root->form == FY_SVM ? check->process->has_indirect_svm : root->host) &&
                        (access->memory->form != FY_IMAGE || access->memory == root) &&
                        !fy_host_is_being_written(check->process, record);
        struct fy_extent whole = fy_whole(root);
        bool is_vague = access->memory->form == FY_IMAGE && access->memory != root;
        if (overwrite(FY_MEMORY_STATE(check, root, struct state), is_vague ? &whole : &access->extent,
                      is_clear ? record->hash : 0))
            FY_FOUND(check, .stack = command->stack, .bytes = record->bytes, .seconds = command->seconds);
        if (is_clear)
            remember(check, root, access->extent, record->hash);
    }
}

const struct fy_rule fy_rule_redundant_upload = {
    .id = "redundant-upload",
    .severity = FY_WASTE,
    .summary = "Data is written to where the same bytes already are, and nothing can have changed them since.",
    .fix_opencl = "Write it once, before the loop.",
    .fix_clferry = "Keep it in a ferry_buffer, which moves data only when it is stale.",
    .for_images.fix_opencl = "Write the image once, before the loop.",
    .for_images.fix_clferry = "The same, with one ferry_transfer to the image.",
    .least_bytes = 64 * KiB,
    .state_bytes = sizeof(bool),
    .on_memory = on_memory,
    .on_command = on_command,
};
