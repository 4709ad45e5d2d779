/* Reads a trace once, from start to end. */
#include "doctor/replay/timing.h"
#include "doctor/rules.h"
#include "trace/file.h"

#include <search.h>
#include <stdlib.h>

enum { MOST_DEVICES = 1 << 16, MOST_COST_ROWS = 64 };

static void keep_node(void *memory) {
    (void)memory;
}

static void time_unfinished_calls(struct fy_process *process) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    for (struct fy_call *call = process->blocked; call < process->blocked + FY_KEPT_THREADS; call++)
        if (call->thread && call->start < diagnosis->run.wall) {
            call->duration = diagnosis->run.wall - call->start;
            diagnosis->caveats.ended_in_a_wait = true;
            fy_time_call(process, call, FY_WAITING, "a call that never returned", 0);
        }
}

static void end_process(struct fy_process *process, bool is_whole) {
    process->is_cut |= !is_whole || process->diagnosis->run.signal;
    if (is_whole && process->diagnosis->run.signal && !process->diagnosis->caveats.lost_records)
        time_unfinished_calls(process);
    FY_RUN_HOOKS(process, on_exit);
    process->is_exiting = true;
    tdestroy(process->svms, keep_node);
    process->svms = NULL;
    fy_things_end(process);
    fy_table_clear(&process->devices, NULL);
    fy_table_clear(&process->stacks, NULL);
    for (size_t rule = 0; rule < FY_RULES; rule++)
        free(process->notes[rule]);
    *process = (struct fy_process){
        .diagnosis = process->diagnosis, .ledger = process->ledger, .timing = process->timing, .name = ""};
}

static void add_device(struct fy_process *process, const struct fy_record *record) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    process->latest_device = NULL;
    if (!record->device.device || diagnosis->device_count == MOST_DEVICES)
        return;
    struct fy_device_facts *device = process->latest_device = fy_allocate(sizeof *device);
    *device = (struct fy_device_facts){fy_intern(diagnosis, record->text), record->device.sharing,
                                       record->device.use_alignment, NULL, 0};
    diagnosis->devices = fy_grow(diagnosis->devices, diagnosis->device_count, sizeof(struct fy_device_facts *));
    diagnosis->devices[diagnosis->device_count++] = device;
    fy_table_put(&process->devices, record->device.device, device);
}

static void add_costs(struct fy_device_facts *device, const struct fy_costs_record *costs) {
    if (!device || device->cost_count == MOST_COST_ROWS ||
        costs->bytes <= (device->cost_count ? device->costs[device->cost_count - 1].bytes : 0))
        return;
    device->costs = fy_grow(device->costs, device->cost_count, sizeof *costs);
    device->costs[device->cost_count++] = *costs;
}

static void replay_call(struct fy_process *process, const struct fy_record *record) {
    static const char *const creators[] = {"clCreateBuffer", "clCreateSubBuffer", "clCreateImage", "clSVMAlloc"};
    const struct fy_call *call = &record->call;
    /* A wait without a time continues a long list of events. */
    process->diagnosis->calls += record->kind != FY_RECORD_WAIT || call->duration;
    if (record->kind == FY_RECORD_COMMAND || record->kind == FY_RECORD_WAIT)
        process->blocked[call->thread % FY_KEPT_THREADS].thread = 0;
    switch (record->kind) {
    case FY_RECORD_COMMAND:
        fy_replay_command(process, &record->command);
        break;
    case FY_RECORD_ARGUMENT:
        fy_replay_argument(process, &record->argument);
        break;
    case FY_RECORD_HANDLE:
        fy_replay_handle(process, &record->handle);
        break;
    case FY_RECORD_WAIT:
        fy_replay_wait(process, &record->wait);
        break;
    case FY_RECORD_MEMORY:
        fy_time_call(process, call, FY_ALLOCATING, creators[record->memory.form % FY_COUNT(creators)],
                     record->memory.bytes);
        fy_replay_memory(process, &record->memory);
        break;
    case FY_RECORD_CONTEXT:
        fy_time_call(process, call, FY_ELSEWHERE, "clCreateContext", 0);
        fy_thing_add(process, FY_CONTEXT, record->context.context, call->stack, sizeof(struct fy_thing));
        break;
    case FY_RECORD_QUEUE:
        fy_time_call(process, call, FY_ELSEWHERE, "clCreateCommandQueue", 0);
        fy_replay_queue(process, &record->queue);
        break;
    case FY_RECORD_KERNEL:
        fy_time_call(process, call, FY_COMPILING, "clCreateKernel", 0);
        fy_replay_kernel(process, record);
        break;
    case FY_RECORD_BUILD:
        fy_time_call(process, call, FY_COMPILING, "clBuildProgram", 0);
        break;
    default:
        break;
    }
}

static void replay(struct fy_process *process, const struct fy_record *record) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    switch (record->kind) {
    case FY_RECORD_RUN:
        diagnosis->run = record->run;
        diagnosis->command = fy_intern(diagnosis, record->text);
        break;
    case FY_RECORD_PROCESS:
        if (diagnosis->processes++)
            end_process(process, true);
        process->name = fy_intern(diagnosis, record->text);
        break;
    case FY_RECORD_LOSS:
        if (!diagnosis->caveats.lost_records || record->loss.time < diagnosis->loss.time)
            diagnosis->loss = record->loss;
        diagnosis->caveats.lost_records = process->is_cut = true;
        break;
    case FY_RECORD_UNSEEN:
        diagnosis->caveats.has_unseen_commands = process->is_blind = true;
        break;
    case FY_RECORD_DEVICE:
        add_device(process, record);
        break;
    case FY_RECORD_COSTS:
        add_costs(process->latest_device, &record->costs);
        break;
    case FY_RECORD_FRAME:
        fy_stack_add_frame(process, record);
        break;
    case FY_RECORD_TIMES:
        fy_time_on_device(process, &record->times);
        break;
    case FY_RECORD_CONTENT:
        FY_RUN_HOOKS(process, on_content, &record->content);
        break;
    case FY_RECORD_HOST_LOST:
        FY_RUN_HOOKS(process, on_host_lost, &record->host_lost);
        if (record->host_lost.how == FY_HOST_FREED)
            fy_host_note_free(process, record->host_lost.host, record->host_lost.bytes);
        break;
    case FY_RECORD_HASHING:
        diagnosis->hashing_seconds += (double)record->numbers[0] * 1e-9;
        break;
    case FY_RECORD_BLOCKING:
        process->blocked[record->call.thread % FY_KEPT_THREADS] = record->call;
        break;
    case FY_RECORD_FREEING:
        fy_time_call(process, &record->call, FY_ALLOCATING, "clReleaseMemObject", 0);
        if (process->latest_ended)
            process->latest_ended->latest_cost += (double)record->call.duration * 1e-9;
        process->latest_ended = NULL;
        break;
    default:
        if (record->kind >= FY_FIRST_CALL_RECORD)
            replay_call(process, record);
    }
}

struct fy_analysis {
    struct fy_process process;
    struct fy_record record;
};

struct fy_analysis *fy_analysis_begin(const struct fy_interval_sink *sink, struct fy_diagnosis *diagnosis) {
    *diagnosis = (struct fy_diagnosis){.command = ""};
    struct fy_analysis *analysis = fy_allocate(sizeof *analysis);
    analysis->process = (struct fy_process){
        .diagnosis = diagnosis, .ledger = fy_ledger_create(), .timing = fy_timing_create(sink), .name = ""};
    fy_stack_of(&analysis->process, 0);
    return analysis;
}

void fy_analysis_take(void *user, const uint8_t *records, size_t bytes) {
    struct fy_analysis *analysis = user;
    for (size_t length; (length = fy_record_decode(records, bytes, &analysis->record));
         records += length, bytes -= length)
        replay(&analysis->process, &analysis->record);
}

void fy_analysis_end(struct fy_analysis *analysis) {
    struct fy_process *process = &analysis->process;
    struct fy_diagnosis *diagnosis = process->diagnosis;
    end_process(process, !diagnosis->caveats.is_cut);
    fy_ledger_close(process->ledger, diagnosis);
    fy_timing_finish(process->timing, diagnosis);
    free(analysis);
}

ferry_status fy_diagnose(FILE *trace, const struct fy_interval_sink *sink, struct fy_diagnosis *diagnosis,
                         ferry_error *err) {
    struct fy_analysis *analysis = fy_analysis_begin(sink, diagnosis);
    struct fy_trace_reader *reader = fy_allocate(sizeof *reader);
    ferry_status status = fy_trace_open(reader, trace, err);
    while (status == FERRY_OK && (status = fy_trace_read(reader, err)) == FERRY_OK &&
           reader->record.kind != FY_RECORD_END)
        replay(&analysis->process, &reader->record);
    diagnosis->caveats.is_cut = reader->is_cut;
    fy_analysis_end(analysis);
    free(reader);
    return status;
}

void fy_diagnosis_free(struct fy_diagnosis *diagnosis) {
    for (size_t i = 0; i < diagnosis->finding_count; i++)
        free(diagnosis->findings[i].sites);
    for (size_t i = 0; i < diagnosis->stack_count; i++) {
        free(diagnosis->stacks[i]->frames);
        free(diagnosis->stacks[i]);
    }
    for (size_t i = 0; i < diagnosis->device_count; i++) {
        free(diagnosis->devices[i]->costs);
        free(diagnosis->devices[i]);
    }
    free(diagnosis->stacks);
    free(diagnosis->devices);
    fy_table_clear(&diagnosis->texts, free);
}
