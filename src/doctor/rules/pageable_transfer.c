#include "doctor/rules.h"

/* Below this, drivers copy through pinned memory of their own as fast. */
#define SMALLEST_BYTES (256 * KiB)

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    const struct fy_device_facts *device = command->queue->device;
    if (!fy_is_transfer(command) || command->is_pinned || record->bytes < SMALLEST_BYTES || !device ||
        fy_device_is(device, FY_ZERO_COPY) || fy_uses_own_memory(command))
        return;
    enum fy_direction direction = fy_direction_of(command);
    /* Page faults are another finding's. */
    double now = record->flags & FY_IS_UNTOUCHED ? fy_transfer_seconds(device, FY_PAGEABLE, direction, record->bytes)
                                                 : command->seconds;
    double pinned = fy_transfer_seconds(device, FY_PINNED, direction, record->bytes);
    FY_FOUND(check, .stack = command->stack, .what = fy_transfer_noun(command), .bytes = record->bytes,
             .seconds = pinned > 0 ? fy_at_least_zero(now - pinned) : 0,
             .is_suspected = !fy_device_is(device, FY_SHARING_IS_MEASURED));
}

const struct fy_rule fy_rule_pageable_transfer = {
    .id = "pageable-transfer",
    .severity = FY_WASTE,
    .summary =
        "Transfers use ordinary host memory, which the driver first copies to or from pinned memory on one thread.",
    .fix_opencl = "Keep the arrays in a CL_MEM_ALLOC_HOST_PTR buffer that stays mapped, and transfer from its pointer.",
    .fix_clferry = "Allocate them with ferry_alloc, or call ferry_write and ferry_read on the memory as it is.",
    .for_images.fix_opencl = "Keep the pixels in CL_MEM_ALLOC_HOST_PTR memory that stays mapped, and write and read "
                             "the image from its pointer.",
    .for_images.fix_clferry =
        "Allocate the pixels with ferry_alloc, or give the image and the memory as it is to ferry_transfer.",
    /* Pinning costs about as much as three transfers. */
    .least_count = 4,
    .least_bytes = 8 * MiB,
    .on_command = on_command,
};
