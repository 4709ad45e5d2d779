#include "layer/record/host_memory.h"

#include "base/sanitizers.h"
#include "trace/hash.h"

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

/* Moves pieces of the program's memory to `to`, which advances, or else into `hash`. */
struct reader {
    char *to;
    XXH3_state_t *hash;
    bool has_failed;
    struct batch {
        size_t count, bytes;
        struct fy_piece pieces[FY_MOST_PIECES];
        char data[];
    } * batch; /* NULL for reading directly */
};

/* An earlier command may still be filling the memory, and ThreadSanitizer would blame the program for our look. */
static bool reads_directly(enum fy_reading reading) {
    return reading == FY_READ_DIRECTLY && !fy_tsan_acquire;
}

static struct reader begin_reading(void *to, XXH3_state_t *hash, enum fy_reading reading, size_t bytes) {
    struct reader reader = {.to = to, .hash = hash};
    if (reads_directly(reading))
        return reader;
    reader.batch = malloc(sizeof *reader.batch + fy_min(bytes, FY_RECORD_READ_PIECE_BYTES));
    if (reader.batch)
        reader.batch->count = reader.batch->bytes = 0;
    reader.has_failed = !reader.batch;
    return reader;
}

static void deliver(struct reader *reader, const char *from, size_t bytes) {
    if (reader->to)
        reader->to = mempcpy(reader->to, from, bytes);
    else
        XXH3_64bits_update(reader->hash, from, bytes);
}

static void flush(struct reader *reader) {
    struct batch *batch = reader->batch;
    reader->has_failed |= fy_process_gather(batch->data, batch->pieces, batch->count) != 0;
    if (!reader->has_failed)
        deliver(reader, batch->data, batch->bytes);
    batch->count = batch->bytes = 0;
}

static void read_line(struct reader *reader, const char *from, size_t bytes) {
    struct batch *batch = reader->batch;
    if (!batch && !reader->has_failed)
        deliver(reader, from, bytes);
    while (batch && bytes && !reader->has_failed) {
        size_t part = fy_min(bytes, FY_RECORD_READ_PIECE_BYTES - batch->bytes);
        batch->pieces[batch->count++] = (struct fy_piece){from, part};
        batch->bytes += part;
        from += part;
        bytes -= part;
        if (batch->count == FY_MOST_PIECES || batch->bytes == FY_RECORD_READ_PIECE_BYTES)
            flush(reader);
    }
}

/* `offset` counts bytes as if the rows were packed. */
static void read_part(struct reader *reader, const struct fy_rows *rows, size_t offset, size_t bytes) {
    size_t index = offset / rows->size[0];
    for (size_t column = offset % rows->size[0]; bytes && !reader->has_failed; column = 0, index++) {
        size_t part = fy_min(bytes, rows->size[0] - column);
        read_line(reader,
                  rows->start + index / rows->size[1] * rows->slice + index % rows->size[1] * rows->row + column, part);
        bytes -= part;
    }
}

static bool end_reading(struct reader *reader) {
    if (reader->batch && reader->batch->count)
        flush(reader);
    free(reader->batch);
    return !reader->has_failed;
}

/* At even distances all could fall into one column of a picture. They are whole words, if the rows are. */
static size_t piece_offset(size_t piece, size_t pieces, size_t bytes) {
    size_t stride = bytes / pieces;
    if (piece == pieces - 1)
        return (bytes - FY_PIECE_BYTES) & ~(size_t)3;
    size_t jitter = (size_t)((fy_scramble(piece) >> 24) % (stride - FY_PIECE_BYTES + 1));
    return (piece * stride + jitter) & ~(size_t)3;
}

size_t fy_copy_sample(void *to, size_t pieces, const struct fy_rows *rows, enum fy_reading reading) {
    struct fy_rows whole = merged(rows);
    size_t bytes = fy_rows_bytes(rows);
    size_t copied = fy_min(bytes, pieces * FY_PIECE_BYTES);
    if (!bytes)
        return 0;
    struct reader reader = begin_reading(to, NULL, reading, copied);
    if (copied == bytes)
        read_part(&reader, &whole, 0, bytes);
    for (size_t piece = 0; copied < bytes && piece < pieces; piece++)
        read_part(&reader, &whole, piece_offset(piece, pieces, bytes), FY_PIECE_BYTES);
    return end_reading(&reader) ? copied : 0;
}

uint64_t fy_hash_sample(const struct fy_rows *rows, enum fy_reading reading) {
    char sample[FY_SAMPLE_BYTES];
    size_t bytes = fy_copy_sample(sample, FY_RECORD_SAMPLE_PIECES, rows, reading);
    return bytes ? XXH3_64bits(sample, bytes) | 1 : 0;
}

uint64_t fy_hash(const struct fy_rows *rows, enum fy_reading reading) {
    struct fy_rows whole = merged(rows);
    size_t bytes = fy_rows_bytes(rows);
    fy_hashed_bytes += bytes;
    if (reads_directly(reading) && whole.size[0] == bytes)
        return XXH3_64bits(whole.start, bytes) | 1;
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    struct reader reader = begin_reading(NULL, &state, reading, bytes);
    FOR_EACH_ROW (&whole, row)
        read_line(&reader, row, whole.size[0]);
    return end_reading(&reader) ? XXH3_64bits_digest(&state) | 1 : 0;
}
