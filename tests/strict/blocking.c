/* Non-blocking transfers of pageable memory that block all the same, as NVIDIA's largest do. See STRICT_BLOCKS. */
#include "state.h"

#include <stdlib.h>
#include <string.h>

static cl_icd_dispatch inner;
static bool blocks_reads, blocks_writes, blocks_behind_kernels;

/* Stands for a busy queue. */
static atomic_bool has_launched_since_finish;

static cl_bool blocks_anyway(bool is_chosen, const void *host) {
    return is_chosen && !is_inside_mapping(host) && !lies_in_pin(linear_range(host, 1)) &&
           (blocks_behind_kernels || !has_launched_since_finish);
}

#define DEFINE(name, call, is_chosen, pointer, arguments, ...)                                                 \
    static cl_int name(cl_command_queue queue, cl_mem mem, cl_bool blocks, __VA_ARGS__, pointer host, WAITS) { \
        return inner.call(queue, mem, blocks || blocks_anyway(is_chosen, host), arguments, host, wait_count,   \
                          wait_list, event);                                                                   \
    }
#define LINE offset, bytes
#define BOX origin, host_origin, region, row, slice, host_row, host_slice
#define PIXELS origin, region, row, slice
#define DEFINE_ALL(verb, Verb, is_chosen, pointer)                                                      \
    DEFINE(verb##_line, clEnqueue##Verb##Buffer, is_chosen, pointer, LINE, size_t offset, size_t bytes) \
    DEFINE(verb##_box, clEnqueue##Verb##BufferRect, is_chosen, pointer, BOX, const size_t *origin,      \
           const size_t *host_origin, const size_t *region, size_t row, size_t slice, size_t host_row,  \
           size_t host_slice)                                                                           \
    DEFINE(verb##_pixels, clEnqueue##Verb##Image, is_chosen, pointer, PIXELS, const size_t *origin,     \
           const size_t *region, size_t row, size_t slice)

DEFINE_ALL(read, Read, blocks_reads, void *)
DEFINE_ALL(write, Write, blocks_writes, const void *)

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *offset, const size_t *items,
                     const size_t *group, WAITS) {
    has_launched_since_finish = true;
    return inner.clEnqueueNDRangeKernel(queue, kernel, axes, offset, items, group, wait_count, wait_list, event);
}

static cl_int finish(cl_command_queue queue) {
    has_launched_since_finish = false;
    return inner.clFinish(queue);
}

void install_blocking(void) {
    const char *which = getenv("STRICT_BLOCKS");
    if (!which || !*which)
        return;
    blocks_reads = strcmp(which, "writes") != 0;
    blocks_writes = strcmp(which, "reads") != 0;
    blocks_behind_kernels = strcmp(which, "idle") != 0;
    inner = table;
    table.clEnqueueReadBuffer = read_line;
    table.clEnqueueWriteBuffer = write_line;
    table.clEnqueueReadBufferRect = read_box;
    table.clEnqueueWriteBufferRect = write_box;
    table.clEnqueueReadImage = read_pixels;
    table.clEnqueueWriteImage = write_pixels;
    table.clEnqueueNDRangeKernel = launch;
    table.clFinish = finish;
}
