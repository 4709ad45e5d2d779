#include "doctor/rules.h"

#define SMALLEST_BYTES (64 * KiB)

/* A plain buffer that is filled or fetched a few times is data that lives on the device, and belongs there. */
enum { LEAST_PLAIN_COPIES = 4 };

struct state {
    bool has_kernel_use;
    uint64_t copies, bytes;
    double seconds;
};

static bool is_copied(const struct fy_memory *root) {
    const struct fy_device_facts *device = root->device;
    if (!fy_device_is(device, FY_SHARING_IS_MEASURED) || root->form == FY_SVM || root->bytes < SMALLEST_BYTES)
        return false;
    if (root->flags & CL_MEM_USE_HOST_PTR)
        return !fy_device_is(device, FY_SHARES_USE) ||
               (device->use_alignment && (root->host | root->bytes) % device->use_alignment);
    if (root->flags & CL_MEM_ALLOC_HOST_PTR)
        return !fy_device_is(device, FY_SHARES_ALLOC);
    /* A GPU keeps images in tiles, whatever their flags. */
    return root->form == FY_BUFFER && fy_device_is(device, FY_COPIES_PLAIN);
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    FOR_EACH_ACCESS (command, access) {
        struct fy_memory *root = access->memory->root;
        if (!is_copied(root))
            continue;
        struct state *state = FY_MEMORY_STATE(check, root, struct state);
        state->has_kernel_use |= access->argument != NULL;
        bool comes_down = command->operation == FY_OP_MAP && access->reads;
        bool goes_up = command->operation == FY_OP_UNMAP ? access->writing
                                                         : root->host && !root->has_been_used && access->argument;
        if (!comes_down && !goes_up)
            continue;
        uint64_t bytes = access->extent.end - access->extent.start;
        state->copies++;
        state->bytes += bytes;
        state->seconds += fy_transfer_seconds(root->device, FY_PINNED, goes_up ? FY_TO_DEVICE : FY_TO_HOST, bytes);
    }
}

static const char *describe(const struct fy_memory *root) {
    bool shares_alloc = fy_device_is(root->device, FY_SHARES_ALLOC);
    if (root->host)
        return fy_device_is(root->device, FY_SHARES_USE) ? "CL_MEM_USE_HOST_PTR; this device shares only aligned memory"
               : shares_alloc ? "CL_MEM_USE_HOST_PTR; this device shares CL_MEM_ALLOC_HOST_PTR"
                              : "CL_MEM_USE_HOST_PTR";
    if (root->flags & CL_MEM_ALLOC_HOST_PTR)
        return "CL_MEM_ALLOC_HOST_PTR; this device shares CL_MEM_USE_HOST_PTR on whole pages";
    return shares_alloc ? "no host-pointer flag; add CL_MEM_ALLOC_HOST_PTR, which this device shares"
                        : "no host-pointer flag; this device shares CL_MEM_USE_HOST_PTR on whole pages";
}

/* A buffer that no kernel uses is pinned staging memory. */
static void on_memory_end(struct fy_check *check, struct fy_memory *root) {
    const struct state *state = FY_MEMORY_STATE(check, root, struct state);
    bool is_plain = !(root->flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR));
    if (!state->has_kernel_use || state->copies < (is_plain ? LEAST_PLAIN_COPIES : 1))
        return;
    bool could_share = fy_device_is(root->device, FY_ZERO_COPY);
    FY_FOUND(check, .stack = root->object.stack, .count = state->copies, .bytes = state->bytes,
             .seconds = could_share ? state->seconds : 0,
             .what =
                 could_share ? describe(root) : "this device shares no memory at full speed, so some copy is needed");
}

const struct fy_rule fy_rule_hidden_copy = {
    .id = "hidden-copy",
    .severity = FY_WASTE,
    .summary = "A buffer is not zero-copy here: the driver keeps a second copy, and maps and "
               "unmaps move the data.",
    .fix_opencl = "Use the flags that `clferry probe` names for this device.",
    .fix_clferry = "A ferry_buffer picks memory that the device shares, and otherwise copies only what is stale.",
    .for_images.summary = "An image with a host-pointer flag is not zero-copy here: the driver keeps a second copy, "
                          "and maps and unmaps move the pixels.",
    .for_images.fix_opencl = "Create the image over a buffer with the flags that `clferry probe` names "
                             "(cl_khr_image2d_from_buffer), or write and read a plain image.",
    .for_images.fix_clferry = "Keep a plain image, and move its pixels with ferry_transfer.",
    .on_command = on_command,
    .on_memory_end = on_memory_end,
};
