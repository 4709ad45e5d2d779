#include "doctor/collect/merge_logs.h"

#include "doctor/collect/chunks.h"
#include "doctor/collect/redact.h"
#include "doctor/collect/symbols.h"
#include "trace/hash.h"

#include <stdlib.h>
#include <unistd.h>

struct sealer {
    const struct fy_merge_params *sealing;
    struct fy_trace_writer *writer;
    struct fy_symbols symbols;
    struct fy_redactor redactor;
    struct fy_table measurements;      /* by the device's names */
    struct fy_loss_record common_loss; /* of a process that could not log it; it may have been any */
    uint64_t largest_bytes, limit_bytes;
    struct fy_record record;
    uint8_t chunk[FY_LARGEST_CHUNK_BYTES];
};

/* Returns false to stop. */
typedef bool visit_fn(struct sealer *sealer, const uint8_t *encoded, size_t bytes);

/* A chunk ends at its first byte that begins no whole record. */
static void read_logs(struct sealer *sealer, struct fy_chunks chunks, visit_fn *visit) {
    size_t page = fy_page_bytes();
    for (size_t i = 0; i < chunks.count; i++) {
        const struct fy_chunk *chunk = &chunks.list[i];
        ssize_t size =
            pread(sealer->sealing->memory, sealer->chunk, chunk->pages * page, (off_t)chunk->page * (off_t)page);
        for (size_t used = sizeof(struct fy_chunk_head), bytes;
             size > 0 && (bytes = fy_record_decode(sealer->chunk + used, (size_t)size - used, &sealer->record));
             used += bytes)
            if (!visit(sealer, sealer->chunk + used, bytes))
                return;
    }
}

static bool find_largest(struct sealer *sealer, const uint8_t *encoded, size_t bytes) {
    (void)encoded, (void)bytes;
    if (sealer->record.kind == FY_RECORD_MEMORY && !sealer->record.call.refusal &&
        sealer->record.memory.bytes > sealer->largest_bytes)
        sealer->largest_bytes = sealer->record.memory.bytes;
    return true;
}

static void write_device(struct sealer *sealer) {
    struct fy_record *record = &sealer->record;
    uint64_t key = XXH3_64bits(record->text, record->text_bytes) | 1;
    struct fy_measurement *measurement = fy_table_get(&sealer->measurements, key);
    if (!measurement) {
        fy_table_put(&sealer->measurements, key, measurement = fy_allocate(sizeof *measurement));
        sealer->sealing->measure(record, sealer->largest_bytes, measurement);
    }
    struct fy_device_record device =
        measurement->sharing
            ? (struct fy_device_record){record->device.device, measurement->sharing, measurement->use_alignment}
            : record->device;
    fy_trace_write(sealer->writer, FY_RECORD_DEVICE, &device, sizeof device, record->text, record->text_bytes);
    for (size_t i = 0; i < measurement->cost_count; i++)
        fy_trace_write(sealer->writer, FY_RECORD_COSTS, &measurement->costs[i], sizeof *measurement->costs, NULL, 0);
}

static void write_loss(struct sealer *sealer, struct fy_loss_record loss) {
    loss.limit_bytes = sealer->limit_bytes;
    if (loss.cause)
        fy_trace_write(sealer->writer, FY_RECORD_LOSS, &loss, sizeof loss, NULL, 0);
}

static bool copy_record(struct sealer *sealer, const uint8_t *encoded, size_t bytes) {
    struct fy_record *record = &sealer->record;
    if (sealer->writer->written_bytes > FY_MOST_TRACE_BYTES - 4 * FY_BLOCK_BYTES) {
        write_loss(sealer, (struct fy_loss_record){.cause = FY_LOST_TO_LIMIT});
        return false;
    }
    if (record->kind == FY_RECORD_FRAME)
        fy_symbols_write(&sealer->symbols, record, sealer->writer);
    else if (record->kind == FY_RECORD_DEVICE)
        write_device(sealer);
    else if (record->kind == FY_RECORD_LOSS)
        write_loss(sealer, record->loss);
    else if (fy_redact(&sealer->redactor, record))
        fy_trace_write(sealer->writer, record->kind, record->numbers, record->count * sizeof *record->numbers,
                       record->text, record->text_bytes);
    else
        fy_trace_write_encoded(sealer->writer, encoded, bytes);
    if (record->kind == FY_RECORD_PROCESS)
        write_loss(sealer, sealer->common_loss);
    return true;
}

static void write_logs(struct sealer *sealer, struct fy_logs_head *head) {
    struct fy_chunks chunks = fy_chunks_collect(sealer->sealing->memory, head);
    sealer->limit_bytes = (uint64_t)head->page_count * fy_page_bytes();
    sealer->common_loss = (struct fy_loss_record){atomic_load_explicit(&head->loss_cause, memory_order_relaxed),
                                                  atomic_load_explicit(&head->loss_time, memory_order_relaxed), 0};
    write_loss(sealer, sealer->common_loss);
    read_logs(sealer, chunks, find_largest);
    read_logs(sealer, chunks, copy_record);
    free(chunks.list);
}

void fy_merge_logs(const struct fy_merge_params *sealing, struct fy_trace_writer *writer) {
    struct sealer *sealer = fy_allocate(sizeof *sealer);
    sealer->sealing = sealing;
    sealer->writer = writer;
    fy_trace_write(writer, FY_RECORD_RUN, &sealing->run, sizeof sealing->run, sealing->program,
                   strlen(sealing->program));
    write_logs(sealer, sealing->head);
    fy_trace_end(writer);
    fy_symbols_free(&sealer->symbols);
    fy_redactor_clear(&sealer->redactor);
    fy_table_clear(&sealer->measurements, free);
    free(sealer);
}
