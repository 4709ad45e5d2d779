/* An array has to be touched once. It is waste when the same addresses come back without their pages. */
#include "doctor/rules.h"

enum { KEPT_DESTINATIONS = 32 };

struct notes {
    struct fy_extent destinations[KEPT_DESTINATIONS];
    size_t count;
};

static void on_command(struct fy_process *process, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    if (!fy_is_transfer(command) || !(record->marks & FY_IS_UNTOUCHED) || command->is_pinned)
        return;
    /* Tiles of one array lie between each other, so only packed ranges can be told apart. */
    struct notes *notes = FY_NOTES(process, process, struct notes);
    struct fy_extent host = fy_extent_line(record->host, record->host_extent);
    bool is_packed = record->host_extent == record->bytes;
    if (fy_host_is_being_written(process, &host))
        return;
    for (size_t i = 0; i < KEPT_DESTINATIONS; i++)
        if (is_packed ? fy_extents_meet(&notes->destinations[i], &host)
                      : fy_extents_equal(&notes->destinations[i], &host)) {
            double touched = fy_moving_seconds(command->queue->device, FY_PAGEABLE, FY_TO_HOST, record->bytes);
            FY_FOUND(process, .stack = command->stack, .bytes = record->bytes,
                     .seconds = touched > 0 ? fy_at_least_zero(command->seconds - touched) : 0);
            return;
        }
    notes->destinations[notes->count++ % KEPT_DESTINATIONS] = host;
}

const struct fy_rule fy_rule_untouched_destination = {
    .id = "untouched-destination",
    .severity = FY_WASTE,
    .summary =
        "Reads go to memory that has just been allocated, so the driver's copy stops for a page fault every few KiB.",
    .fix_opencl = "Allocate the destination once, and use it for every read.",
    .fix_clferry = "Allocate it with ferry_alloc, which keeps a pool; ferry_read shares the faults among its threads.",
    .least_count = 2,
    .on_command = on_command,
};
