#include "driver/host_pointer_hooks.h"

#include "base/base.h"
#include "driver/calls.h"

#include <stdatomic.h>
#include <string.h>

static cl_icd_dispatch driver;
static fy_host_pointer_hook *before;

enum { WIDEST_PIXEL_BYTES = 16 };

static size_t rectangle_bytes(const size_t *origin, const size_t *region, size_t row, size_t slice) {
    if (!origin || !region)
        return 0;
    row = row ? row : region[0];
    slice = slice ? slice : region[1] * row;
    return (origin[2] + region[2] - 1) * slice + (origin[1] + region[1] - 1) * row + origin[0] + region[0];
}

/* An upper bound, whatever the format and whichever pitch separates the layers of an array. */
static size_t image_bytes(const size_t *region, size_t row, size_t slice) {
    if (!region)
        return 0;
    return region[1] * region[2] * fy_max(row, WIDEST_PIXEL_BYTES * region[0]) + fy_max(region[1], region[2]) * slice;
}

#define LIST(...) __VA_ARGS__
#define DEFINE(type, name, reach, lent_bytes, parameters, arguments) \
    static type CL_API_CALL hook_##name(LIST parameters) {           \
        if (host)                                                    \
            before(host, reach, lent_bytes);                         \
        return driver.name(LIST arguments);                          \
    }

#define TRANSFER(name, pointer, reach, parameters, arguments)                      \
    DEFINE(cl_int, name, reach, 0, (TARGET, LIST parameters, pointer host, WAITS), \
           (queue, mem, blocks, LIST arguments, host, wait_count, wait_list, event))
#define TRANSFERS(object, ...)                           \
    TRANSFER(clEnqueueRead##object, void *, __VA_ARGS__) \
    TRANSFER(clEnqueueWrite##object, const void *, __VA_ARGS__)

TRANSFERS(Buffer, bytes, (size_t offset, size_t bytes), (offset, bytes))
TRANSFERS(BufferRect, rectangle_bytes(host_origin, region, host_row, host_slice),
          (fy_sizes origin, fy_sizes host_origin, fy_sizes region, size_t row, size_t slice, size_t host_row,
           size_t host_slice),
          (origin, host_origin, region, row, slice, host_row, host_slice))
TRANSFERS(Image, image_bytes(region, row, slice), (fy_sizes origin, fy_sizes region, size_t row, size_t slice),
          (origin, region, row, slice))

static cl_int CL_API_CALL hook_clEnqueueSVMMemcpy(cl_command_queue queue, cl_bool blocks, void *to, const void *from,
                                                  size_t bytes, WAITS) {
    before(to, bytes, 0);
    before(from, bytes, 0);
    return driver.clEnqueueSVMMemcpy(queue, blocks, to, from, bytes, wait_count, wait_list, event);
}

#define CREATION(name, reach, size, parameters, arguments)                  \
    DEFINE(cl_mem, name, reach, (flags & CL_MEM_USE_HOST_PTR) ? (size) : 0, \
           (cl_context context, LIST parameters, void *host, cl_int *code), (context, LIST arguments, host, code))
#define IMAGE(name, parameters, arguments) CREATION(name, SIZE_MAX, 1, parameters, arguments)
#define FORMAT cl_mem_flags flags, const cl_image_format *format

CREATION(clCreateBuffer, bytes, bytes, (cl_mem_flags flags, size_t bytes), (flags, bytes))
CREATION(clCreateBufferWithProperties, bytes, bytes, (const cl_mem_properties *list, cl_mem_flags flags, size_t bytes),
         (list, flags, bytes))
IMAGE(clCreateImage, (FORMAT, const cl_image_desc *desc), (flags, format, desc))
IMAGE(clCreateImageWithProperties, (const cl_mem_properties *list, FORMAT, const cl_image_desc *desc),
      (list, flags, format, desc))
IMAGE(clCreateImage2D, (FORMAT, size_t width, size_t height, size_t row), (flags, format, width, height, row))
IMAGE(clCreateImage3D, (FORMAT, size_t width, size_t height, size_t depth, size_t row, size_t slice),
      (flags, format, width, height, depth, row, slice))

typedef cl_mem CL_API_CALL create_buffer_nv(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *);
static _Atomic(create_buffer_nv *) real_create_buffer_nv; /* set once. Relaxed: it publishes nothing */

static cl_mem CL_API_CALL hook_create_buffer_nv(cl_context context, cl_mem_flags flags, cl_bitfield nv_flags,
                                                size_t bytes, void *host, cl_int *code) {
    if (host && before)
        before(host, bytes, flags & CL_MEM_USE_HOST_PTR ? bytes : 0);
    return atomic_load_explicit(&real_create_buffer_nv, memory_order_relaxed)(context, flags, nv_flags, bytes, host,
                                                                              code);
}

void *fy_hook_extension(const char *name, void *function) {
    if (!function || function == (void *)hook_create_buffer_nv || strcmp(name, "clCreateBufferNV") != 0)
        return function;
    /* Behind another copy of clferry the lookup already gives a hook, which may lead here. */
    create_buffer_nv *known = NULL;
    atomic_compare_exchange_strong_explicit(&real_create_buffer_nv, &known, (create_buffer_nv *)function,
                                            memory_order_relaxed, memory_order_relaxed);
    return !known || known == (create_buffer_nv *)function ? (void *)hook_create_buffer_nv : function;
}

static void *CL_API_CALL hook_clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    return fy_hook_extension(name, driver.clGetExtensionFunctionAddressForPlatform(platform, name));
}

void fy_hook_host_pointers(cl_context context, fy_host_pointer_hook *hook) {
    /* cl_khr_icd: every object begins with its driver's table. */
    cl_icd_dispatch *table = *(cl_icd_dispatch **)context;
    struct fy_memory_area mapping;
    if (before || !fy_mapping_of(table, sizeof(void *), &mapping) || !mapping.is_writable)
        return;
    before = hook;
    /* The fence publishes the old entry to a thread that finds the new one. */
#define PATCH(name)                                \
    if ((driver.name = table->name)) {             \
        atomic_thread_fence(memory_order_release); \
        table->name = hook_##name;                 \
    }
    PATCH(clEnqueueReadBuffer)
    PATCH(clEnqueueWriteBuffer)
    PATCH(clEnqueueReadBufferRect)
    PATCH(clEnqueueWriteBufferRect)
    PATCH(clEnqueueReadImage)
    PATCH(clEnqueueWriteImage)
    PATCH(clEnqueueSVMMemcpy)
    PATCH(clCreateBuffer)
    PATCH(clCreateBufferWithProperties)
    PATCH(clCreateImage)
    PATCH(clCreateImageWithProperties)
    PATCH(clCreateImage2D)
    PATCH(clCreateImage3D)
    PATCH(clGetExtensionFunctionAddressForPlatform)
}
