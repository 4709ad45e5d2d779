/* A place that makes an object after one of its own has ended could have kept that, if it was large enough. */
#include "doctor/rules.h"

#include <stdlib.h>

enum { MOST_PLACES = 1 << 16 };

struct place {
    uint64_t ended, largest_bytes;
};

/* An image serves only for its own shape. */
static uint64_t key_of(const struct fy_memory *root) {
    uint64_t key = fy_mix((uintptr_t)root->thing.stack, root->context);
    for (int axis = 0; root->form == FY_IMAGE && axis < 3; axis++)
        key = fy_mix(key, root->size[axis]);
    return key;
}

/* A device with its own memory shows the cost in the calls, except that the first object also pays for warming up. */
static double saving(const struct fy_memory_record *record, const struct fy_memory *memory) {
    const struct fy_stack *stack = memory->thing.stack;
    bool has_contents = record->flags & CL_MEM_COPY_HOST_PTR;
    double write = has_contents ? fy_moving_seconds(memory->device, FY_PAGEABLE, FY_TO_DEVICE, memory->bytes) : 0;
    if (stack->releases < 2 || fy_device_is(memory->device, FY_ZERO_COPY) || (has_contents && write == 0))
        return fy_fresh_seconds(memory->device, has_contents, memory->bytes);
    return fy_at_least_zero(stack->latest_cost - write);
}

static void on_memory(struct fy_process *process, const struct fy_memory_record *record, struct fy_memory *memory) {
    /* Wrapping a host array is the way to share it. */
    if (!memory || memory != memory->root || record->flags & CL_MEM_USE_HOST_PTR)
        return;
    struct place *place = fy_table_get(FY_NOTES(process, process, struct fy_table), key_of(memory));
    if (!place || !place->ended)
        return;
    place->ended--;
    if (memory->bytes > place->largest_bytes)
        return;
    double seconds = saving(record, memory);
    FY_FOUND(process, .stack = memory->thing.stack, .bytes = memory->bytes, .seconds = seconds);
    if (memory->form == FY_BUFFER && !fy_device_is(memory->device, FY_ZERO_COPY))
        process->diagnosis->run_gain_seconds += seconds;
}

static void on_memory_end(struct fy_process *process, struct fy_memory *root) {
    if (process->is_exiting || root->flags & CL_MEM_USE_HOST_PTR)
        return;
    struct fy_table *places = FY_NOTES(process, process, struct fy_table);
    struct place *place = fy_table_get(places, key_of(root));
    if (!place && places->count == MOST_PLACES)
        return;
    if (!place)
        fy_table_put(places, key_of(root), place = fy_allocate(sizeof *place));
    place->ended++;
    place->largest_bytes = root->bytes > place->largest_bytes ? root->bytes : place->largest_bytes;
}

static void on_exit_of(struct fy_process *process) {
    fy_table_clear(FY_NOTES(process, process, struct fy_table), free);
}

const struct fy_rule fy_rule_buffer_churn = {
    .id = "buffer-churn",
    .severity = FY_WASTE,
    .summary =
        "Memory objects are created and released over and over. Each is allocated, cleared and freed by the driver.",
    .fix_opencl = "Create them once, at the largest size, and write new data into them.",
    .fix_clferry = "For buffers, use ferry_buffer_create, which takes its memory from a pool.",
    .least_count_a_site = 5,
    .on_memory = on_memory,
    .on_memory_end = on_memory_end,
    .on_exit = on_exit_of,
};
