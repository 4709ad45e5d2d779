/* What `clferry run` would save outside a transfer's own call: in waits, and as the program reads its results. */
#include "doctor/replay/costs.h"
#include "doctor/replay/replay.h"

#include <math.h>

/* A transfer that does not block shows its time only in the waits. If those took longer than the measurements explain,
 * all of the batch's commands are taken to be slower alike. If the program hardly waited, it has little to gain. */
void fy_waits_end_batch(struct fy_process *process) {
    const struct fy_batch_times *batch = &process->waits.batch;
    double spent = fmin(batch->in_calls, process->waits.call_end - batch->start); /* threads may wait side by side */
    double gain = batch->gain;
    if (batch->sped_up > 0 && spent > batch->expected && !batch->has_unpriced_work)
        gain += batch->sped_up * (spent / batch->expected - 1);
    process->diagnosis->run_gain_seconds += fmin(gain, fy_at_least_zero(spent));
}

void fy_waits_note_call(struct fy_process *process, const struct fy_call *call, enum fy_activity activity) {
    struct fy_waits *waits = &process->waits;
    struct fy_diagnosis *diagnosis = process->diagnosis;
    double start = fy_seconds_of(call->start);
    double between = start - waits->call_end - (diagnosis->hashing_seconds - waits->hashing_seconds);
    if (between > 0 && waits->pass_seconds > 0) {
        double share = fmin(between / waits->pass_seconds, 1);
        diagnosis->run_host_seconds += share * waits->pass_gain;
        waits->pass_gain *= 1 - share;
        waits->pass_seconds *= 1 - share;
    }
    struct fy_batch_times *batch = &waits->batch;
    if (fy_clock_covers(&process->waited[waits->thread % FY_REPLAY_THREADS], &batch->issued)) {
        fy_waits_end_batch(process);
        *batch = (struct fy_batch_times){.start = start};
    }
    double seconds = fy_seconds_of(call->duration);
    batch->in_calls += seconds;
    batch->expected += activity == FY_WAITING || activity == FY_MOVING ? 0 : seconds;
    waits->thread = call->thread;
    waits->call_end = fmax(waits->call_end, start + seconds);
    waits->hashing_seconds = diagnosis->hashing_seconds;
}

void fy_waits_note_command(struct fy_process *process, const struct fy_command *command, double expected) {
    struct fy_batch_times *batch = &process->waits.batch;
    batch->issued = process->issued;
    batch->expected += expected;
    batch->has_unpriced_work |=
        expected <= 0 && command->operation != FY_OP_MARKER && command->operation != FY_OP_BARRIER;
    process->waits.has_launched |= command->operation == FY_OP_KERNEL;
}

void fy_waits_note_gain(struct fy_process *process, double seconds, double gain) {
    process->waits.batch.sped_up += seconds;
    process->waits.batch.gain += gain;
}

/* A driver's copy can leave a result outside the caches, where the device would have put it into them. The trace does
 * not show the program reading it, so that counts only as far as the program spends time between calls. */
void fy_waits_note_result(struct fy_process *process, const struct fy_device_facts *device, uint64_t bytes) {
    struct fy_waits *waits = &process->waits;
    if (waits->has_launched)
        waits->pass_seconds = waits->pass_gain = 0;
    waits->has_launched = false;
    double seconds = fy_pass_seconds(device, false, bytes);
    waits->pass_seconds += seconds;
    waits->pass_gain += FY_DOCTOR_CACHE_GAIN_SHARE * (seconds - fy_pass_seconds(device, true, bytes));
}
