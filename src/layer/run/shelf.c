#include "layer/run/shelf.h"

#include "layer/run/fences.h"
#include "layer/run/objects.h"

#include <string.h>

/* Where device memory is the host's, smaller buffers come from malloc's own free lists, and clearing one costs more. */
#define SMALLEST_SHARED_BYTES (32 * MiB)

/* A driver may serve small buffers from a block that it keeps, in less than the 14 us that NVIDIA's needs to clear a
 * shelved one. So those are shelved only after several slow releases in a row. */
#define ALWAYS_SLOW_BYTES (2 * MiB)
#define SLOW_RELEASE_SECONDS 12e-6
enum { SLOW_RELEASES = 3 };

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

static struct history {
    struct fy_kind kind;
    unsigned slow_releases;
} histories[MOST_KINDS];
static size_t kinds_noted;

static bool is_same(struct fy_kind a, struct fy_kind b) {
    return a.context_serial == b.context_serial && a.flags == b.flags && a.bytes == b.bytes;
}

static struct history *history_of(struct fy_kind kind) {
    for (size_t i = 0; i < fy_min(kinds_noted, MOST_KINDS); i++)
        if (is_same(histories[i].kind, kind))
            return &histories[i];
    return NULL;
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
    struct history *history = history_of(kind);
    bool is_sure = fy_is_forced || kind.bytes >= ALWAYS_SLOW_BYTES;
    bool is_slow = is_sure || seconds >= SLOW_RELEASE_SECONDS;
    if (!history)
        *(history = &histories[kinds_noted++ % MOST_KINDS]) = (struct history){kind, 0};
    if (history->slow_releases < SLOW_RELEASES)
        history->slow_releases = is_sure ? SLOW_RELEASES : is_slow ? history->slow_releases + 1 : 0;
    pthread_mutex_unlock(&fy_lock);
}

bool fy_shelf_expects(struct fy_context *context, struct fy_kind kind) {
    pthread_mutex_lock(&fy_lock);
    const struct history *history = history_of(kind);
    bool expects = history && history->slow_releases == SLOW_RELEASES;
    context->fences.are_needed |= expects;
    /* A much larger buffer stays, or a loop with one small buffer of its own would never keep it. */
    for (size_t index = 0, room = history ? 0 : kind.bytes; room && index < entry_count;) {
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
