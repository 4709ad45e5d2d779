/* An OpenCL library just large enough for linear transfers, where no real one is at hand. Each command runs at once.
 * Like a board's driver it shares memory, and copies a host pointer that is not aligned to a page. */
#include "base/base.h"
#include "driver/dispatch.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* NOLINTBEGIN(misc-unused-parameters,readability-inconsistent-declaration-parameter-name) */
typedef void CL_CALLBACK destructor(cl_mem, void *);

struct _cl_mem { /* NOLINT(bugprone-reserved-identifier) */
    atomic_uint references;
    cl_mem_flags flags;
    size_t bytes;
    char *storage, *host;
    destructor *on_destroyed;
    void *user;
};

/* There is one platform, device, context, queue and event. */
static char only;
#define ONLY ((void *)&only)

static cl_int answer(const void *value, size_t bytes, size_t room, void *to, size_t *needed) {
    if (to && room < bytes)
        return CL_INVALID_VALUE;
    if (to)
        memcpy(to, value, bytes);
    if (needed)
        *needed = bytes;
    return CL_SUCCESS;
}

#define QUERY cl_uint what, size_t room, void *to, size_t *needed
#define ANSWER(type, value) answer(&(type){value}, sizeof(type), room, to, needed)
#define TEXT(text) answer(text, sizeof(text), room, to, needed)

/* What is not named is zero. */
static cl_int zero(size_t room, void *to, size_t *needed) {
    static const char zeros[sizeof(cl_ulong)];
    return answer(zeros, fy_clamp(room, 1, sizeof zeros), room, to, needed);
}

static void *made(void *object, cl_int *code) {
    if (code)
        *code = CL_SUCCESS;
    return object;
}

/* ---- The objects of which there is one ---- */

cl_int clGetPlatformIDs(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    if (platforms)
        *platforms = ONLY;
    if (count)
        *count = 1;
    return CL_SUCCESS;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *count) {
    return clGetPlatformIDs(room, (cl_platform_id *)ids, count);
}

cl_int clGetPlatformInfo(cl_platform_id platform, QUERY) {
    return what == CL_PLATFORM_VERSION ? TEXT("OpenCL 1.2") : TEXT("Board");
}

cl_int clGetDeviceInfo(cl_device_id id, QUERY) {
    switch (what) {
    case CL_DEVICE_PLATFORM:
        return ANSWER(void *, ONLY);
    case CL_DEVICE_TYPE:
        return ANSWER(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_AVAILABLE:
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
        return ANSWER(cl_bool, CL_TRUE);
    case CL_DEVICE_GLOBAL_MEM_SIZE:
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
        return ANSWER(cl_ulong, (cl_ulong)8 << 30); /* 0, if cut to 32 bits */
    case CL_DEVICE_NAME:
        return TEXT("Board");
    case CL_DEVICE_VERSION:
        return TEXT("OpenCL 1.2");
    default:
        return zero(room, to, needed);
    }
}

void *clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    return NULL;
}

cl_context clCreateContext(const cl_context_properties *properties, cl_uint count, const cl_device_id *ids,
                           void(CL_CALLBACK *notify)(const char *, const void *, size_t, void *), void *user,
                           cl_int *code) {
    return made(ONLY, code);
}

cl_int clGetContextInfo(cl_context context, QUERY) {
    return what == CL_CONTEXT_DEVICES ? ANSWER(void *, ONLY) : ANSWER(cl_uint, 1);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id id, cl_command_queue_properties properties,
                                      cl_int *code) {
    return made(ONLY, code);
}

cl_int clGetCommandQueueInfo(cl_command_queue queue, QUERY) {
    return what == CL_QUEUE_CONTEXT || what == CL_QUEUE_DEVICE ? ANSWER(void *, ONLY) : zero(room, to, needed);
}

cl_int clGetEventInfo(cl_event event, QUERY) {
    return zero(room, to, needed);
}

#define SUCCEEDS(name, ...)    \
    cl_int name(__VA_ARGS__) { \
        return CL_SUCCESS;     \
    }
SUCCEEDS(clRetainContext, cl_context context)
SUCCEEDS(clReleaseContext, cl_context context)
SUCCEEDS(clRetainCommandQueue, cl_command_queue queue)
SUCCEEDS(clReleaseCommandQueue, cl_command_queue queue)
SUCCEEDS(clRetainEvent, cl_event event)
SUCCEEDS(clReleaseEvent, cl_event event)
SUCCEEDS(clFlush, cl_command_queue queue)
SUCCEEDS(clFinish, cl_command_queue queue)
SUCCEEDS(clWaitForEvents, cl_uint count, const cl_event *events)

/* ---- Buffers ---- */

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *code) {
    cl_mem mem = malloc(sizeof *mem);
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    bool is_lent = flags & CL_MEM_USE_HOST_PTR;
    bool shares = is_lent && (uintptr_t)host % page == 0;
    *mem = (struct _cl_mem){1, flags, bytes, .host = is_lent ? host : NULL};
    mem->storage = shares ? host : aligned_alloc(page, fy_round_up(bytes, page));
    if (host && !shares)
        memcpy(mem->storage, host, bytes);
    return made(mem, code);
}

cl_mem clCreateSubBuffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type, const void *region,
                         cl_int *code) {
    (void)parent, (void)flags, (void)type, (void)region;
    if (code)
        *code = CL_OUT_OF_RESOURCES;
    return NULL;
}

cl_int clSetMemObjectDestructorCallback(cl_mem mem, destructor *call, void *user) {
    mem->on_destroyed = call;
    mem->user = user;
    return CL_SUCCESS;
}

cl_int clRetainMemObject(cl_mem mem) {
    mem->references++;
    return CL_SUCCESS;
}

cl_int clReleaseMemObject(cl_mem mem) {
    if (--mem->references)
        return CL_SUCCESS;
    if (mem->storage != mem->host)
        free(mem->storage);
    if (mem->on_destroyed)
        mem->on_destroyed(mem, mem->user);
    free(mem);
    return CL_SUCCESS;
}

cl_int clGetMemObjectInfo(cl_mem mem, QUERY) {
    switch (what) {
    case CL_MEM_TYPE:
        return ANSWER(cl_mem_object_type, CL_MEM_OBJECT_BUFFER);
    case CL_MEM_FLAGS:
        return ANSWER(cl_mem_flags, mem->flags);
    case CL_MEM_SIZE:
        return ANSWER(size_t, mem->bytes);
    case CL_MEM_HOST_PTR:
        return ANSWER(void *, mem->host);
    case CL_MEM_CONTEXT:
        return ANSWER(void *, ONLY);
    case CL_MEM_REFERENCE_COUNT:
        return ANSWER(cl_uint, mem->references);
    default:
        return zero(room, to, needed);
    }
}

/* ---- Commands ---- */

#define EVENTS cl_uint wait_count, const cl_event *wait_list, cl_event *event

static cl_int move(void *to, const void *from, size_t bytes, cl_event *event) {
    if (to != from)
        memmove(to, from, bytes);
    if (event)
        *event = ONLY;
    return CL_SUCCESS;
}

cl_int clEnqueueMarkerWithWaitList(cl_command_queue queue, EVENTS) {
    return move(ONLY, ONLY, 0, event);
}

cl_int clEnqueueBarrierWithWaitList(cl_command_queue queue, EVENTS) {
    return move(ONLY, ONLY, 0, event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem mem, cl_bool blocks, size_t offset, size_t bytes,
                            const void *from, EVENTS) {
    return move(mem->storage + offset, from, bytes, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem mem, cl_bool blocks, size_t offset, size_t bytes, void *to,
                           EVENTS) {
    return mem->flags & CL_MEM_HOST_NO_ACCESS ? CL_INVALID_OPERATION : move(to, mem->storage + offset, bytes, event);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset,
                           size_t bytes, EVENTS) {
    return move(to->storage + to_offset, from->storage + from_offset, bytes, event);
}

void *clEnqueueMapBuffer(cl_command_queue queue, cl_mem mem, cl_bool blocks, cl_map_flags flags, size_t offset,
                         size_t bytes, EVENTS, cl_int *code) {
    char *view = mem->host ? mem->host : mem->storage;
    move(view, mem->storage, mem->bytes, event);
    return made(view + offset, code);
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem mem, void *pointer, EVENTS) {
    return move(mem->storage, mem->host ? mem->host : mem->storage, mem->bytes, event);
}
/* NOLINTEND(misc-unused-parameters,readability-inconsistent-declaration-parameter-name) */
