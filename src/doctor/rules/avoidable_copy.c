#include "doctor/rules.h"

/* Below this, a map and an unmap cost as much as the copy. */
#define SMALLEST_BYTES (256 * KiB)

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_device_facts *device = command->queue->device;
    if (!fy_is_transfer(command) || command->record->bytes < SMALLEST_BYTES || !fy_device_is(device, FY_ZERO_COPY) ||
        fy_uses_own_memory(command))
        return;
    /* A GPU keeps images in tiles, so it copies for their maps too. */
    if (command->accesses->memory->form == FY_IMAGE && !fy_device_is(device, FY_IS_CPU))
        return;
    double least = fy_transfer_seconds(device, FY_PAGEABLE, fy_direction_of(command), 0);
    FY_FOUND(check, .stack = command->stack, .what = fy_transfer_noun(command), .bytes = command->record->bytes,
             .seconds = fy_at_least_zero(command->seconds - least),
             .is_suspected = !fy_device_is(device, FY_SHARING_IS_MEASURED));
}

const struct fy_rule fy_rule_avoidable_copy = {
    .id = "avoidable-copy",
    .severity = FY_WASTE,
    .summary = "Reads and writes copy data that this device could use where it lies.",
    .fix_opencl = "Create the buffer with CL_MEM_ALLOC_HOST_PTR, and produce and consume the data through a map.",
    .fix_clferry = "Use a ferry_buffer; with .adopt it works in the array that you have, if that is aligned.",
    .for_images.fix_opencl = "Create the image with CL_MEM_ALLOC_HOST_PTR, and produce and consume the pixels through "
                             "clEnqueueMapImage, at the row pitch that it returns.",
    .for_images.fix_clferry = "Create the image over the cl_mem of a ferry_buffer, which has the pixels in place.",
    .least_bytes = 2 * MiB,
    .on_command = on_command,
};
