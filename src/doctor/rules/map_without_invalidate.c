/* The recorder compares the mapping before and after. It cannot see loads, so a program that reads each word as it
 * changes it looks the same, and this is only ever suspected. */
#include "doctor/rules.h"

#define SMALLEST_BYTES (16 * KiB)

struct state {
    struct fy_stack *stack;
    uint64_t rewritten, kept, bytes; /* mappings with every word changed, the others, and the bytes of the former */
    double seconds;
};

static void flush(struct fy_check *check, struct state *state) {
    /* By chance, a few of the rewritten ranges have a word that is as it was. */
    if (state->rewritten > 2 * state->kept)
        FY_FOUND(check, .stack = state->stack, .count = state->rewritten, .bytes = state->bytes,
                 .seconds = state->seconds, .is_suspected = true);
    *state = (struct state){0};
}

static bool map_copies(const struct fy_memory *root) {
    uint64_t shares = root->form == FY_SVM ? FY_ZERO_COPY : root->host ? FY_SHARES_USE : FY_SHARES_ALLOC;
    return !fy_device_is(root->device, shares);
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_mapping *mapping = command->mapping;
    if (!mapping || !(command->record->flags & FY_WAS_COMPARED) || mapping->bytes < SMALLEST_BYTES)
        return;
    struct fy_memory *root = command->accesses->memory->root;
    /* No driver copies for the first, and OpenCL 1.1 has no such flag. */
    if (fy_is_fine_svm(root) || (root->device && root->device->lacks_opencl_12))
        return;
    struct state *state = FY_MEMORY_STATE(check, root, struct state);
    if (state->stack != mapping->stack)
        flush(check, state);
    state->stack = mapping->stack;
    if (!(command->record->flags & FY_IS_REWRITTEN)) {
        state->kept++;
        return;
    }
    state->rewritten++;
    state->bytes += mapping->bytes;
    state->seconds += map_copies(root) ? fy_transfer_seconds(root->device, FY_PINNED, FY_TO_HOST, mapping->bytes) : 0;
}

static void on_memory_end(struct fy_check *check, struct fy_memory *root) {
    flush(check, FY_MEMORY_STATE(check, root, struct state));
}

const struct fy_rule fy_rule_map_without_invalidate = {
    .id = "map-without-invalidate",
    .severity = FY_WASTE,
    .summary = "A range is mapped with CL_MAP_WRITE and then rewritten whole. Where a map is a copy, that downloads "
               "the old contents for nothing.",
    .fix_opencl = "Map with CL_MAP_WRITE_INVALIDATE_REGION, unless the host reads the old contents.",
    .fix_clferry = "Call ferry_buffer_host with FERRY_OVERWRITE.",
    .for_images.fix_clferry = "Replace the image's pixels with ferry_transfer, which fetches nothing first.",
    .on_command = on_command,
    .on_memory_end = on_memory_end,
};
