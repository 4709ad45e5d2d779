/* Retaining, releasing and querying memory objects. */
#include "layer/run/buffer_cache.h"
#include "layer/run/wrappers/wrappers.h"

static cl_int retain_mem(cl_mem mem) {
    cl_int code = fy_next.clRetainMemObject(mem);
    struct fy_mem_object *object = code == CL_SUCCESS ? fy_mem_object_lock(mem) : NULL;
    if (object) {
        object->handles += object->handles != 0;
        fy_unlock();
    }
    return code;
}

struct release {
    cl_mem mem;
    struct fy_mem_traits traits;
    bool is_cached;
};

static void put_in_cache(void *argument) {
    struct release *release = argument;
    struct fy_buffer_key key = release->traits.key;
    struct fy_context *context = fy_context_get(release->traits.context);
    if (!context)
        return;
    release->is_cached = context->serial == key.context_serial && fy_buffer_cache_put(context, key, release->mem);
    fy_context_put(context);
}

static cl_int release_mem(cl_mem mem) {
    fy_call_begin();
    struct release release = {mem, fy_mem_object_drop_handle(mem), false};
    cl_int code = CL_SUCCESS;
    if (release.traits.is_cacheable && !fy_disabled_reason())
        fy_call_with_stack(put_in_cache, &release);
    if (!release.traits.key.bytes) {
        code = fy_next.clReleaseMemObject(mem);
    } else if (!release.is_cached) {
        double began = fy_seconds();
        code = release.traits.is_cacheable ? fy_mem_object_destroy(mem) : fy_next.clReleaseMemObject(mem);
        fy_buffer_cache_note_release(release.traits.key, fy_seconds() - began);
    }
    fy_call_end();
    return code;
}

static cl_int get_mem_info(cl_mem mem, cl_mem_info what, size_t room, void *to, size_t *needed) {
    cl_int code = fy_next.clGetMemObjectInfo(mem, what, room, to, needed);
    if (code != CL_SUCCESS || !to)
        return code;
    /* An extension's query may export the memory, as CL_MEM_ALLOCATION_HANDLE_INTEL does. */
    if (what < CL_MEM_TYPE || what > CL_MEM_PROPERTIES)
        fy_mem_object_forbid_caching(mem);
    if (what == CL_MEM_FLAGS)
        fy_mem_object_restore_flags(mem, to);
    return code;
}

void fy_wrap_mem_objects(cl_icd_dispatch *table) {
    table->clRetainMemObject = retain_mem;
    table->clReleaseMemObject = release_mem;
    table->clGetMemObjectInfo = get_mem_info;
}
