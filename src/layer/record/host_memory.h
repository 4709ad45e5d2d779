/* Describes and hashes the program's memory. */
#pragma once

#include "layer/record/call.h"

/* `size` is bytes in a row, rows and slices. `row` and `slice` are pitches. */
struct fy_rows {
    const char *start;
    size_t size[3], row, slice;
};

#define FOR_EACH_ROW(rows, at)                                                                                    \
    for (size_t z_ = 0; z_ < (rows)->size[2]; z_++)                                                               \
        for (const char *(at) = (rows)->start + z_ * (rows)->slice, *end_ = (at) + (rows)->size[1] * (rows)->row; \
             (at) < end_; (at) += (rows)->row)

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

/* Memory that the program may have freed is read safely, by a system call. */
enum fy_reading { FY_READ_DIRECTLY, FY_READ_SAFELY };

enum { FY_PIECE_BYTES = 16, FY_SAMPLE_BYTES = FY_RECORD_SAMPLE_PIECES * FY_PIECE_BYTES };

/* Copies `pieces` spread over the rows, with their first and last bytes, or all the rows if that is no more. Which
 * bytes those are does not depend on the layout. Returns their number, or 0 if they cannot be read. */
size_t fy_copy_sample(void *to, size_t pieces, const struct fy_rows *rows, enum fy_reading reading);

/* 0 only if the memory cannot be read, and the same for any layout of the same bytes. */
uint64_t fy_hash(const struct fy_rows *rows, enum fy_reading reading);
uint64_t fy_hash_sample(const struct fy_rows *rows, enum fy_reading reading);

static inline bool fy_is_unmapped(const struct fy_rows *rows) {
    return fy_has_unmapped_pages(rows->start, fy_rows_extent(rows));
}
