#include "layer/run/buffer_cache.h"

#include "layer/run/fences.h"
#include "layer/run/policy.h"

#include <string.h>

struct entry {
    struct fy_buffer_key key;
    cl_mem mem;
    uint64_t fence;   /* it is unused once so many have passed */
    cl_event zeroing; /* the fill, once that is enqueued */
    double since;
};

enum { HISTORY_SET_BITS = 6, HISTORY_WAYS = 4 };

/* Under the lock. */
static struct entry entries[FY_RUN_CACHE_BUFFERS]; /* oldest first */
static size_t entry_count, cached_bytes;
static bool has_thread;
static struct history_set {
    struct history {
        struct fy_buffer_key key;
        unsigned slow_releases; /* in a row */
    } ways[HISTORY_WAYS];
    unsigned next_way;
} history_sets[1 << HISTORY_SET_BITS];

static atomic_bool is_disabled; /* relaxed: the program orders its lookup of an extension before any use of it */
static atomic_bool is_evicting; /* sequentially consistent with fy_disabled_reason */

static bool is_same_key(struct fy_buffer_key a, struct fy_buffer_key b) {
    return a.context_serial == b.context_serial && a.flags == b.flags && a.bytes == b.bytes;
}

static struct entry remove_at(size_t index) {
    struct entry entry = entries[index];
    cached_bytes -= entry.key.bytes;
    memmove(&entries[index], &entries[index + 1], (--entry_count - index) * sizeof entry);
    return entry;
}

static void destroy(struct entry entry) {
    if (entry.zeroing)
        fy_next.clReleaseEvent(entry.zeroing);
    fy_mem_object_destroy(entry.mem);
}

/* With the lock held. It is dropped around the driver's call. */
static void evict(size_t index) {
    struct entry entry = remove_at(index);
    fy_unlock();
    destroy(entry);
    fy_lock();
}

/* ---- Which buffers are worth caching ---- */

/* With the lock held. */
static struct history *find_history(struct fy_buffer_key key, bool adds) {
    uint64_t hash = fy_scramble(key.bytes + key.flags * 31 + key.context_serial * 1021);
    struct history_set *set = &history_sets[hash >> (64 - HISTORY_SET_BITS)];
    for (size_t way = 0; way < HISTORY_WAYS; way++)
        if (is_same_key(set->ways[way].key, key))
            return &set->ways[way];
    if (!adds)
        return NULL;
    struct history *history = &set->ways[set->next_way++ % HISTORY_WAYS];
    *history = (struct history){key, 0};
    return history;
}

void fy_buffer_cache_note_release(struct fy_buffer_key key, double seconds) {
    fy_lock();
    struct history *history = find_history(key, true);
    history->slow_releases =
        fy_is_forced ? FY_RUN_SLOW_RELEASES : fy_count_slow_releases(history->slow_releases, key.bytes, seconds);
    fy_unlock();
}

bool fy_buffer_cache_note_creation(struct fy_buffer_key key) {
    fy_lock();
    const struct history *history = find_history(key, false);
    bool is_worth_caching = history && fy_is_worth_caching(history->slow_releases, key.flags);
    for (size_t index = 0, bytes = history ? 0 : key.bytes; bytes && index < entry_count;) {
        if (entries[index].key.bytes / FY_RUN_EVICTION_RATIO > bytes) {
            index++;
        } else {
            bytes -= fy_min(bytes, entries[index].key.bytes);
            evict(index);
        }
    }
    fy_unlock();
    return is_worth_caching;
}

/* ---- The entries ---- */

/* A thread, because other processes may want the memory and nothing tells the layer so. */
static void *evict_stale(void *unused) {
    fy_thread_reserve_arena();
    fy_critical_begin();
    for (bool goes_on = true; goes_on;) {
        fy_sleep(1);
        atomic_store_explicit(&is_evicting, true, memory_order_seq_cst);
        fy_lock();
        while (entry_count && fy_disabled_reason() != FY_PASS_LEAVING && !fy_has_unset_user_event() &&
               fy_seconds() - entries[0].since > FY_RUN_CACHE_STALE_SECONDS)
            evict(0);
        goes_on = has_thread = entry_count && fy_disabled_reason() != FY_PASS_LEAVING;
        fy_unlock();
        atomic_store_explicit(&is_evicting, false, memory_order_seq_cst);
    }
    return unused;
}

void fy_buffer_cache_stop(void) {
    FY_SPIN_WHILE(atomic_load_explicit(&is_evicting, memory_order_seq_cst), FY_RUN_SHUTDOWN_SECONDS);
}

static void add(const struct fy_context *context, struct entry entry) {
    fy_lock();
    while (entry_count == FY_COUNT(entries) || cached_bytes > context->cache_limit_bytes - entry.key.bytes)
        evict(0);
    entries[entry_count++] = entry;
    cached_bytes += entry.key.bytes;
    has_thread = has_thread || fy_thread_start_detached("clferry-evict", evict_stale, NULL);
    fy_unlock();
}

/* Takes out an unused entry that is ready and has this key. For NULL, any of the context's that is yet to be zeroed. */
static struct entry take_unused(const struct fy_context *context, const struct fy_buffer_key *key) {
    struct entry found = {0};
    fy_lock();
    for (size_t i = 0; i < entry_count && !found.mem; i++) {
        const struct entry *entry = &entries[i];
        bool is_ready = entry->key.flags & CL_MEM_COPY_HOST_PTR || entry->zeroing;
        bool is_wanted =
            key ? is_ready && is_same_key(entry->key, *key) : !is_ready && entry->key.context_serial == context->serial;
        if (is_wanted && entry->fence <= context->fences.passed)
            found = remove_at(i);
    }
    fy_unlock();
    return found;
}

static cl_int await_zeroing(const struct entry *entry, double least_seconds) {
    double timeout = fy_timeout(least_seconds + (double)entry->key.bytes / FY_RUN_ZEROED_BYTES_A_SECOND);
    cl_int status;
    FY_SPIN_WHILE((status = fy_event_status(entry->zeroing)) > CL_COMPLETE, timeout);
    return status == CL_COMPLETE ? fy_next.clWaitForEvents(1, &entry->zeroing) : status;
}

static void start_zeroing(struct fy_context *context, bool waits) {
    /* NVIDIA fills five times as fast with 16 bytes as with one. */
    static const char zeros[16];
    for (struct entry entry; !fy_self.callbacks && (entry = take_unused(context, NULL)).mem;) {
        size_t bytes = entry.key.bytes;
        cl_command_queue queue = fy_context_own_queue(context);
        if (queue &&
            fy_next.clEnqueueFillBuffer(queue, entry.mem, zeros, fy_min(sizeof zeros, bytes & -bytes), 0, bytes, 0,
                                        NULL, &entry.zeroing) == CL_SUCCESS &&
            fy_next.clFlush(queue) == CL_SUCCESS) {
            if (waits)
                await_zeroing(&entry, FY_RUN_LAST_ZEROING_SECONDS);
            add(context, entry);
        } else {
            destroy(entry);
        }
    }
}

void fy_buffer_cache_disable(void) {
    atomic_store_explicit(&is_disabled, true, memory_order_relaxed);
}

bool fy_buffer_cache_put(struct fy_context *context, struct fy_buffer_key key, cl_mem mem) {
    struct entry entry = {key, mem, 0, NULL, fy_seconds()};
    /* A driver may count references that the layer cannot see, such as a kernel's to its arguments. */
    if (atomic_load_explicit(&is_disabled, memory_order_relaxed) || fy_mem_object_references(mem) != 1 ||
        !fy_fence_context(context, &entry.fence))
        return false;
    add(context, entry);
    /* With the program's work done, it may exit next. Intel's driver can hang if that kills it during a command. */
    start_zeroing(context, FY_EXIT_KILLS_THREADS && entry.fence <= fy_fences_poll(&context->fences));
    return true;
}

cl_mem fy_buffer_cache_take(struct fy_context *context, struct fy_buffer_key key) {
    fy_fences_poll(&context->fences);
    start_zeroing(context, false);
    struct entry entry = take_unused(context, &key);
    cl_int status = entry.zeroing ? await_zeroing(&entry, FY_RUN_ZEROING_SECONDS) : CL_COMPLETE;
    if (status > CL_COMPLETE)
        add(context, entry);
    else if (status < CL_COMPLETE)
        destroy(entry);
    else if (entry.zeroing)
        fy_next.clReleaseEvent(entry.zeroing);
    return status == CL_COMPLETE ? entry.mem : NULL;
}

bool fy_buffer_cache_clear(const struct fy_context *context) {
    bool had_any = false;
    fy_lock();
    for (size_t index = 0; index < entry_count;) {
        if (context && entries[index].key.context_serial != context->serial) {
            index++;
        } else {
            evict(index);
            had_any = true;
            index = 0; /* other threads may have moved the entries */
        }
    }
    fy_unlock();
    return had_any;
}
