/* Where a program's arrays would lie under `clferry run`. It hands a freed block to the next allocation that fits, so
 * arrays that wander through the heap in the recorded run would keep to a few places, whose pins last. */
#pragma once

#include "base/tuning.h"

struct fy_traced_range {
    uint64_t start, end;
};

static inline bool fy_ranges_meet(struct fy_traced_range a, struct fy_traced_range b) {
    return a.start < b.end && b.start < a.end;
}

struct fy_kept_arrays {
    struct fy_heap_block {
        struct fy_traced_range recorded; /* of its array, or of its last one if it is free */
        uint64_t owner;                  /* a recorded address of the array whose end frees it */
        uint64_t start, bytes;           /* under `run` */
        bool is_free;
    } blocks[FY_RECORD_WATCHED_RANGES]; /* a ring */
    uint64_t added_count;
};

void fy_kept_arrays_free(struct fy_kept_arrays *arrays, struct fy_traced_range range);

/* Moves a transfer's range to its place under `run`. True if it is the first of a new array that gets a kept block. */
bool fy_kept_arrays_place(struct fy_kept_arrays *arrays, struct fy_traced_range *range);
