#include "layer/run/mem_objects.h"

#include <stdlib.h>

static struct fy_handle_map objects;

/* Spares most programs the lock in clGetMemObjectInfo. Relaxed: it is set before the object's handle is given out. */
static atomic_bool has_altered_flags;

struct fy_mem_object *fy_mem_object_lock(cl_mem mem) {
    return fy_handle_map_lock(&objects, mem);
}

/* With the lock held. */
static void unlist(struct fy_mem_object *object) {
    fy_host_memory_remove_pinned(&object->pinned);
    fy_handle_map_remove(&objects, &object->map_key);
    object->map_key.bytes = 0;
}

/* With the lock held. A record without handles is left for on_destruction to free. */
static void remove_record(struct fy_mem_object *object) {
    unlist(object);
    if (object->handles)
        free(object);
}

static void forget(cl_mem mem) {
    struct fy_mem_object *object = fy_mem_object_lock(mem);
    if (object) {
        remove_record(object);
        fy_unlock();
    }
}

static void CL_CALLBACK on_destruction(cl_mem mem, void *argument) {
    (void)mem;
    if (fy_is_bypassed)
        return;
    struct fy_mem_object *object = argument;
    fy_lock();
    if (object->map_key.bytes)
        unlist(object);
    fy_unlock();
    free(object);
}

bool fy_mem_object_add(cl_mem mem, const struct fy_mem_traits *traits) {
    struct fy_mem_object object = {.traits = traits ? *traits : (struct fy_mem_traits){0}, .handles = 1};
    if (object.traits.lacks_copy_flag)
        atomic_store_explicit(&has_altered_flags, true, memory_order_relaxed);
    /* The destructor callback of an earlier object with this handle may be late. */
    if (traits)
        forget(mem);
    return fy_handle_map_add(&objects, mem, &object, sizeof object);
}

void fy_mem_object_add_child(cl_mem parent, cl_mem child, cl_mem_flags child_flags) {
    struct fy_mem_object *object = fy_mem_object_lock(parent);
    if (!object)
        return;
    object->has_children = true;
    object->traits.is_cacheable = false;
    bool inherits_access = !(child_flags & (CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY));
    struct fy_mem_traits traits = {.lacks_copy_flag = object->traits.lacks_copy_flag,
                                   .has_extra_access_flag = object->traits.has_extra_access_flag && inherits_access};
    fy_unlock();
    if (traits.lacks_copy_flag)
        fy_mem_object_add(child, &traits);
}

void fy_mem_object_forbid_caching(cl_mem mem) {
    struct fy_mem_object *object = fy_mem_object_lock(mem);
    if (object) {
        object->traits.is_cacheable = false;
        fy_unlock();
    }
}

void fy_mem_object_restore_flags(cl_mem mem, cl_mem_flags *flags) {
    struct fy_mem_object *object =
        atomic_load_explicit(&has_altered_flags, memory_order_relaxed) ? fy_mem_object_lock(mem) : NULL;
    if (!object)
        return;
    if (object->traits.lacks_copy_flag)
        *flags |= CL_MEM_COPY_HOST_PTR;
    if (object->traits.has_extra_access_flag)
        *flags &= ~(cl_mem_flags)CL_MEM_READ_WRITE;
    fy_unlock();
}

struct fy_mem_traits fy_mem_object_drop_handle(cl_mem mem) {
    struct fy_mem_traits traits = {0};
    struct fy_mem_object *object = fy_mem_object_lock(mem);
    if (!object)
        return traits;
    bool lives_on = false;
    if (object->handles > 1) {
        object->handles--;
    } else if (object->handles) {
        traits = object->traits;
        traits.is_cacheable &= !object->mappings;
        if ((lives_on = object->has_children && traits.lacks_copy_flag))
            object->handles = 0;
        else if (!traits.is_cacheable)
            remove_record(object);
    }
    fy_critical_begin(); /* no signal between the unlock and the driver's call */
    fy_unlock();
    /* The program can still get it from a child. No other object gets a callback, which makes NVIDIA free it late. */
    if (lives_on && fy_next.clSetMemObjectDestructorCallback(mem, on_destruction, object) != CL_SUCCESS)
        on_destruction(mem, object);
    fy_critical_end();
    return traits;
}

cl_int fy_mem_object_destroy(cl_mem mem) {
    forget(mem);
    return fy_next.clReleaseMemObject(mem);
}

cl_uint fy_mem_object_references(cl_mem mem) {
    cl_uint references = 0;
    fy_next.clGetMemObjectInfo(mem, CL_MEM_REFERENCE_COUNT, sizeof references, &references, NULL);
    return references;
}
