/* Sends each record to the code that replays its kind. */
#include "doctor/replay/replay.h"

#include "driver/workarounds.h"

/* For a device without a record of them: what its driver is known by name to allow, without limits. */
static struct fy_run_facts_record assume_run_facts(const char *platform) {
    struct fy_workarounds habits = fy_workarounds_for(platform);
    return (struct fy_run_facts_record){.pin_limit_bytes = habits.pins_at_creation ? UINT64_MAX : 0,
                                        .cache_limit_bytes = UINT64_MAX,
                                        .can_watch = true,
                                        .page_bytes = 4 * KiB};
}

static void add_device(struct fy_process *process, const struct fy_record *record) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    process->latest_device = NULL;
    if (!record->device.device || diagnosis->device_count == FY_REPLAY_MOST_DEVICES)
        return;
    struct fy_device_facts *device = process->latest_device = fy_allocate(sizeof *device);
    *device = (struct fy_device_facts){
        fy_intern(diagnosis, record->text),        record->device.sharing,        record->device.use_alignment, NULL, 0,
        assume_run_facts(fy_text_part(record, 1)), record->device.lacks_opencl_12};
    diagnosis->devices = fy_grow(diagnosis->devices, diagnosis->device_count, sizeof(struct fy_device_facts *));
    diagnosis->devices[diagnosis->device_count++] = device;
    fy_table_put(&process->devices, record->device.device, device);
}

static void add_costs(struct fy_device_facts *device, const struct fy_costs_record *costs) {
    if (!device || device->cost_count == FY_REPLAY_MOST_COST_ROWS ||
        costs->bytes <= (device->cost_count ? device->costs[device->cost_count - 1].bytes : 0))
        return;
    device->costs = fy_grow(device->costs, device->cost_count, sizeof *costs);
    device->costs[device->cost_count++] = *costs;
}

static struct fy_memory *replay_call(struct fy_process *process, const struct fy_record *record) {
    const struct fy_call *call = &record->call;
    /* A wait without a duration continues the previous record's list of events. */
    process->diagnosis->calls += record->kind != FY_RECORD_WAIT || call->duration;
    if (record->kind == FY_RECORD_COMMAND || record->kind == FY_RECORD_WAIT)
        process->blocked[call->thread % FY_REPLAY_THREADS].thread = 0;
    switch (record->kind) {
    case FY_RECORD_ARGUMENT:
        fy_replay_argument(process, &record->argument);
        break;
    case FY_RECORD_HANDLE:
        if (record->handle.type == FY_EVENT)
            fy_replay_event(process, &record->handle);
        fy_replay_handle(process, &record->handle);
        break;
    case FY_RECORD_WAIT:
        fy_time_wait(process, &record->wait); /* first, so that it counts in the round that it ends */
        fy_replay_wait(process, &record->wait);
        break;
    case FY_RECORD_MEMORY:
        fy_time_call(process, call, FY_ALLOCATING, fy_creator_name(record->memory.form), record->memory.bytes);
        return fy_replay_memory(process, &record->memory);
    case FY_RECORD_CONTEXT:
        fy_time_call(process, call, FY_ELSEWHERE, "clCreateContext", 0);
        fy_object_add(process, FY_CONTEXT, record->context.context, call->stack, sizeof(struct fy_object));
        break;
    case FY_RECORD_QUEUE:
        fy_time_call(process, call, FY_ELSEWHERE, "clCreateCommandQueue", 0);
        fy_replay_queue(process, &record->queue);
        break;
    case FY_RECORD_KERNEL:
        fy_time_call(process, call, FY_COMPILING, "clCreateKernel", 0);
        fy_replay_kernel(process, record);
        break;
    case FY_RECORD_PROGRAM:
        fy_time_call(process, call, FY_COMPILING, "clCreateProgram", 0);
        fy_replay_program(process, &record->program);
        break;
    case FY_RECORD_BUILD:
        fy_time_call(process, call, FY_COMPILING, "clBuildProgram", 0);
        break;
    default:
        break;
    }
    return NULL;
}

struct fy_memory *fy_replay(struct fy_process *process, const struct fy_record *record) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    switch (record->kind) {
    case FY_RECORD_RUN:
        diagnosis->run = record->run;
        diagnosis->command = fy_intern(diagnosis, record->text);
        break;
    case FY_RECORD_PROCESS:
        diagnosis->processes++;
        process->pid = record->process.pid;
        process->flags = record->process.flags;
        process->has_unseen_objects = process->flags & FY_JOINED_LATE;
        process->name = fy_intern(diagnosis, record->text);
        break;
    case FY_RECORD_LOSS:
        if (!diagnosis->caveats.lost_records || record->loss.time < diagnosis->loss.time)
            diagnosis->loss = record->loss;
        diagnosis->caveats.lost_records = process->is_cut = true;
        break;
    case FY_RECORD_EXTENSION:
        diagnosis->caveats.has_unseen_commands = process->misses_commands = true;
        break;
    case FY_RECORD_DEVICE:
        add_device(process, record);
        break;
    case FY_RECORD_COSTS:
        add_costs(process->latest_device, &record->costs);
        break;
    case FY_RECORD_RUN_FACTS:
        if (process->latest_device)
            process->latest_device->run = record->run_facts;
        break;
    case FY_RECORD_PAGE_FAULTS:
        fy_forecast_faults(process, &record->page_faults);
        break;
    case FY_RECORD_ARRAY_END:
        fy_forecast_array_end(process, &record->array_end);
        break;
    case FY_RECORD_FRAME:
        fy_stack_add_frame(process, record);
        break;
    case FY_RECORD_TIMES:
        fy_time_on_device(process, &record->times);
        break;
    case FY_RECORD_HOST_CHANGE:
        if (record->host_change.how == FY_HOST_FREED)
            fy_host_note_free(process, record->host_change.host, record->host_change.bytes);
        break;
    case FY_RECORD_HASHING:
        diagnosis->hashing_seconds += fy_seconds_of(record->numbers[0]);
        diagnosis->hashed_bytes += record->numbers[1];
        break;
    case FY_RECORD_BLOCKING:
        process->blocked[record->call.thread % FY_REPLAY_THREADS] = record->call;
        break;
    case FY_RECORD_UNFINISHED:
        fy_replay_unfinished(process, record);
        break;
    case FY_RECORD_FREEING:
        fy_time_call(process, &record->call, FY_ALLOCATING, "clReleaseMemObject", 0);
        if (process->latest_ended)
            process->latest_ended->latest_cost += fy_seconds_of(record->call.duration);
        process->latest_ended = NULL;
        fy_forecast_release(process, &record->call);
        break;
    default:
        return record->kind >= FY_FIRST_CALL_RECORD ? replay_call(process, record) : NULL;
    }
    return NULL;
}

void fy_replay_exit(struct fy_process *process, bool is_whole) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    fy_rounds_end(process);
    process->is_exiting = true;
    process->is_cut |= !is_whole || diagnosis->run.signal;
    if (!is_whole || !diagnosis->run.signal || diagnosis->caveats.lost_records)
        return;
    for (struct fy_call *call = process->blocked; call < process->blocked + FY_REPLAY_THREADS; call++)
        if (call->thread && call->start < diagnosis->run.wall) {
            call->duration = diagnosis->run.wall - call->start;
            diagnosis->caveats.ended_in_a_wait = true;
            fy_time_call(process, call, FY_WAITING, "a call that never returned", 0);
        }
}

void fy_process_reset(struct fy_process *process) {
    fy_forecast_end(process);
    fy_table_clear(&process->devices, NULL);
    fy_table_clear(&process->stacks, NULL);
    *process = (struct fy_process){.diagnosis = process->diagnosis, .timing = process->timing, .name = ""};
}
