/* Reads and writes. PoCL moves the bytes, and where the host range lies in a pin it is given a copy of that range,
 * which a second command fills from the held pages or empties into them. */
#include "state.h"

#include <stdlib.h>
#include <string.h>

enum { EARLY_READ_BYTES = 65536 };

/* `host` stands for the first byte of the transfer's host range. */
static cl_int enqueue_at(struct hold hold, const struct transfer *transfer, void *host, cl_event *done) {
    static const size_t corner[3];
    bool writes = transfer->use == WRITES;
#define EITHER(shape, ...)                                                                                             \
    (writes ? pocl.clEnqueueWrite##shape(hold.queue, transfer->mem, CL_FALSE, __VA_ARGS__, host, hold.count,           \
                                         hold.list, done)                                                              \
            : pocl.clEnqueueRead##shape(hold.queue, transfer->mem, CL_FALSE, __VA_ARGS__, host, hold.count, hold.list, \
                                        done))
    switch (transfer->shape) {
    case LINEAR:
        return EITHER(Buffer, transfer->offset, transfer->host.row_bytes);
    case RECTANGLE:
        return EITHER(BufferRect, transfer->origin, transfer->host_origin ? corner : NULL, transfer->region,
                      transfer->row, transfer->slice, transfer->host_row, transfer->host_slice);
    default:
        return EITHER(Image, transfer->origin, transfer->region, transfer->host_row, transfer->host_slice);
    }
}

static void CL_CALLBACK free_block(cl_event event, cl_int state, void *block) {
    (void)event, (void)state;
    free(block);
}

static void free_after(cl_event event, void *block) {
    if (!event || pocl.clSetEventCallback(event, CL_COMPLETE, free_block, block) != CL_SUCCESS)
        free(block);
}

struct detour {
    pthread_mutex_t lock;
    struct host_range host; /* empty once the transfer has been refused */
    enum use use;
    bool is_counted;
    char copy[];
};

static void CL_CALLBACK move_host_side(void *argument) {
    struct detour *detour = *(struct detour **)argument;
    pthread_mutex_lock(&detour->lock);
    if (bytes_in(detour->host) && !move_host_range(detour->host, detour->use, detour->copy) && detour->is_counted)
        tallies.pageable_bytes += bytes_in(detour->host);
    pthread_mutex_unlock(&detour->lock);
}

static cl_int enqueue_host_side(struct hold hold, struct detour *detour, cl_event *done) {
    return pocl.clEnqueueNativeKernel(hold.queue, move_host_side, &detour, sizeof(void *), 0, NULL, NULL, hold.count,
                                      hold.list, done);
}

static cl_int enqueue_through_pin(struct hold hold, const struct transfer *transfer, cl_event *done) {
    struct detour *detour = malloc(sizeof *detour + span_of(transfer->host));
    if (!detour)
        return CL_OUT_OF_HOST_MEMORY;
    *detour = (struct detour){PTHREAD_MUTEX_INITIALIZER, transfer->host, transfer->use, !transfer->is_for_map};
    bool writes = transfer->use == WRITES;
    cl_event first = NULL;
    /* Keeps a write that PoCL is about to refuse from touching the program's memory. */
    pthread_mutex_lock(&detour->lock);
    cl_int code = writes ? enqueue_host_side(hold, detour, &first) : enqueue_at(hold, transfer, detour->copy, &first);
    /* The queue may be out of order. */
    struct hold next = {.queue = hold.queue, .count = 1, .list = &first};
    if (code == CL_SUCCESS)
        code = writes ? enqueue_at(next, transfer, detour->copy, done) : enqueue_host_side(next, detour, done);
    if (code != CL_SUCCESS)
        detour->host.rows = 0;
    pthread_mutex_unlock(&detour->lock);
    free_after(code == CL_SUCCESS ? *done : first, detour);
    if (first)
        pocl.clReleaseEvent(first);
    return code;
}

cl_int enqueue_transfer(struct hold hold, const struct transfer *transfer, cl_event *done) {
    return lies_in_pin(transfer->host) ? enqueue_through_pin(hold, transfer, done)
                                       : enqueue_at(hold, transfer, transfer->host.start, done);
}

static cl_int enqueue_early_copy(struct hold hold, const struct transfer *transfer, cl_event *done) {
    void *source = memcpy(malloc(transfer->host.row_bytes), transfer->host.start, transfer->host.row_bytes);
    cl_int code = enqueue_at(hold, transfer, source, done);
    free_after(code == CL_SUCCESS ? *done : NULL, source);
    return code;
}

static cl_int run(cl_command_queue queue, cl_bool blocks, cl_command_type type, struct transfer transfer, WAITS) {
    FAIL_IF_FOR_KERNELS_ONLY(transfer.mem);
    check_unmapped(transfer.mem, transfer.use);
    size_t bytes = bytes_in(transfer.host);
    bool uses_pin = lies_in_pin(transfer.host);
    bool is_pageable = !uses_pin && !is_pinned_by_driver(transfer.host.start);
    tallies.moved_bytes += bytes;
    tallies.pageable_bytes += is_pageable ? bytes : 0;
    if (transfer.use == READS && (uintptr_t)transfer.host.start % CACHE_LINE_BYTES)
        tallies.misaligned_bytes += bytes;

    struct hold hold = hold_back(queue, wait_count, wait_list);
    cl_event done = NULL;
    cl_int code;
    if (uses_pin)
        code = enqueue_through_pin(hold, &transfer, &done);
    else if (is(READS_SOURCES_EARLY) && type == CL_COMMAND_WRITE_BUFFER && !blocks && is_pageable &&
             transfer.host.start && bytes && bytes <= EARLY_READ_BYTES)
        code = enqueue_early_copy(hold, &transfer, &done);
    else
        code = enqueue_at(hold, &transfer, transfer.host.start, &done);
    code = conclude(hold, code, done, blocks, event);
    if (uses_pin && code == CL_SUCCESS && event)
        disguise(*event, type);
    return code;
}

struct transfer linear_transfer(cl_mem mem, enum use use, size_t offset, size_t bytes, const void *host) {
    return (struct transfer){
        .mem = mem, .use = use, .shape = LINEAR, .offset = offset, .host = linear_range(host, bytes)};
}

/* A missing region or pointer gives an empty range, and is for PoCL to refuse. */
static struct host_range box_range(const void *host, const size_t *region, size_t element_bytes, size_t row,
                                   size_t slice) {
    if (!host || !region)
        return linear_range(host, 0);
    row = row ? row : region[0] * element_bytes;
    return (struct host_range){(char *)host, region[0] * element_bytes,      region[1], region[2],
                               row,          slice ? slice : row * region[1]};
}

struct host_range pixel_range(cl_mem image, const size_t *region, size_t row, size_t slice, const void *host) {
    size_t element_bytes = 0;
    pocl.clGetImageInfo(image, CL_IMAGE_ELEMENT_SIZE, sizeof element_bytes, &element_bytes, NULL);
    return box_range(host, region, element_bytes, row, slice);
}

#define RECT                                                                                                          \
    const size_t *origin, const size_t *host_origin, const size_t *region, size_t row, size_t slice, size_t host_row, \
        size_t host_slice
#define PIXELS const size_t *origin, const size_t *region, size_t row, size_t slice

static struct transfer box_transfer(cl_mem mem, enum use use, RECT, const void *host) {
    struct host_range range = box_range(host, region, 1, host_row, host_slice);
    if (host && host_origin)
        range.start += host_origin[0] + host_origin[1] * range.row_pitch + host_origin[2] * range.slice_pitch;
    return (struct transfer){.mem = mem,
                             .use = use,
                             .shape = RECTANGLE,
                             .host = range,
                             .origin = origin,
                             .host_origin = host_origin,
                             .region = region,
                             .row = row,
                             .slice = slice,
                             .host_row = host_row,
                             .host_slice = host_slice};
}

static struct transfer image_transfer(cl_mem mem, enum use use, PIXELS, const void *host) {
    return (struct transfer){.mem = mem,
                             .use = use,
                             .shape = IMAGE,
                             .host = pixel_range(mem, region, row, slice, host),
                             .origin = origin,
                             .region = region,
                             .host_row = row,
                             .host_slice = slice};
}

#define TARGET cl_command_queue queue, cl_mem mem, cl_bool blocks
#define RUN(call, type, transfer) \
    FAIL_IF_INJECTED(call);       \
    return run(queue, blocks, type, transfer, wait_count, wait_list, event)

static cl_int write_buffer(TARGET, size_t offset, size_t bytes, const void *host, WAITS) {
    RUN(clEnqueueWriteBuffer, CL_COMMAND_WRITE_BUFFER, linear_transfer(mem, WRITES, offset, bytes, host));
}

static cl_int read_buffer(TARGET, size_t offset, size_t bytes, void *host, WAITS) {
    RUN(clEnqueueReadBuffer, CL_COMMAND_READ_BUFFER, linear_transfer(mem, READS, offset, bytes, host));
}

static cl_int write_rect(TARGET, RECT, const void *host, WAITS) {
    RUN(clEnqueueWriteBufferRect, CL_COMMAND_WRITE_BUFFER_RECT,
        box_transfer(mem, WRITES, origin, host_origin, region, row, slice, host_row, host_slice, host));
}

static cl_int read_rect(TARGET, RECT, void *host, WAITS) {
    RUN(clEnqueueReadBufferRect, CL_COMMAND_READ_BUFFER_RECT,
        box_transfer(mem, READS, origin, host_origin, region, row, slice, host_row, host_slice, host));
}

static cl_int write_image(TARGET, PIXELS, const void *host, WAITS) {
    RUN(clEnqueueWriteImage, CL_COMMAND_WRITE_IMAGE, image_transfer(mem, WRITES, origin, region, row, slice, host));
}

static cl_int read_image(TARGET, PIXELS, void *host, WAITS) {
    RUN(clEnqueueReadImage, CL_COMMAND_READ_IMAGE, image_transfer(mem, READS, origin, region, row, slice, host));
}

void install_transfers(void) {
    table.clEnqueueWriteBuffer = write_buffer;
    table.clEnqueueReadBuffer = read_buffer;
    table.clEnqueueWriteBufferRect = write_rect;
    table.clEnqueueReadBufferRect = read_rect;
    table.clEnqueueWriteImage = write_image;
    table.clEnqueueReadImage = read_image;
}
