/* A whole output is copied over the input that it was made from, round after round. */
#include "doctor/rules.h"

/* Of a memory object. Times count commands. */
struct state {
    uint64_t read_at, written_at; /* by kernels */
    uint64_t filled_at;           /* by anything else */
    uint64_t first_written_at;    /* by a kernel, since it was last copied from */
    uint64_t copied_from;         /* the source of the last copy that could have been a swap */
    bool is_pure_output;
};

static void on_copy(struct fy_check *check, const struct fy_command *command) {
    const struct fy_access *to = &command->accesses[0];
    const struct fy_access *from = &command->accesses[1];
    struct state *input = FY_MEMORY_STATE(check, to->memory, struct state);
    struct state *output = FY_MEMORY_STATE(check, from->memory, struct state);
    /* Only objects of one shape can change places. */
    bool could_swap = to->memory != from->memory && to->memory->bytes == command->record->bytes &&
                      from->memory->bytes == command->record->bytes &&
                      (to->memory->form == FY_IMAGE) == (from->memory->form == FY_IMAGE);
    /* If the source is written before the destination is read, the copy saves the previous state, and is needed. */
    bool is_fed_back = input->read_at > input->filled_at && output->first_written_at >= input->read_at &&
                       output->written_at > output->filled_at;
    output->first_written_at = 0;
    if (could_swap && is_fed_back && input->copied_from == from->memory->object.handle)
        FY_FOUND(
            check, .stack = command->stack, .bytes = command->record->bytes, .is_suspected = !output->is_pure_output,
            .seconds = fy_transfer_seconds(to->memory->device, FY_ON_DEVICE, FY_TO_DEVICE, command->record->bytes));
    input->copied_from = could_swap && is_fed_back ? from->memory->object.handle : 0;
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    if (command->operation == FY_OP_COPY && command->access_count == 2)
        on_copy(check, command);
    FOR_EACH_ACCESS (command, access) {
        struct state *state = FY_MEMORY_STATE(check, access->memory, struct state);
        if (!access->argument) {
            state->filled_at = access->writing ? check->process->commands : state->filled_at;
            continue;
        }
        /* Without qualifiers, either may be the input. */
        if (access->writing < FY_LIKELY_WRITES)
            state->read_at = state->read_at > state->filled_at ? state->read_at : check->process->commands;
        if (access->writing) {
            state->written_at = check->process->commands;
            state->first_written_at = state->first_written_at ? state->first_written_at : check->process->commands;
            state->is_pure_output = access->writing == FY_WRITES;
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
    .for_images.fix_opencl =
        "Create both images with CL_MEM_READ_WRITE and swap the kernel's arguments, if the kernel writes every pixel.",
    .for_images.fix_clferry = "The same: swapping two images needs no library.",
    .least_count_a_site = 2,
    .on_command = on_command,
};
