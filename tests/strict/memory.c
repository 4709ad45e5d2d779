/* Memory objects, whose device copy is PoCL's and whose host copy exists only while they are mapped. */
#include "state.h"

#include <stdlib.h>
#include <string.h>

struct object {
    cl_mem mem;
    size_t bytes, handles;
    cl_mem_flags flags; /* as the program gave them */
    char *lent;         /* USE_HOST_PTR memory that the device does not use */
    bool is_shared;     /* the device works on host memory, so PoCL's own map is right */
    struct object *next;
};

struct mapping {
    cl_mem mem;
    char *pointer;
    size_t offset, bytes;
    bool is_writable;
    struct mapping *next;
};

struct svm {
    void *pointer;
    struct svm *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct object *objects;
static struct mapping *mappings;
static struct svm *svms;
static size_t allocated_bytes;

/* A copy of the record, empty for an unknown object. */
static struct object look_up(cl_mem mem) {
    pthread_mutex_lock(&lock);
    const struct object *object = objects;
    while (object && object->mem != mem)
        object = object->next;
    struct object found = object ? *object : (struct object){0};
    pthread_mutex_unlock(&lock);
    return found;
}

bool is_memory_object(cl_mem mem) {
    return look_up(mem).mem != NULL;
}

static bool is_mapped(cl_mem mem, bool for_writing_only) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (const struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        found |= mapping->mem == mem && (mapping->is_writable || !for_writing_only);
    pthread_mutex_unlock(&lock);
    return found;
}

void check_unmapped(cl_mem mem, enum use use) {
    if (is_mapped(mem, use == READS))
        violation("a command uses a buffer that is mapped");
}

bool is_inside_mapping(const void *pointer) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (const struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        found |= (uintptr_t)pointer - (uintptr_t)mapping->pointer < mapping->bytes;
    pthread_mutex_unlock(&lock);
    return found;
}

/* ---- Creation and release ---- */

static cl_mem enlist(struct object object) {
    if (!object.mem)
        return NULL;
    struct object *record = malloc(sizeof *record);
    pthread_mutex_lock(&lock);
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

static bool has_room(size_t bytes, bool is_pinned) {
    struct strict_faults faults = current_faults();
    pthread_mutex_lock(&lock);
    bool fits = !faults.memory_limit || allocated_bytes + bytes <= faults.memory_limit;
    pthread_mutex_unlock(&lock);
    return fits && !(is_pinned && faults.refuses_pinning);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *result) {
    const cl_mem_flags in_host = CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR;
    REFUSE_IF_INJECTED(clCreateBuffer, result);
    if (!has_room(bytes, flags & in_host))
        return refuse(CL_MEM_OBJECT_ALLOCATION_FAILURE, result);
    struct object object = {.bytes = bytes, .flags = flags, .is_shared = flags & CL_MEM_USE_HOST_PTR && is_svm(host)};
    if (!object.is_shared && flags & CL_MEM_USE_HOST_PTR) {
        object.lent = host;
        flags |= CL_MEM_COPY_HOST_PTR;
    }
    object.mem = pocl.clCreateBuffer(context, object.is_shared ? flags : flags & ~in_host, bytes, host, result);
    return enlist(object);
}

static cl_mem create_buffer_nv(cl_context context, cl_mem_flags flags, cl_bitfield location, size_t bytes, void *host,
                               cl_int *result) {
    REFUSE_IF_INJECTED(clCreateBufferNV, result);
    if (location != 1 || host)
        return refuse(CL_INVALID_VALUE, result);
    if (!has_room(bytes, true))
        return refuse(CL_MEM_OBJECT_ALLOCATION_FAILURE, result);
    cl_mem mem = pocl.clCreateBuffer(context, flags | CL_MEM_ALLOC_HOST_PTR, bytes, NULL, result);
    return enlist((struct object){.mem = mem, .bytes = bytes, .flags = flags, .is_shared = true});
}

void *extension_function(const char *name) {
    return !strcmp(name, "clCreateBufferNV") && strstr(model->extensions, "cl_nv_create_buffer")
               ? (void *)create_buffer_nv
               : NULL;
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type, const void *region,
                                cl_int *result) {
    return enlist((struct object){.mem = pocl.clCreateSubBuffer(parent, flags, type, region, result), .flags = flags});
}

static cl_mem create_image(cl_context context, cl_mem_flags flags, const cl_image_format *format,
                           const cl_image_desc *shape, void *host, cl_int *result) {
    return enlist(
        (struct object){.mem = pocl.clCreateImage(context, flags, format, shape, host, result), .flags = flags});
}

static cl_int get_mem_info(cl_mem mem, cl_mem_info what, size_t room, void *to, size_t *needed) {
    FAIL_IF_INJECTED(clGetMemObjectInfo);
    cl_int code = pocl.clGetMemObjectInfo(mem, what, room, to, needed);
    if (code == CL_SUCCESS && to && what == CL_MEM_FLAGS)
        *(cl_mem_flags *)to = look_up(mem).flags;
    if (code == CL_SUCCESS && to && what == CL_MEM_HOST_PTR && look_up(mem).lent)
        *(void **)to = look_up(mem).lent;
    return code;
}

/* Returns the record, taken off the list, once the program's last handle has gone. */
static struct object *count_handles(cl_mem mem, int change) {
    pthread_mutex_lock(&lock);
    struct object **link = &objects;
    while (*link && (*link)->mem != mem)
        link = &(*link)->next;
    struct object *object = *link;
    if (!object) {
        violation("a memory object is used after its release");
    } else if ((object->handles += (size_t)change) == 0) {
        *link = object->next;
        allocated_bytes -= object->bytes;
    } else {
        object = NULL;
    }
    pthread_mutex_unlock(&lock);
    return object;
}

static cl_int retain_mem(cl_mem mem) {
    count_handles(mem, 1);
    return pocl.clRetainMemObject(hand_out(mem));
}

static cl_int release_mem(cl_mem mem) {
    struct object *ended = count_handles(mem, -1);
    if (ended && is_mapped(mem, false) && !tallies.failures)
        violation("a buffer is released while it is mapped");
    pthread_mutex_lock(&lock);
    /* Such a mapping stays readable, since the program may still hold its pointer. */
    for (struct mapping *mapping = mappings; ended && mapping; mapping = mapping->next)
        if (mapping->mem == mem)
            mapping->mem = NULL, mapping->bytes = 0;
    pthread_mutex_unlock(&lock);
    if (ended && ended->lent && model->damages_lent_memory)
        memset(ended->lent, STRICT_POISON, ended->bytes);
    free(ended);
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

/* ---- Maps ---- */

struct poisoning {
    char *pointer;
    size_t bytes;
    bool retires; /* the memory is ours, and is freed once many later maps have had other addresses */
};

static void CL_CALLBACK poison(void *argument) {
    static _Atomic(char *) quarantine[16];
    static atomic_size_t retired;
    const struct poisoning *job = argument;
    memset(job->pointer, STRICT_POISON, job->bytes);
    if (job->retires)
        free(atomic_exchange(&quarantine[retired++ % (sizeof quarantine / sizeof *quarantine)], job->pointer));
}

static cl_int enqueue_poison(cl_command_queue queue, struct poisoning job, cl_event *done) {
    return pocl.clEnqueueNativeKernel(queue, poison, &job, sizeof job, 0, NULL, NULL, 0, NULL, done);
}

static cl_int enqueue_map(cl_command_queue queue, struct mapping *mapping, cl_map_flags flags, cl_event *done) {
    struct object object = look_up(mapping->mem);
    cl_int code;
    if (object.is_shared) {
        mapping->pointer = pocl.clEnqueueMapBuffer(queue, mapping->mem, CL_FALSE, flags, mapping->offset,
                                                   mapping->bytes, 0, NULL, done, &code);
        return code;
    }
    if (object.lent) {
        mapping->pointer = object.lent + mapping->offset;
    } else {
        if (posix_memalign((void **)&mapping->pointer, 4096, mapping->bytes) != 0)
            return CL_OUT_OF_HOST_MEMORY;
        memset(mapping->pointer, STRICT_POISON, mapping->bytes);
    }
    if (flags & CL_MAP_WRITE_INVALIDATE_REGION)
        return enqueue_poison(queue, (struct poisoning){mapping->pointer, mapping->bytes, false}, done);
    tallies.moved_bytes += mapping->bytes;
    return pocl.clEnqueueReadBuffer(queue, mapping->mem, CL_FALSE, mapping->offset, mapping->bytes, mapping->pointer, 0,
                                    NULL, done);
}

static void *map_buffer(cl_command_queue queue, cl_mem mem, cl_bool blocks, cl_map_flags flags, size_t offset,
                        size_t bytes, cl_uint wait_count, const cl_event *wait_list, cl_event *event, cl_int *result) {
    REFUSE_IF_INJECTED(clEnqueueMapBuffer, result);
    if (!bytes)
        return refuse(CL_INVALID_VALUE, result);
    struct mapping mapping = {.mem = mem, .offset = offset, .bytes = bytes, .is_writable = flags != CL_MAP_READ};
    check_unmapped(mem, mapping.is_writable ? WRITES : READS);
    hold_back(queue);
    if (wait_count)
        pocl.clEnqueueMarkerWithWaitList(queue, wait_count, wait_list, NULL);
    cl_event done = NULL;
    cl_int code = enqueue_map(queue, &mapping, flags, &done);
    code = conclude(queue, code, done, blocks, event);
    refuse(code, result);
    if (code != CL_SUCCESS)
        return NULL;

    struct mapping *record = malloc(sizeof *record);
    pthread_mutex_lock(&lock);
    mapping.next = mappings;
    *record = mapping;
    mappings = record;
    pthread_mutex_unlock(&lock);
    return mapping.pointer;
}

static cl_int enqueue_unmap(cl_command_queue queue, const struct mapping *mapping, cl_event *done) {
    struct object object = look_up(mapping->mem);
    if (object.is_shared)
        return pocl.clEnqueueUnmapMemObject(queue, mapping->mem, mapping->pointer, 0, NULL, done);
    if (mapping->is_writable) {
        tallies.moved_bytes += mapping->bytes;
        pocl.clEnqueueWriteBuffer(queue, mapping->mem, CL_FALSE, mapping->offset, mapping->bytes, mapping->pointer, 0,
                                  NULL, NULL);
    }
    if (object.lent && !model->damages_lent_memory)
        return pocl.clEnqueueMarkerWithWaitList(queue, 0, NULL, done);
    return enqueue_poison(queue, (struct poisoning){mapping->pointer, mapping->bytes, !object.lent}, done);
}

static cl_int unmap(cl_command_queue queue, cl_mem mem, void *pointer, cl_uint wait_count, const cl_event *wait_list,
                    cl_event *event) {
    FAIL_IF_INJECTED(clEnqueueUnmapMemObject);
    pthread_mutex_lock(&lock);
    struct mapping **link = &mappings;
    while (*link && ((*link)->mem != mem || (*link)->pointer != pointer))
        link = &(*link)->next;
    struct mapping *mapping = *link;
    if (mapping)
        *link = mapping->next;
    pthread_mutex_unlock(&lock);
    if (!mapping) {
        violation("a pointer is unmapped that is not mapped");
        return CL_INVALID_VALUE;
    }
    hold_back(queue);
    if (wait_count)
        pocl.clEnqueueMarkerWithWaitList(queue, wait_count, wait_list, NULL);
    cl_event done = NULL;
    cl_int code = enqueue_unmap(queue, mapping, &done);
    free(mapping);
    return conclude(queue, code, done, CL_FALSE, event);
}

void install_memory(void) {
    table.clCreateBuffer = create_buffer;
    table.clCreateSubBuffer = create_sub_buffer;
    table.clCreateImage = create_image;
    table.clGetMemObjectInfo = get_mem_info;
    table.clRetainMemObject = retain_mem;
    table.clReleaseMemObject = release_mem;
    table.clSVMAlloc = svm_alloc;
    table.clSVMFree = svm_free;
    table.clEnqueueMapBuffer = map_buffer;
    table.clEnqueueUnmapMemObject = unmap;
}
