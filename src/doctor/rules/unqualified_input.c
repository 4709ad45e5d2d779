/* One launch in place makes `restrict` a lie, so an argument is judged when the process ends. */
#include "doctor/rules.h"

#include <stdlib.h>

/* A smaller one stays in any cache. */
#define SMALLEST_BYTES (64 * KiB)

enum { MOST_INPUTS = 1 << 14 };

struct input {
    struct fy_kernel_name *name;
    size_t index;
    bool is_aliased;
    struct fy_occurrence sum; /* at the first launch that counts */
};

/* NULL if there are too many. */
static struct input *input_of(struct fy_process *process, const struct fy_kernel *kernel, size_t index) {
    struct fy_table *inputs = FY_NOTES(process, process, struct fy_table);
    uint64_t key = fy_mix((uintptr_t)kernel->name, index);
    struct input *input = fy_table_get(inputs, key);
    if (!input && inputs->count < MOST_INPUTS) {
        *(input = fy_allocate(sizeof *input)) = (struct input){.name = kernel->name, .index = index};
        fy_table_put(inputs, key, input);
    }
    return input;
}

static void check(struct fy_process *process, const struct fy_command *command, const struct fy_access *access) {
    const struct fy_argument *argument = access->argument;
    struct input *input = input_of(process, command->kernel, (size_t)(argument - command->kernel->arguments));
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
    input->sum.bytes += access->memory->bytes;
    input->sum.what = is_const                                ? "lacks restrict"
                      : argument->qualifiers & FY_IS_RESTRICT ? "lacks const"
                                                              : "lacks const restrict";
}

static void on_command(struct fy_process *process, const struct fy_command *command) {
    FOR_EACH_ACCESS (command, access) {
        if (!access->argument)
            return;
        uint64_t qualifiers = access->argument->qualifiers;
        if (qualifiers & FY_IS_POINTER && !(qualifiers & FY_IS_CONSTANT) &&
            !(qualifiers & FY_IS_CONST && qualifiers & FY_IS_RESTRICT))
            check(process, command, access);
    }
}

static void on_exit_of(struct fy_process *process) {
    struct fy_table *inputs = FY_NOTES(process, process, struct fy_table);
    /* It stands in for kernels that have been released. */
    struct fy_kernel *kernel = fy_allocate(sizeof *kernel + FY_MOST_ARGUMENTS * sizeof *kernel->arguments);
    FOR_EACH_SLOT (inputs, slot) {
        struct input *input = slot->value;
        if (!input || !input->sum.count || input->is_aliased)
            continue;
        kernel->name = input->name;
        input->sum.kernel = kernel;
        input->sum.argument = &kernel->arguments[input->index];
        fy_ledger_enter(process, &input->sum);
    }
    free(kernel);
    fy_table_clear(inputs, free);
}

const struct fy_rule fy_rule_unqualified_input = {
    .id = "unqualified-input",
    .severity = FY_WASTE,
    .summary = "A kernel's input is not declared const restrict, so the compiler has to assume that each store changes "
               "it. A buffer's flags never reach the compiler.",
    .fix_opencl = "Declare it as `global const T *restrict`.",
    .fix_clferry = "The same; such kernels also suit ferry_swap, whose buffers are all read-write.",
    .on_command = on_command,
    .on_exit = on_exit_of,
};
