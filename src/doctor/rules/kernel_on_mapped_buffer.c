#include "doctor/rules.h"

/* A mapping of any size makes its whole object mapped, but not that object's siblings. SVM is often one arena for many
 * arrays, so there only the place that the argument points to is known. */
static bool reaches(const struct fy_access *access, const struct fy_mapping *mapping) {
    const struct fy_memory *memory = access->memory;
    if (memory->root->form != FY_SVM)
        return fy_extents_meet(&mapping->whole, &access->extent);
    struct fy_extent used =
        memory->form == FY_SVM ? fy_extent_line(access->argument->value - memory->host, 1) : access->extent;
    return fy_extents_meet(&mapping->mapped, &used);
}

/* SVM that the kernel reaches through stored pointers. Whether it writes them is unknown. */
static void check_indirect(struct fy_check *check, const struct fy_command *command) {
    const uint64_t *pointers = command->kernel->indirect;
    for (size_t i = 0; i < FY_REPLAY_INDIRECT_POINTERS && pointers[i]; i++) {
        const struct fy_memory *svm = fy_svm_find(check->process, pointers[i]);
        const struct fy_mapping *mapping = svm && !fy_is_fine_svm(svm) ? svm->mappings : NULL;
        struct fy_extent used = fy_extent_line(svm ? pointers[i] - svm->host : 0, 1);
        while (mapping && (mapping->flags == CL_MAP_READ || !fy_extents_meet(&mapping->mapped, &used)))
            mapping = mapping->next;
        if (mapping)
            FY_FOUND(check, .stack = command->stack, .bytes = svm->bytes,
                     .what = "SVM from clSetKernelExecInfo is mapped for writing");
    }
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    /* A user event can hold the kernel back until an unmap on another queue has ended. */
    if (check->process->awaited_user_events)
        return;
    if (command->kernel)
        check_indirect(check, command);
    FOR_EACH_ACCESS (command, access) {
        if (!access->argument || fy_is_fine_svm(access->memory))
            continue;
        for (const struct fy_mapping *mapping = access->memory->root->mappings; mapping; mapping = mapping->next) {
            bool is_write_mapped = mapping->flags != CL_MAP_READ;
            /* The library keeps a mapping where it has found that the driver needs no unmap. */
            if (mapping->stack->is_library || !reaches(access, mapping) ||
                (!is_write_mapped && access->writing < FY_LIKELY_WRITES))
                continue;
            FY_FOUND(check, .stack = command->stack, .argument = access->argument,
                     .what = is_write_mapped ? "is mapped for writing" : "is written while mapped for reading",
                     .bytes = access->memory->bytes, .is_suspected = !is_write_mapped && access->writing != FY_WRITES);
            break;
        }
    }
}

const struct fy_rule fy_rule_kernel_on_mapped_buffer = {
    .id = "kernel-on-mapped-buffer",
    .severity = FY_ERROR,
    .summary =
        "A kernel uses memory that is still mapped. Where a map is a copy, the kernel or the host sees stale data.",
    .fix_opencl = "Unmap it before the launch, and map it again afterwards.",
    .fix_clferry = "Use a ferry_buffer: ferry_buffer_device ends the host's turn.",
    .for_images.summary =
        "A kernel uses an image that is still mapped. Where a map is a copy, the kernel or the host sees stale pixels.",
    .for_images.fix_clferry = "Move the image's pixels with ferry_transfer, which needs no map.",
    .on_command = on_command,
};
