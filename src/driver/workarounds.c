#include "driver/workarounds.h"

#include <string.h>

static const cl_icd_dispatch *driver;
static cl_icd_dispatch mended;

static bool is_rusticl(const struct fy_caps *caps) {
    return !strcmp(caps->platform, "rusticl");
}

static bool is_nvidia(const struct fy_caps *caps) {
    return !strcmp(caps->platform, "NVIDIA CUDA");
}

/* The clFinish of Mesa 22.3 waits only for the last command that has not been flushed, so it is given one. */
static cl_int CL_API_CALL finish_behind_marker(cl_command_queue queue) {
    cl_event marker;
    cl_int code = driver->clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker);
    cl_int finished = driver->clFinish(queue);
    if (code != CL_SUCCESS)
        return code;
    /* Another thread may have flushed the marker. */
    code = driver->clWaitForEvents(1, &marker);
    driver->clReleaseEvent(marker);
    return finished != CL_SUCCESS ? finished : code;
}

/* Its blocking calls wait in the same way, and return early if another thread flushes the queue in between. */
static cl_int settled(cl_int code, cl_command_queue queue, cl_bool blocks) {
    return code == CL_SUCCESS && blocks ? finish_behind_marker(queue) : code;
}

#define TARGET cl_command_queue queue, cl_mem mem, cl_bool blocks
#define EVENTS cl_uint wait_count, const cl_event *wait_list, cl_event *event
#define SETTLED(call, ...) \
    settled(driver->call(queue, mem, blocks, __VA_ARGS__, wait_count, wait_list, event), queue, blocks)

#define DEFINE_TRANSFERS(Way, pointer)                                                                                 \
    static cl_int CL_API_CALL linear_##Way(TARGET, size_t offset, size_t bytes, pointer host, EVENTS) {                \
        return SETTLED(clEnqueue##Way##Buffer, offset, bytes, host);                                                   \
    }                                                                                                                  \
    static cl_int CL_API_CALL box_##Way(TARGET, const size_t *origin, const size_t *host_origin, const size_t *region, \
                                        size_t row, size_t slice, size_t host_row, size_t host_slice, pointer host,    \
                                        EVENTS) {                                                                      \
        return SETTLED(clEnqueue##Way##BufferRect, origin, host_origin, region, row, slice, host_row, host_slice,      \
                       host);                                                                                          \
    }                                                                                                                  \
    static cl_int CL_API_CALL image_##Way(TARGET, const size_t *origin, const size_t *region, size_t row,              \
                                          size_t slice, pointer host, EVENTS) {                                        \
        return SETTLED(clEnqueue##Way##Image, origin, region, row, slice, host);                                       \
    }
DEFINE_TRANSFERS(Read, void *)
DEFINE_TRANSFERS(Write, const void *)

static void *CL_API_CALL map(TARGET, cl_map_flags flags, size_t offset, size_t bytes, EVENTS, cl_int *code) {
    cl_int own;
    void *pointer =
        driver->clEnqueueMapBuffer(queue, mem, blocks, flags, offset, bytes, wait_count, wait_list, event, &own);
    own = settled(own, queue, blocks);
    if (code)
        *code = own;
    return own == CL_SUCCESS ? pointer : NULL;
}

/* Mesa 22.3 learns of a mapping only when its command runs, and refuses to enqueue the unmap before. */
static cl_int CL_API_CALL unmap_once_mapped(cl_command_queue queue, cl_mem mem, void *pointer, cl_uint wait_count,
                                            const cl_event *wait_list, cl_event *event) {
    cl_int code = driver->clEnqueueUnmapMemObject(queue, mem, pointer, wait_count, wait_list, event);
    if (code == CL_INVALID_VALUE && finish_behind_marker(queue) == CL_SUCCESS)
        code = driver->clEnqueueUnmapMemObject(queue, mem, pointer, wait_count, wait_list, event);
    return code;
}

const cl_icd_dispatch *fy_patched_dispatch(const cl_icd_dispatch *cl, const struct fy_caps *caps) {
    static fy_mutex lock = FY_MUTEX_INIT;
    if (!is_rusticl(caps))
        return cl;
    fy_mutex_lock(&lock);
    if (!driver) {
        driver = cl;
        mended = *cl;
        mended.clFinish = finish_behind_marker;
        mended.clEnqueueReadBuffer = linear_Read;
        mended.clEnqueueWriteBuffer = linear_Write;
        mended.clEnqueueReadBufferRect = box_Read;
        mended.clEnqueueWriteBufferRect = box_Write;
        mended.clEnqueueReadImage = image_Read;
        mended.clEnqueueWriteImage = image_Write;
        mended.clEnqueueMapBuffer = map;
        mended.clEnqueueUnmapMemObject = unmap_once_mapped;
    }
    fy_mutex_unlock(&lock);
    return &mended;
}

bool fy_kernels_retain_arguments(const struct fy_caps *caps) {
    return is_rusticl(caps);
}

bool fy_ignores_origin(const struct fy_caps *caps, cl_mem_object_type type) {
    return type == CL_MEM_OBJECT_IMAGE1D_BUFFER && is_rusticl(caps);
}

bool fy_reads_sources_early(const struct fy_caps *caps) {
    return is_nvidia(caps);
}

bool fy_needs_one_thread(const struct fy_caps *caps) {
    return !strcmp(caps->platform, "Oclgrind");
}

bool fy_pins_at_creation(const struct fy_caps *caps) {
    return is_nvidia(caps);
}
