/* Bytes of an object: a range, with gaps between rows or slices. */
#pragma once

#include "trace/format.h"

struct fy_extent {
    uint64_t start, end;
    struct fy_stride {
        uint64_t pitch, used; /* the pitch is 0 without gaps */
    } strides[2];
};

static inline struct fy_extent fy_extent_line(uint64_t start, uint64_t bytes) {
    return (struct fy_extent){.start = start, .end = start + bytes};
}

static inline struct fy_extent fy_host_extent(const struct fy_command_record *command) {
    return fy_extent_line(command->host, command->host_extent);
}

/* `place` counts bytes here, and its pitches may be 0 for packed. */
struct fy_extent fy_extent_box(uint64_t base, const struct fy_place *place);

/* Whether the ranges intersect, ignoring gaps. */
static inline bool fy_extents_meet(const struct fy_extent *a, const struct fy_extent *b) {
    return a->start < b->end && b->start < a->end;
}

static inline bool fy_extents_equal(const struct fy_extent *a, const struct fy_extent *b) {
    return !memcmp(a, b, sizeof *a);
}

/* True only if they surely have a byte in common. */
bool fy_extents_overlap(const struct fy_extent *a, const struct fy_extent *b);

bool fy_extent_covers(const struct fy_extent *outer, const struct fy_extent *inner);
