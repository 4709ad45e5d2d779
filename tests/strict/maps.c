/* Maps. Unless the model keeps a shadow, a buffer's host copy exists only while it is mapped. */
#include "state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct mapping {
    cl_mem mem;
    char *pointer;
    size_t offset, bytes;
    bool is_writable, is_of_lent_memory;
    struct mapping *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping *mappings;

static cl_uint count_matching(cl_mem mem, bool for_writing_only) {
    cl_uint count = 0;
    pthread_mutex_lock(&lock);
    for (const struct mapping *mapping = mappings; mem && mapping; mapping = mapping->next)
        count += mapping->mem == mem && (mapping->is_writable || !for_writing_only);
    pthread_mutex_unlock(&lock);
    return count;
}

cl_uint count_mappings(cl_mem mem) {
    return count_matching(mem, false);
}

void check_unmapped(cl_mem mem, enum use use) {
    fill_at_first_use(mem);
    if (count_matching(mem, use == READS))
        violation("a command uses a buffer that is mapped");
    struct object object = look_up(mem);
    if (object.external && !object.is_acquired)
        violation("a command uses external memory that has not been acquired");
}

static bool begins_a_mapping(cl_mem mem, size_t offset) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (const struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        found |= mapping->mem == mem && mapping->offset == offset;
    pthread_mutex_unlock(&lock);
    return found;
}

static bool is_mapped(const void *pointer, bool counts_lent_memory) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (const struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        found |= (uintptr_t)pointer - (uintptr_t)mapping->pointer < mapping->bytes &&
                 (counts_lent_memory || !mapping->is_of_lent_memory);
    pthread_mutex_unlock(&lock);
    return found;
}

bool is_inside_mapping(const void *pointer) {
    return is_mapped(pointer, true);
}

bool is_drivers_own(const void *pointer) {
    return is_mapped(pointer, false);
}

/* Their memory stays readable, since the program may still hold the pointers. */
void abandon_mappings(cl_mem mem) {
    if (count_mappings(mem) && !tallies.failures)
        violation("a buffer is released while it is mapped");
    pthread_mutex_lock(&lock);
    for (struct mapping *mapping = mappings; mapping; mapping = mapping->next)
        if (mapping->mem == mem)
            mapping->mem = NULL, mapping->bytes = 0;
    pthread_mutex_unlock(&lock);
}

static void *record(struct mapping mapping) {
    struct mapping *kept = malloc(sizeof *kept);
    pthread_mutex_lock(&lock);
    mapping.next = mappings;
    *kept = mapping;
    mappings = kept;
    pthread_mutex_unlock(&lock);
    return mapping.pointer;
}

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

static cl_int enqueue_poison(struct hold hold, struct poisoning job, cl_event *done) {
    return pocl.clEnqueueNativeKernel(hold.queue, poison, &job, sizeof job, 0, NULL, NULL, hold.count, hold.list, done);
}

/* A second view of shared pages, at an address of its own. */
struct view {
    char *start;
    size_t bytes;
};

static struct view pages_around(char *pointer, size_t bytes) {
    size_t lead = (uintptr_t)pointer % (size_t)sysconf(_SC_PAGESIZE);
    return (struct view){pointer - lead, lead + bytes};
}

static char *open_view(char *pointer, size_t bytes) {
    struct view pages = pages_around(pointer, bytes);
    char *start = mremap(pages.start, 0, pages.bytes, MREMAP_MAYMOVE);
    return start == MAP_FAILED ? NULL : start + (pointer - pages.start);
}

/* It faults from now on, and keeps its address until many later views have had other ones. */
static void CL_CALLBACK close_view(void *argument) {
    static struct view quarantine[16];
    static size_t closed;
    struct view view = *(const struct view *)argument;
    mprotect(view.start, view.bytes, PROT_NONE);
    pthread_mutex_lock(&lock);
    struct view *oldest = &quarantine[closed++ % (sizeof quarantine / sizeof *quarantine)];
    if (oldest->start)
        munmap(oldest->start, oldest->bytes);
    *oldest = view;
    pthread_mutex_unlock(&lock);
}

static cl_int enqueue_copy(struct hold hold, const struct mapping *mapping, enum use use, cl_event *done) {
    struct transfer transfer = linear_transfer(mapping->mem, use, mapping->offset, mapping->bytes, mapping->pointer);
    transfer.is_for_map = true;
    return enqueue_transfer(hold, &transfer, done);
}

static cl_int enqueue_map(struct hold hold, struct mapping *mapping, cl_map_flags flags, cl_event *done) {
    struct object object = look_up(mapping->mem);
    cl_int code;
    mapping->is_of_lent_memory = object.flags & CL_MEM_USE_HOST_PTR;
    tallies.lent_map_bytes += object.lent && is(PINS_AT_CREATION) ? mapping->bytes : 0;
    tallies.leaky_maps += object.leaks_when_mapped;
    if (object.is_write_combined && flags & CL_MAP_READ)
        tallies.uncached_bytes += mapping->bytes;
    if (object.storage) {
        mapping->pointer = open_view(object.storage + mapping->offset, mapping->bytes);
        return mapping->pointer ? pocl.clEnqueueMarkerWithWaitList(hold.queue, hold.count, hold.list, done)
                                : CL_MAP_FAILURE;
    }
    if (object.is_shared) {
        mapping->pointer = pocl.clEnqueueMapBuffer(hold.queue, mapping->mem, CL_FALSE, flags, mapping->offset,
                                                   mapping->bytes, hold.count, hold.list, done, &code);
        return code;
    }
    if (object.lent || object.shadow) {
        mapping->pointer = (object.lent ? object.lent : object.shadow) + mapping->offset;
    } else {
        if (posix_memalign((void **)&mapping->pointer, 4096, mapping->bytes) != 0)
            return CL_OUT_OF_HOST_MEMORY;
        memset(mapping->pointer, STRICT_POISON, mapping->bytes);
    }
    if (flags & CL_MAP_WRITE_INVALIDATE_REGION) {
        code = enqueue_poison(hold, (struct poisoning){mapping->pointer, mapping->bytes, false}, done);
    } else {
        tallies.moved_bytes += mapping->bytes;
        code = enqueue_copy(hold, mapping, READS, done);
    }
    return code;
}

static cl_int check_map(cl_mem mem, cl_map_flags flags, size_t offset, size_t bytes) {
    size_t size;
    if (pocl.clGetMemObjectInfo(mem, CL_MEM_SIZE, sizeof size, &size, NULL) != CL_SUCCESS)
        return CL_INVALID_MEM_OBJECT;
    if (!bytes || offset > size || bytes > size - offset)
        return CL_INVALID_VALUE;
    FAIL_IF_FOR_KERNELS_ONLY(mem);
    if (is(REFUSES_ADJACENT_MAPS) && flags != CL_MAP_READ && begins_a_mapping(mem, offset + bytes))
        return CL_INVALID_OPERATION;
    cl_mem_flags forbidding = flags == CL_MAP_READ ? CL_MEM_HOST_WRITE_ONLY : CL_MEM_HOST_READ_ONLY;
    return look_up(mem).flags & (forbidding | CL_MEM_HOST_NO_ACCESS) ? CL_INVALID_OPERATION : CL_SUCCESS;
}

static void *map_buffer(cl_command_queue queue, cl_mem mem, cl_bool blocks, cl_map_flags flags, size_t offset,
                        size_t bytes, WAITS, cl_int *result) {
    REFUSE_IF_INJECTED(clEnqueueMapBuffer, result);
    cl_int code = check_map(mem, flags, offset, bytes);
    if (code != CL_SUCCESS)
        return refuse(code, result);
    struct mapping mapping = {.mem = mem, .offset = offset, .bytes = bytes, .is_writable = flags != CL_MAP_READ};
    check_unmapped(mem, mapping.is_writable ? WRITES : READS);
    struct hold hold = hold_back(queue, wait_count, wait_list);
    cl_event done = NULL;
    code = enqueue_map(hold, &mapping, flags, &done);
    code = conclude(hold, code, done, blocks, event);
    refuse(code, result);
    if (code != CL_SUCCESS) {
        struct object object = look_up(mem);
        if (!object.is_shared && !object.lent && !object.shadow)
            free(mapping.pointer);
        return NULL;
    }
    if (event)
        disguise(*event, CL_COMMAND_MAP_BUFFER);
    return record(mapping);
}

static void *map_image(cl_command_queue queue, cl_mem mem, cl_bool blocks, cl_map_flags flags, const size_t *origin,
                       const size_t *region, size_t *row, size_t *slice, WAITS, cl_int *result) {
    REFUSE_IF_INJECTED(clEnqueueMapImage, result);
    struct mapping mapping = {.mem = mem, .is_writable = flags != CL_MAP_READ};
    check_unmapped(mem, mapping.is_writable ? WRITES : READS);
    struct hold hold = hold_back(queue, wait_count, wait_list);
    cl_event done = NULL;
    cl_int code;
    mapping.pointer = pocl.clEnqueueMapImage(queue, mem, CL_FALSE, flags, origin, region, row, slice, hold.count,
                                             hold.list, &done, &code);
    code = conclude(hold, code, done, blocks, event);
    refuse(code, result);
    if (code != CL_SUCCESS)
        return NULL;
    mapping.bytes = *row * region[1] * region[2];
    return record(mapping);
}

static cl_int enqueue_unmap(struct hold hold, const struct mapping *mapping, cl_event *done) {
    struct object object = look_up(mapping->mem);
    if (object.storage) {
        struct view view = pages_around(mapping->pointer, mapping->bytes);
        return pocl.clEnqueueNativeKernel(hold.queue, close_view, &view, sizeof view, 0, NULL, NULL, hold.count,
                                          hold.list, done);
    }
    if (object.is_shared)
        return pocl.clEnqueueUnmapMemObject(hold.queue, mapping->mem, mapping->pointer, hold.count, hold.list, done);
    cl_event written = NULL;
    cl_int code;
    if (mapping->is_writable) {
        code = enqueue_copy(hold, mapping, WRITES, &written);
        if (code != CL_SUCCESS)
            return code;
        tallies.moved_bytes += mapping->bytes;
        /* The queue may be out of order. */
        hold.count = 1;
        hold.list = &written;
    }
    if (object.shadow || (object.lent && !is(DAMAGES_LENT_MEMORY)))
        code = pocl.clEnqueueMarkerWithWaitList(hold.queue, hold.count, hold.list, done);
    else
        code = enqueue_poison(hold, (struct poisoning){mapping->pointer, mapping->bytes, !object.lent}, done);
    if (written)
        pocl.clReleaseEvent(written);
    return code;
}

static cl_int unmap(cl_command_queue queue, cl_mem mem, void *pointer, WAITS) {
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
    struct hold hold = hold_back(queue, wait_count, wait_list);
    cl_event done = NULL;
    cl_int code = enqueue_unmap(hold, mapping, &done);
    code = conclude(hold, code, done, CL_FALSE, event);
    if (code != CL_SUCCESS)
        record(*mapping);
    else if (event)
        disguise(*event, CL_COMMAND_UNMAP_MEM_OBJECT);
    free(mapping);
    return code;
}

void install_maps(void) {
    table.clEnqueueMapBuffer = map_buffer;
    table.clEnqueueMapImage = map_image;
    table.clEnqueueUnmapMemObject = unmap;
}
