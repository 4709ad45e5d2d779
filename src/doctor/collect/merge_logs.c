#include "doctor/collect/merge_logs.h"

#include "doctor/collect/redact.h"
#include "doctor/collect/symbols.h"
#include "driver/calls.h"
#include "trace/hash.h"

#include <stdlib.h>

struct chunk {
    uint32_t log, page, pages;
};

struct merger {
    const struct fy_merge_params *params;
    struct fy_trace_writer *writer;
    struct fy_symbols symbols;
    struct fy_redactor redactor;
    struct fy_table measurements;      /* by the device's names */
    struct fy_loss_record common_loss; /* of a process that could not log it; it may have been any */
    uint64_t largest_bytes, limit_bytes;
    struct chunk *chunks; /* sorted by log, then page */
    size_t chunk_count;
    uint32_t log, previous_log; /* that of `record`, and that of the last record to be copied */
    struct fy_record record;
    const uint8_t *encoded; /* the same, within `chunk` */
    size_t encoded_bytes;
    uint8_t chunk[FY_LARGEST_CHUNK_BYTES];
};

static int compare_chunks(const void *left, const void *right) {
    const struct chunk *a = left;
    const struct chunk *b = right;
    return a->log != b->log ? (a->log > b->log) - (a->log < b->log) : (a->page > b->page) - (a->page < b->page);
}

static bool read_from(const struct merger *merger, uint32_t page, void *to, size_t bytes) {
    return fy_channel_read(merger->params->logs, (uint64_t)page * fy_page_bytes(), to, bytes);
}

/* The program may have damaged the memory. Processes that are still running get no further chunk. */
static void find_chunks(struct merger *merger, struct fy_logs_head *logs) {
    uint32_t end = atomic_exchange_explicit(&logs->pages_taken, UINT32_MAX, memory_order_relaxed);
    struct fy_chunk_head head;
    for (uint32_t page = 1; page < end && read_from(merger, page, &head, sizeof head);) {
        if (!head.pages || head.pages > end - page || !head.log ||
            head.pages > FY_LARGEST_CHUNK_BYTES / fy_page_bytes()) {
            page++;
            continue;
        }
        merger->chunks = fy_grow(merger->chunks, merger->chunk_count, sizeof *merger->chunks);
        merger->chunks[merger->chunk_count++] = (struct chunk){head.log, page, head.pages};
        page += head.pages;
    }
    if (merger->chunks)
        qsort(merger->chunks, merger->chunk_count, sizeof *merger->chunks, compare_chunks);
}

/* Decodes each record into `record` and calls `visit`, until that returns false. A chunk ends at its first byte that
 * begins no whole record. */
static void read_logs(struct merger *merger, bool (*visit)(struct merger *)) {
    for (size_t i = 0; i < merger->chunk_count; i++) {
        size_t size = merger->chunks[i].pages * fy_page_bytes();
        if (!read_from(merger, merger->chunks[i].page, merger->chunk, size))
            continue;
        for (size_t used = sizeof(struct fy_chunk_head), bytes;
             (bytes = fy_record_decode(merger->chunk + used, size - used, &merger->record)); used += bytes) {
            merger->log = merger->chunks[i].log;
            merger->encoded = merger->chunk + used;
            merger->encoded_bytes = bytes;
            if (!visit(merger))
                return;
        }
    }
}

static bool find_largest(struct merger *merger) {
    if (merger->record.kind == FY_RECORD_MEMORY && !merger->record.call.error &&
        merger->record.memory.bytes > merger->largest_bytes)
        merger->largest_bytes = merger->record.memory.bytes;
    return true;
}

static void write_device(struct merger *merger) {
    struct fy_record *record = &merger->record;
    uint64_t key = XXH3_64bits(record->text, record->text_bytes) | 1;
    struct fy_measurement *measurement = fy_table_get(&merger->measurements, key);
    if (!measurement) {
        fy_table_put(&merger->measurements, key, measurement = fy_allocate(sizeof *measurement));
        merger->params->measure(record, merger->largest_bytes, measurement);
    }
    struct fy_device_record device = record->device;
    if (measurement->sharing) {
        device.sharing = measurement->sharing;
        device.use_alignment = measurement->use_alignment;
    }
    fy_trace_write(merger->writer, FY_RECORD_DEVICE, &device, sizeof device, record->text, record->text_bytes);
    if (measurement->sharing)
        fy_trace_write(merger->writer, FY_RECORD_RUN_FACTS, &measurement->run, sizeof measurement->run, NULL, 0);
    for (size_t i = 0; i < measurement->cost_count; i++)
        fy_trace_write(merger->writer, FY_RECORD_COSTS, &measurement->costs[i], sizeof *measurement->costs, NULL, 0);
}

static void write_loss(struct merger *merger, struct fy_loss_record loss) {
    loss.limit_bytes = merger->limit_bytes;
    if (loss.cause)
        fy_trace_write(merger->writer, FY_RECORD_LOSS, &loss, sizeof loss, NULL, 0);
}

/* Ends the records of the previous log with the calls that it has left in their slots. */
static void write_unfinished(struct merger *merger) {
    struct fy_logs_head *head = merger->params->logs->start;
    for (struct fy_call_slot *slot = head->slots; merger->previous_log && slot < head->slots + FY_CALL_SLOTS; slot++) {
        if (atomic_load_explicit(&slot->log, memory_order_acquire) != merger->previous_log)
            continue;
        uint32_t function = slot->function;
        struct fy_attempt_record record = slot->record;
        const char *name = function < FY_FUNCTIONS ? fy_function_name((enum fy_function)function) : "";
        fy_trace_write(merger->writer, FY_RECORD_UNFINISHED, &record, sizeof record, name, strlen(name));
    }
}

static bool copy_record(struct merger *merger) {
    struct fy_record *record = &merger->record;
    if (merger->log != merger->previous_log)
        write_unfinished(merger);
    merger->previous_log = merger->log;
    if (merger->writer->written_bytes > FY_MOST_TRACE_BYTES - 4 * FY_BLOCK_BYTES) {
        write_loss(merger, (struct fy_loss_record){.cause = FY_LOST_TO_LIMIT});
        return false;
    }
    if (record->kind == FY_RECORD_FRAME && record->frame.kind == FY_NATIVE_FRAME)
        fy_symbols_write(&merger->symbols, record, merger->writer);
    else if (record->kind == FY_RECORD_DEVICE)
        write_device(merger);
    else if (record->kind == FY_RECORD_LOSS)
        write_loss(merger, record->loss);
    else if (fy_redact(&merger->redactor, record))
        fy_trace_write(merger->writer, record->kind, record->numbers, record->count * sizeof *record->numbers,
                       record->text, record->text_bytes);
    else
        fy_trace_write_encoded(merger->writer, merger->encoded, merger->encoded_bytes);
    if (record->kind == FY_RECORD_PROCESS)
        write_loss(merger, merger->common_loss);
    return true;
}

void fy_merge_logs(const struct fy_merge_params *params, struct fy_trace_writer *writer) {
    struct merger *merger = fy_allocate(sizeof *merger);
    merger->params = params;
    merger->writer = writer;
    fy_trace_write(writer, FY_RECORD_RUN, &params->run, sizeof params->run, params->program, strlen(params->program));
    struct fy_logs_head *head = params->logs->start;
    find_chunks(merger, head);
    merger->limit_bytes = (uint64_t)head->page_count * fy_page_bytes();
    merger->common_loss = (struct fy_loss_record){atomic_load_explicit(&head->loss_cause, memory_order_relaxed),
                                                  atomic_load_explicit(&head->loss_time, memory_order_relaxed), 0};
    write_loss(merger, merger->common_loss);
    read_logs(merger, find_largest);
    read_logs(merger, copy_record);
    write_unfinished(merger);
    fy_trace_end(writer);
    fy_symbols_free(&merger->symbols);
    fy_redactor_clear(&merger->redactor);
    fy_table_clear(&merger->measurements, free);
    free(merger->chunks);
    free(merger);
}
