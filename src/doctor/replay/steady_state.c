/* Sums the time of the steady state. A process's calls are cut into rounds, each of which ends once its first launch
 * has been waited for. Not steady are all before the first launch, what follows the last round, and each round that
 * runs a kernel for the first time: drivers compile and allocate then, and the recorder's build option misses their
 * caches. In a process without kernels, any command makes a round. */
#include "doctor/replay/costs.h"
#include "doctor/replay/replay.h"

/* Fewer launches without a wait are the steps of one job, not a loop. */
enum { LEAST_TAIL_LAUNCHES = 8 };

void fy_round_note_command(struct fy_process *process, const struct fy_command *command, enum fy_activity activity,
                           bool is_first_launch) {
    struct fy_round *round = &process->round;
    bool is_launch = command->operation == FY_OP_KERNEL;
    round->commands++;
    if (is_launch && !round->has_kernels) {
        round->has_kernels = is_first_launch = true;
        round->sum = (struct fy_steady_state){0};
    }
    bool is_first = is_first_launch || process->commands == 1;
    if (is_first || (!round->is_begun && (is_launch || !round->has_kernels)))
        round->awaited = command->stamp;
    round->is_begun |= is_launch || !round->has_kernels;
    round->is_warm_up |= is_first;
    round->tail.commands[activity]++;
    if (is_first)
        round->tail = (struct fy_round_tail){.after = process->commands,
                                             .allocating_before = process->diagnosis->seconds[FY_ALLOCATING]};
}

void fy_round_note_execution(struct fy_process *process, uint64_t command, const struct fy_interval *interval) {
    struct fy_round_tail *tail = &process->round.tail;
    if (command <= tail->after)
        return;
    tail->start = tail->start ? fy_min64(tail->start, interval->start) : interval->start;
    tail->timed[interval->activity]++;
    tail->device_seconds[interval->activity] += fy_seconds_of(interval->duration);
}

/* A loop that never waits is one long round. What follows its first launches is judged by the device's times. */
static void add_tail(struct fy_process *process) {
    struct fy_round *round = &process->round;
    const struct fy_round_tail *tail = &round->tail;
    if (tail->commands[FY_IN_KERNELS] < LEAST_TAIL_LAUNCHES || !tail->timed[FY_IN_KERNELS] || round->end < tail->start)
        return;
    round->sum.rounds += tail->commands[FY_IN_KERNELS];
    round->sum.wall_seconds += fy_seconds_of(round->end - tail->start);
    round->sum.seconds[FY_ALLOCATING] += process->diagnosis->seconds[FY_ALLOCATING] - tail->allocating_before;
    for (int activity = 0; activity < FY_ACTIVITIES; activity++) {
        round->sum.commands += tail->commands[activity];
        if (tail->timed[activity])
            round->sum.seconds[activity] +=
                tail->device_seconds[activity] * (double)tail->commands[activity] / (double)tail->timed[activity];
    }
}

static void end_round(struct fy_process *process) {
    const struct fy_diagnosis *diagnosis = process->diagnosis;
    struct fy_round *round = &process->round;
    if (round->is_warm_up) {
        add_tail(process);
    } else {
        round->sum.rounds++;
        round->sum.commands += round->commands;
        round->sum.wall_seconds += fy_at_least_zero(fy_seconds_of(round->end - round->start) -
                                                    (diagnosis->hashing_seconds - round->hashing_before));
        for (int activity = 0; activity < FY_ELSEWHERE; activity++)
            round->sum.seconds[activity] += diagnosis->seconds[activity] - round->seconds_before[activity];
    }
    memcpy(round->seconds_before, diagnosis->seconds, sizeof round->seconds_before);
    round->hashing_before = diagnosis->hashing_seconds;
    round->start = round->end;
    round->commands = 0;
    round->is_begun = round->is_warm_up = false;
}

static bool is_over(const struct fy_process *process, uint64_t thread) {
    return process->round.is_begun &&
           fy_is_before(process->round.awaited, &process->waited[thread % FY_REPLAY_THREADS]);
}

/* A round ends only here, at the next call, since the device's times follow the wait that they explain. */
void fy_round_note_call(struct fy_process *process, const struct fy_call *call) {
    struct fy_round *round = &process->round;
    if (is_over(process, round->thread))
        end_round(process);
    round->thread = call->thread;
    round->end = fy_max64(round->end, call->start + call->duration);
}

void fy_rounds_end(struct fy_process *process) {
    fy_round_note_call(process, &(struct fy_call){0});
    const struct fy_steady_state *sum = &process->round.sum;
    struct fy_steady_state *all = &process->diagnosis->steady;
    all->rounds += sum->rounds;
    all->commands += sum->commands;
    all->other_commands += process->commands - sum->commands;
    double in_calls = 0;
    for (int activity = 0; activity < FY_ELSEWHERE; activity++) {
        all->seconds[activity] += fy_at_least_zero(sum->seconds[activity]);
        in_calls += fy_at_least_zero(sum->seconds[activity]);
    }
    all->seconds[FY_ELSEWHERE] += fy_at_least_zero(sum->wall_seconds - in_calls);
    all->wall_seconds += sum->wall_seconds;
}
