/* SVM, and the records of all memory objects. The device copy is PoCL's. */
#include "state.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct svm {
    void *pointer;
    size_t bytes;
    struct svm *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct object *objects;
static struct svm *svms;
static size_t allocated_bytes;

/* The end of the list for an unknown object. Needs the lock. */
static struct object **link_to(cl_mem mem) {
    struct object **link = &objects;
    while (*link && (*link)->mem != mem)
        link = &(*link)->next;
    return link;
}

struct object look_up(cl_mem mem) {
    pthread_mutex_lock(&lock);
    const struct object *object = *link_to(mem);
    struct object found = object ? *object : (struct object){0};
    pthread_mutex_unlock(&lock);
    return found;
}

cl_mem enlist(struct object object) {
    if (!object.mem)
        return NULL;
    fill_at_first_use(object.parent);
    struct object *record = malloc(sizeof *record);
    pthread_mutex_lock(&lock);
    struct object *parent = *link_to(object.parent);
    if (parent) {
        parent->children++;
        pocl.clGetMemObjectInfo(object.mem, CL_MEM_FLAGS, sizeof object.flags, &object.flags, NULL);
        object.flags = (object.flags & ~(cl_mem_flags)HOST_POINTER_FLAGS) | (parent->flags & HOST_POINTER_FLAGS);
    }
    object.handles = 1;
    object.next = objects;
    *record = object;
    objects = record;
    allocated_bytes += object.unfilled ? 0 : object.bytes;
    pthread_mutex_unlock(&lock);
    tallies.created_buffers++;
    forget_argument(object.mem);
    return hand_out(object.mem);
}

size_t svm_bytes(const void *pointer) {
    size_t bytes = 0;
    pthread_mutex_lock(&lock);
    for (const struct svm *svm = svms; svm; svm = svm->next)
        bytes += svm->pointer == pointer ? svm->bytes : 0;
    pthread_mutex_unlock(&lock);
    return bytes;
}

bool has_room(size_t bytes, bool pins) {
    struct strict_faults faults = current_faults();
    pthread_mutex_lock(&lock);
    bool fits = !faults.memory_limit || allocated_bytes + bytes <= faults.memory_limit;
    pthread_mutex_unlock(&lock);
    return fits && !(pins && faults.refuses_pinning);
}

bool shares_page_with_import(const char *start, size_t bytes) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    bool found = false;
    pthread_mutex_lock(&lock);
    for (const struct object *object = objects; object; object = object->next) {
        uintptr_t other = (uintptr_t)object->imported;
        found |= other && (other | object->bytes) % page && other / page <= ((uintptr_t)start + bytes - 1) / page &&
                 (uintptr_t)start / page <= (other + object->bytes - 1) / page;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void fill_at_first_use(cl_mem mem) {
    pthread_mutex_lock(&lock);
    struct object *object = *link_to(mem);
    if (object && object->unfilled) {
        move_host_range(linear_range(object->lent, object->bytes), WRITES, object->unfilled);
        object->unfilled = NULL;
        allocated_bytes += object->bytes;
        tallies.moved_bytes += object->bytes;
    }
    pthread_mutex_unlock(&lock);
}

void set_acquired(cl_mem mem, bool is_acquired) {
    pthread_mutex_lock(&lock);
    (*link_to(mem))->is_acquired = is_acquired;
    pthread_mutex_unlock(&lock);
}

static cl_int get_mem_info(cl_mem mem, cl_mem_info what, size_t room, void *to, size_t *needed) {
    FAIL_IF_INJECTED(clGetMemObjectInfo);
    cl_int code = pocl.clGetMemObjectInfo(mem, what, room, to, needed);
    if (code != CL_SUCCESS || !to)
        return code;
    struct object object = look_up(mem);
    if (what == CL_MEM_FLAGS)
        *(cl_mem_flags *)to = object.flags;
    if (what == CL_MEM_HOST_PTR && (object.lent || !(object.flags & CL_MEM_USE_HOST_PTR)))
        *(void **)to = object.lent;
    if (what == CL_MEM_REFERENCE_COUNT)
        *(cl_uint *)to = (cl_uint)(object.handles + (is(HIDES_CHILDREN) ? 0 : object.children));
    if (what == CL_MEM_MAP_COUNT)
        *(cl_uint *)to = count_mappings(mem);
    return code;
}

/* Returns the record, taken off the list, once it has neither handles nor children. */
static struct object *count_owners(cl_mem mem, int more_handles, int more_children) {
    pthread_mutex_lock(&lock);
    struct object **link = link_to(mem);
    struct object *object = *link;
    if (!object || (more_handles < 0 && !object->handles)) {
        violation("a memory object is used after its release");
        object = NULL;
    } else {
        object->handles += (size_t)more_handles;
        object->children += (size_t)more_children;
        if (object->handles || object->children) {
            object = NULL;
        } else {
            *link = object->next;
            allocated_bytes -= object->unfilled ? 0 : object->bytes;
        }
    }
    pthread_mutex_unlock(&lock);
    return object;
}

static cl_int retain_mem(cl_mem mem) {
    count_owners(mem, 1, 0);
    return pocl.clRetainMemObject(hand_out(mem));
}

static cl_int release_mem(cl_mem mem) {
    for (struct object *ended = count_owners(mem, -1, 0); ended;) {
        cl_mem parent = ended->parent;
        abandon_mappings(ended->mem);
        if (ended->lent && is(DAMAGES_LENT_MEMORY))
            memset(ended->lent, STRICT_POISON, ended->bytes);
        if (ended->is_acquired && !tallies.failures)
            violation("external memory is destroyed while it is acquired");
        destroy_pin(ended->pin);
        free(ended);
        ended = parent ? count_owners(parent, 0, -1) : NULL;
    }
    tallies.live_objects--;
    return pocl.clReleaseMemObject(mem);
}

static void *svm_alloc(cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint alignment) {
    REFUSE_IF_INJECTED(clSVMAlloc, NULL);
    bool is_offered = model->svm & (flags & CL_MEM_SVM_FINE_GRAIN_BUFFER ? CL_DEVICE_SVM_FINE_GRAIN_BUFFER
                                                                         : CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    void *pointer = is_offered && has_room(bytes, true) ? pocl.clSVMAlloc(context, flags, bytes, alignment) : NULL;
    if (!pointer)
        return NULL;
    struct svm *svm = malloc(sizeof *svm);
    pthread_mutex_lock(&lock);
    *svm = (struct svm){pointer, bytes, svms};
    svms = svm;
    pthread_mutex_unlock(&lock);
    tallies.live_objects++;
    return pointer;
}

static void svm_free(cl_context context, void *pointer) {
    pthread_mutex_lock(&lock);
    struct svm **link = &svms;
    while (*link && (*link)->pointer != pointer)
        link = &(*link)->next;
    struct svm *svm = *link;
    if (svm)
        *link = svm->next;
    pthread_mutex_unlock(&lock);
    free(svm);
    tallies.live_objects--;
    pocl.clSVMFree(context, pointer);
}

static void CL_CALLBACK free_each(cl_command_queue queue, cl_uint count, void **pointers, void *context) {
    (void)queue;
    for (cl_uint i = 0; i < count; i++)
        svm_free(context, pointers[i]);
}

static cl_int enqueue_svm_free(cl_command_queue queue, cl_uint count, void **pointers,
                               void(CL_CALLBACK *function)(cl_command_queue, cl_uint, void **, void *), void *user,
                               WAITS) {
    if (!function) {
        function = free_each;
        pocl.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof user, &user, NULL);
    }
    PASS_ON(clEnqueueSVMFree, CL_FALSE, count, pointers, function, user, );
}

void install_memory(void) {
    table.clGetMemObjectInfo = get_mem_info;
    table.clRetainMemObject = retain_mem;
    table.clReleaseMemObject = release_mem;
    table.clSVMAlloc = svm_alloc;
    table.clSVMFree = svm_free;
    table.clEnqueueSVMFree = enqueue_svm_free;
}
