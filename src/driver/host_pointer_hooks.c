#include "driver/host_pointer_hooks.h"

#include <stdatomic.h>
#include <string.h>

static cl_icd_dispatch driver;
static fy_host_pointer_hook *before;

#define LIST(...) __VA_ARGS__
#define DEFINE(type, name, lent_bytes, parameters, arguments) \
    static type CL_API_CALL hook_##name(LIST parameters) {    \
        if (host)                                             \
            before(host, lent_bytes);                         \
        return driver.name(LIST arguments);                   \
    }

#define TRANSFER(name, pointer, parameters, arguments)                                                        \
    DEFINE(cl_int, name, 0,                                                                                   \
           (cl_command_queue queue, cl_mem mem, cl_bool blocks, LIST parameters, pointer host, cl_uint count, \
            const cl_event *wait_list, cl_event *event),                                                      \
           (queue, mem, blocks, LIST arguments, host, count, wait_list, event))
#define TRANSFERS(object, parameters, arguments)                   \
    TRANSFER(clEnqueueRead##object, void *, parameters, arguments) \
    TRANSFER(clEnqueueWrite##object, const void *, parameters, arguments)

TRANSFERS(Buffer, (size_t offset, size_t bytes), (offset, bytes))
TRANSFERS(BufferRect,
          (const size_t *origin, const size_t *host_origin, const size_t *region, size_t row, size_t slice,
           size_t host_row, size_t host_slice),
          (origin, host_origin, region, row, slice, host_row, host_slice))
TRANSFERS(Image, (const size_t *origin, const size_t *region, size_t row, size_t slice), (origin, region, row, slice))

DEFINE(cl_int, clEnqueueSVMMemcpy, 0,
       (cl_command_queue queue, cl_bool blocks, void *host, const void *from, size_t bytes, cl_uint count,
        const cl_event *wait_list, cl_event *event),
       (queue, blocks, host, from, bytes, count, wait_list, event))

#define CREATION(name, bytes, parameters, arguments)                \
    DEFINE(cl_mem, name, (flags & CL_MEM_USE_HOST_PTR) ? bytes : 0, \
           (cl_context context, LIST parameters, void *host, cl_int *code), (context, LIST arguments, host, code))

CREATION(clCreateBuffer, bytes, (cl_mem_flags flags, size_t bytes), (flags, bytes))
CREATION(clCreateBufferWithProperties, bytes, (const cl_mem_properties *properties, cl_mem_flags flags, size_t bytes),
         (properties, flags, bytes))
CREATION(clCreateImage, 1, (cl_mem_flags flags, const cl_image_format *format, const cl_image_desc *desc),
         (flags, format, desc))
CREATION(clCreateImageWithProperties, 1,
         (const cl_mem_properties *properties, cl_mem_flags flags, const cl_image_format *format,
          const cl_image_desc *desc),
         (properties, flags, format, desc))
CREATION(clCreateImage2D, 1,
         (cl_mem_flags flags, const cl_image_format *format, size_t width, size_t height, size_t row),
         (flags, format, width, height, row))
CREATION(clCreateImage3D, 1,
         (cl_mem_flags flags, const cl_image_format *format, size_t width, size_t height, size_t depth, size_t row,
          size_t slice),
         (flags, format, width, height, depth, row, slice))

typedef cl_mem CL_API_CALL create_buffer_nv(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *);
static _Atomic(create_buffer_nv *) real_create_buffer_nv; /* set once. Relaxed: it publishes nothing */

static cl_mem CL_API_CALL hook_create_buffer_nv(cl_context context, cl_mem_flags flags, cl_bitfield nv_flags,
                                                size_t bytes, void *host, cl_int *code) {
    if (host && before)
        before(host, flags & CL_MEM_USE_HOST_PTR ? bytes : 0);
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
