#include "layer/run/shelf.h"

#include "layer/run/fences.h"
#include "layer/run/objects.h"

#include <string.h>

/* Where device memory is the host's, smaller buffers come from malloc's own free lists, and clearing one costs more. */
#define SMALLEST_SHARED_BYTES (32 * MiB)

/* A driver may serve small buffers from a block that it keeps. Clearing a shelved one takes NVIDIA's driver 14 us. */
#define ALWAYS_SLOW_BYTES (2 * MiB)
#define SLOW_RELEASE_SECONDS 15e-6

/* A buffer that waits this long is no part of a loop. */
#define STALE_SECONDS 10.0

enum { MOST_BUFFERS = 64, MOST_KINDS = 64 };

struct entry {
    struct fy_kind kind;
    cl_mem mem;
    uint64_t fence;
    double since;
};

static struct entry entries[MOST_BUFFERS]; /* oldest first */
static size_t entry_count, shelved_bytes;

static struct fy_kind recurring[MOST_KINDS];
static size_t kinds_noted;

static bool is_same(struct fy_kind a, struct fy_kind b) {
    return a.context_serial == b.context_serial && a.flags == b.flags && a.bytes == b.bytes;
}

static bool recurs(struct fy_kind kind) {
    for (size_t i = 0; i < fy_min(kinds_noted, MOST_KINDS); i++)
        if (is_same(recurring[i], kind))
            return true;
    return false;
}

static cl_mem remove_at(size_t index) {
    cl_mem mem = entries[index].mem;
    shelved_bytes -= entries[index].kind.bytes;
    memmove(&entries[index], &entries[index + 1], (--entry_count - index) * sizeof *entries);
    return mem;
}

/* With the lock held. It is dropped around the driver's call. */
static void evict(size_t index) {
    cl_mem mem = remove_at(index);
    pthread_mutex_unlock(&fy_lock);
    fy_object_destroy(mem);
    pthread_mutex_lock(&fy_lock);
}

bool fy_shelf_suits(const struct fy_context *context, size_t bytes) {
    return bytes <= context->shelf_limit_bytes && !fy_device_may_wait_for_host && !fy_has_unseen_queue &&
           (fy_is_forced || !context->shares_host_memory || bytes >= SMALLEST_SHARED_BYTES);
}

void fy_shelf_note_release(struct fy_kind kind, double seconds) {
    pthread_mutex_lock(&fy_lock);
    if ((fy_is_forced || kind.bytes >= ALWAYS_SLOW_BYTES || seconds >= SLOW_RELEASE_SECONDS) && !recurs(kind))
        recurring[kinds_noted++ % MOST_KINDS] = kind;
    pthread_mutex_unlock(&fy_lock);
}

bool fy_shelf_expects(struct fy_context *context, struct fy_kind kind) {
    pthread_mutex_lock(&fy_lock);
    bool expects = recurs(kind);
    context->fences.are_needed |= expects;
    /* Large buffers are not given up for a trifle. */
    for (size_t index = 0, room = expects ? 0 : kind.bytes; room && index < entry_count;) {
        size_t bytes = entries[index].kind.bytes;
        if (bytes / 16 > room) {
            index++;
            continue;
        }
        room -= fy_min(room, bytes);
        evict(index);
    }
    while (entry_count && fy_seconds() - entries[0].since > STALE_SECONDS)
        evict(0);
    pthread_mutex_unlock(&fy_lock);
    return expects;
}

bool fy_shelf_put(struct fy_context *context, struct fy_kind kind, cl_mem mem) {
    /* A driver may count references that the layer cannot see, such as a kernel's to its arguments. */
    cl_uint references = 0;
    fy_next.clGetMemObjectInfo(mem, CL_MEM_REFERENCE_COUNT, sizeof references, &references, NULL);
    struct entry entry = {kind, mem, 0, fy_seconds()};
    if (references != 1 || !fy_shelf_suits(context, kind.bytes) || !fy_fence_context(context, &entry.fence))
        return false;
    pthread_mutex_lock(&fy_lock);
    while (entry_count == MOST_BUFFERS || shelved_bytes > context->shelf_limit_bytes - kind.bytes)
        evict(0);
    entries[entry_count++] = entry;
    shelved_bytes += kind.bytes;
    pthread_mutex_unlock(&fy_lock);
    return true;
}

cl_mem fy_shelf_take(struct fy_context *context, struct fy_kind kind) {
    fy_fences_poll(&context->fences);
    pthread_mutex_lock(&fy_lock);
    size_t end = entry_count;
    while (end && (!is_same(entries[end - 1].kind, kind) || entries[end - 1].fence > context->fences.passed))
        end--;
    cl_mem mem = end ? remove_at(end - 1) : NULL;
    pthread_mutex_unlock(&fy_lock);
    return mem;
}

bool fy_shelf_clear(uint64_t context_serial) {
    bool had_any = false;
    pthread_mutex_lock(&fy_lock);
    for (size_t index = 0; index < entry_count;) {
        if (context_serial && entries[index].kind.context_serial != context_serial) {
            index++;
            continue;
        }
        evict(index);
        had_any = true;
        index = 0; /* other threads may have moved the entries */
    }
    pthread_mutex_unlock(&fy_lock);
    return had_any;
}
