#include "doctor/seal.h"

#include "doctor/measure.h"
#include "doctor/symbols.h"
#include "trace/hash.h"

#include <dirent.h>
#include <stdlib.h>

struct sealer {
    const struct fy_sealing *sealing;
    struct fy_symbols symbols;
    struct fy_table measurements; /* by the device's names */
    uint64_t largest_bytes;
    struct fy_record record;
    uint8_t window[FY_BLOCK_BYTES];
    struct fy_trace_writer writer;
};

/* Returns false to stop. */
typedef bool visit_fn(struct sealer *sealer, const uint8_t *encoded, size_t bytes);

/* A log ends at its first byte that begins no whole record. */
static bool read_log(struct sealer *sealer, const char *name, visit_fn *visit) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", sealer->sealing->folder, name);
    FILE *log = fopen(path, "re");
    size_t size = 0;
    size_t used = 0;
    bool goes_on = true;
    while (log && goes_on) {
        if (size - used < FY_MOST_RECORD_BYTES && !feof(log)) {
            memmove(sealer->window, sealer->window + used, size - used);
            size = size - used + fread(sealer->window + size - used, 1, sizeof sealer->window - (size - used), log);
            used = 0;
        }
        size_t bytes = fy_record_decode(sealer->window + used, size - used, &sealer->record);
        if (!bytes)
            break;
        goes_on = visit(sealer, sealer->window + used, bytes);
        used += bytes;
    }
    if (log)
        fclose(log);
    return goes_on;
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
        ferry_device *dev =
            sealer->sealing->open(fy_text_part(record, 0), fy_text_part(record, 1), fy_text_part(record, 2));
        if (dev)
            fy_measure(dev, sealer->largest_bytes, measurement);
        ferry_close(&dev);
    }
    struct fy_device_record device =
        measurement->sharing
            ? (struct fy_device_record){record->device.device, measurement->sharing, measurement->use_alignment}
            : record->device;
    fy_trace_write(&sealer->writer, FY_RECORD_DEVICE, &device, sizeof device, record->text, record->text_bytes);
    for (size_t i = 0; i < measurement->cost_count; i++)
        fy_trace_write(&sealer->writer, FY_RECORD_COSTS, &measurement->costs[i], sizeof *measurement->costs, NULL, 0);
}

static bool copy_record(struct sealer *sealer, const uint8_t *encoded, size_t bytes) {
    if (sealer->writer.written_bytes > FY_MOST_TRACE_BYTES - 4 * FY_BLOCK_BYTES) {
        fy_trace_write(&sealer->writer, FY_RECORD_LOSS, NULL, 0, NULL, 0);
        return false;
    }
    if (sealer->record.kind == FY_RECORD_FRAME)
        fy_symbols_write(&sealer->symbols, &sealer->record, &sealer->writer);
    else if (sealer->record.kind == FY_RECORD_DEVICE)
        write_device(sealer);
    else
        fy_trace_write_encoded(&sealer->writer, encoded, bytes);
    return true;
}

static int is_log(const struct dirent *entry) {
    return !strncmp(entry->d_name, FY_LOG_PREFIX, strlen(FY_LOG_PREFIX));
}

void fy_seal(const struct fy_sealing *sealing, FILE *trace) {
    struct sealer *sealer = fy_allocate(sizeof *sealer);
    struct dirent **logs = NULL;
    int count = scandir(sealing->folder, &logs, is_log, alphasort);
    sealer->sealing = sealing;
    fy_trace_begin(&sealer->writer, trace);
    fy_trace_write(&sealer->writer, FY_RECORD_RUN, &sealing->run, sizeof sealing->run, sealing->command,
                   strlen(sealing->command));
    if (count < 0)
        fy_trace_write(&sealer->writer, FY_RECORD_LOSS, NULL, 0, NULL, 0);
    for (int i = 0; i < count; i++)
        read_log(sealer, logs[i]->d_name, find_largest);
    for (int i = 0; i < count && read_log(sealer, logs[i]->d_name, copy_record); i++)
        continue;
    fy_trace_end(&sealer->writer);

    for (int i = 0; i < count; i++)
        free(logs[i]);
    free(logs);
    fy_symbols_free(&sealer->symbols);
    fy_table_clear(&sealer->measurements, free);
    free(sealer);
}
