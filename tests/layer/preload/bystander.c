/* The user's own tools: a layer that reports the writes that it sees, and a preloaded library that relies on RTLD_NEXT.
 */
#include "layer/common/protocol.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

static cl_icd_dispatch below, table;

static cl_int write_buffer(cl_command_queue queue, cl_mem mem, cl_bool blocks, size_t offset, size_t bytes,
                           const void *from, cl_uint wait_count, const cl_event *wait_list, cl_event *event) {
    dprintf(STDOUT_FILENO, "write %zu\n", bytes);
    return below.clEnqueueWriteBuffer(queue, mem, blocks, offset, bytes, from, wait_count, wait_list, event);
}

cl_int clGetLayerInfo(cl_uint what, size_t room, void *to, size_t *needed) {
    (void)room, (void)needed;
    if (what != FY_LAYER_API_VERSION)
        return CL_INVALID_VALUE;
    *(cl_uint *)to = 100;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint count, const cl_icd_dispatch *next, cl_uint *our_count, const cl_icd_dispatch **ours) {
    below.clEnqueueWriteBuffer = next->clEnqueueWriteBuffer;
    table.clEnqueueWriteBuffer = write_buffer;
    *our_count = count < FY_TABLE_SLOTS ? count : FY_TABLE_SLOTS;
    *ours = &table;
    return CL_SUCCESS;
}

pid_t getppid(void) {
    pid_t (*next)(void) = (pid_t(*)(void))dlsym(RTLD_NEXT, "getppid");
    Dl_info found;
    dprintf(STDOUT_FILENO, "next is in %s\n", dladdr((void *)next, &found) ? found.dli_fname : "nothing");
    return next();
}
