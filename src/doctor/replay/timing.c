#include "doctor/replay/costs.h"
#include "doctor/replay/replay.h"

#include <math.h>
#include <stdlib.h>

/* Of all kernels with one name. */
struct kernel_times {
    uint64_t launches, timed_launches, timed_nanoseconds;
    uint64_t process; /* the latest that has launched one */
};

/* A command whose times record is yet to come. */
struct timed {
    uint64_t process, number, call_duration;
    struct fy_interval interval; /* with the call's start */
    struct kernel_times *kernel;
    bool may_have_waited; /* a call that should not block, but may have */
};

/* Time of a clFinish or clWaitForEvents that is yet to be explained by what the device did. */
struct host_wait {
    uint64_t process, start, end, unexplained;
    enum fy_activity activity;
};

/* When a command ran. One thread may log that before another has logged its wait. */
struct execution {
    uint64_t process, start, end;
    enum fy_activity activity;
};

struct fy_timing {
    const struct fy_interval_sink *sink;
    struct fy_table kernels;
    struct fy_table timed_by_number;
    struct timed timed[FY_REPLAY_TIMED_COMMANDS];
    struct host_wait waits[FY_REPLAY_WAITS];
    struct execution runs[FY_REPLAY_EXECUTIONS];
    uint64_t timed_count, wait_count, run_count;
    uint64_t untimed[FY_ACTIVITIES]; /* commands since the last wait */
};

struct fy_timing *fy_timing_create(const struct fy_interval_sink *sink) {
    struct fy_timing *timing = fy_allocate(sizeof *timing);
    timing->sink = sink;
    return timing;
}

static void reassign(struct fy_process *process, enum fy_activity from, enum fy_activity to, uint64_t nanoseconds) {
    process->diagnosis->seconds[from] -= fy_seconds_of(nanoseconds);
    process->diagnosis->seconds[to] += fy_seconds_of(nanoseconds);
}

static void add_to_timeline(const struct fy_process *process, struct fy_interval interval) {
    const struct fy_interval_sink *sink = process->timing->sink;
    interval.process = process->diagnosis->processes;
    interval.process_name = process->name;
    sink->take(sink->user, &interval);
}

void fy_time_call(struct fy_process *process, const struct fy_call *call, enum fy_activity activity, const char *name,
                  uint64_t bytes) {
    fy_round_note_call(process, call);
    fy_waits_note_call(process, call, activity);
    process->diagnosis->seconds[activity] += fy_seconds_of(call->duration);
    if (process->timing->sink && call->duration)
        add_to_timeline(process, (struct fy_interval){.lane = call->thread,
                                                      .start = call->start,
                                                      .duration = call->duration,
                                                      .bytes = bytes,
                                                      .name = name,
                                                      .activity = activity});
}

const char *fy_command_name(uint64_t type) {
    static const char *const names[] = {"clEnqueueNDRangeKernel",
                                        "clEnqueueTask",
                                        "clEnqueueNativeKernel",
                                        "clEnqueueReadBuffer",
                                        "clEnqueueWriteBuffer",
                                        "clEnqueueCopyBuffer",
                                        "clEnqueueReadImage",
                                        "clEnqueueWriteImage",
                                        "clEnqueueCopyImage",
                                        "clEnqueueCopyImageToBuffer",
                                        "clEnqueueCopyBufferToImage",
                                        "clEnqueueMapBuffer",
                                        "clEnqueueMapImage",
                                        "clEnqueueUnmapMemObject",
                                        "clEnqueueMarker",
                                        "clEnqueueAcquireGLObjects",
                                        "clEnqueueReleaseGLObjects",
                                        "clEnqueueReadBufferRect",
                                        "clEnqueueWriteBufferRect",
                                        "clEnqueueCopyBufferRect",
                                        "user event",
                                        "clEnqueueBarrier",
                                        "clEnqueueMigrateMemObjects",
                                        "clEnqueueFillBuffer",
                                        "clEnqueueFillImage",
                                        "clEnqueueSVMFree",
                                        "clEnqueueSVMMemcpy",
                                        "clEnqueueSVMMemFill",
                                        "clEnqueueSVMMap",
                                        "clEnqueueSVMUnmap",
                                        "clEnqueueSVMMigrateMem"};
    return type - CL_COMMAND_NDRANGE_KERNEL < FY_COUNT(names) ? names[type - CL_COMMAND_NDRANGE_KERNEL] : "a command";
}

static bool uses_new_memory(const struct fy_command *command) {
    FOR_EACH_ACCESS (command, access)
        if (!access->memory->root->has_been_used)
            return true;
    return false;
}

/* Its share of the time of a first use. One whose initial contents are still to be uploaded takes most. */
static double weight_of(const struct fy_memory *root) {
    return root->has_been_used ? 0 : root->flags & CL_MEM_COPY_HOST_PTR ? 8 : 1;
}

static void charge_new_memory(const struct fy_command *command, double seconds) {
    double weights = 0;
    FOR_EACH_ACCESS (command, access)
        weights += weight_of(access->memory->root);
    FOR_EACH_ACCESS (command, access)
        access->memory->root->cost += weights > 0 ? seconds * weight_of(access->memory->root) / weights : 0;
}

static void await_times(struct fy_process *process, const struct fy_command *command, struct kernel_times *kernel,
                        enum fy_activity activity, bool may_have_waited) {
    struct fy_timing *timing = process->timing;
    const struct fy_command_record *record = command->record;
    struct timed *timed = &timing->timed[timing->timed_count++ % FY_REPLAY_TIMED_COMMANDS];
    if (fy_table_get(&timing->timed_by_number, timed->number) == timed)
        fy_table_remove(&timing->timed_by_number, timed->number);
    const struct fy_device_facts *device = command->queue->device;
    *timed = (struct timed){process->diagnosis->processes,
                            process->commands,
                            record->call.duration,
                            {.lane = command->queue->number,
                             .start = record->call.start,
                             .bytes = record->bytes,
                             .is_on_device = true,
                             .name = kernel ? command->kernel->name
                                            : fy_command_name(record->type) +
                                                  (fy_command_name(record->type)[0] == 'c' ? strlen("clEnqueue") : 0),
                             .device_name = device ? device->name : "",
                             .activity = activity},
                            kernel,
                            may_have_waited};
    fy_table_put(&timing->timed_by_number, timed->number, timed);
}

/* Whether it may have had to wait for other commands. Another thread's wait may be logged during this call. */
static bool is_behind_work(const struct fy_command *command) {
    return command->queue->is_busy || command->record->wait_count ||
           command->record->call.start < command->queue->idle_since;
}

/* How much of the call passed before its command began. Without times, that is what its bytes do not explain. */
static uint64_t time_waited(const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    if (!(record->flags & FY_BLOCKS))
        return 0;
    double usual = fy_transfer_seconds(command->queue->device, FY_PAGEABLE, fy_direction_of(command), record->bytes);
    uint64_t duration = record->call.duration;
    uint64_t own =
        usual > 0 && usual < fy_seconds_of(duration) ? fy_min64((uint64_t)(usual * 1e9), duration) : duration;
    if (!(record->flags & FY_IS_TIMED))
        return duration - own;
    /* PoCL's blocking calls also wait for what other threads enqueue after them. */
    uint64_t most_own = 2 * fy_max64(own, record->device_duration);
    return duration - fy_min64(duration - fy_min64(record->delay, duration), most_own);
}

static void estimate_transfer(struct fy_command *command, uint64_t waited) {
    const struct fy_command_record *record = command->record;
    const struct fy_device_facts *device = command->queue->device;
    enum fy_direction direction = fy_direction_of(command);
    /* Behind other work, a call without times cannot tell its own part. The first use of a buffer allocates it. */
    bool is_clear = record->flags & FY_BLOCKS && (record->flags & FY_IS_TIMED || !is_behind_work(command)) &&
                    !uses_new_memory(command);
    command->seconds =
        is_clear ? fy_seconds_of(record->call.duration - waited)
                 : fy_transfer_seconds(device, command->is_pinned ? FY_PINNED : FY_PAGEABLE, direction, record->bytes);
    /* Memory of the device's own is allocated before the command starts. */
    if (!is_clear && !fy_device_is(device, FY_ZERO_COPY))
        command->seconds =
            fmax(command->seconds, fy_seconds_of(fy_min64(record->device_duration, record->call.duration - waited)));
}

static double expected_seconds(const struct fy_command *command, const struct kernel_times *kernel) {
    const struct fy_device_facts *device = command->queue->device;
    if (kernel)
        return kernel->timed_launches ? fy_seconds_of(kernel->timed_nanoseconds) / (double)kernel->timed_launches : 0;
    if (fy_is_transfer(command))
        return command->seconds +
               (uses_new_memory(command) ? fy_allocation_seconds(device, false, command->accesses->memory->bytes) : 0);
    return command->operation == FY_OP_COPY || command->operation == FY_OP_FILL
               ? fy_transfer_seconds(device, FY_ON_DEVICE, FY_TO_DEVICE, command->record->bytes)
               : 0;
}

void fy_time_command(struct fy_process *process, struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    enum fy_activity activity = command->operation == FY_OP_KERNEL  ? FY_IN_KERNELS
                                : command->operation < FY_OP_MARKER ? FY_MOVING
                                                                    : FY_ELSEWHERE;
    bool allocates = activity == FY_IN_KERNELS && record->call.duration > FY_DOCTOR_SLOW_LAUNCH_NANOSECONDS &&
                     uses_new_memory(command);
    bool may_wait = activity == FY_MOVING && is_behind_work(command);
    uint64_t waited = may_wait ? time_waited(command) : 0;
    struct fy_call own = record->call;
    own.duration = waited;
    fy_time_call(process, &own, FY_WAITING, fy_command_name(record->type), 0);
    own.start += waited;
    own.duration = record->call.duration - waited;
    fy_time_call(process, &own, allocates ? FY_ALLOCATING : activity, fy_command_name(record->type), record->bytes);

    if (fy_is_transfer(command))
        estimate_transfer(command, waited);
    struct kernel_times *kernel =
        command->kernel
            ? fy_table_ensure(&process->timing->kernels, (uintptr_t)command->kernel->name, sizeof *kernel, SIZE_MAX)
            : NULL;
    bool is_first_launch = kernel && kernel->process != process->diagnosis->processes;
    fy_waits_note_command(process, command, is_first_launch ? 0 : expected_seconds(command, kernel));
    fy_forecast_command(process, command, may_wait);
    fy_round_note_command(process, command, activity, is_first_launch);
    if (kernel) {
        kernel->launches++;
        kernel->process = process->diagnosis->processes;
    }
    /* A first launch may be slow for compiling, which reusing a buffer would not save. */
    if (allocates ? !is_first_launch : fy_is_transfer(command) && record->flags & FY_BLOCKS)
        charge_new_memory(command, fy_at_least_zero(fy_seconds_of(own.duration) - command->seconds));
    if (record->flags & FY_IS_TIMED) {
        await_times(process, command, kernel, activity, may_wait && !(record->flags & FY_BLOCKS));
    } else if (activity != FY_ELSEWHERE) {
        process->diagnosis->caveats.was_sampled = true;
        process->timing->untimed[activity] += !(record->flags & FY_BLOCKS);
    }
}

/* The part of a wait during which a command ran counts as that command's activity. */
static void explain(struct fy_process *process, struct host_wait *wait, const struct execution *run) {
    uint64_t from = fy_max64(wait->start, run->start);
    uint64_t to = fy_min64(wait->end, run->end);
    if (wait->process != run->process || to <= from)
        return;
    uint64_t explained = fy_min64(to - from, wait->unexplained);
    wait->unexplained -= explained;
    reassign(process, wait->activity, run->activity, explained);
}

void fy_time_wait(struct fy_process *process, const struct fy_wait_record *record) {
    struct fy_timing *timing = process->timing;
    const struct fy_call *call = &record->call;
    if (!call->duration)
        return;
    /* What no timed command explains is put down to the untimed ones. */
    uint64_t *untimed = timing->untimed;
    enum fy_activity activity = untimed[FY_MOVING] > untimed[FY_IN_KERNELS] ? FY_MOVING
                                : untimed[FY_IN_KERNELS]                    ? FY_IN_KERNELS
                                                                            : FY_WAITING;
    memset(untimed, 0, sizeof timing->untimed);
    fy_time_call(process, call, FY_WAITING, record->queue ? "clFinish" : "clWaitForEvents", 0);
    reassign(process, FY_WAITING, activity, call->duration);
    struct host_wait *wait = &timing->waits[timing->wait_count++ % FY_REPLAY_WAITS];
    *wait = (struct host_wait){process->diagnosis->processes, call->start, call->start + call->duration, call->duration,
                               activity};
    for (const struct execution *run = timing->runs; run < timing->runs + FY_REPLAY_EXECUTIONS; run++)
        explain(process, wait, run);
}

void fy_time_on_device(struct fy_process *process, const struct fy_times_record *times) {
    struct fy_timing *timing = process->timing;
    const struct timed *timed = fy_table_get(&timing->timed_by_number, times->command);
    fy_table_remove(&timing->timed_by_number, times->command);
    if (!timed || timed->process != process->diagnosis->processes)
        return;
    struct fy_interval interval = timed->interval;
    interval.start += times->delay;
    interval.duration = times->duration;
    if (timing->sink)
        add_to_timeline(process, interval);
    fy_round_note_execution(process, times->command, &interval);
    if (timed->kernel) {
        timed->kernel->timed_launches++;
        timed->kernel->timed_nanoseconds += times->duration;
    }
    if (timed->may_have_waited)
        reassign(process, FY_MOVING, FY_WAITING, fy_min64(times->delay, timed->call_duration));
    struct execution *run = &timing->runs[timing->run_count++ % FY_REPLAY_EXECUTIONS];
    *run = (struct execution){timed->process, interval.start, interval.start + interval.duration, interval.activity};
    for (struct host_wait *wait = timing->waits; wait < timing->waits + FY_REPLAY_WAITS; wait++)
        explain(process, wait, run);
}

void fy_timing_finish(struct fy_timing *timing, struct fy_diagnosis *diagnosis) {
    FOR_EACH_SLOT (&timing->kernels, slot) {
        const struct kernel_times *name = slot->value;
        if (name->timed_launches)
            diagnosis->device_kernel_seconds +=
                fy_seconds_of(name->timed_nanoseconds) * (double)name->launches / (double)name->timed_launches;
    }
    double in_calls = 0;
    for (int activity = 0; activity < FY_ELSEWHERE; activity++)
        in_calls += diagnosis->seconds[activity] = fy_at_least_zero(diagnosis->seconds[activity]);
    diagnosis->seconds[FY_ELSEWHERE] =
        fy_at_least_zero(fy_seconds_of(diagnosis->run.wall) - diagnosis->hashing_seconds - in_calls);
    diagnosis->total_seconds = in_calls + diagnosis->seconds[FY_ELSEWHERE];

    fy_table_clear(&timing->kernels, free);
    fy_table_clear(&timing->timed_by_number, NULL);
    free(timing);
}
