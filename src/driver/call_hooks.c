#include "driver/call_hooks.h"

#include "base/tuning.h"
#include "driver/calls.h"

#include <stdatomic.h>
#include <string.h>

static cl_icd_dispatch driver;
static const cl_icd_dispatch *patched;
static fy_call_hook *before;

/* The driver may move bytes of its own through host memory that it allocates during these. */
#define PLAIN_CALLS(X)                                                               \
    FY_PLAIN_COMMANDS(X)                                                             \
    FY_MAP(X, clEnqueueMapBuffer, size_t, size_t)                                    \
    FY_MAP(X, clEnqueueMapImage, fy_sizes, fy_sizes, size_t *, size_t *)             \
    X(cl_int, clBuildProgram, FY_BUILD, fy_build_notice *, void *)                   \
    X(cl_kernel, clCreateKernel, cl_program, const char *, cl_int *)                 \
    X(cl_int, clCreateKernelsInProgram, cl_program, cl_uint, cl_kernel *, cl_uint *) \
    X(void *, clSVMAlloc, cl_context, cl_svm_mem_flags, size_t, cl_uint)

#define DEFINE(has_host_pointer, result, name, ...)                     \
    static result CL_API_CALL hook_##name(FY_PARAMETERS(__VA_ARGS__)) { \
        before(has_host_pointer, NULL, 0);                              \
        return driver.name(FY_ARGUMENTS(__VA_ARGS__));                  \
    }
#define DEFINE_TRANSFER(...) DEFINE(true, __VA_ARGS__)
#define DEFINE_PLAIN(result, name, ...) \
    DEFINE(FY_FUNCTION_##name == FY_FUNCTION_clEnqueueSVMMemcpy, result, name, __VA_ARGS__)
FY_READS_AND_WRITES(DEFINE_TRANSFER)
PLAIN_CALLS(DEFINE_PLAIN)

/* An address that holds this handle for good, or NULL if the table has no room near its place. */
static const cl_mem *lasting_copy_of(cl_mem mem) {
    /* Each is set once. Relaxed: the driver's own locks hand it on to the driver's threads. */
    static _Atomic(cl_mem) slots[FY_LASTING_HANDLES];
    uint64_t place = fy_scramble((uintptr_t)mem) >> 32;
    for (unsigned probe = 0; probe < FY_LASTING_HANDLE_PROBES; probe++) {
        _Atomic(cl_mem) *slot = &slots[(place + probe) % FY_LASTING_HANDLES];
        cl_mem found = NULL;
        if (atomic_compare_exchange_strong_explicit(slot, &found, mem, memory_order_relaxed, memory_order_relaxed) ||
            found == mem)
            return (const cl_mem *)slot;
    }
    return NULL;
}

/* Behind a user event or another thread's blocking transfer, NVIDIA's driver reads the list after the call has
 * returned. PyOpenCL's allocator has it on the stack. Freeing a copy would take a callback, which a layer could mistake
 * for the program's. */
static cl_int CL_API_CALL migrate_with_lasting_list(cl_command_queue queue, cl_uint count, const cl_mem *list,
                                                    cl_bitfield flags, WAITS) {
    const cl_mem *copy = count == 1 && list && *list ? lasting_copy_of(*list) : NULL;
    return hook_clEnqueueMigrateMemObjects(queue, count, copy ? copy : list, flags, wait_count, wait_list, event);
}

static void before_creation(cl_mem_flags flags, const void *host, size_t bytes) {
    before(host != NULL, host, flags & CL_MEM_USE_HOST_PTR ? bytes : 0);
}

/* X(name, the least that it lends, parameters, arguments) */
#define FORMAT cl_mem_flags flags, const cl_image_format *format
#define CREATIONS(X)                                                                                              \
    X(clCreateBuffer, bytes, (cl_mem_flags flags, size_t bytes), (flags, bytes))                                  \
    X(clCreateBufferWithProperties, bytes, (const cl_mem_properties *list, cl_mem_flags flags, size_t bytes),     \
      (list, flags, bytes))                                                                                       \
    X(clCreateImage, 1, (FORMAT, const cl_image_desc *desc), (flags, format, desc))                               \
    X(clCreateImageWithProperties, 1, (const cl_mem_properties *list, FORMAT, const cl_image_desc *desc),         \
      (list, flags, format, desc))                                                                                \
    X(clCreateImage2D, 1, (FORMAT, size_t width, size_t height, size_t row), (flags, format, width, height, row)) \
    X(clCreateImage3D, 1, (FORMAT, size_t width, size_t height, size_t depth, size_t row, size_t slice),          \
      (flags, format, width, height, depth, row, slice))

#define LIST(...) __VA_ARGS__
#define DEFINE_CREATION(name, lent_bytes, parameters, arguments)                                           \
    static cl_mem CL_API_CALL hook_##name(cl_context context, LIST parameters, void *host, cl_int *code) { \
        before_creation(flags, host, lent_bytes);                                                          \
        return driver.name(context, LIST arguments, host, code);                                           \
    }
CREATIONS(DEFINE_CREATION)

typedef cl_mem CL_API_CALL create_buffer_nv(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *);
static _Atomic(create_buffer_nv *) real_create_buffer_nv; /* set once. Relaxed: it publishes nothing */

static cl_mem CL_API_CALL hook_create_buffer_nv(cl_context context, cl_mem_flags flags, cl_bitfield nv_flags,
                                                size_t bytes, void *host, cl_int *code) {
    if (before)
        before_creation(flags, host, bytes);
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

void fy_hook_driver_calls(cl_context context, fy_call_hook *hook) {
    /* cl_khr_icd: every object begins with its driver's table. */
    cl_icd_dispatch *table = *(cl_icd_dispatch **)context;
    struct fy_memory_area mapping;
    if (before || !fy_mapping_of(table, sizeof(void *), &mapping) || !mapping.is_writable)
        return;
    before = hook;
    patched = table;
    driver.clReleaseMemObject = table->clReleaseMemObject;
    /* The fence publishes the old entry to a thread that finds the new one. */
#define PATCH(name)                                \
    if ((driver.name = table->name)) {             \
        atomic_thread_fence(memory_order_release); \
        table->name = hook_##name;                 \
    }
#define PATCH_CALL(result, name, ...) PATCH(name)
#define PATCH_CREATION(name, ...) PATCH(name)
    FY_READS_AND_WRITES(PATCH_CALL)
    PLAIN_CALLS(PATCH_CALL)
    CREATIONS(PATCH_CREATION)
    PATCH(clGetExtensionFunctionAddressForPlatform)
    table->clEnqueueMigrateMemObjects = migrate_with_lasting_list;
}

void fy_release_below_hooks(cl_mem mem) {
    const cl_icd_dispatch *table = *(const cl_icd_dispatch **)mem;
    (table == patched ? &driver : table)->clReleaseMemObject(mem);
}
