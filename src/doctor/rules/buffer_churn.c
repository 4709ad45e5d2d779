/* A call site that creates an object after one of its own has ended could have kept that, if it was large enough. */
#include "doctor/rules.h"

struct site {
    uint64_t ended, largest_bytes;
};

/* An image serves only for its own shape. */
static uint64_t key_of(const struct fy_memory *root) {
    uint64_t key = fy_mix((uintptr_t)root->object.stack, root->context);
    for (int axis = 0; root->form == FY_IMAGE && axis < 3; axis++)
        key = fy_mix(key, root->size[axis]);
    return key;
}

/* A device with its own memory shows the cost in the calls, except that the first object also pays for warming up. */
static double saving(const struct fy_memory_record *record, const struct fy_memory *memory) {
    const struct fy_stack *stack = memory->object.stack;
    bool has_contents = record->flags & CL_MEM_COPY_HOST_PTR;
    double write = has_contents ? fy_transfer_seconds(memory->device, FY_PAGEABLE, FY_TO_DEVICE, memory->bytes) : 0;
    if (stack->releases < 2 || fy_device_is(memory->device, FY_ZERO_COPY) || (has_contents && write == 0))
        return fy_allocation_seconds(memory->device, has_contents, memory->bytes);
    return fy_at_least_zero(stack->latest_cost - write);
}

static void on_memory(struct fy_check *check, const struct fy_memory_record *record, struct fy_memory *memory) {
    /* Wrapping a host array is the way to share it. */
    if (memory != memory->root || record->flags & CL_MEM_USE_HOST_PTR || memory->object.stack->is_library)
        return;
    struct site *site = fy_table_get(&check->table, key_of(memory));
    if (!site || !site->ended)
        return;
    site->ended--;
    if (memory->bytes > site->largest_bytes)
        return;
    FY_FOUND(check, .stack = memory->object.stack, .bytes = memory->bytes, .seconds = saving(record, memory));
}

static void on_memory_end(struct fy_check *check, struct fy_memory *root) {
    if (root->flags & CL_MEM_USE_HOST_PTR)
        return;
    struct site *site = fy_table_ensure(&check->table, key_of(root), sizeof *site, FY_DOCTOR_MOST_SITES);
    if (site)
        *site = (struct site){site->ended + 1, fy_max64(site->largest_bytes, root->bytes)};
}

const struct fy_rule fy_rule_buffer_churn = {
    .id = "buffer-churn",
    .severity = FY_WASTE,
    .summary =
        "Memory objects are created and released over and over. Each is allocated, cleared and freed by the driver.",
    .fix_opencl = "Create them once, at the largest size, and write new data into them.",
    .fix_clferry = "For buffers, use ferry_buffer_create, which takes its memory from a pool.",
    .for_images.summary =
        "Images are created and released over and over. Each is allocated, cleared and freed by the driver.",
    .for_images.fix_opencl =
        "Keep one image for each size and format, and write new pixels into it with clEnqueueWriteImage.",
    .for_images.fix_clferry = "clferry pools no images. Keep them, and fill them with ferry_transfer.",
    .least_count_a_site = 5,
    .on_memory = on_memory,
    .on_memory_end = on_memory_end,
};
