/* The geometry of a transfer. Its bytes are numbered as if packed: row after row, slice after slice. */
#pragma once

#include "device/device.h"
#include "transfer/copy.h"

struct fy_pitches {
    size_t row, slice;
};

struct fy_span {
    enum fy_direction direction;
    cl_mem mem;
    cl_mem_object_type type;
    cl_mem_flags buffer_flags;   /* of a buffer that the caller made; else 0 */
    size_t element_bytes;        /* 1 for a buffer */
    size_t origin[3], region[3]; /* [0] counts bytes, for images too */
    struct fy_pitches pitches;   /* a buffer's */
    char *host;
    struct fy_pitches host_pitches;
    size_t bytes;

    bool is_direct_only; /* the host memory is known to be pinned, or belongs to `mem` */
    bool is_mappable;    /* it covers all of a plain buffer, so a mapping disturbs no one */
    bool is_counted;     /* its use has been told to the pin cache already */
    bool is_one_command; /* the driver's event has to stand for all of it, so no worker may take part */
    bool may_bounce;     /* the caller will call fy_transfer_finish, and heeds fy_would_be_read_early */
};

struct fy_span fy_linear_span(enum fy_direction direction, cl_mem mem, size_t offset, size_t bytes, void *host);

/* Makes a box of whole rows that of a 2D image. */
static inline void fy_span_set_image(struct fy_span *span, size_t pixel_bytes) {
    span->type = CL_MEM_OBJECT_IMAGE2D;
    span->element_bytes = pixel_bytes;
    span->is_mappable = false;
}

/* Checks the caller's request against the object. What it accepts, the rest of the room trusts. */
ferry_status fy_span_build(const cl_icd_dispatch *cl, cl_context context, const struct ferry_transfer_params *params,
                           struct fy_span *span, ferry_error *err);

/* For a linear range that only the driver touches. */
ferry_status fy_check_buffer_range(const cl_icd_dispatch *cl, cl_context context, cl_mem mem, size_t offset,
                                   size_t bytes, ferry_error *err);

/* From the first host byte to the last. */
size_t fy_span_host_extent(const struct fy_span *span);

/* Whether the host side skips a whole page or more between rows or slices. */
bool fy_span_skips_pages(const struct fy_span *span);

/* Whether the driver can move it in parts. */
static inline bool fy_span_can_be_cut(const ferry_device *dev, const struct fy_span *span) {
    return span->type != CL_MEM_OBJECT_IMAGE1D_BUFFER || !dev->caps.workarounds.ignores_image_buffer_origin;
}

/* The largest box that starts at byte `offset` and holds at most `most` bytes, with `packed` as its host side. */
struct fy_span fy_span_part(const struct fy_span *span, size_t offset, size_t most, void *packed);

/* Cuts a download of `least_bytes` or more where its host side reaches a cache line: in each row, for a 2D image. False
 * if it starts there, or if no one cut would align the rest. */
bool fy_span_align_download(const struct fy_span *span, size_t least_bytes, struct fy_span parts[2]);

/* Copies bytes `offset` onwards between the host side and `packed`, in the span's direction. */
void fy_span_copy(const struct fy_span *span, const struct fy_copier *copier, size_t offset, size_t bytes,
                  char *packed);

struct fy_command {
    cl_command_queue queue;
    bool blocks;
    bool needs_no_barrier; /* on an out-of-order queue its wait list alone orders it */
    cl_uint wait_count;
    const cl_event *wait_list;
    cl_event *event;
};

/* Gives the span to the driver as one command. */
ferry_status fy_span_enqueue(const cl_icd_dispatch *cl, const struct fy_span *span, struct fy_command command,
                             ferry_error *err);

/* Refuses a large destination that starts in read-only memory. */
ferry_status fy_check_writable(const void *memory, size_t bytes, ferry_error *err);
