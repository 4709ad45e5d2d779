#include "doctor/rules.h"

/* `clferry run` recycles nothing smaller where the device's memory is the host's. */
#define SMALLEST_RECYCLED_SHARED_BYTES (32 * MiB)

static void on_memory(struct fy_process *process, const struct fy_memory_record *record, struct fy_memory *memory) {
    /* A place that makes an object after one of its own has ended could have kept that. Wrapping a host array is the
     * way to share it. */
    if (!memory || memory != memory->root || record->flags & CL_MEM_USE_HOST_PTR || !memory->thing.stack->releases)
        return;
    struct fy_stack *stack = memory->thing.stack;
    if (stack->reuses == stack->releases)
        return;
    stack->reuses++;
    double seconds = fy_fresh_seconds(memory->device, record->flags & CL_MEM_COPY_HOST_PTR, memory->bytes);
    FY_FOUND(process, .stack = stack, .bytes = memory->bytes, .seconds = seconds);
    if (memory->form == FY_BUFFER &&
        (memory->bytes >= SMALLEST_RECYCLED_SHARED_BYTES || !fy_device_is(memory->device, FY_ZERO_COPY)))
        process->diagnosis->run_gain_seconds += seconds;
}

const struct fy_rule fy_rule_buffer_churn = {
    .id = "buffer-churn",
    .severity = FY_WASTE,
    .summary =
        "Memory objects are created and released over and over. Each is allocated, cleared and freed by the driver.",
    .fix_opencl = "Create them once, at the largest size, and write new data into them.",
    .fix_clferry = "ferry_buffer_create takes its memory from a pool.",
    .least_count_a_site = 5,
    .on_memory = on_memory,
};
