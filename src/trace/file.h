/* A saved trace: a line with the version, then blocks of whole records, each with a checksum. */
#pragma once

#include "base/error.h"
#include "trace/codec.h"

#include <stdio.h>

#define FY_BLOCK_BYTES (256 * KiB)

struct fy_trace_writer {
    FILE *file; /* may be NULL */

    /* If set, gets the records of each block as well. */
    void (*take)(void *user, const uint8_t *records, size_t bytes);
    void *user;

    uint64_t written_bytes;
    size_t used;
    uint8_t block[FY_BLOCK_BYTES];
};

/* The writer starts out zeroed, but for `take` and `user`. Check ferror(file) at the end. */
void fy_trace_begin(struct fy_trace_writer *writer, FILE *file);
void fy_trace_write(struct fy_trace_writer *writer, enum fy_record_kind kind, const void *numbers, size_t numbers_bytes,
                    const char *text, size_t text_bytes);
void fy_trace_write_encoded(struct fy_trace_writer *writer, const uint8_t *record, size_t bytes);
void fy_trace_end(struct fy_trace_writer *writer);

/* Starts out zeroed. */
struct fy_trace_reader {
    FILE *file;
    bool is_cut;
    uint64_t read_bytes;
    size_t used, size;
    struct fy_record record;
    uint8_t block[FY_BLOCK_BYTES];
};

ferry_status fy_trace_open(struct fy_trace_reader *reader, FILE *file, ferry_error *err);

/* Sets `record`. After the last, its kind is FY_RECORD_END, also if the trace is cut. */
ferry_status fy_trace_read(struct fy_trace_reader *reader, ferry_error *err);
