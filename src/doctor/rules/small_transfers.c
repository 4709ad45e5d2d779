/* Many small transfers of one object in a row, with nothing else using it between them. */
#include "doctor/rules.h"

#define LARGEST_BYTES (32 * KiB)

enum { SHORTEST_RUN = 32 };

struct run {
    struct fy_stack *stack;
    const struct fy_device_facts *device;
    enum fy_operation operation;
    uint64_t count, bytes, launches, first_start, latest_start;
    double seconds;
};

static void end_run(struct fy_check *check, struct run *run) {
    if (run->count >= SHORTEST_RUN) {
        bool writes = run->operation == FY_OP_WRITE;
        double as_one = fy_transfer_seconds(run->device, FY_PAGEABLE, writes ? FY_TO_DEVICE : FY_TO_HOST, run->bytes);
        FY_FOUND(check, .stack = run->stack, .what = writes ? "writes" : "reads", .count = run->count,
                 .bytes = run->bytes, .seconds = fy_at_least_zero(run->seconds - as_one));
    }
    *run = (struct run){0};
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    uint64_t *launches = check->state;
    *launches += command->operation == FY_OP_KERNEL;
    if (!fy_is_transfer(command) || command->record->bytes > LARGEST_BYTES) {
        FOR_EACH_ACCESS (command, access)
            end_run(check, FY_MEMORY_STATE(check, access->memory, struct run));
        return;
    }
    const struct fy_access *access = command->accesses;
    struct run *run = FY_MEMORY_STATE(check, access->memory, struct run);
    /* Coming back to a place is polling, which no larger read replaces. */
    if (run->operation != command->operation || run->launches != *launches ||
        run->latest_start == access->extent.start || run->first_start == access->extent.start)
        end_run(check, run);
    if (!run->count)
        *run = (struct run){.stack = command->stack,
                            .device = command->queue->device,
                            .operation = command->operation,
                            .launches = *launches,
                            .first_start = access->extent.start};
    run->count++;
    run->bytes += command->record->bytes;
    run->seconds += command->seconds;
    run->latest_start = access->extent.start;
}

static void on_memory_end(struct fy_check *check, struct fy_memory *root) {
    end_run(check, FY_MEMORY_STATE(check, root, struct run));
}

const struct fy_rule fy_rule_small_transfers = {
    .id = "small-transfers",
    .severity = FY_WASTE,
    .summary = "One object is moved in many small pieces, and each call costs more than its bytes.",
    .fix_opencl =
        "Gather the pieces and move them at once; for rows, use clEnqueueWriteBufferRect or clEnqueueReadBufferRect.",
    .fix_clferry = "Give ferry_transfer the region and its pitches, or fill a ferry_buffer through its host pointer.",
    .for_images.summary = "One image is moved in many small pieces, and each call costs more than its pixels.",
    .for_images.fix_opencl =
        "Give one clEnqueueWriteImage or clEnqueueReadImage the whole region, and the host's row pitch.",
    .for_images.fix_clferry = "Give ferry_transfer the image, the region and the host's pitch.",
    .state_bytes = sizeof(uint64_t),
    .on_command = on_command,
    .on_memory_end = on_memory_end,
};
