/* Takes the user's data out of a log's records, so that a trace can be given to anyone. The findings stay the same. */
#pragma once

#include "doctor/table.h"
#include "trace/format.h"

/* Starts out zeroed. */
struct fy_redactor {
    struct fy_table kernels, memories, contents, small_writes;
    uint64_t serial;
};

/* Call for each record in order. Returns whether its numbers have changed. */
bool fy_redact(struct fy_redactor *redactor, struct fy_record *record);
void fy_redactor_clear(struct fy_redactor *redactor);
