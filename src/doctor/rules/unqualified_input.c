/* One launch in place would make `restrict` wrong, so an argument is judged when the process ends. */
#include "doctor/rules.h"

/* A smaller one stays in any cache. */
#define SMALLEST_BYTES (64 * KiB)

struct input {
    struct fy_argument argument; /* a copy, since the kernel may be released */
    bool is_aliased;
    struct fy_occurrence sum; /* at the first launch that counts */
};

static void check_argument(struct fy_check *check, const struct fy_command *command, const struct fy_access *access) {
    const struct fy_argument *argument = access->argument;
    struct input *input =
        fy_table_ensure(&check->table, fy_argument_key(argument), sizeof *input, FY_DOCTOR_MOST_INPUTS);
    if (!input)
        return;
    bool is_const = argument->qualifiers & FY_IS_CONST;
    bool is_beside_output = false;
    FOR_EACH_ACCESS (command, other) {
        if (!other->writing || other == access)
            continue;
        input->is_aliased |=
            other->memory->root == access->memory->root && fy_extents_meet(&other->extent, &access->extent);
        is_beside_output |= other->argument->qualifiers & FY_IS_POINTER;
    }
    if (access->writing || !is_beside_output || access->memory->bytes < SMALLEST_BYTES ||
        (!is_const && argument->seen_flags & CL_MEM_WRITE_ONLY))
        return;
    if (!input->sum.count++)
        input->sum.stack = command->stack;
    input->argument = *argument;
    input->sum.argument = &input->argument;
    input->sum.bytes += access->memory->bytes;
    input->sum.what = is_const                                ? "lacks restrict"
                      : argument->qualifiers & FY_IS_RESTRICT ? "lacks const"
                                                              : "lacks const restrict";
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    FOR_EACH_ACCESS (command, access) {
        if (!access->argument)
            return;
        uint64_t qualifiers = access->argument->qualifiers;
        if (qualifiers & FY_IS_POINTER && !(qualifiers & FY_IS_CONSTANT) &&
            !(qualifiers & FY_IS_CONST && qualifiers & FY_IS_RESTRICT))
            check_argument(check, command, access);
    }
}

static void on_process_exit(struct fy_check *check) {
    FOR_EACH_SLOT (&check->table, slot) {
        const struct input *input = slot->value;
        if (input->sum.count && !input->is_aliased && !fy_stack_runs_foreign_kernel(input->sum.stack))
            fy_findings_add(check, &input->sum);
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
    .on_exit = on_process_exit,
};
