/* Turns addresses into functions, files and lines. */
#pragma once

#include "doctor/table.h"
#include "trace/file.h"

/* Starts out zeroed. */
struct fy_symbols {
    struct fy_table modules, frames;
};

/* Writes the recorder's frame with its names: one record, or several for inlined functions. */
void fy_symbols_write(struct fy_symbols *symbols, const struct fy_record *frame, struct fy_trace_writer *writer);
void fy_symbols_free(struct fy_symbols *symbols);
