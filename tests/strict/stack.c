/* NVIDIA's driver needs 15 KiB of its caller's stack for a command, and under 2 to create or release a buffer. With
 * STRICT_DEEP_COMMANDS, these commands take as much. */
#include "state.h"

#include <stdlib.h>

static cl_icd_dispatch inner;

__attribute__((noinline)) static void use_stack(void) {
    volatile char frame[15 * 1024];
    for (size_t at = sizeof frame; at; at -= 256)
        frame[at - 256] = 0;
}

static cl_int marker(cl_command_queue queue, WAITS) {
    use_stack();
    return inner.clEnqueueMarkerWithWaitList(queue, wait_count, wait_list, event);
}

static cl_int write_buffer(cl_command_queue queue, cl_mem mem, cl_bool blocks, size_t offset, size_t bytes,
                           const void *host, WAITS) {
    use_stack();
    return inner.clEnqueueWriteBuffer(queue, mem, blocks, offset, bytes, host, wait_count, wait_list, event);
}

static cl_int fill_buffer(cl_command_queue queue, cl_mem mem, const void *pattern, size_t pattern_bytes, size_t offset,
                          size_t bytes, WAITS) {
    use_stack();
    return inner.clEnqueueFillBuffer(queue, mem, pattern, pattern_bytes, offset, bytes, wait_count, wait_list, event);
}

void install_stack(void) {
    if (!getenv("STRICT_DEEP_COMMANDS"))
        return;
    inner = table;
    table.clEnqueueMarkerWithWaitList = marker;
    table.clEnqueueWriteBuffer = write_buffer;
    table.clEnqueueFillBuffer = fill_buffer;
}
