#include "layer/record/command.h"

#include "layer/record/free_watch.h"
#include "layer/record/overrun.h"
#include "layer/record/read_back.h"
#include "layer/record/snapshots.h"

#include <stdlib.h>

void fy_command_begin(struct fy_enqueue *command, enum fy_operation operation, cl_command_type type,
                      cl_command_queue queue, cl_bool blocks, bool follows, cl_uint wait_count,
                      const cl_event *wait_list, cl_event *event) {
    struct fy_command_record *record = &command->record;
    if (blocks)
        fy_in_flight_check_sources();
    memset(record, 0, offsetof(struct fy_command_record, waits));
    record->call = fy_call_begin(true);
    record->operation = operation;
    record->type = type;
    record->queue = fy_number(queue);
    record->wait_count = wait_count;
    if (blocks)
        FY_LOG(FY_RECORD_BLOCKING, &record->call);
    bool is_timed = fy_times_wanted(queue, operation, blocks);
    record->flags = (blocks ? FY_BLOCKS : 0) | (is_timed ? FY_IS_TIMED : 0);

    command->queue = queue;
    command->mem = NULL;
    command->wait_list = wait_list;
    command->programs_event = event;
    command->is_followed = follows && fy_is_hashing && fy_is_recording() && (blocks || fy_in_flight_has_room());
    command->event = event ? event : is_timed || (command->is_followed && !blocks) ? &command->own_event : NULL;
    command->rows.start = NULL;
    command->is_overrun = false;
    command->digest = (struct fy_digest){0};
    command->samples = NULL;
    command->read_back = NULL;
}

void fy_command_prepare_transfer(struct fy_enqueue *command) {
    struct fy_command_record *record = &command->record;
    bool is_read = record->operation == FY_OP_READ;
    command->is_overrun = fy_check_overrun(&record->call, &command->rows, is_read);
    command->is_followed &= !command->is_overrun;
    if (!fy_is_hashing || !fy_is_recording() || !command->rows.start || command->is_overrun)
        return;
    if (!is_read)
        command->read_back =
            fy_read_back_start(command->queue, record, command->wait_list, &command->rows, &command->read_back_memory);
    else if (command->is_followed && !(record->flags & (FY_BLOCKS | FY_IS_UNTOUCHED)))
        command->samples = fy_destination_sample(&command->rows);
    if (command->read_back || command->samples) {
        fy_log_hashing(record->call.start);
        record->call.start = fy_run_time();
    }
}

/* A further reference to the command's event, or NULL. */
static cl_event share_event(const struct fy_enqueue *command) {
    return fy_next.clRetainEvent(*command->event) == CL_SUCCESS ? *command->event : NULL;
}

static void describe_host(struct fy_enqueue *command) {
    struct fy_command_record *record = &command->record;
    bool blocks = record->flags & FY_BLOCKS;
    record->host = fy_number(command->rows.start);
    record->host_extent = fy_rows_extent(&command->rows);
    if (record->operation == FY_OP_MAP)
        return;
    fy_follow_array(command->rows.start, (size_t)record->bytes, true);
    if (!blocks)
        fy_watch_for_free(command->rows.start, (size_t)record->host_extent);
    bool is_large = fy_is_hashing && fy_is_recording() && record->bytes >= FY_SMALLEST_HASHED_BYTES;
    bool is_read = record->operation == FY_OP_READ;
    if (command->is_overrun || !(is_read ? is_large && blocks : is_large || (command->is_followed && !blocks)))
        return;
    uint64_t began = fy_run_time();
    struct fy_digest digest =
        fy_digest_transfer(&command->rows, FY_READ_DIRECTLY, (enum fy_operation)record->operation, record->call.stack);
    command->digest = digest;
    if (command->read_back && !digest.hash)
        digest.hash = fy_hash(&command->rows, FY_READ_DIRECTLY);
    if (is_large && !is_read)
        fy_read_back_note_write(&record->place, digest);
    record->hash = digest.hash;
    record->sample = digest.sample;
    fy_log_hashing(began);
}

/* If the read is never seen to end, its memory has to stay allocated. */
static void follow_read_back(const struct fy_enqueue *command, uint64_t number) {
    if (command->read_back)
        fy_in_flight_add(
            &(struct fy_in_flight){.operation = FY_OP_READ,
                                   .command = number,
                                   .queue = command->queue,
                                   .event = command->read_back,
                                   .rows = fy_line(command->read_back_memory, (size_t)command->record.bytes),
                                   .is_read_back = true});
}

static void follow(const struct fy_enqueue *command, uint64_t number) {
    const struct fy_command_record *record = &command->record;
    bool blocks = record->flags & FY_BLOCKS;
    bool is_map = record->operation == FY_OP_MAP;
    bool is_for_reading = is_map && record->map_flags == CL_MAP_READ;
    follow_read_back(command, number);
    if (!command->is_followed || !command->rows.start)
        return;
    uint64_t began = fy_run_time();
    cl_event event = blocks ? NULL : share_event(command);
    if (event)
        fy_in_flight_add(&(struct fy_in_flight){.operation = (enum fy_operation)record->operation,
                                                .command = number,
                                                .stack = record->call.stack,
                                                .digest = command->digest,
                                                .queue = command->queue,
                                                .mem = command->mem,
                                                .event = event,
                                                .rows = command->rows,
                                                .is_for_reading = is_for_reading,
                                                .samples = command->samples});
    else if (blocks && is_map)
        fy_snapshot_take(command->mem, &command->rows, is_for_reading);
    else
        free(command->samples);
    if (command->samples || (blocks && is_map))
        fy_log_hashing(began);
}

cl_int fy_command_end(struct fy_enqueue *command) {
    struct fy_command_record *record = &command->record;
    size_t bytes = offsetof(struct fy_command_record, waits);
    if (record->call.error) {
        record->wait_count = 0;
        follow_read_back(command, 0);
        free(command->samples);
        fy_log_append(FY_RECORD_COMMAND, record, bytes, NULL, 0);
        return (cl_int) - (int64_t)record->call.error;
    }
    if (record->wait_count > FY_MOST_WAITS) {
        record->wait_count = FY_MOST_WAITS;
        record->flags |= FY_LOST_WAITS;
    }
    for (size_t i = 0; i < record->wait_count; i++, bytes += sizeof *record->waits)
        record->waits[i] = command->wait_list ? fy_number(command->wait_list[i]) : 0;
    if (command->programs_event)
        record->event = fy_number(*command->programs_event);
    if (command->rows.start)
        describe_host(command);

    bool blocks = record->flags & FY_BLOCKS;
    struct fy_times_record times = {0};
    bool has_times = blocks && record->flags & FY_IS_TIMED && fy_times_read(*command->event, &times);
    record->delay = times.delay;
    record->device_duration = times.duration;
    times.command = fy_log_append(FY_RECORD_COMMAND, record, bytes, NULL, 0);
    cl_event timed = !has_times && record->flags & FY_IS_TIMED ? share_event(command) : NULL;
    if (has_times)
        FY_LOG(FY_RECORD_TIMES, &times);
    else if (timed)
        fy_times_follow(command->queue, timed, times.command);
    follow(command, times.command);
    if (command->event == &command->own_event)
        fy_next.clReleaseEvent(command->own_event);
    if (blocks)
        fy_after_wait();
    return CL_SUCCESS;
}

void fy_forget_contents(const void *memory) {
    fy_in_flight_drop_map((cl_mem)memory, NULL);
    fy_snapshot_compare((cl_mem)memory, NULL);
    fy_read_back_forget(memory);
    fy_views_release(memory);
}
