#include "layer/run/objects.h"

#include "layer/run/churn.h"
#include "layer/run/host_memory.h"
#include "layer/run/offload.h"

#include <stdlib.h>

static struct fy_register objects;

/* Spares most programs the lock in clGetMemObjectInfo. Relaxed: it is set before the object's handle is given out. */
static atomic_bool has_altered_flags;

bool fy_has_objects(void) {
    return objects.count != 0;
}

struct fy_object *fy_object_find(cl_mem mem) {
    return fy_register_find(&objects, mem);
}

/* With the lock held. */
static void unlist(struct fy_object *object) {
    fy_forget_mapping(object);
    fy_register_remove(&objects, &object->key);
    object->key.bytes = 0;
}

/* With the lock held. One without handles is waiting for on_destruction. */
static void dismiss(struct fy_object *object) {
    if (object)
        unlist(object);
    if (object && object->handles)
        free(object);
}

static void CL_CALLBACK on_destruction(cl_mem mem, void *argument) {
    (void)mem;
    struct fy_object *object = argument;
    fy_lock();
    if (object->key.bytes)
        unlist(object);
    fy_unlock();
    free(object);
}

bool fy_object_enlist(cl_mem mem, const struct fy_traits *traits) {
    struct fy_object *object = malloc(sizeof *object);
    if (!object)
        return false;
    *object = (struct fy_object){.traits = traits ? *traits : (struct fy_traits){0}, .handles = 1};
    if (object->traits.lacks_copy_flag)
        atomic_store_explicit(&has_altered_flags, true, memory_order_relaxed);
    fy_lock();
    /* The callback of an earlier object with this handle may be late. */
    if (traits)
        dismiss(fy_object_find(mem));
    bool is_added = fy_register_add(&objects, &object->key, mem);
    fy_unlock();
    if (!is_added)
        free(object);
    return is_added;
}

static struct fy_traits look_at(cl_mem mem, void (*change)(struct fy_object *)) {
    struct fy_traits traits = {0};
    if (!fy_has_objects())
        return traits;
    fy_lock();
    struct fy_object *object = fy_object_find(mem);
    if (object && change)
        change(object);
    if (object)
        traits = object->traits;
    fy_unlock();
    return traits;
}

static void keep_off_shelf(struct fy_object *object) {
    object->traits.recurs = false;
}

void fy_object_keep_off_shelf(cl_mem mem) {
    look_at(mem, keep_off_shelf);
}

static void add_child(struct fy_object *object) {
    object->has_children = true;
    keep_off_shelf(object);
}

static void add_handle(struct fy_object *object) {
    object->handles += object->handles != 0;
}

void fy_object_note_child(cl_mem parent, cl_mem child, cl_mem_flags child_flags) {
    struct fy_traits parents = look_at(parent, add_child);
    bool inherits_access = !(child_flags & (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY));
    if (parents.lacks_copy_flag)
        fy_object_enlist(
            child, &(struct fy_traits){.lacks_copy_flag = true,
                                       .has_extra_access_flag = parents.has_extra_access_flag && inherits_access});
}

static cl_int retain_mem(cl_mem mem) {
    cl_int code = fy_next.clRetainMemObject(mem);
    if (code == CL_SUCCESS)
        look_at(mem, add_handle);
    return code;
}

/* Returns the traits if that was the last handle. The record of a buffer that recurs stays, as a new one's. */
static struct fy_traits drop_handle(cl_mem mem) {
    struct fy_traits traits = {0};
    bool outlives = false;
    fy_lock();
    struct fy_object *object = fy_object_find(mem);
    if (object && object->handles > 1) {
        object->handles--;
    } else if (object && object->handles) {
        traits = object->traits;
        traits.recurs &= !object->mappings;
        outlives = object->has_children && traits.lacks_copy_flag;
        if (outlives)
            object->handles = 0;
        else if (!traits.recurs)
            dismiss(object);
    }
    fy_unlock();
    /* Its children can still name it. No other object gets a callback, which makes NVIDIA free it late. */
    if (outlives && fy_next.clSetMemObjectDestructorCallback(mem, on_destruction, object) != CL_SUCCESS)
        on_destruction(mem, object);
    return traits;
}

struct release {
    cl_mem mem;
    struct fy_traits traits;
    bool is_shelved;
};

static void shelve(void *argument) {
    struct release *release = argument;
    struct fy_kind kind = release->traits.kind;
    struct fy_context *context = fy_context_begin_call(release->traits.context);
    if (!context)
        return;
    release->is_shelved = context->serial == kind.context_serial && fy_shelf_put(context, kind, release->mem);
    fy_context_end_call(context);
}

cl_int fy_object_destroy(cl_mem mem) {
    fy_lock();
    dismiss(fy_object_find(mem));
    fy_unlock();
    return fy_next.clReleaseMemObject(mem);
}

static cl_int release_known(cl_mem mem) {
    fy_critical_begin();
    struct fy_traits traits = drop_handle(mem);
    struct release release = {mem, traits, false};
    if (traits.recurs && !fy_standing_reason)
        fy_call_with_stack(shelve, &release);
    fy_critical_end();
    if (release.is_shelved)
        return CL_SUCCESS;
    if (!traits.kind.bytes)
        return fy_next.clReleaseMemObject(mem);
    double began = fy_seconds();
    cl_int code = traits.recurs ? fy_object_destroy(mem) : fy_next.clReleaseMemObject(mem);
    fy_churn_note_release(traits.kind, fy_seconds() - began);
    return code;
}

static cl_int release_mem(cl_mem mem) {
    fy_call_begin();
    cl_int code = fy_has_objects() ? release_known(mem) : fy_next.clReleaseMemObject(mem);
    fy_call_end();
    return code;
}

static cl_int get_mem_info(cl_mem mem, cl_mem_info what, size_t room, void *to, size_t *needed) {
    cl_int code = fy_next.clGetMemObjectInfo(mem, what, room, to, needed);
    if (code != CL_SUCCESS || !to)
        return code;
    /* An extension's query may export the memory, as CL_MEM_ALLOCATION_HANDLE_INTEL does. */
    if (what < CL_MEM_TYPE || what > CL_MEM_PROPERTIES)
        fy_object_keep_off_shelf(mem);
    if (what != CL_MEM_FLAGS || !atomic_load_explicit(&has_altered_flags, memory_order_relaxed))
        return code;
    struct fy_traits traits = look_at(mem, NULL);
    if (traits.lacks_copy_flag)
        *(cl_mem_flags *)to |= CL_MEM_COPY_HOST_PTR;
    if (traits.has_extra_access_flag)
        *(cl_mem_flags *)to &= ~(cl_mem_flags)CL_MEM_READ_WRITE;
    return code;
}

cl_uint fy_object_references(cl_mem mem) {
    cl_uint references = 0;
    fy_next.clGetMemObjectInfo(mem, CL_MEM_REFERENCE_COUNT, sizeof references, &references, NULL);
    return references;
}

void fy_wrap_objects(cl_icd_dispatch *table) {
    table->clRetainMemObject = retain_mem;
    table->clReleaseMemObject = release_mem;
    table->clGetMemObjectInfo = get_mem_info;
}
