/* Creating a buffer, which is where a model decides whether the host and the device share its memory. */
#include "state.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* AMD's PAL backend makes ALLOC_HOST_PTR memory write-combined under any of these. */
#define WRITE_COMBINING_FLAGS (CL_MEM_READ_ONLY | CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS)

struct pages {
    void *start;
    size_t bytes;
};

static void CL_CALLBACK unmap_pages(cl_mem mem, void *user) {
    (void)mem;
    struct pages *pages = user;
    munmap(pages->start, pages->bytes);
    free(pages);
}

void unmap_with(cl_mem mem, void *start, size_t bytes) {
    struct pages *pages = malloc(sizeof *pages);
    *pages = (struct pages){start, bytes};
    if (!mem || pocl.clSetMemObjectDestructorCallback(mem, unmap_pages, pages) != CL_SUCCESS)
        unmap_pages(mem, pages);
}

bool is_writable(void *memory) {
    /* The kernel adds 0 to the word, atomically. */
    char *word = (char *)memory - (uintptr_t)memory % sizeof(uint32_t);
    return syscall(SYS_futex, word, FUTEX_WAKE_OP_PRIVATE, 0, 0L, word,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

static char *new_pages(size_t bytes, int sharing) {
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

/* In PoCL's own memory, starting as `host` or else as zeros. */
static cl_mem create_filled(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *result) {
    char *zeros = host || flags & CL_MEM_COPY_HOST_PTR ? NULL : new_pages(bytes, MAP_PRIVATE);
    if (!zeros)
        return pocl.clCreateBuffer(context, flags, bytes, host, result);
    cl_mem mem = pocl.clCreateBuffer(context, flags | CL_MEM_COPY_HOST_PTR, bytes, zeros, result);
    munmap(zeros, bytes);
    return mem;
}

/* Hands PoCL's buffer over to pages that can be mapped at several addresses. */
static void move_to_shared_pages(cl_context context, cl_mem_flags flags, const void *host, struct object *object) {
    object->storage = new_pages(object->bytes, MAP_SHARED);
    if (host)
        memcpy(object->storage, host, object->bytes);
    pocl.clReleaseMemObject(object->mem);
    flags = (flags & ~(cl_mem_flags)CL_MEM_COPY_HOST_PTR) | CL_MEM_USE_HOST_PTR;
    object->mem = pocl.clCreateBuffer(context, flags, object->bytes, object->storage, NULL);
    unmap_with(object->mem, object->storage, object->bytes);
}

static cl_mem allocate(cl_context context, struct object object, void *host, cl_int *result) {
    bool asks_for_host = object.flags & CL_MEM_ALLOC_HOST_PTR;
    cl_mem_flags flags = object.flags & ~(cl_mem_flags)(CL_MEM_ALLOC_HOST_PTR | CL_MEM_FORCE_HOST_MEMORY_INTEL);
    object.is_shared |=
        object.flags & CL_MEM_FORCE_HOST_MEMORY_INTEL || is(asks_for_host ? SHARES_ALLOC : SHARES_PLAIN);
    object.is_write_combined = is(COMBINES_WRITES) && asks_for_host && flags & WRITE_COMBINING_FLAGS;
    void *held = host ? copy_from_pin(linear_range(host, object.bytes)) : NULL;
    object.mem = create_filled(context, flags, object.bytes, held ? held : host, result);
    free(held);
    if (object.mem && host)
        tallies.moved_bytes += object.bytes;
    if (object.mem && object.is_shared && is(MOVES_SHARED_MAPS)) {
        move_to_shared_pages(context, flags, host, &object);
    } else if (object.mem && !object.is_shared && is(KEEPS_SHADOW)) {
        object.shadow = new_pages(object.bytes, MAP_PRIVATE);
        unmap_with(object.mem, object.shadow, object.bytes);
    }
    return enlist(object);
}

/* A real pin takes no address space. So these pages lie far below the libraries, and not in a gap that the program has
 * just made and will map over. */
static char *new_distant_pages(size_t bytes) {
    static _Atomic uint64_t taken;
    const uint64_t span = UINT64_C(1) << 36;
    uintptr_t hint = (uintptr_t)((uintptr_t)&taken - 2 * span + atomic_fetch_add(&taken, bytes + 0x10000) % span);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    char *pages = mmap((void *)hint, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

/* Neither reads the memory nor takes any of the device's. */
static cl_mem create_pinning(cl_context context, struct object object, void *host, cl_int *result) {
    object.lent = host;
    object.unfilled = new_distant_pages(object.bytes);
    if (!object.unfilled)
        return refuse(CL_INVALID_BUFFER_SIZE, result);
    object.mem = pocl.clCreateBuffer(context, object.flags, object.bytes, object.unfilled, result);
    unmap_with(object.mem, object.unfilled, object.bytes);
    object.pin = object.mem ? create_pin(host, object.bytes) : NULL;
    return enlist(object);
}

static cl_mem borrow(cl_context context, struct object object, void *host, cl_int *result) {
    cl_mem_flags flags = object.flags & ~(cl_mem_flags)CL_MEM_FORCE_HOST_MEMORY_INTEL;
    bool is_forced = flags != object.flags;
    if (!host || (is_forced && (uintptr_t)host % CACHE_LINE_BYTES) || (is(REFUSES_OWN_MEMORY) && is_drivers_own(host)))
        return refuse(CL_INVALID_HOST_PTR, result);
    if (is_forced && object.bytes % CACHE_LINE_BYTES)
        return refuse(CL_INVALID_BUFFER_SIZE, result);
    bool shares_pages =
        is_forced || (model->use_alignment && ((uintptr_t)host | object.bytes) % model->use_alignment == 0);
    if (shares_pages && !(flags & CL_MEM_READ_ONLY) && !is_writable(host))
        return refuse(CL_OUT_OF_HOST_MEMORY, result);
    object.is_shared = shares_pages || svm_bytes(host);
    if (!object.is_shared && is(PINS_AT_CREATION))
        return create_pinning(context, object, host, result);
    if (!object.is_shared) {
        object.lent = host;
        flags ^= CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR;
        tallies.moved_bytes += object.bytes;
    }
    object.mem = pocl.clCreateBuffer(context, flags, object.bytes, host, result);
    return enlist(object);
}

static cl_mem create_buffer(cl_context context, cl_mem_flags flags, size_t bytes, void *host, cl_int *result) {
    REFUSE_IF_INJECTED(clCreateBuffer, result);
    if ((flags & CL_MEM_USE_HOST_PTR && flags & (CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR)) ||
        (flags & CL_MEM_FORCE_HOST_MEMORY_INTEL && !has_extension("cl_intel_mem_force_host_memory")))
        return refuse(CL_INVALID_VALUE, result);
    size_t taken = flags & CL_MEM_USE_HOST_PTR && is(PINS_AT_CREATION) ? 0 : bytes;
    if (!has_room(taken, flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_FORCE_HOST_MEMORY_INTEL)))
        return refuse(CL_MEM_OBJECT_ALLOCATION_FAILURE, result);
    struct object object = {.bytes = bytes, .flags = flags};
    return (flags & CL_MEM_USE_HOST_PTR ? borrow : allocate)(context, object, host, result);
}

static cl_mem create_buffer_with_properties(cl_context context, const cl_mem_properties *properties, cl_mem_flags flags,
                                            size_t bytes, void *host, cl_int *result) {
    if (!properties || !*properties)
        return create_buffer(context, flags, bytes, host, result);
    if (!has_extension("cl_khr_external_memory_dma_buf") || *properties != CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR ||
        properties[2])
        return refuse(CL_INVALID_PROPERTY, result);
    return host ? refuse(CL_INVALID_HOST_PTR, result)
                : import_external(context, (int)properties[1], flags, bytes, result);
}

static cl_mem create_buffer_nv(cl_context context, cl_mem_flags flags, cl_bitfield location, size_t bytes, void *host,
                               cl_int *result) {
    REFUSE_IF_INJECTED(clCreateBufferNV, result);
    if (!location)
        return create_buffer(context, flags, bytes, host, result);
    if (location != 1 || host)
        return refuse(CL_INVALID_VALUE, result);
    if (!has_room(bytes, true))
        return refuse(CL_MEM_OBJECT_ALLOCATION_FAILURE, result);
    struct object object = {.bytes = bytes, .flags = flags, .is_shared = !is(KEEPS_SHADOW), .leaks_when_mapped = true};
    return allocate(context, object, NULL, result);
}

void *extension_function(const char *name) {
    if (has_extension("cl_nv_create_buffer") && !strcmp(name, "clCreateBufferNV"))
        return (void *)create_buffer_nv;
    return import_function(name);
}

static cl_mem create_sub_buffer(cl_mem parent, cl_mem_flags flags, cl_buffer_create_type type, const void *region,
                                cl_int *result) {
    struct object whole = look_up(parent);
    cl_mem mem = pocl.clCreateSubBuffer(parent, flags, type, region, result);
    size_t origin = mem ? ((const cl_buffer_region *)region)->origin : 0;
    return enlist((struct object){.mem = mem,
                                  .parent = parent,
                                  .lent = whole.lent ? whole.lent + origin : NULL,
                                  .shadow = whole.shadow ? whole.shadow + origin : NULL,
                                  .storage = whole.storage ? whole.storage + origin : NULL,
                                  .is_shared = whole.is_shared,
                                  .is_write_combined = whole.is_write_combined,
                                  .is_for_kernels_only = whole.is_for_kernels_only});
}

void install_buffers(void) {
    table.clCreateBuffer = create_buffer;
    table.clCreateSubBuffer = create_sub_buffer;
    table.clCreateBufferWithProperties = create_buffer_with_properties;
}
