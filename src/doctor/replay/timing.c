#include "doctor/replay/timing.h"

#include "base/tuning.h"
#include "doctor/costs.h"

#include <stdlib.h>

/* The recorder follows half as many timed commands at once. */
enum { KEPT_COMMANDS = 16384, KEPT_WAITS = 16, KEPT_RUNS = 32 };

/* A launch that takes this long on a new buffer is a lazy driver allocating it. */
enum { SLOW_LAUNCH_NANOSECONDS = 40000 };

struct timed {
    uint64_t process, number, call_duration;
    struct fy_interval interval; /* with the call's start */
    struct fy_kernel_name *kernel;
    bool may_have_waited; /* a call that should not block, but may have */
};

/* Time of a clFinish or clWaitForEvents that is yet to be explained by what the device did. */
struct wait {
    uint64_t process, start, end, unexplained;
    enum fy_activity activity;
};

/* When a command ran. One thread may log that before another has logged its wait. */
struct run {
    uint64_t process, start, end;
    enum fy_activity activity;
};

struct fy_timing {
    const struct fy_interval_sink *sink;
    struct fy_table kernel_names;
    struct fy_table timed_by_number;
    struct timed timed[KEPT_COMMANDS];
    struct wait waits[KEPT_WAITS];
    struct run runs[KEPT_RUNS];
    uint64_t timed_count, wait_count, run_count, large_bytes[FY_DIRECTIONS];
    uint64_t untimed[FY_ACTIVITIES]; /* commands since the last wait */
};

struct fy_timing *fy_timing_create(const struct fy_interval_sink *sink) {
    struct fy_timing *timing = fy_allocate(sizeof *timing);
    timing->sink = sink;
    return timing;
}

struct fy_kernel_name *fy_kernel_name_of(struct fy_process *process, const char *text) {
    const char *interned = fy_intern(process->diagnosis, text);
    struct fy_kernel_name *name = fy_table_get(&process->timing->kernel_names, (uintptr_t)interned);
    if (!name) {
        name = fy_allocate(sizeof *name);
        name->text = interned;
        fy_table_put(&process->timing->kernel_names, (uintptr_t)interned, name);
    }
    return name;
}

static double seconds_of(uint64_t nanoseconds) {
    return (double)nanoseconds * 1e-9;
}

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static void reassign(struct fy_process *process, enum fy_activity from, enum fy_activity to, uint64_t nanoseconds) {
    process->diagnosis->seconds[from] -= seconds_of(nanoseconds);
    process->diagnosis->seconds[to] += seconds_of(nanoseconds);
}

static void show(const struct fy_process *process, struct fy_interval interval) {
    const struct fy_interval_sink *sink = process->timing->sink;
    interval.process = process->diagnosis->processes;
    interval.process_name = process->name;
    sink->take(sink->user, &interval);
}

void fy_time_call(struct fy_process *process, const struct fy_call *call, enum fy_activity activity, const char *name,
                  uint64_t bytes) {
    process->diagnosis->seconds[activity] += seconds_of(call->duration);
    if (process->timing->sink && call->duration)
        show(process, (struct fy_interval){.lane = call->thread,
                                           .start = call->start,
                                           .duration = call->duration,
                                           .bytes = bytes,
                                           .name = name,
                                           .activity = activity});
}

static const char *name_of(uint64_t type) {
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
    for (size_t i = 0; i < command->access_count; i++)
        if (!command->accesses[i].memory->root->has_been_used)
            return true;
    return false;
}

/* Contents that are still to be uploaded take most of the time. */
static double weight_of(const struct fy_memory *root) {
    return root->has_been_used ? 0 : root->flags & CL_MEM_COPY_HOST_PTR ? 8 : 1;
}

static void charge_new_memory(const struct fy_command *command, double seconds) {
    double weights = 0;
    for (size_t i = 0; i < command->access_count; i++)
        weights += weight_of(command->accesses[i].memory->root);
    for (size_t i = 0; weights > 0 && i < command->access_count; i++)
        command->accesses[i].memory->root->cost += seconds * weight_of(command->accesses[i].memory->root) / weights;
}

static void await_times(struct fy_process *process, const struct fy_command *command, enum fy_activity activity,
                        bool may_have_waited) {
    struct fy_timing *timing = process->timing;
    const struct fy_command_record *record = command->record;
    struct timed *timed = &timing->timed[timing->timed_count++ % KEPT_COMMANDS];
    if (fy_table_get(&timing->timed_by_number, timed->number) == timed)
        fy_table_remove(&timing->timed_by_number, timed->number);
    struct fy_kernel_name *kernel = command->kernel ? command->kernel->name : NULL;
    const struct fy_device_facts *device = command->queue->device;
    *timed = (struct timed){
        process->diagnosis->processes,
        process->commands,
        record->call.duration,
        {.lane = command->queue->number,
         .start = record->call.start,
         .bytes = record->bytes,
         .is_on_device = true,
         .name = kernel ? kernel->text
                        : name_of(record->type) + (name_of(record->type)[0] == 'c' ? strlen("clEnqueue") : 0),
         .device_name = device ? device->name : "",
         .activity = activity},
        kernel,
        may_have_waited};
    fy_table_put(&timing->timed_by_number, timed->number, timed);
}

/* Another thread's wait may have been logged while this call was under way. */
static bool is_behind_work(const struct fy_command *command) {
    return command->queue->is_busy || command->record->wait_count ||
           command->record->call.start < command->queue->idle_since;
}

/* How much of the call passed before its command began. Without times, that is what its bytes do not explain. */
static uint64_t time_waited(const struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    if (!(record->marks & FY_BLOCKS))
        return 0;
    double usual = fy_moving_seconds(command->queue->device, FY_PAGEABLE, fy_direction_of(command), record->bytes);
    uint64_t duration = record->call.duration;
    uint64_t own = usual > 0 && usual < seconds_of(duration) ? least((uint64_t)(usual * 1e9), duration) : duration;
    if (!(record->marks & FY_IS_TIMED))
        return duration - own;
    /* PoCL's blocking calls also wait for what other threads enqueue after them. */
    uint64_t most_own = 2 * (own > record->device_duration ? own : record->device_duration);
    return duration - least(duration - least(record->delay, duration), most_own);
}

static void estimate_transfer(struct fy_process *process, struct fy_command *command, uint64_t waited) {
    const struct fy_command_record *record = command->record;
    const struct fy_device_facts *device = command->queue->device;
    enum fy_direction direction = fy_direction_of(command);
    /* Behind other work, a call without times cannot tell its own part. The first use of a buffer allocates it. */
    bool is_clear = record->marks & FY_BLOCKS && (record->marks & FY_IS_TIMED || !is_behind_work(command)) &&
                    !uses_new_memory(command);
    command->seconds =
        is_clear ? seconds_of(record->call.duration - waited)
                 : fy_moving_seconds(device, command->is_pinned ? FY_PINNED : FY_PAGEABLE, direction, record->bytes);

    double usual = fy_moving_seconds(device, FY_PAGEABLE, direction, record->bytes);
    double ferried = fy_moving_seconds(device, FY_FERRIED, direction, record->bytes);
    if (record->bytes < FY_SMALLEST_GAIN_BYTES || command->is_pinned || record->type == CL_COMMAND_SVM_MEMCPY)
        return;
    process->timing->large_bytes[direction] += record->bytes;
    if (fy_is_warm(process->timing->large_bytes, direction) && ferried < usual)
        process->diagnosis->run_gain_seconds += command->seconds * (1 - ferried / usual);
}

void fy_time_command(struct fy_process *process, struct fy_command *command) {
    const struct fy_command_record *record = command->record;
    enum fy_activity activity = command->operation == FY_OP_KERNEL  ? FY_IN_KERNELS
                                : command->operation < FY_OP_MARKER ? FY_MOVING
                                                                    : FY_ELSEWHERE;
    bool allocates =
        activity == FY_IN_KERNELS && record->call.duration > SLOW_LAUNCH_NANOSECONDS && uses_new_memory(command);
    bool may_wait = activity == FY_MOVING && is_behind_work(command);
    uint64_t waited = may_wait ? time_waited(command) : 0;
    struct fy_call own = record->call;
    own.duration = waited;
    fy_time_call(process, &own, FY_WAITING, name_of(record->type), 0);
    own.start += waited;
    own.duration = record->call.duration - waited;
    fy_time_call(process, &own, allocates ? FY_ALLOCATING : activity, name_of(record->type), record->bytes);

    if (fy_is_transfer(command))
        estimate_transfer(process, command, waited);
    if (allocates || (fy_is_transfer(command) && record->marks & FY_BLOCKS))
        charge_new_memory(command, fy_at_least_zero(seconds_of(own.duration) - command->seconds));
    if (command->kernel)
        command->kernel->name->launches++;
    if (record->marks & FY_IS_TIMED) {
        await_times(process, command, activity, may_wait && !(record->marks & FY_BLOCKS));
    } else if (activity != FY_ELSEWHERE) {
        process->diagnosis->caveats.was_sampled = true;
        process->timing->untimed[activity] += !(record->marks & FY_BLOCKS);
    }
}

static void explain(struct fy_process *process, struct wait *wait, const struct run *run) {
    uint64_t from = wait->start > run->start ? wait->start : run->start;
    uint64_t to = least(wait->end, run->end);
    if (wait->process != run->process || to <= from)
        return;
    uint64_t explained = least(to - from, wait->unexplained);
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
    struct wait *wait = &timing->waits[timing->wait_count++ % KEPT_WAITS];
    *wait = (struct wait){process->diagnosis->processes, call->start, call->start + call->duration, call->duration,
                          activity};
    for (const struct run *run = timing->runs; run < timing->runs + KEPT_RUNS; run++)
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
        show(process, interval);
    if (timed->kernel) {
        timed->kernel->timed_launches++;
        timed->kernel->timed_nanoseconds += times->duration;
    }
    if (timed->may_have_waited)
        reassign(process, FY_MOVING, FY_WAITING, least(times->delay, timed->call_duration));
    struct run *run = &timing->runs[timing->run_count++ % KEPT_RUNS];
    *run = (struct run){timed->process, interval.start, interval.start + interval.duration, interval.activity};
    for (struct wait *wait = timing->waits; wait < timing->waits + KEPT_WAITS; wait++)
        explain(process, wait, run);
}

void fy_timing_finish(struct fy_timing *timing, struct fy_diagnosis *diagnosis) {
    FOR_EACH_SLOT (&timing->kernel_names, slot) {
        const struct fy_kernel_name *name = slot->value;
        if (name && name->timed_launches)
            diagnosis->device_kernel_seconds +=
                seconds_of(name->timed_nanoseconds) * (double)name->launches / (double)name->timed_launches;
    }
    double in_calls = 0;
    for (int activity = 0; activity < FY_ELSEWHERE; activity++)
        in_calls += diagnosis->seconds[activity] = fy_at_least_zero(diagnosis->seconds[activity]);
    diagnosis->seconds[FY_ELSEWHERE] =
        fy_at_least_zero(seconds_of(diagnosis->run.wall) - diagnosis->hashing_seconds - in_calls);
    diagnosis->total_seconds = in_calls + diagnosis->seconds[FY_ELSEWHERE];

    fy_table_clear(&timing->kernel_names, free);
    fy_table_clear(&timing->timed_by_number, NULL);
    free(timing);
}
