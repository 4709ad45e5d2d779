/* Looks at the program's memory. */
#pragma once

#include "layer/record/recorder.h"

/* Rows of host memory. */
struct fy_rows {
    const char *start;
    size_t size[3], row, slice;
};

static inline struct fy_rows fy_line(const void *start, size_t bytes) {
    return (struct fy_rows){start, {bytes, 1, 1}, bytes, bytes};
}

static inline size_t fy_rows_bytes(const struct fy_rows *rows) {
    return rows->size[0] * rows->size[1] * rows->size[2];
}

static inline size_t fy_rows_extent(const struct fy_rows *rows) {
    return fy_rows_bytes(rows) ? (rows->size[2] - 1) * rows->slice + (rows->size[1] - 1) * rows->row + rows->size[0]
                               : 0;
}

/* The host side of a transfer that the driver has accepted. Pitches of 0 mean packed. */
struct fy_rows fy_box_rows(const void *start, fy_sizes region, size_t row, size_t slice);

/* The same with the region in pixels. It has no `start` if drivers could differ on the layout. */
struct fy_rows fy_image_rows(cl_mem image, const void *start, fy_sizes region, size_t row, size_t slice);

/* Never 0, and the same for any layout of the same bytes. */
uint64_t fy_hash(const struct fy_rows *rows);

/* For memory that the program may have freed. Returns 0 if it cannot be read, and tells whether it is gone. */
uint64_t fy_hash_warily(const struct fy_rows *rows, bool *is_gone);

/* Whether the range has no pages yet. */
bool fy_is_untouched(const struct fy_rows *rows);

/* A packed copy for free, or NULL. */
void *fy_snapshot(const struct fy_rows *rows);
bool fy_has_every_word_changed(const struct fy_rows *rows, const void *snapshot);
