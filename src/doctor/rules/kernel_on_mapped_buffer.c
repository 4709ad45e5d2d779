#include "doctor/rules.h"

static void on_command(struct fy_process *process, const struct fy_command *command) {
    FOR_EACH_ACCESS (command, access) {
        if (!access->argument || fy_is_fine_svm(access->memory))
            continue;
        /* A mapping of any size makes its whole object mapped, but not that object's siblings. */
        for (const struct fy_mapping *mapping = access->memory->root->mappings; mapping; mapping = mapping->next) {
            bool is_write_mapped = mapping->flags != CL_MAP_READ;
            if (!fy_extents_meet(&mapping->object, &access->extent) ||
                (!is_write_mapped && access->writing < FY_LIKELY_WRITES))
                continue;
            FY_FOUND(process, .stack = command->stack, .kernel = command->kernel, .argument = access->argument,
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
    .on_command = on_command,
};
