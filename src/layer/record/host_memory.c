#include "layer/record/host_memory.h"

#include "trace/hash.h"

#include <errno.h>
#include <stdlib.h>

struct fy_rows fy_box_rows(const void *start, fy_sizes region, size_t row, size_t slice) {
    row = row ? row : region[0];
    return (struct fy_rows){start, {region[0], region[1], region[2]}, row, slice ? slice : row * region[1]};
}

struct fy_rows fy_image_rows(cl_mem image, const void *start, fy_sizes region, size_t row, size_t slice) {
    size_t element_bytes = 0;
    cl_mem_object_type type = 0;
    cl_image_format format = {0};
    fy_next.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof element_bytes, &element_bytes, NULL);
    fy_next.clGetImageInfo(image, CL_IMAGE_FORMAT, sizeof format, &format, NULL);
    fy_next.clGetMemObjectInfo(image, CL_MEM_TYPE, sizeof type, &type, NULL);
    struct fy_rows rows = fy_box_rows(start, (size_t[3]){region[0] * element_bytes, region[1], region[2]}, row, slice);
    if (!fy_is_plain_format(format) ||
        (type == CL_MEM_OBJECT_IMAGE1D_ARRAY && (slice ? slice : rows.size[0]) != rows.row))
        rows.start = NULL;
    return rows;
}

/* Packed rows are quicker as one. */
static struct fy_rows merged(const struct fy_rows *rows) {
    return fy_rows_extent(rows) == fy_rows_bytes(rows) ? fy_line(rows->start, fy_rows_bytes(rows)) : *rows;
}

static uint64_t hash_rows(struct fy_rows rows) {
    if (rows.size[0] == fy_rows_bytes(&rows))
        return XXH3_64bits(rows.start, rows.size[0]);
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    FOR_EACH_ROW (&rows, row)
        XXH3_64bits_update(&state, row, rows.size[0]);
    return XXH3_64bits_digest(&state);
}

uint64_t fy_hash(const struct fy_rows *rows) {
    uint64_t began = fy_run_time();
    uint64_t hash = hash_rows(merged(rows)) | 1;
    fy_log_hashing(began);
    return hash;
}

uint64_t fy_hash_if_readable(const struct fy_rows *rows, bool *is_gone) {
    struct fy_rows whole = merged(rows);
    char *piece = malloc(fy_clamp(whole.size[0], 1, FY_RECORD_READ_PIECE_BYTES));
    int failure = piece ? 0 : ENOMEM;
    uint64_t self = fy_process_id();
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    FOR_EACH_ROW (&whole, row)
        for (size_t done = 0; !failure && done < whole.size[0]; done += FY_RECORD_READ_PIECE_BYTES) {
            size_t bytes = fy_min(whole.size[0] - done, FY_RECORD_READ_PIECE_BYTES);
            if (!(failure = fy_process_read(self, piece, row + done, bytes)))
                XXH3_64bits_update(&state, piece, bytes);
        }
    free(piece);
    *is_gone = failure == EFAULT && fy_is_unmapped(rows);
    return failure ? 0 : XXH3_64bits_digest(&state) | 1;
}
