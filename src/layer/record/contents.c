#include "layer/record/contents.h"

#include "trace/hash.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#define WARY_PIECE_BYTES (128 * KiB)

#define FOR_EACH_ROW(rows, at)                                                                                    \
    for (size_t z_ = 0; z_ < (rows)->size[2]; z_++)                                                               \
        for (const char *(at) = (rows)->start + z_ * (rows)->slice, *end_ = (at) + (rows)->size[1] * (rows)->row; \
             (at) < end_; (at) += (rows)->row)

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

uint64_t fy_hash(const struct fy_rows *rows) {
    struct fy_rows whole = merged(rows);
    if (whole.size[0] == fy_rows_bytes(rows))
        return XXH3_64bits(whole.start, whole.size[0]) | 1;
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    FOR_EACH_ROW (&whole, row)
        XXH3_64bits_update(&state, row, whole.size[0]);
    return XXH3_64bits_digest(&state) | 1;
}

/* The kernel does the reading, and answers a missing page with an error. Returns 0 or an errno value. */
static int feed_warily(XXH3_state_t *state, const char *from, size_t bytes, char *piece, pid_t self) {
    for (size_t done = 0; done < bytes; done += WARY_PIECE_BYTES) {
        size_t length = fy_min(bytes - done, WARY_PIECE_BYTES);
        ssize_t got = process_vm_readv(self, &(struct iovec){piece, length}, 1,
                                       &(struct iovec){(void *)(from + done), length}, 1, 0);
        if (got != (ssize_t)length)
            return got < 0 ? errno : EFAULT;
        XXH3_64bits_update(state, piece, length);
    }
    return 0;
}

/* Whether some of its pages have been unmapped. msync is a cancellation point, and callers hold a lock. */
static bool has_lost_pages(const struct fy_rows *rows) {
    int programs_errno = errno;
    int cancel_state;
    size_t skew = (uintptr_t)rows->start % fy_page_bytes();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    bool is_gone = msync((void *)(rows->start - skew), skew + fy_rows_extent(rows), MS_ASYNC) != 0 && errno == ENOMEM;
    pthread_setcancelstate(cancel_state, NULL);
    errno = programs_errno;
    return is_gone;
}

uint64_t fy_hash_warily(const struct fy_rows *rows, bool *is_gone) {
    int programs_errno = errno;
    struct fy_rows whole = merged(rows);
    char *piece = malloc(fy_clamp(whole.size[0], 1, WARY_PIECE_BYTES));
    int failure = piece ? 0 : ENOMEM;
    pid_t self = getpid();
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset(&state);
    FOR_EACH_ROW (&whole, row)
        failure = failure ? failure : feed_warily(&state, row, whole.size[0], piece, self);
    free(piece);
    /* A driver's own mappings cannot be read in this way either. */
    *is_gone = failure == EFAULT && has_lost_pages(rows);
    errno = programs_errno;
    return failure ? 0 : XXH3_64bits_digest(&state) | 1;
}

bool fy_is_untouched(const struct fy_rows *rows) {
    int programs_errno = errno;
    size_t page = fy_page_bytes();
    size_t extent = fy_rows_extent(rows);
    bool is_untouched = true;
    /* Not the ends, where malloc keeps its books. */
    for (size_t third = 1; third < 3 && is_untouched; third++) {
        const char *at = rows->start + extent / 3 * third;
        unsigned char is_present = 1;
        is_untouched = mincore((void *)(at - (uintptr_t)at % page), page, &is_present) == 0 && !(is_present & 1);
    }
    errno = programs_errno;
    return is_untouched;
}

void *fy_snapshot(const struct fy_rows *rows) {
    size_t bytes = fy_rows_bytes(rows);
    char *snapshot = !bytes || has_lost_pages(rows) ? NULL : malloc(bytes);
    char *to = snapshot;
    if (snapshot)
        FOR_EACH_ROW (rows, row)
            to = mempcpy(to, row, rows->size[0]);
    return snapshot;
}

bool fy_has_every_word_changed(const struct fy_rows *rows, const void *snapshot) {
    const char *before = snapshot;
    if (has_lost_pages(rows))
        return false;
    FOR_EACH_ROW (rows, row) {
        for (size_t at = 0; at + sizeof(uint32_t) <= rows->size[0]; at += sizeof(uint32_t))
            if (!memcmp(row + at, before + at, sizeof(uint32_t)))
                return false;
        before += rows->size[0];
    }
    return true;
}
