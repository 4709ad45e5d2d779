/* A loop of short steps, in each of which the host launches a few kernels, waits for them, and sends nothing new. A
 * step lasts from a launch to the first launch after a wait. */
#include "doctor/rules.h"

#define LARGEST_RESULT_BYTES (1 * KiB)

enum { MOST_LAUNCHES = 8, LEAST_SHORT_STEPS = 16 };

/* One for each thread. */
struct step {
    uint64_t start, first_command, launches, read_bytes, read_memory, waited;
    const struct fy_stack *read, *wait;
    const struct fy_device_facts *device;
    bool has_input;     /* the host has to run between the steps anyway */
    bool is_overlapped; /* the host has waited for an earlier step instead */
};

static struct step *step_of(const struct fy_check *check, const struct fy_call *call) {
    return (struct step *)check->state + call->thread % FY_REPLAY_THREADS;
}

static void end_step(struct fy_check *check, const struct step *step, uint64_t end) {
    if (!step->launches || step->launches > MOST_LAUNCHES || step->has_input || step->read_bytes > LARGEST_RESULT_BYTES)
        return;
    /* On a busy machine most steps take long, so a few short ones speak for the rest. */
    const struct fy_stack *site = step->read ? step->read : step->wait;
    uint64_t *short_steps = fy_table_ensure(&check->table, (uintptr_t)site, sizeof *short_steps, FY_DOCTOR_MOST_SITES);
    bool is_short = end - step->start <= FY_DOCTOR_SHORT_STEP_NANOSECONDS;
    if (!short_steps || ((*short_steps += is_short) < LEAST_SHORT_STEPS && !is_short))
        return;
    /* The least that a wait costs is the time of a read of almost nothing. */
    double latency = fy_transfer_seconds(step->device, FY_PAGEABLE, FY_TO_HOST, 1);
    double waited = fy_seconds_of(step->waited);
    FY_FOUND(check, .stack = site, .bytes = step->read_bytes,
             .what = step->read ? "a small result is fetched in each step" : "a wait in each step",
             .seconds = latency < waited ? latency : waited, .is_suspected = true);
}

static void note_wait(struct fy_check *check, const struct fy_call *call) {
    struct step *step = step_of(check, call);
    step->wait = step->wait ? step->wait : fy_stack_of(check->process, call->stack);
    step->waited += call->duration;
}

static bool is_of_this_step(struct fy_check *check, const struct fy_call *call, uint64_t handle) {
    const struct fy_event *event = fy_table_get(&check->process->objects[FY_EVENT], handle);
    return event && event->command >= step_of(check, call)->first_command;
}

static void on_record(struct fy_check *check, const struct fy_record *record) {
    if (record->kind == FY_RECORD_MEMORY && record->memory.host)
        step_of(check, &record->call)->has_input = true;
    if (record->kind == FY_RECORD_HANDLE && record->handle.action == FY_SEE_COMPLETE &&
        is_of_this_step(check, &record->call, record->handle.handle))
        note_wait(check, &record->call);
    if (record->kind != FY_RECORD_WAIT)
        return;
    /* A wait for an earlier step leaves the device with work to do. */
    bool is_for_this_step = record->wait.queue;
    for (size_t i = 0; i < record->wait.wait_count && i < FY_MOST_WAITS; i++)
        is_for_this_step |= is_of_this_step(check, &record->call, record->wait.waits[i]);
    if (is_for_this_step)
        note_wait(check, &record->call);
    else
        step_of(check, &record->call)->is_overlapped = true;
}

/* A word that is written to the object that the last step read is a flag or a counter being reset, and no input. */
static bool is_reset(const struct step *step, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    return command->operation == FY_OP_WRITE && record->bytes <= sizeof(uint64_t) && step->read &&
           record->place.memory == step->read_memory;
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    struct step *step = step_of(check, &record->call);
    if (command->operation == FY_OP_KERNEL) {
        if (step->wait)
            end_step(check, step, record->call.start);
        if (step->wait || step->is_overlapped || !step->launches)
            *step = (struct step){.start = record->call.start,
                                  .first_command = check->process->commands,
                                  .device = command->queue->device};
        step->launches++;
    } else if (command->operation == FY_OP_READ ||
               (command->operation == FY_OP_MAP && record->map_flags == CL_MAP_READ)) {
        step->read = step->read ? step->read : command->stack;
        step->read_bytes += record->bytes;
        step->read_memory = record->place.memory;
    } else if (command->operation == FY_OP_WRITE || command->operation == FY_OP_MAP ||
               command->operation == FY_OP_HOST_CODE) {
        step->has_input |= !is_reset(step, command);
    }
    if (record->flags & FY_BLOCKS)
        note_wait(check, &record->call);
}

const struct fy_rule fy_rule_sync_per_step = {
    .id = "sync-per-step",
    .severity = FY_WASTE,
    .summary = "The host waits for the device in every short step, so the device idles while each next step is sent.",
    .fix_opencl = "Enqueue many steps for each wait. Look at a counter or a residual every hundredth step, or read it "
                  "without blocking and use it some steps later.",
    .fix_clferry = "Use a ferry_snapshot, which fetches a result while the steps go on.",
    .least_count_a_site = FY_DOCTOR_LEAST_STEPS,
    .state_bytes = FY_REPLAY_THREADS * sizeof(struct step),
    .on_record = on_record,
    .on_command = on_command,
};
