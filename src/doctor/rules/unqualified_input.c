#include "doctor/rules.h"

/* A smaller one stays in any cache. */
#define SMALLEST_BYTES (64 * KiB)

/* It matters only beside a pointer that is written, and `restrict` would be a lie if that could be the same memory. */
static bool is_beside_separate_output(const struct fy_command *command, const struct fy_access *input) {
    bool has_output = false;
    FOR_EACH_ACCESS (command, access) {
        if (!access->writing)
            continue;
        if (access->memory->root == input->memory->root && fy_extents_meet(&access->extent, &input->extent))
            return false;
        has_output |= access->argument->qualifiers & FY_IS_POINTER;
    }
    return has_output;
}

static void on_command(struct fy_process *process, const struct fy_command *command) {
    FOR_EACH_ACCESS (command, access) {
        uint64_t qualifiers = access->argument ? access->argument->qualifiers : 0;
        bool is_const = qualifiers & FY_IS_CONST;
        if (!(qualifiers & FY_IS_POINTER) || qualifiers & FY_IS_CONSTANT || (is_const && qualifiers & FY_IS_RESTRICT) ||
            access->writing || access->memory->bytes < SMALLEST_BYTES)
            continue;
        if ((is_const || !(access->argument->seen_flags & CL_MEM_WRITE_ONLY)) &&
            is_beside_separate_output(command, access))
            FY_FOUND(process, .stack = command->stack, .kernel = command->kernel, .argument = access->argument,
                     .bytes = access->memory->bytes,
                     .what = is_const                      ? "lacks restrict"
                             : qualifiers & FY_IS_RESTRICT ? "lacks const"
                                                           : "lacks const restrict");
    }
}

const struct fy_rule fy_rule_unqualified_input = {
    .id = "unqualified-input",
    .severity = FY_WASTE,
    .summary = "A kernel's input is not declared const restrict, so the compiler has to assume that each store changes "
               "it. A buffer's flags never reach the compiler.",
    .fix_opencl = "Declare it as `global const T *restrict`.",
    .fix_clferry = "The same; such kernels also suit ferry_swap, whose buffers are all read-write.",
    .on_command = on_command,
};
