/* Buffers and SVM, and the records of all memory objects. The device copy is PoCL's. */
#include "state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HOST_POINTER_FLAGS (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR)

struct svm {
    void *pointer;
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
    allocated_bytes += object.bytes;
    pthread_mutex_unlock(&lock);
    tallies.created_buffers++;
    return hand_out(object.mem);
}

static bool is_svm(const void *pointer) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (const struct svm *svm = svms; svm; svm = svm->next)
        found |= svm->pointer == pointer;
    pthread_mutex_unlock(&lock);
    return found;
}

bool has_room(size_t bytes, bool is_pinned) {
    struct strict_faults faults = current_faults();
    pthread_mutex_lock(&lock);
    bool fits = !faults.memory_limit || allocated_bytes + bytes <= faults.memory_limit;
    pthread_mutex_unlock(&lock);
    return fits && !(is_pinned && faults.refuses_pinning);
}

static cl_mem create_zeroed(cl_context context, cl_mem_flags flags, size_t bytes, cl_int *result) {
    void *zeros = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED)
        return pocl.clCreateBuffer(context, flags, bytes, NULL, result);
    cl_mem mem = pocl.clCreateBuffer(context, flags | CL_MEM_COPY_HOST_PTR, bytes, zeros, result);
    munmap(zeros, bytes);
    return mem;
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *result) {
    const cl_mem_flags in_host = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR;
    REFUSE_IF_INJECTED(clCreateBuffer, result);
    if (flags & CL_MEM_USE_HOST_PTR && flags & (CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR))
        return refuse(CL_INVALID_VALUE, result);
    if (!has_room(bytes, flags & in_host))
        return refuse(CL_MEM_OBJECT_ALLOCATION_FAILURE, result);
    struct object object = {.bytes = bytes, .flags = flags, .is_shared = flags & CL_MEM_USE_HOST_PTR && is_svm(host)};
    if (!object.is_shared && flags & CL_MEM_USE_HOST_PTR) {
        object.lent = host;
        flags |= CL_MEM_COPY_HOST_PTR;
    }
    if (!host && !(flags & CL_MEM_COPY_HOST_PTR))
        object.mem = create_zeroed(context, flags & ~in_host, bytes, result);
    else
        object.mem = pocl.clCreateBuffer(context, object.is_shared ? flags : flags & ~in_host, bytes, host, result);
    return enlist(object);
}

static cl_mem create_buffer_with_properties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                            size_t bytes, void *host, cl_int *result) {
    if (properties && *properties)
        return refuse(CL_INVALID_PROPERTY, result);
    return create_buffer(context, flags, bytes, host, result);
}

static cl_mem create_buffer_nv(cl_context context, cl_mem_flags flags, cl_bitfield location, size_t bytes, void *host,
                               cl_int *result) {
    REFUSE_IF_INJECTED(clCreateBufferNV, result);
    if (location != 1 || host)
        return refuse(CL_INVALID_VALUE, result);
    if (!has_room(bytes, true))
        return refuse(CL_MEM_OBJECT_ALLOCATION_FAILURE, result);
    cl_mem mem = create_zeroed(context, flags | CL_MEM_ALLOC_HOST_PTR, bytes, result);
    return enlist((struct object){.mem = mem, .bytes = bytes, .flags = flags, .is_shared = true});
}

void *extension_function(const char *name) {
    return !strcmp(name, "clCreateBufferNV") && strstr(model->extensions, "cl_nv_create_buffer")
               ? (void *)create_buffer_nv
               : NULL;
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type, const void *region,
                                cl_int *result) {
    struct object whole = look_up(parent);
    cl_mem mem = pocl.clCreateSubBuffer(parent, flags, type, region, result);
    char *lent = mem && whole.lent ? whole.lent + ((const cl_buffer_region *)region)->origin : NULL;
    return enlist((struct object){.mem = mem, .parent = parent, .lent = lent, .is_shared = whole.is_shared});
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
        *(cl_uint *)to = (cl_uint)object.handles;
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
            allocated_bytes -= object->bytes;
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
        if (ended->lent && model->damages_lent_memory)
            memset(ended->lent, STRICT_POISON, ended->bytes);
        free(ended);
        ended = parent ? count_owners(parent, 0, -1) : NULL;
    }
    tallies.live_objects--;
    return pocl.clReleaseMemObject(mem);
}

static void *svm_alloc(cl_context context, cl_svm_mem_flags flags, size_t bytes, cl_uint alignment) {
    REFUSE_IF_INJECTED(clSVMAlloc, NULL);
    void *pointer = model->has_svm && has_room(bytes, true) ? pocl.clSVMAlloc(context, flags, bytes, alignment) : NULL;
    if (!pointer)
        return NULL;
    struct svm *svm = malloc(sizeof *svm);
    pthread_mutex_lock(&lock);
    *svm = (struct svm){pointer, svms};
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
    table.clCreateBuffer = create_buffer;
    table.clCreateSubBuffer = create_sub_buffer;
    table.clCreateBufferWithProperties = create_buffer_with_properties;
    table.clGetMemObjectInfo = get_mem_info;
    table.clRetainMemObject = retain_mem;
    table.clReleaseMemObject = release_mem;
    table.clSVMAlloc = svm_alloc;
    table.clSVMFree = svm_free;
    table.clEnqueueSVMFree = enqueue_svm_free;
}
