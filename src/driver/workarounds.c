#include "driver/workarounds.h"

#include "driver/calls.h"
#include "driver/opencl_11.h"

#include <string.h>

static const cl_icd_dispatch *driver;
static cl_icd_dispatch retrying, emulating, patched;

struct fy_workarounds fy_workarounds_for(const char *platform_name) {
    bool is_rusticl = !strcmp(platform_name, "rusticl");
    bool is_nvidia = !strcmp(platform_name, "NVIDIA CUDA");
    bool is_amd = !strcmp(platform_name, "AMD Accelerated Parallel Processing");
    /* "Graphics" or "HD Graphics" may follow. */
    bool is_intel = strstr(platform_name, "Intel(R) OpenCL") == platform_name;
    return (struct fy_workarounds){
        .needs_patched_waits = is_rusticl,
        .kernels_retain_arguments = is_rusticl,
        .ignores_image_buffer_origin = is_rusticl,
        .reads_sources_early = is_nvidia,
        .is_faster_blocking = is_nvidia,
        .needs_no_staging = is_amd || is_intel || is_rusticl,
        .flush_drains_queue = is_amd,
        .needs_one_thread = !strcmp(platform_name, "Oclgrind"),
        .pins_at_creation = is_nvidia,
    };
}

struct fy_workarounds fy_workarounds_of(const cl_icd_dispatch *cl, cl_device_id id) {
    cl_platform_id platform = NULL;
    char name[64] = "";
    if (cl->clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL) == CL_SUCCESS)
        cl->clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL);
    return fy_workarounds_for(name);
}

/* ---- For every driver ---- */

/* Clean-up cannot pass a failure on: a refused wait would leave commands running on memory that goes back to the
 * caller, and a refused unmap would leave the caller's buffer mapped. So these are tried again, though a wait still
 * reports its first failure. A driver that refuses twice is taken to have stopped. */
static cl_int CL_API_CALL finish(cl_command_queue queue) {
    cl_int code = driver->clFinish(queue);
    if (code != CL_SUCCESS)
        driver->clFinish(queue);
    return code;
}

static cl_int CL_API_CALL wait_for_events(cl_uint count, const cl_event *events) {
    cl_int code = driver->clWaitForEvents(count, events);
    if (code != CL_SUCCESS && code != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        driver->clWaitForEvents(count, events);
    return code;
}

static cl_int CL_API_CALL unmap(cl_command_queue queue, cl_mem mem, void *pointer, WAITS) {
    cl_int code = driver->clEnqueueUnmapMemObject(queue, mem, pointer, wait_count, wait_list, event);
    return code == CL_SUCCESS ? code
                              : driver->clEnqueueUnmapMemObject(queue, mem, pointer, wait_count, wait_list, event);
}

/* ---- For `needs_patched_waits` ---- */

/* The clFinish of Mesa 22.3 waits only for the last command that has not been flushed, so it is given one. */
static cl_int CL_API_CALL finish_behind_marker(cl_command_queue queue) {
    cl_event marker;
    cl_int code = retrying.clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker);
    cl_int finished = retrying.clFinish(queue);
    if (code != CL_SUCCESS)
        return code;
    /* Another thread may have flushed the marker. */
    code = retrying.clWaitForEvents(1, &marker);
    retrying.clReleaseEvent(marker);
    return finished != CL_SUCCESS ? finished : code;
}

/* Its blocking calls wait in the same way, and return early if another thread flushes the queue in between. So each is
 * followed by a wait for its event `done`, which then goes to the caller or is released. */
static cl_int await_blocking_call(cl_command_queue queue, cl_event done, cl_event *event) {
    cl_int code = retrying.clWaitForEvents(1, &done);
    /* The command may still be running if it is the wait that failed. */
    if (code != CL_SUCCESS && code != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
        code = finish_behind_marker(queue);
    if (code == CL_SUCCESS && event)
        *event = done;
    else
        retrying.clReleaseEvent(done);
    return code;
}

#define DEFINE_TRANSFER(result, name, queue_type, mem_type, blocks_type, ...)                 \
    static cl_int CL_API_CALL patched_##name(TARGET, FY_PARAMETERS(__VA_ARGS__)) {            \
        cl_event done;                                                                        \
        cl_event *event = last;                                                               \
        last = blocks ? &done : event;                                                        \
        cl_int code = retrying.name(queue, mem, blocks, FY_ARGUMENTS(__VA_ARGS__));           \
        return code == CL_SUCCESS && blocks ? await_blocking_call(queue, done, event) : code; \
    }
FY_READS_AND_WRITES(DEFINE_TRANSFER)

static void *CL_API_CALL map(TARGET, cl_map_flags flags, size_t offset, size_t bytes, WAITS, cl_int *code) {
    cl_int own;
    cl_event done;
    void *pointer = retrying.clEnqueueMapBuffer(queue, mem, blocks, flags, offset, bytes, wait_count, wait_list,
                                                blocks ? &done : event, &own);
    if (own == CL_SUCCESS && blocks) {
        own = await_blocking_call(queue, done, event);
        /* The caller gets no pointer to unmap. */
        if (own != CL_SUCCESS)
            retrying.clEnqueueUnmapMemObject(queue, mem, pointer, 0, NULL, NULL);
    }
    if (code)
        *code = own;
    return own == CL_SUCCESS ? pointer : NULL;
}

/* Mesa 22.3 learns of a mapping only when its command runs, and refuses to enqueue the unmap before. */
static cl_int CL_API_CALL unmap_once_mapped(cl_command_queue queue, cl_mem mem, void *pointer, WAITS) {
    cl_int code = retrying.clEnqueueUnmapMemObject(queue, mem, pointer, wait_count, wait_list, event);
    if (code == CL_INVALID_VALUE && finish_behind_marker(queue) == CL_SUCCESS)
        code = retrying.clEnqueueUnmapMemObject(queue, mem, pointer, wait_count, wait_list, event);
    return code;
}

const cl_icd_dispatch *fy_patched_dispatch(const cl_icd_dispatch *cl, const struct fy_workarounds *workarounds) {
    static fy_mutex lock = FY_MUTEX_INIT;
    fy_mutex_lock(&lock);
    if (!driver) {
        driver = cl;
        retrying = *cl;
        retrying.clFinish = finish;
        retrying.clWaitForEvents = wait_for_events;
        retrying.clEnqueueUnmapMemObject = unmap;
        emulating = retrying;
        fy_emulate_opencl_12(cl, &emulating);
        if (!cl->clEnqueueMarkerWithWaitList)
            retrying = emulating;
        patched = retrying;
        patched.clFinish = finish_behind_marker;
#define PATCH(result, name, ...) patched.name = patched_##name;
        FY_READS_AND_WRITES(PATCH)
        patched.clEnqueueMapBuffer = map;
        patched.clEnqueueUnmapMemObject = unmap_once_mapped;
    }
    fy_mutex_unlock(&lock);
    return workarounds->needs_patched_waits ? &patched : workarounds->lacks_opencl_12 ? &emulating : &retrying;
}
