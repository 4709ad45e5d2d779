/* A trace that a test writes into memory, record by record, and has diagnosed. */
#pragma once

#include "doctor/diagnosis.h"
#include "support/support.h"
#include "trace/file.h"

#include <math.h>

static struct fy_trace_writer writer;
static char *bytes;
static size_t byte_count;

static inline void begin_trace(void) {
    free(bytes);
    fy_trace_begin(&writer, open_memstream(&bytes, &byte_count));
}

static inline void end_trace(void) {
    fy_trace_end(&writer);
    fclose(writer.file);
}

#define WRITE(kind, type, ...) fy_trace_write(&writer, kind, &(struct type){__VA_ARGS__}, sizeof(struct type), NULL, 0)

static inline void count_interval(void *count, const struct fy_interval *interval) {
    *(size_t *)count += strlen(interval->name) + strlen(interval->process_name);
}

static inline ferry_status diagnose(size_t length, struct fy_diagnosis *diagnosis) {
    FILE *file = fmemopen(bytes, length, "r");
    ferry_status status = fy_diagnose(file, &(struct fy_interval_sink){count_interval, &(size_t){0}}, diagnosis, &err);
    fclose(file);
    return status;
}

#define MS ((uint64_t)1000000)

static inline void expect_milliseconds(double seconds, int milliseconds) {
    assert_int_equal(lround(seconds * 1e3), milliseconds);
}
