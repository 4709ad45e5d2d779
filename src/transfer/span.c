#include "transfer/span.h"

struct fy_span fy_linear_span(enum fy_direction direction, cl_mem mem, size_t offset, size_t bytes, void *host) {
    return (struct fy_span){
        .direction = direction,
        .mem = mem,
        .type = CL_MEM_OBJECT_BUFFER,
        .element_bytes = 1,
        .origin = {offset, 0, 0},
        .region = {bytes, 1, 1},
        .pitches = {bytes, bytes},
        .host = host,
        .host_pitches = {bytes, bytes},
        .bytes = bytes,
    };
}

static size_t extent(const size_t region[3], struct fy_pitches pitches) {
    return (region[2] - 1) * pitches.slice + (region[1] - 1) * pitches.row + region[0];
}

size_t fy_span_host_extent(const struct fy_span *span) {
    return extent(span->region, span->host_pitches);
}

bool fy_span_skips_pages(const struct fy_span *span) {
    const size_t *region = span->region;
    struct fy_pitches pitches = span->host_pitches;
    size_t slice_bytes = (region[1] - 1) * pitches.row + region[0];
    return (region[1] > 1 && pitches.row - region[0] >= fy_page_bytes()) ||
           (region[2] > 1 && pitches.slice - slice_bytes >= fy_page_bytes());
}

static bool is_linear(const struct fy_span *span) {
    return span->type == CL_MEM_OBJECT_BUFFER && extent(span->region, span->pitches) == span->bytes &&
           fy_span_host_extent(span) == span->bytes;
}

static size_t offset_in_buffer(const struct fy_span *span) {
    return span->origin[2] * span->pitches.slice + span->origin[1] * span->pitches.row + span->origin[0];
}

bool fy_span_align_download(const struct fy_span *span, size_t least_bytes, struct fy_span parts[2]) {
    size_t cut = -(uintptr_t)span->host % FY_LINE_BYTES;
    if (!cut || span->direction != FY_TO_HOST || span->bytes < least_bytes)
        return false;
    if (is_linear(span))
        parts[0] = fy_linear_span(FY_TO_HOST, span->mem, offset_in_buffer(span), span->bytes, span->host);
    else if (span->type == CL_MEM_OBJECT_IMAGE2D && span->host_pitches.row % FY_LINE_BYTES == 0)
        parts[0] = *span;
    else
        return false;
    if (cut % span->element_bytes || cut >= parts[0].region[0])
        return false;
    parts[1] = parts[0];
    parts[0].region[0] = cut;
    parts[0].bytes = cut * parts[0].region[1];
    parts[1].origin[0] += cut;
    parts[1].region[0] -= cut;
    parts[1].host += cut;
    parts[1].bytes -= parts[0].bytes;
    return true;
}

static void locate(const struct fy_span *span, size_t offset, size_t at[3]) {
    size_t row = offset / span->region[0];
    at[0] = offset % span->region[0];
    at[1] = row % span->region[1];
    at[2] = row / span->region[1];
}

struct fy_span fy_span_part(const struct fy_span *span, size_t offset, size_t most, void *packed) {
    size_t at[3];
    locate(span, offset, at);
    struct fy_span part = *span;
    part.bytes = 1;
    most -= most % span->element_bytes;

    /* A box may extend along an axis only if it covers the axes below it whole. */
    bool may_extend = true;
    for (int axis = 0; axis < 3; axis++) {
        part.origin[axis] += at[axis];
        part.region[axis] = may_extend ? fy_min(span->region[axis] - at[axis], most / part.bytes) : 1;
        may_extend = may_extend && part.region[axis] == span->region[axis];
        part.bytes *= part.region[axis];
    }
    part.host = packed;
    part.host_pitches = (struct fy_pitches){part.region[0], part.region[0] * part.region[1]};
    return part;
}

static void copy_run(const struct fy_span *span, const struct fy_copier *copier, char *host, char *packed,
                     size_t bytes) {
    if (span->direction == FY_TO_DEVICE)
        fy_copy(copier, packed, host, bytes);
    else
        fy_copy(copier, host, packed, bytes);
}

void fy_span_copy(const struct fy_span *span, const struct fy_copier *copier, size_t offset, size_t bytes,
                  char *packed) {
    if (fy_span_host_extent(span) == span->bytes) {
        copy_run(span, copier, span->host + offset, packed, bytes);
        return;
    }
    size_t at[3];
    locate(span, offset, at);
    for (size_t done = 0; done < bytes;) {
        size_t run = fy_min(span->region[0] - at[0], bytes - done);
        char *host = span->host + at[2] * span->host_pitches.slice + at[1] * span->host_pitches.row + at[0];
        copy_run(span, copier, host, packed + done, run);
        done += run;
        at[0] = 0;
        if (++at[1] == span->region[1]) {
            at[1] = 0;
            at[2]++;
        }
    }
}

/* Reads and writes take the same arguments, apart from a const. */
#define ENQUEUE(object, ...)                                                                               \
    (span->direction == FY_TO_DEVICE                                                                       \
         ? cl->clEnqueueWrite##object(command->queue, span->mem, command->blocks, __VA_ARGS__, span->host, \
                                      command->wait_count, command->wait_list, command->event)             \
         : cl->clEnqueueRead##object(command->queue, span->mem, command->blocks, __VA_ARGS__, span->host,  \
                                     command->wait_count, command->wait_list, command->event))

static cl_int enqueue_buffer(const cl_icd_dispatch *cl, const struct fy_span *span, const struct fy_command *command) {
    const struct fy_pitches *device = &span->pitches;
    if (is_linear(span))
        return ENQUEUE(Buffer, offset_in_buffer(span), span->bytes);
    static const size_t host_origin[3] = {0, 0, 0};
    return ENQUEUE(BufferRect, span->origin, host_origin, span->region, device->row, device->slice,
                   span->host_pitches.row, span->host_pitches.slice);
}

static cl_int enqueue_image(const cl_icd_dispatch *cl, const struct fy_span *span, const struct fy_command *command) {
    const size_t origin[3] = {span->origin[0] / span->element_bytes, span->origin[1], span->origin[2]};
    const size_t region[3] = {span->region[0] / span->element_bytes, span->region[1], span->region[2]};
    size_t slice_pitch = 0;
    if (span->type == CL_MEM_OBJECT_IMAGE3D || span->type == CL_MEM_OBJECT_IMAGE2D_ARRAY)
        slice_pitch = span->host_pitches.slice;
    /* Drivers disagree on which pitch separates these layers, so both do. */
    if (span->type == CL_MEM_OBJECT_IMAGE1D_ARRAY)
        slice_pitch = span->host_pitches.row;
    return ENQUEUE(Image, origin, region, span->host_pitches.row, slice_pitch);
}

ferry_status fy_span_enqueue(const cl_icd_dispatch *cl, const struct fy_span *span, struct fy_command command,
                             ferry_error *err) {
    cl_int code =
        span->type == CL_MEM_OBJECT_BUFFER ? enqueue_buffer(cl, span, &command) : enqueue_image(cl, span, &command);
    return fy_cl(code, span->direction == FY_TO_DEVICE ? "write to the device" : "read from the device", err);
}
