/* Calls that always pass through. The layer keeps commands in order with its transfers, and notes mappings, SVM and
 * extensions. */
#include "driver/call_hooks.h"
#include "layer/run/buffer_cache.h"
#include "layer/run/queue_slot.h"
#include "layer/run/wrappers/wrappers.h"

#include <string.h>

/* Lazy drivers find that memory is short only when a command first uses a buffer. */
#define DEFINE_COMMAND(result, name, ...)                                             \
    static cl_int pass_##name(FY_PARAMETERS(__VA_ARGS__)) {                           \
        struct fy_queue *queue = fy_queue_enter(first, false, NULL);                  \
        cl_int code;                                                                  \
        FY_RETRY_AFTER_RECLAIM(code, code = fy_next.name(FY_ARGUMENTS(__VA_ARGS__))); \
        fy_queue_leave(queue);                                                        \
        return code;                                                                  \
    }
FY_PLAIN_COMMANDS(DEFINE_COMMAND)
FY_NOTED_COMMANDS(DEFINE_COMMAND)

static cl_int native_kernel(cl_command_queue queue, fy_native_kernel *function, void *arguments, size_t bytes,
                            cl_uint count, const cl_mem *mems, const void **places, WAITS) {
    fy_expect_host_work();
    return pass_clEnqueueNativeKernel(queue, function, arguments, bytes, count, mems, places, wait_count, wait_list,
                                      event);
}

/* ---- Mappings ---- */

static void note_mapping(cl_mem mem, const void *pointer, size_t offset, size_t bytes) {
    bool is_large = bytes >= FY_SMALLEST_GAIN_BYTES;
    cl_mem_flags flags = 0;
    if (is_large)
        fy_next.clGetMemObjectInfo(mem, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    struct fy_mem_object *object = fy_mem_object_lock(mem);
    if (!object && is_large) {
        fy_mem_object_add(mem, NULL);
        object = fy_mem_object_lock(mem);
    }
    if (!object)
        return;
    object->mappings++;
    /* Programs go on using such a buffer's pages after the unmap. */
    object->stays_pinned |= (flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR)) != 0;
    if (is_large)
        fy_host_memory_add_pinned(&object->pinned, pointer, offset, bytes);
    fy_unlock();
}

#define MAP(call, ...)                                                                                              \
    struct fy_queue *record = fy_queue_enter(queue, blocks, NULL);                                                  \
    cl_int code = CL_SUCCESS;                                                                                       \
    void *pointer;                                                                                                  \
    FY_RETRY_AFTER_RECLAIM(                                                                                         \
        code, pointer = fy_next.call(queue, mem, blocks, flags, __VA_ARGS__, wait_count, wait_list, event, &code)); \
    fy_queue_leave(record);                                                                                         \
    fy_report(code, result)

static void *map_buffer(TARGET, cl_map_flags flags, size_t offset, size_t bytes, WAITS, cl_int *result) {
    MAP(clEnqueueMapBuffer, offset, bytes);
    if (pointer)
        note_mapping(mem, pointer, offset, bytes);
    return pointer;
}

static void *map_image(TARGET, cl_map_flags flags, fy_sizes origin, fy_sizes region, size_t *row, size_t *slice, WAITS,
                       cl_int *result) {
    MAP(clEnqueueMapImage, origin, region, row, slice);
    if (pointer && row)
        note_mapping(mem, pointer, 0, region[2] > 1 && slice ? region[2] * *slice : region[1] * *row);
    return pointer;
}

static cl_int unmap(cl_command_queue queue, cl_mem mem, void *pointer, WAITS) {
    cl_int code = pass_clEnqueueUnmapMemObject(queue, mem, pointer, wait_count, wait_list, event);
    struct fy_mem_object *object = code == CL_SUCCESS ? fy_mem_object_lock(mem) : NULL;
    if (!object)
        return code;
    if (object->mappings && --object->mappings == 0 && !object->stays_pinned)
        fy_host_memory_remove_pinned(&object->pinned);
    fy_unlock();
    return code;
}

/* ---- SVM ---- */

static void *svm_alloc(cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint alignment) {
    void *pointer;
    FY_RETRY_AFTER_RECLAIM(pointer ? CL_SUCCESS : CL_OUT_OF_RESOURCES,
                           pointer = fy_next.clSVMAlloc(context, flags, bytes, alignment));
    if (pointer && flags & CL_MEM_SVM_ATOMICS)
        fy_expect_host_work();
    if (pointer && !fy_host_memory_add_svm(pointer, bytes))
        fy_disable(FY_PASS_NO_RESOURCES);
    return pointer;
}

static void svm_free(cl_context context, void *pointer) {
    fy_host_memory_remove_svm(pointer);
    fy_next.clSVMFree(context, pointer);
}

static cl_int enqueue_svm_free(cl_command_queue queue, cl_uint count, void **pointers, fy_svm_freer *freer, void *user,
                               WAITS) {
    if (freer)
        fy_expect_host_work();
    for (cl_uint i = 0; !freer && pointers && i < count; i++)
        fy_host_memory_remove_svm(pointers[i]);
    return pass_clEnqueueSVMFree(queue, count, pointers, freer, user, wait_count, wait_list, event);
}

/* ---- Extensions ---- */

/* Any other function may leave the driver holding a buffer without showing in its reference count, as Intel's
 * clCreateImageWithPropertiesINTEL does. */
static bool takes_no_buffer(const char *name) {
    static const char *const names[] = {
        "clIcdGetPlatformIDsKHR",
        "clGetICDLoaderInfoOCLICD",
        "clGetGLContextInfoKHR",
        "clCreateProgramWithILKHR",
        "clCreateCommandQueueWithPropertiesKHR",
        "clGetKernelSubGroupInfoKHR",
        "clGetKernelSuggestedLocalWorkSizeKHR",
        "clCreateBufferNV",
        "clImportMemoryARM",
        "clHostMemAllocINTEL",
        "clDeviceMemAllocINTEL",
        "clSharedMemAllocINTEL",
        "clMemFreeINTEL",
        "clMemBlockingFreeINTEL",
        "clGetMemAllocInfoINTEL",
        "clSetKernelArgMemPointerINTEL",
    };
    for (size_t i = 0; i < FY_COUNT(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    return false;
}

/* An extension's functions go straight to the driver, so the layer gives up whatever they could make unsafe. */
static void *note_extension(const char *name, void *function) {
    if (!function || takes_no_buffer(name))
        return fy_hook_extension(name, function);
#define RETURN_WRAPPER(result, call, ...)     \
    if (fy_next.call && !strcmp(name, #call)) \
        return (void *)pass_##call;
    FY_PLAIN_COMMANDS(RETURN_WRAPPER)
    fy_buffer_cache_disable();
    /* Nothing could keep its commands out of a transfer. */
    if (!strncmp(name, "clEnqueue", strlen("clEnqueue")))
        fy_disable(FY_PASS_UNSEEN_WORK);
    return function;
}

static void *get_extension(const char *name) {
    return note_extension(name, fy_next.clGetExtensionFunctionAddress(name));
}

static void *get_platform_extension(cl_platform_id platform, const char *name) {
    return note_extension(name, fy_next.clGetExtensionFunctionAddressForPlatform(platform, name));
}

void fy_wrap_commands(cl_icd_dispatch *table) {
#define WRAP(result, name, ...) table->name = pass_##name;
    FY_PLAIN_COMMANDS(WRAP)
    table->clEnqueueNativeKernel = native_kernel;
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueMapImage = map_image;
    table->clEnqueueUnmapMemObject = unmap;
    table->clSVMAlloc = svm_alloc;
    table->clSVMFree = svm_free;
    table->clEnqueueSVMFree = enqueue_svm_free;
    table->clGetExtensionFunctionAddress = get_extension;
    table->clGetExtensionFunctionAddressForPlatform = get_platform_extension;
}
