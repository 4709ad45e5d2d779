#include "layer/run/objects.h"

#include "layer/run/churn.h"
#include "layer/run/host_memory.h"

#include <stdlib.h>

static struct fy_register objects;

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
    pthread_mutex_lock(&fy_lock);
    if (object->key.bytes)
        unlist(object);
    pthread_mutex_unlock(&fy_lock);
    free(object);
}

bool fy_object_enlist(cl_mem mem, const struct fy_traits *traits) {
    struct fy_object *object = malloc(sizeof *object);
    if (!object)
        return false;
    *object = (struct fy_object){.traits = traits ? *traits : (struct fy_traits){0}, .handles = 1};
    pthread_mutex_lock(&fy_lock);
    /* The callback of an earlier object with this handle may be late. */
    if (traits)
        dismiss(fy_object_find(mem));
    bool is_added = fy_register_add(&objects, &object->key, mem);
    pthread_mutex_unlock(&fy_lock);
    if (!is_added)
        free(object);
    return is_added;
}

static struct fy_traits look_at(cl_mem mem, void (*change)(struct fy_object *)) {
    struct fy_traits traits = {0};
    if (!fy_has_objects())
        return traits;
    pthread_mutex_lock(&fy_lock);
    struct fy_object *object = fy_object_find(mem);
    if (object && change)
        change(object);
    if (object)
        traits = object->traits;
    pthread_mutex_unlock(&fy_lock);
    return traits;
}

static void keep_off_shelf(struct fy_object *object) {
    object->traits.recurs = false;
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
    pthread_mutex_lock(&fy_lock);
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
    pthread_mutex_unlock(&fy_lock);
    /* Its children can still name it. No other object gets a callback, which makes NVIDIA free it late. */
    if (outlives && fy_next.clSetMemObjectDestructorCallback(mem, on_destruction, object) != CL_SUCCESS)
        on_destruction(mem, object);
    return traits;
}

static bool shelve(cl_mem mem, const struct fy_traits *traits) {
    struct fy_context *context = fy_context_begin_call(traits->context);
    if (!context)
        return false;
    bool is_shelved = context->serial == traits->kind.context_serial && fy_shelf_put(context, traits->kind, mem);
    fy_context_end_call(context);
    return is_shelved;
}

cl_int fy_object_destroy(cl_mem mem) {
    pthread_mutex_lock(&fy_lock);
    dismiss(fy_object_find(mem));
    pthread_mutex_unlock(&fy_lock);
    return fy_next.clReleaseMemObject(mem);
}

static cl_int release_mem(cl_mem mem) {
    struct fy_traits traits = fy_has_objects() ? drop_handle(mem) : (struct fy_traits){0};
    if (!traits.kind.bytes)
        return fy_next.clReleaseMemObject(mem);
    if (traits.recurs && !fy_standing_reason && shelve(mem, &traits))
        return CL_SUCCESS;
    double began = fy_seconds();
    cl_int code = traits.recurs ? fy_object_destroy(mem) : fy_next.clReleaseMemObject(mem);
    fy_churn_note_release(traits.kind, fy_seconds() - began);
    return code;
}

static cl_int get_mem_info(cl_mem mem, cl_mem_info what, size_t room, void *to, size_t *needed) {
    cl_int code = fy_next.clGetMemObjectInfo(mem, what, room, to, needed);
    if (what != CL_MEM_FLAGS || code != CL_SUCCESS || !to)
        return code;
    struct fy_traits traits = look_at(mem, NULL);
    if (traits.lacks_copy_flag)
        *(cl_mem_flags *)to |= CL_MEM_COPY_HOST_PTR;
    if (traits.has_extra_access_flag)
        *(cl_mem_flags *)to &= ~(cl_mem_flags)CL_MEM_READ_WRITE;
    return code;
}

struct farewell {
    fy_destructor *callback;
    void *user;
};

/* Never relayed: programs rely on it having run when a release returns. */
static void CL_CALLBACK bid_farewell(cl_mem mem, void *argument) {
    struct farewell farewell = *(struct farewell *)argument;
    free(argument);
    fy_callback_begin();
    farewell.callback(mem, farewell.user);
    fy_callback_end();
}

static cl_int set_destructor(cl_mem mem, fy_destructor *callback, void *user) {
    look_at(mem, keep_off_shelf);
    struct farewell *farewell = callback ? malloc(sizeof *farewell) : NULL;
    if (!farewell) {
        if (callback)
            fy_stand_down(FY_PASS_NO_RESOURCES);
        return fy_next.clSetMemObjectDestructorCallback(mem, callback, user);
    }
    *farewell = (struct farewell){callback, user};
    cl_int code = fy_next.clSetMemObjectDestructorCallback(mem, bid_farewell, farewell);
    if (code != CL_SUCCESS)
        free(farewell);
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
    table->clSetMemObjectDestructorCallback = set_destructor;
}
