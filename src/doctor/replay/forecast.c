/* What `clferry run` would save. Each transfer, new buffer and release goes through the layer's own decisions, and is
 * priced with what was measured on the device. */
#include "doctor/replay/costs.h"
#include "doctor/replay/kept_arrays.h"
#include "doctor/replay/replay.h"
#include "layer/run/policy.h"
#include "memory/pin_history.h"

#include <stdlib.h>

struct pin {
    struct fy_traced_range range;
    uint64_t key, moved_bytes; /* the address of its history, and what it has moved */
};

/* Buffers of one context, flags and size. */
struct buffer_kind {
    unsigned slow_releases;
    uint64_t cached_count, cached_at;
};

struct fy_forecast {
    struct fy_table histories; /* by address */
    struct pin pins[FY_MOST_PINS];
    size_t pin_count;
    uint64_t pinned_bytes, offered_bytes, unpinned_bytes[FY_DIRECTIONS];

    struct fy_kept_arrays arrays;
    uint64_t fault_count;
    uint64_t faults_before, faults_during; /* of the latest transfer, less those that an array has explained */

    struct fy_table buffer_kinds;
    struct {
        struct buffer_kind *kind;
        uint64_t bytes;
        bool is_cacheable, is_replaced;
    } ended; /* the buffer whose release is yet to be timed */
};

struct transfer {
    const struct fy_device_facts *device;
    enum fy_direction direction;
    struct fy_traced_range host;
    uint64_t bytes;
    bool blocks, has_gaps, is_untouched;
};

static struct fy_forecast *forecast_of(struct fy_process *process) {
    if (!process->forecast)
        process->forecast = fy_allocate(sizeof *process->forecast);
    return process->forecast;
}

void fy_forecast_end(struct fy_process *process) {
    struct fy_forecast *forecast = forecast_of(process);
    fy_waits_end_batch(process);
    fy_table_clear(&forecast->histories, free);
    fy_table_clear(&forecast->buffer_kinds, free);
    free(forecast);
}

/* ---- The pin cache ---- */

static size_t size_of(struct fy_traced_range range) {
    return (size_t)fy_min64(range.end - range.start, PTRDIFF_MAX);
}

static struct fy_pin_history *history_of(struct fy_forecast *forecast, uint64_t start, size_t bytes) {
    struct fy_pin_history *history = fy_table_get(&forecast->histories, start);
    if (history)
        return history;
    if (forecast->histories.count == FY_PIN_HISTORY_ENTRIES)
        fy_table_clear(&forecast->histories, free);
    fy_table_put(&forecast->histories, start, history = fy_allocate(sizeof *history));
    fy_pin_history_start(history, (uintptr_t)start, bytes);
    return history;
}

/* Ends the pins that meet the range, and returns it widened by theirs. */
static struct fy_traced_range unpin(struct fy_forecast *forecast, struct fy_traced_range range, bool is_remapped) {
    struct fy_traced_range wide = range;
    for (size_t i = forecast->pin_count; i-- > 0;) {
        struct pin pin = forecast->pins[i];
        if (!fy_ranges_meet(pin.range, range))
            continue;
        size_t bytes = size_of(pin.range);
        if (is_remapped)
            fy_pin_history_note_remap(history_of(forecast, pin.key, bytes), bytes, pin.moved_bytes);
        wide = (struct fy_traced_range){fy_min64(wide.start, pin.range.start), fy_max64(wide.end, pin.range.end)};
        forecast->pinned_bytes -= bytes;
        forecast->pins[i] = forecast->pins[--forecast->pin_count];
    }
    return wide;
}

/* A full cache keeps its pins, as it does in a loop over more memory than fits. */
static enum fy_pin_outcome use_cache(struct fy_forecast *forecast, const struct transfer *transfer) {
    const struct fy_run_facts_record *facts = &transfer->device->run;
    struct fy_traced_range host = transfer->host;
    size_t bytes = size_of(host);
    if (!facts->pin_limit_bytes || transfer->bytes < FY_SMALLEST_CACHED_PIN_BYTES || !host.start ||
        host.end <= host.start)
        return FY_PIN_OFF;
    forecast->offered_bytes += transfer->bytes;
    for (struct pin *pin = forecast->pins; pin < forecast->pins + forecast->pin_count; pin++)
        if (pin->range.start <= host.start && host.end <= pin->range.end) {
            pin->moved_bytes += bytes;
            return FY_PIN_HIT;
        }
    if (transfer->has_gaps)
        return FY_PIN_GAPS;
    unsigned flags = fy_pin_flags_for(false, transfer->blocks, facts->has_cores_for_ring);
    struct fy_pin_history *history = history_of(forecast, host.start, bytes);
    if (fy_pin_history_skips(history, bytes, flags))
        return history->reason;
    if (!facts->can_watch)
        return fy_pin_may_be_unwatched(bytes, flags) ? FY_PIN_ONCE : FY_PIN_UNWATCHED;
    struct fy_traced_range wide = unpin(forecast, host, false);
    if (forecast->pin_count == FY_MOST_PINS || forecast->pinned_bytes + size_of(wide) > facts->pin_limit_bytes)
        return FY_PIN_FULL;
    forecast->pins[forecast->pin_count++] = (struct pin){wide, host.start, bytes};
    forecast->pinned_bytes += size_of(wide);
    return FY_PIN_MADE;
}

/* ---- Arrays that are freed and allocated again ---- */

void fy_forecast_faults(struct fy_process *process, const struct fy_page_faults_record *record) {
    struct fy_forecast *forecast = forecast_of(process);
    uint64_t faults = record->count - fy_min64(forecast->fault_count, record->count);
    forecast->fault_count = record->count;
    if (record->is_after_call)
        forecast->faults_during = faults;
    else
        forecast->faults_before += faults;
}

void fy_forecast_array_end(struct fy_process *process, const struct fy_array_end_record *record) {
    struct fy_forecast *forecast = forecast_of(process);
    struct fy_traced_range range = {record->host, record->host + record->bytes};
    if (fy_keeps_freed_arrays(forecast->offered_bytes))
        fy_kept_arrays_free(&forecast->arrays, range);
    else
        unpin(forecast, range, true);
}

/* Moves the transfer to its place under `run`, and tells whether its array has taken a block that was kept for it. */
static bool takes_kept_array(struct fy_forecast *forecast, struct transfer *transfer) {
    bool is_kept = fy_kept_arrays_place(&forecast->arrays, &transfer->host);
    /* Older traces lack the ends of arrays, but show when a destination is new. */
    return (is_kept || (transfer->is_untouched && !forecast->fault_count)) &&
           fy_keeps_freed_arrays(forecast->offered_bytes) && transfer->bytes <= transfer->device->run.cache_limit_bytes;
}

/* What it costs to get and lose `bytes` of pages, at these prices for a MiB. A few faults mean huge pages, with small
 * ones at the ends, and next to none that the allocator has kept the pages itself. */
static double price_pages(const uint64_t prices[2], uint64_t bytes, uint64_t faults, uint64_t page_bytes) {
    uint64_t small_bytes = fy_min64(bytes, faults * page_bytes);
    bool has_huge = bytes >= 2 * FY_DOCTOR_HUGE_PAGE_BYTES && faults >= bytes / FY_DOCTOR_HUGE_PAGE_BYTES &&
                    small_bytes < bytes / 2;
    return (fy_seconds_of(prices[0]) * (double)small_bytes +
            (has_huge ? fy_seconds_of(prices[1]) * (double)(bytes - small_bytes) : 0)) /
           MiB;
}

/* The program's own time with the pages of a new array. A blocking read has its faults in its own time. */
static double paging_seconds(struct fy_forecast *forecast, const struct transfer *transfer) {
    const struct fy_run_facts_record *facts = &transfer->device->run;
    if (transfer->is_untouched)
        return price_pages(facts->freeing, transfer->bytes, forecast->faults_during, facts->page_bytes) +
               (transfer->blocks
                    ? 0
                    : price_pages(facts->touching, transfer->bytes, forecast->faults_during, facts->page_bytes));
    uint64_t faults = fy_min64(forecast->faults_before, transfer->bytes / fy_max64(facts->page_bytes, 1));
    forecast->faults_before -= faults;
    return price_pages(facts->touching, transfer->bytes, faults, facts->page_bytes) +
           price_pages(facts->freeing, transfer->bytes, faults, facts->page_bytes);
}

/* ---- Transfers ---- */

/* The time under `run` of a transfer that took `seconds`. False if the driver would get it as it is. */
static bool accelerate(struct fy_process *process, struct transfer *transfer, double *seconds) {
    struct fy_forecast *forecast = forecast_of(process);
    const struct fy_device_facts *device = transfer->device;
    enum fy_direction direction = transfer->direction;
    double usual = fy_transfer_seconds(device, FY_PAGEABLE, direction, transfer->bytes);
    if (usual <= 0 || transfer->bytes < FY_SMALLEST_CACHED_PIN_BYTES)
        return false;
    bool is_kept = takes_kept_array(forecast, transfer);
    if (is_kept)
        process->diagnosis->run_host_seconds += paging_seconds(forecast, transfer);
    else if (transfer->is_untouched)
        unpin(forecast, transfer->host, true);

    enum fy_pin_outcome outcome = use_cache(forecast, transfer);
    if (fy_outcome_is_pinned(outcome)) {
        if (direction == FY_TO_HOST)
            fy_waits_note_result(process, device, transfer->bytes);
        double faulting = transfer->is_untouched && !is_kept ? fy_at_least_zero(*seconds - usual) : 0;
        *seconds = fy_transfer_seconds(device, FY_PINNED, direction, transfer->bytes) + faulting +
                   (outcome == FY_PIN_HIT ? 0 : fy_pinning_seconds(device, transfer->bytes));
        return true;
    }
    if (transfer->bytes < FY_SMALLEST_GAIN_BYTES)
        return false;
    forecast->unpinned_bytes[direction] += transfer->bytes;
    double staged = fy_transfer_seconds(device, FY_ACCELERATED, direction, transfer->bytes);
    /* A mapped copy is not made in place of a call that does not block. */
    if (!fy_is_warm(forecast->unpinned_bytes, direction) || staged >= usual ||
        (!transfer->blocks && fy_device_is(device, FY_ZERO_COPY)))
        return false;
    *seconds *= staged / usual;
    return true;
}

static bool has_gaps(const struct fy_command_record *record, uint64_t page_bytes) {
    uint64_t rows = record->place.size[1] * record->place.size[2];
    return rows > 1 && record->host_extent > record->bytes &&
           (record->host_extent - record->bytes) / (rows - 1) >= page_bytes;
}

static bool is_deferred(const struct fy_command *command, bool is_behind_work) {
    const struct fy_command_record *record = command->record;
    const struct fy_memory *memory = command->accesses->memory;
    const struct fy_run_facts_record *facts = &command->queue->device->run;
    return facts->defers_writes && !is_behind_work && !command->queue->is_out_of_order &&
           fy_is_deferrable(record->type, record->bytes, record->flags & FY_BLOCKS,
                            record->event || record->wait_count) &&
           (!fy_deferral_needs_pin(record->bytes) || (facts->pin_limit_bytes && facts->can_watch)) &&
           memory == memory->root && !memory->mappings &&
           !(memory->flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR));
}

void fy_forecast_command(struct fy_process *process, const struct fy_command *command, bool is_behind_work) {
    const struct fy_command_record *record = command->record;
    const struct fy_device_facts *device = command->queue->device;
    if (command->operation == FY_OP_KERNEL)
        forecast_of(process)->faults_before = 0; /* they were not for the arrays that follow it */
    if (!fy_is_transfer(command) || !device || record->type == CL_COMMAND_SVM_MEMCPY || command->stack->is_library)
        return;
    struct transfer transfer = {.device = device,
                                .direction = fy_direction_of(command),
                                .host = {record->host, record->host + record->host_extent},
                                .bytes = record->bytes,
                                .blocks = record->flags & FY_BLOCKS,
                                .has_gaps = has_gaps(record, device->run.page_bytes),
                                .is_untouched = record->flags & FY_IS_UNTOUCHED};
    double seconds = command->seconds;
    bool is_sped_up = false;
    if (is_deferred(command, is_behind_work)) {
        if (fy_deferral_needs_pin(record->bytes))
            seconds = fy_transfer_seconds(device, FY_PINNED, FY_TO_DEVICE, record->bytes);
        seconds = fy_at_least_zero(seconds - fy_deferral_seconds(device));
    } else {
        is_sped_up = !command->is_pinned && accelerate(process, &transfer, &seconds);
    }
    if (transfer.blocks)
        process->diagnosis->run_gain_seconds += command->seconds - seconds;
    else if (is_sped_up)
        fy_waits_note_gain(process, command->seconds, command->seconds - seconds);
}

/* ---- New buffers, and the buffer cache ---- */

static struct buffer_kind *kind_of(struct fy_process *process, const struct fy_memory *root) {
    if (root->form != FY_BUFFER || root->bytes > root->device->run.cache_limit_bytes)
        return NULL;
    uint64_t key = fy_mix(fy_mix(root->context, root->flags), root->bytes);
    return fy_table_ensure(&forecast_of(process)->buffer_kinds, key, sizeof(struct buffer_kind), FY_DOCTOR_MOST_SITES);
}

static bool is_ordinary(const struct fy_memory *memory) {
    return memory == memory->root && memory->form != FY_SVM && !(memory->flags & CL_MEM_USE_HOST_PTR) &&
           memory->device && !fy_device_is(memory->device, FY_ZERO_COPY) && !memory->object.stack->is_library;
}

void fy_forecast_memory(struct fy_process *process, struct fy_memory *memory, const struct fy_memory_record *record,
                        bool is_pinned) {
    if (!is_ordinary(memory))
        return;
    struct buffer_kind *kind = kind_of(process, memory);
    memory->under_run.is_cacheable = kind && fy_is_worth_caching(kind->slow_releases, memory->flags);
    bool is_recycled = memory->under_run.is_cacheable && kind->cached_count &&
                       fy_seconds_of(record->call.start - kind->cached_at) < FY_RUN_CACHE_STALE_SECONDS;
    if (kind)
        kind->cached_count = is_recycled ? kind->cached_count - 1 : 0;

    bool has_contents = memory->flags & CL_MEM_COPY_HOST_PTR;
    struct transfer transfer = {
        memory->device, FY_TO_DEVICE, {record->host, record->host + memory->bytes}, memory->bytes, .blocks = true};
    double upload = has_contents ? fy_transfer_seconds(memory->device, is_pinned ? FY_PINNED : FY_PAGEABLE,
                                                       FY_TO_DEVICE, memory->bytes)
                                 : 0;
    bool is_uploaded = has_contents && !is_pinned && !(memory->flags & CL_MEM_ALLOC_HOST_PTR) &&
                       memory->bytes >= FY_SMALLEST_GAIN_BYTES && accelerate(process, &transfer, &upload);
    memory->under_run.is_replaced = is_recycled || is_uploaded;
    /* Only a release that takes longer than recycling makes the layer recycle. */
    memory->under_run.cost = upload + (is_recycled ? FY_RUN_SLOW_RELEASE_SECONDS
                                                   : fy_allocation_seconds(memory->device, false, memory->bytes));
}

void fy_forecast_memory_end(struct fy_process *process, const struct fy_memory *root) {
    struct fy_forecast *forecast = forecast_of(process);
    if (root->under_run.is_replaced)
        process->diagnosis->run_gain_seconds += root->cost - root->under_run.cost;
    forecast->ended.kind = is_ordinary(root) ? kind_of(process, root) : NULL;
    forecast->ended.bytes = root->bytes;
    forecast->ended.is_cacheable = root->under_run.is_cacheable && !root->has_callback;
    forecast->ended.is_replaced = root->under_run.is_replaced;
}

void fy_forecast_release(struct fy_process *process, const struct fy_call *call) {
    struct fy_forecast *forecast = forecast_of(process);
    struct buffer_kind *kind = forecast->ended.kind;
    double seconds = fy_seconds_of(call->duration);
    if (forecast->ended.is_cacheable || forecast->ended.is_replaced)
        process->diagnosis->run_gain_seconds += seconds;
    if (kind && forecast->ended.is_cacheable) {
        kind->cached_count = fy_min64(kind->cached_count + 1, FY_RUN_CACHE_BUFFERS);
        kind->cached_at = call->start;
    } else if (kind) {
        kind->slow_releases = fy_count_slow_releases(kind->slow_releases, forecast->ended.bytes, seconds);
    }
    memset(&forecast->ended, 0, sizeof forecast->ended);
}
