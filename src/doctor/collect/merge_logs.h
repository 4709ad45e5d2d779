/* Joins the logs of a run into a trace that needs nothing of this machine and holds none of the user's data: with names
 * for its addresses, and with measurements of its devices. */
#pragma once

#include "doctor/collect/measure.h"
#include "trace/file.h"
#include "trace/logs.h"

struct fy_merge_params {
    const struct fy_channel *logs;
    const char *program;
    struct fy_run_record run;

    /* Leaves `measurement` zeroed if there is no such device here. */
    void (*measure)(const struct fy_record *device, uint64_t largest_bytes, struct fy_measurement *measurement);
};

/* Writes all records, up to the end mark, after fy_trace_begin. */
void fy_merge_logs(const struct fy_merge_params *params, struct fy_trace_writer *writer);
