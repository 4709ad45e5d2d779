/* A whole output is copied over the input that it was made from, round after round. */
#include "doctor/rules.h"

struct notes {
    uint64_t read_at, written_at; /* by kernels */
    uint64_t filled_at;           /* by anything else */
    uint64_t first_written_at;    /* by a kernel, since it was last copied from */
    uint64_t copied_from;
    bool is_pure_output;
};

static void on_copy(struct fy_process *process, const struct fy_command *command) {
    const struct fy_access *to = &command->accesses[0];
    const struct fy_access *from = &command->accesses[1];
    struct notes *input = FY_NOTES(process, to->memory->root, struct notes);
    struct notes *output = FY_NOTES(process, from->memory->root, struct notes);
    /* Only objects of one shape can change places. */
    bool could_swap = to->memory != from->memory && to->memory->bytes == command->record->bytes &&
                      from->memory->bytes == command->record->bytes &&
                      (to->memory->form == FY_IMAGE) == (from->memory->form == FY_IMAGE);
    /* What is written before its copy is read changes in place, and the copy keeps its previous state. */
    bool is_fed_back = input->read_at > input->filled_at && output->first_written_at >= input->read_at &&
                       output->written_at > output->filled_at;
    output->first_written_at = 0;
    if (could_swap && is_fed_back && input->copied_from == from->memory->thing.handle)
        FY_FOUND(process, .stack = command->stack, .bytes = command->record->bytes,
                 .is_suspected = !output->is_pure_output,
                 .seconds = fy_moving_seconds(to->memory->device, FY_ON_DEVICE, FY_TO_DEVICE, command->record->bytes));
    input->copied_from = could_swap && is_fed_back ? from->memory->thing.handle : 0;
}

static void on_command(struct fy_process *process, const struct fy_command *command) {
    if (command->operation == FY_OP_COPY && command->access_count == 2)
        on_copy(process, command);
    FOR_EACH_ACCESS (command, access) {
        struct notes *notes = FY_NOTES(process, access->memory->root, struct notes);
        if (!access->argument) {
            notes->filled_at = access->writing ? process->commands : notes->filled_at;
            continue;
        }
        /* Without qualifiers, either may be the input. */
        if (access->writing < FY_LIKELY_WRITES)
            notes->read_at = notes->read_at > notes->filled_at ? notes->read_at : process->commands;
        if (access->writing) {
            notes->written_at = process->commands;
            notes->first_written_at = notes->first_written_at ? notes->first_written_at : process->commands;
            notes->is_pure_output = access->writing == FY_WRITES;
        }
    }
}

const struct fy_rule fy_rule_copy_back = {
    .id = "copy-back",
    .severity = FY_WASTE,
    .summary = "Each step's output is copied over its input for the next step.",
    .fix_opencl =
        "Create both with CL_MEM_READ_WRITE and swap the kernel's arguments, if the kernel writes all of its output.",
    .fix_clferry = "Keep the two as ferry_buffers, and begin each step with ferry_swap.",
    .least_count_a_site = 2,
    .on_command = on_command,
};
