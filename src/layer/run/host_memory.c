#include "layer/run/host_memory.h"

#include "layer/run/queues.h"

enum { USM_TYPE_QUERY = 0x419A, USM_TYPE_UNKNOWN = 0x4196 };

/* An entry of `mappings` only ever makes a transfer pass through, so a stale one can cost speed but no byte. */
static struct fy_regions mappings, svms;

fy_ask_usm *fy_find_ask_usm(cl_device_id id) {
    cl_platform_id platform;
    if (fy_next.clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL) != CL_SUCCESS ||
        !fy_next.clGetExtensionFunctionAddressForPlatform)
        return NULL;
    return (fy_ask_usm *)fy_next.clGetExtensionFunctionAddressForPlatform(platform, "clGetMemAllocInfoINTEL");
}

bool fy_passes_as_pinned(const char *host, size_t bytes) {
    if (fy_is_forced || !fy_has_objects())
        return false;
    fy_lock();
    const struct fy_region *mapping = fy_regions_find(&mappings, host, 1);
    bool is_pinned = mapping && fy_region_covers(mapping, host, bytes);
    fy_unlock();
    return is_pinned;
}

enum fy_reason fy_judge_host_memory(const struct fy_span *span, cl_context context, fy_ask_usm *ask_usm) {
    size_t extent = fy_span_host_extent(span);
    fy_lock();
    bool is_svm = fy_regions_find(&svms, span->host, extent);
    fy_unlock();
    cl_uint usm_type = USM_TYPE_UNKNOWN;
    if (ask_usm)
        ask_usm(context, span->host, USM_TYPE_QUERY, sizeof usm_type, &usm_type, NULL);
    if (is_svm || span->is_direct_only || usm_type != USM_TYPE_UNKNOWN)
        return FY_PASS_DRIVER_MEMORY;
    return fy_passes_as_pinned(span->host, extent) ? FY_PASS_PINNED : FY_NO_REASON;
}

/* ---- Mappings ---- */

void fy_forget_mapping(struct fy_object *object) {
    if (object->mapped.bytes)
        fy_regions_remove(&mappings, &object->mapped);
    object->mapped.bytes = 0;
}

/* An object has one entry, which grows while its mappings are parts of one range. */
static void remember(struct fy_object *object, uintptr_t start, size_t offset, size_t bytes) {
    uintptr_t end = start + bytes;
    bool continues = object->mapped.bytes && object->mapped_base == start - offset;
    object->mapped_base = start - offset;
    if (continues) {
        end = fy_max(end, object->mapped.start + object->mapped.bytes);
        start = fy_min(start, object->mapped.start);
    }
    fy_forget_mapping(object);
    object->mapped = (struct fy_region){start, end - start};
    for (struct fy_region *found; (found = fy_regions_add(&mappings, &object->mapped)) != &object->mapped;) {
        if (!found) {
            object->mapped.bytes = 0;
            return;
        }
        fy_forget_mapping((struct fy_object *)((char *)found - offsetof(struct fy_object, mapped)));
    }
}

void fy_note_lent_memory(cl_mem mem, const void *host, size_t bytes) {
    fy_lock();
    struct fy_object *object = fy_object_find(mem);
    if (object) {
        object->stays_pinned = true;
        remember(object, (uintptr_t)host, 0, bytes);
    }
    fy_unlock();
}

static bool count_mapping(cl_mem mem, const void *pointer, size_t offset, size_t bytes, bool stays_pinned) {
    fy_lock();
    struct fy_object *object = fy_object_find(mem);
    if (object) {
        object->mappings++;
        object->stays_pinned |= stays_pinned;
        if (bytes >= FY_SMALLEST_GAIN_BYTES)
            remember(object, (uintptr_t)pointer, offset, bytes);
    }
    fy_unlock();
    return object != NULL;
}

static void note_mapping(cl_mem mem, const void *pointer, size_t offset, size_t bytes) {
    if (bytes < FY_SMALLEST_GAIN_BYTES) {
        if (fy_has_objects())
            count_mapping(mem, pointer, offset, bytes, false);
        return;
    }
    /* Programs go on using such a buffer's pages after the unmap, and they stay pinned. */
    cl_mem_flags flags = 0;
    fy_next.clGetMemObjectInfo(mem, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    bool stays_pinned = flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR);
    if (!count_mapping(mem, pointer, offset, bytes, stays_pinned)) {
        fy_object_enlist(mem, NULL);
        count_mapping(mem, pointer, offset, bytes, stays_pinned);
    }
}

#define MAP(call, ...)                                                                                         \
    struct fy_queue *record = fy_queue_enter(queue, blocks, NULL);                                             \
    cl_int code = CL_SUCCESS;                                                                                  \
    void *pointer = fy_next.call(queue, mem, blocks, flags, __VA_ARGS__, wait_count, wait_list, event, &code); \
    if (fy_relieves(code))                                                                                     \
        pointer = fy_next.call(queue, mem, blocks, flags, __VA_ARGS__, wait_count, wait_list, event, &code);   \
    fy_queue_leave(record);                                                                                    \
    fy_report(code, result)

static void *map_buffer(cl_command_queue queue, cl_mem mem, cl_bool blocks, cl_map_flags flags, size_t offset,
                        size_t bytes, WAITS, cl_int *result) {
    MAP(clEnqueueMapBuffer, offset, bytes);
    if (pointer)
        note_mapping(mem, pointer, offset, bytes);
    return pointer;
}

static void *map_image(cl_command_queue queue, cl_mem mem, cl_bool blocks, cl_map_flags flags, fy_sizes origin,
                       fy_sizes region, size_t *row, size_t *slice, WAITS, cl_int *result) {
    MAP(clEnqueueMapImage, origin, region, row, slice);
    if (pointer && row)
        note_mapping(mem, pointer, 0, region[2] > 1 && slice ? region[2] * *slice : region[1] * *row);
    return pointer;
}

static cl_int unmap(cl_command_queue queue, cl_mem mem, void *pointer, WAITS) {
    struct fy_queue *record = fy_queue_enter(queue, false, NULL);
    cl_int code = fy_next.clEnqueueUnmapMemObject(queue, mem, pointer, wait_count, wait_list, event);
    if (fy_relieves(code))
        code = fy_next.clEnqueueUnmapMemObject(queue, mem, pointer, wait_count, wait_list, event);
    fy_queue_leave(record);
    if (code != CL_SUCCESS || !fy_has_objects())
        return code;
    fy_lock();
    struct fy_object *object = fy_object_find(mem);
    if (object && object->mappings && --object->mappings == 0 && !object->stays_pinned)
        fy_forget_mapping(object);
    fy_unlock();
    return code;
}

/* ---- SVM ---- */

void fy_forget_svm(void *pointer) {
    fy_lock();
    fy_regions_drop(&svms, pointer, 1);
    fy_unlock();
}

static void *svm_alloc(cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint alignment) {
    void *pointer = fy_next.clSVMAlloc(context, flags, bytes, alignment);
    if (!pointer && fy_relieves(CL_OUT_OF_RESOURCES))
        pointer = fy_next.clSVMAlloc(context, flags, bytes, alignment);
    if (!pointer)
        return NULL;
    if (flags & CL_MEM_SVM_ATOMICS)
        fy_expect_host_work();
    fy_lock();
    if (!fy_regions_put(&svms, pointer, bytes))
        fy_stand_down(FY_PASS_NO_RESOURCES);
    fy_unlock();
    return pointer;
}

static void svm_free(cl_context context, void *pointer) {
    fy_forget_svm(pointer);
    fy_next.clSVMFree(context, pointer);
}

void fy_wrap_host_memory(cl_icd_dispatch *table) {
    table->clEnqueueMapBuffer = map_buffer;
    table->clEnqueueMapImage = map_image;
    table->clEnqueueUnmapMemObject = unmap;
    table->clSVMAlloc = svm_alloc;
    table->clSVMFree = svm_free;
}
