/* What mappings showed at first, to tell at the unmap whether the program overwrote all of one for writing, or changed
 * one for reading. */
#pragma once

#include "layer/record/host_memory.h"

/* For a blocking map, before it returns. */
void fy_snapshot_take(cl_mem mem, const struct fy_rows *rows, bool is_for_reading);

/* A non-blocking map is copied later, by any thread. Read the generation at the map, and pass it to take_late. After
 * fy_snapshots_cancel_late has returned, no earlier map is copied, so any may be unmapped. */
size_t fy_snapshots_generation(void);
void fy_snapshot_take_late(cl_mem mem, const struct fy_rows *rows, bool is_for_reading, size_t generation);
void fy_snapshots_cancel_late(void);

/* Drops the copy, and returns the flags for the unmap's record. With a NULL pointer it drops any one of `mem`. */
uint64_t fy_snapshot_compare(cl_mem mem, const void *pointer);

void fy_snapshots_after_fork(void);
