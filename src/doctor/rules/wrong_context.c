/* A command that the driver accepted, though it mixes contexts. One that it refuses is left to call-failed. */
#include "doctor/rules.h"

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    uint64_t context = command->queue->context;
    FOR_EACH_ACCESS (command, access) {
        /* With fine-grained system SVM, any pointer will do. */
        if (access->memory->context && access->memory->context != context)
            FY_FOUND(check, .stack = command->stack, .argument = access->argument, .bytes = access->memory->bytes,
                     .what = access->argument ? "is of another context" : "the memory is of another context",
                     .is_suspected = access->memory->form == FY_SVM);
    }
    for (size_t i = 0; i < record->wait_count && i < FY_MOST_WAITS; i++) {
        const struct fy_event *event = fy_table_get(&check->process->objects[FY_EVENT], record->waits[i]);
        if (event && event->context && event->context != context)
            FY_FOUND(check, .stack = command->stack, .what = "it waits for an event of another context");
    }
}

const struct fy_rule fy_rule_wrong_context = {
    .id = "wrong-context",
    .severity = FY_ERROR,
    .summary = "A command uses an object of another context than its queue's. This driver lets it pass, and others "
               "refuse it or crash.",
    .fix_opencl = "Create one context for all the devices, or move the data through the host.",
    .fix_clferry = "Give ferry_open your own queue, so that all it creates is of your context.",
    .on_command = on_command,
};
