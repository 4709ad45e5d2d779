#include "layer/run/shelf.h"

#include "layer/run/events.h"
#include "layer/run/fences.h"
#include "layer/run/objects.h"

#include <string.h>
#include <unistd.h>

/* A buffer that waits this long is no part of a loop, or of one so slow that a new buffer hardly counts. */
#define STALE_SECONDS 3.0

/* How long to wait for a buffer that is being cleared. Its fill may be stuck behind a kernel. */
#define CLEARING_SECONDS 30e-6
#define CLEARED_BYTES_A_SECOND 200e9

enum { MOST_BUFFERS = 64 };

struct entry {
    struct fy_kind kind;
    cl_mem mem;
    uint64_t fence;
    cl_event clearing;
    double since;
};

static struct entry entries[MOST_BUFFERS]; /* oldest first */
static atomic_size_t entry_count;
static size_t shelved_bytes;

/* Relaxed: the program itself orders a lookup before the use of what it found. */
static atomic_bool is_closed;

static bool has_sweeper;
static atomic_bool is_sweeping;

static struct entry remove_at(size_t index) {
    struct entry entry = entries[index];
    shelved_bytes -= entry.kind.bytes;
    memmove(&entries[index], &entries[index + 1], (--entry_count - index) * sizeof entry);
    return entry;
}

static void destroy(struct entry entry) {
    if (entry.clearing)
        fy_next.clReleaseEvent(entry.clearing);
    fy_object_destroy(entry.mem);
}

/* With the lock held. It is dropped around the driver's call. */
static void evict(size_t index) {
    struct entry entry = remove_at(index);
    fy_unlock();
    destroy(entry);
    fy_lock();
}

/* Others may want the memory, and nothing tells the layer so. */
static void *sweep(void *unused) {
    fy_critical_begin();
    for (bool goes_on = true; goes_on;) {
        sleep(1);
        is_sweeping = true;
        fy_lock();
        while (entry_count && fy_standing_reason != FY_PASS_LEAVING && !fy_has_unset_user_event() &&
               fy_seconds() - entries[0].since > STALE_SECONDS)
            evict(0);
        goes_on = has_sweeper = entry_count && fy_standing_reason != FY_PASS_LEAVING;
        fy_unlock();
        is_sweeping = false;
    }
    return unused;
}

void fy_shelf_stop(void) {
    for (double until = fy_seconds() + 1; is_sweeping && fy_seconds() < until;)
        fy_yield();
}

static void add(const struct fy_context *context, struct entry entry) {
    fy_thread sweeper;
    fy_lock();
    while (entry_count == MOST_BUFFERS || shelved_bytes > context->shelf_limit_bytes - entry.kind.bytes)
        evict(0);
    entries[entry_count++] = entry;
    shelved_bytes += entry.kind.bytes;
    if (!has_sweeper && (has_sweeper = fy_thread_start(&sweeper, "clferry-sweep", sweep, NULL) == 0))
        fy_thread_detach(sweeper);
    fy_unlock();
}

static bool needs_clearing(const struct entry *entry) {
    return !(entry->kind.flags & CL_MEM_COPY_HOST_PTR) && !entry->clearing;
}

/* Takes the first entry of the context whose commands have ended and that is as wanted. A NULL kind is any that has yet
 * to be cleared. */
static struct entry take_out(const struct fy_context *context, const struct fy_kind *kind) {
    struct entry found = {0};
    fy_lock();
    for (size_t i = 0; i < entry_count && !found.mem; i++) {
        const struct entry *entry = &entries[i];
        bool is_wanted = kind ? fy_is_same_kind(entry->kind, *kind) && !needs_clearing(entry)
                              : entry->kind.context_serial == context->serial && needs_clearing(entry);
        if (is_wanted && entry->fence <= context->fences.passed)
            found = remove_at(i);
    }
    fy_unlock();
    return found;
}

/* Waits for nothing. */
static void start_clearing(struct fy_context *context) {
    /* NVIDIA fills five times as fast with 16 bytes as with one. */
    static const char zeros[16];
    for (struct entry entry; !fy_is_in_callback() && (entry = take_out(context, NULL)).mem;) {
        size_t bytes = entry.kind.bytes;
        cl_command_queue queue = fy_context_own_queue(context);
        if (queue &&
            fy_next.clEnqueueFillBuffer(queue, entry.mem, zeros, fy_min(sizeof zeros, bytes & -bytes), 0, bytes, 0,
                                        NULL, &entry.clearing) == CL_SUCCESS &&
            fy_next.clFlush(queue) == CL_SUCCESS)
            add(context, entry);
        else
            destroy(entry);
    }
}

void fy_shelf_close(void) {
    atomic_store_explicit(&is_closed, true, memory_order_relaxed);
}

bool fy_shelf_put(struct fy_context *context, struct fy_kind kind, cl_mem mem) {
    if (atomic_load_explicit(&is_closed, memory_order_relaxed))
        return false;
    /* A driver may count references that the layer cannot see, such as a kernel's to its arguments. */
    cl_uint references = fy_object_references(mem);
    struct entry entry = {kind, mem, 0, NULL, fy_seconds()};
    if (references != 1 || !fy_fence_context(context, &entry.fence))
        return false;
    add(context, entry);
    start_clearing(context);
    return true;
}

static cl_int await_clearing(const struct entry *entry) {
    double patience = CLEARING_SECONDS + (double)entry->kind.bytes / CLEARED_BYTES_A_SECOND +
                      (fy_is_forced ? FY_FORCED_PATIENCE_SECONDS : 0);
    cl_int status;
    for (double until = fy_seconds() + patience;
         (status = fy_event_status(entry->clearing)) > CL_COMPLETE && fy_seconds() < until;)
        fy_yield();
    return status == CL_COMPLETE ? fy_next.clWaitForEvents(1, &entry->clearing) : status;
}

cl_mem fy_shelf_take(struct fy_context *context, struct fy_kind kind) {
    fy_fences_poll(&context->fences);
    start_clearing(context);
    struct entry entry = take_out(context, &kind);
    cl_int status = entry.clearing ? await_clearing(&entry) : CL_COMPLETE;
    if (status > CL_COMPLETE)
        add(context, entry);
    else if (status < CL_COMPLETE)
        destroy(entry);
    else if (entry.clearing)
        fy_next.clReleaseEvent(entry.clearing);
    return status == CL_COMPLETE ? entry.mem : NULL;
}

void fy_shelf_displace(size_t bytes) {
    if (!entry_count)
        return;
    fy_lock();
    /* A much larger buffer stays, or a loop with small buffers of ever new sizes would never keep it. */
    for (size_t index = 0; bytes && index < entry_count;) {
        if (entries[index].kind.bytes / 16 > bytes) {
            index++;
            continue;
        }
        bytes -= fy_min(bytes, entries[index].kind.bytes);
        evict(index);
    }
    fy_unlock();
}

bool fy_shelf_clear(uint64_t context_serial) {
    bool had_any = false;
    fy_lock();
    for (size_t index = 0; index < entry_count;) {
        if (context_serial && entries[index].kind.context_serial != context_serial) {
            index++;
            continue;
        }
        evict(index);
        had_any = true;
        index = 0; /* other threads may have moved the entries */
    }
    fy_unlock();
    return had_any;
}
