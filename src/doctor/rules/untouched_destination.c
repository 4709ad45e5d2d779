/* An array has to be touched once. It is waste when the same addresses come back to one read without their pages. */
#include "doctor/rules.h"

enum { KEPT_DESTINATIONS = 32 };

struct state {
    struct destination {
        const struct fy_stack *stack;
        struct fy_extent host;
    } destinations[KEPT_DESTINATIONS];
    size_t count;
};

/* Tiles of one array interleave, and bands may share their edges, so compare the page that the recorder probed. */
static bool comes_back(const struct fy_extent *earlier, const struct fy_command_record *read) {
    bool is_packed = read->host_extent == read->bytes;
    struct fy_extent probed = is_packed ? fy_extent_line(read->host + read->bytes / 3, 1) : fy_host_extent(read);
    return is_packed ? fy_extents_meet(earlier, &probed) : fy_extents_equal(earlier, &probed);
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    if (!fy_is_transfer(command) || !(record->flags & FY_IS_UNTOUCHED) || command->is_pinned)
        return;
    struct state *state = check->state;
    if (fy_host_is_being_written(check->process, record))
        return;
    for (size_t i = 0; i < KEPT_DESTINATIONS; i++)
        if (state->destinations[i].stack == command->stack && comes_back(&state->destinations[i].host, record)) {
            double touched = fy_transfer_seconds(command->queue->device, FY_PAGEABLE, FY_TO_HOST, record->bytes);
            FY_FOUND(check, .stack = command->stack, .bytes = record->bytes,
                     .seconds = touched > 0 ? fy_at_least_zero(command->seconds - touched) : 0);
            return;
        }
    struct fy_extent host = fy_host_extent(record);
    state->destinations[state->count++ % KEPT_DESTINATIONS] = (struct destination){command->stack, host};
}

const struct fy_rule fy_rule_untouched_destination = {
    .id = "untouched-destination",
    .severity = FY_WASTE,
    .summary =
        "Reads go to memory that has just been allocated, so the driver's copy stops for a page fault every few KiB.",
    .fix_opencl = "Allocate the destination once, and use it for every read.",
    .fix_clferry = "Allocate it with ferry_alloc, which keeps a pool; ferry_read shares the faults among its threads.",
    .for_images.fix_clferry =
        "Allocate it with ferry_alloc, which keeps a pool, and read the image with ferry_transfer.",
    .least_count_a_site = 2,
    .state_bytes = sizeof(struct state),
    .on_command = on_command,
};
