#include "layer/record/snapshots.h"

#include "layer/record/digest.h"

#include <stdlib.h>

struct snapshot {
    struct snapshot *next;
    cl_mem mem;
    struct fy_rows rows;
    struct fy_digest digest; /* of one for reading */
    size_t bytes;            /* of the sample of one for writing, after which there is room for a second */
    char samples[];
};

/* The list is under the lists' lock. The count is relaxed: it is a limit, and a thread that may unmap a mapping is
 * already ordered after its snapshot. */
static struct snapshot *snapshots;
static atomic_size_t total_count;

/* `generation` changes under this lock, which is held during a late copy. Without the lock it is read relaxed: an old
 * value only forgoes a copy. Signals are blocked meanwhile, so that no handler can keep the lock for good. */
static fy_mutex late_lock = FY_MUTEX_INIT;
static atomic_size_t generation;

static void drop(struct snapshot *snapshot) {
    atomic_fetch_sub_explicit(&total_count, 1, memory_order_relaxed);
    free(snapshot);
}

void fy_snapshot_take(cl_mem mem, const struct fy_rows *rows, bool is_for_reading) {
    size_t bytes = is_for_reading ? 0 : fy_min(fy_rows_bytes(rows), (size_t)FY_RECORD_SNAPSHOT_PIECES * FY_PIECE_BYTES);
    bool fits = atomic_fetch_add_explicit(&total_count, 1, memory_order_relaxed) < FY_RECORD_MOST_SNAPSHOTS;
    struct snapshot *snapshot =
        fits && fy_rows_bytes(rows) && !fy_is_unmapped(rows) ? malloc(sizeof *snapshot + 2 * bytes) : NULL;
    if (snapshot) {
        *snapshot = (struct snapshot){.mem = mem, .rows = *rows, .bytes = bytes};
        if (is_for_reading)
            snapshot->digest = fy_digest(rows, FY_READ_DIRECTLY, FY_HASHING_SMALL);
        else
            fy_copy_sample(snapshot->samples, FY_RECORD_SNAPSHOT_PIECES, rows, FY_READ_DIRECTLY);
    }
    if (!snapshot || !fy_lists_lock()) {
        drop(snapshot);
        return;
    }
    snapshot->next = snapshots;
    snapshots = snapshot;
    fy_lists_unlock();
}

size_t fy_snapshots_generation(void) {
    return atomic_load_explicit(&generation, memory_order_relaxed);
}

void fy_snapshot_take_late(cl_mem mem, const struct fy_rows *rows, bool is_for_reading, size_t generation_at_map) {
    fy_signal_mask mask;
    fy_signals_block(&mask);
    fy_mutex_lock(&late_lock);
    if (generation_at_map == fy_snapshots_generation())
        fy_snapshot_take(mem, rows, is_for_reading);
    fy_mutex_unlock(&late_lock);
    fy_signals_restore(&mask);
}

void fy_snapshots_cancel_late(void) {
    fy_signal_mask mask;
    fy_signals_block(&mask);
    fy_mutex_lock(&late_lock);
    atomic_fetch_add_explicit(&generation, 1, memory_order_relaxed);
    fy_mutex_unlock(&late_lock);
    fy_signals_restore(&mask);
}

static bool has_every_word_changed(struct snapshot *snapshot) {
    const char *before = snapshot->samples;
    char *after = snapshot->samples + snapshot->bytes;
    fy_copy_sample(after, FY_RECORD_SNAPSHOT_PIECES, &snapshot->rows, FY_READ_DIRECTLY);
    for (size_t at = 0; at + sizeof(uint32_t) <= snapshot->bytes; at += sizeof(uint32_t))
        if (!memcmp(after + at, before + at, sizeof(uint32_t)))
            return false;
    return true;
}

uint64_t fy_snapshot_compare(cl_mem mem, const void *pointer) {
    if (!atomic_load_explicit(&total_count, memory_order_relaxed) || !fy_lists_lock())
        return 0;
    struct snapshot **link = &snapshots;
    while (*link && ((*link)->mem != mem || (pointer && (*link)->rows.start != pointer)))
        link = &(*link)->next;
    struct snapshot *snapshot = *link;
    if (snapshot)
        *link = snapshot->next;
    fy_lists_unlock();
    if (!snapshot)
        return 0;
    uint64_t began = fy_run_time();
    const struct fy_rows *rows = &snapshot->rows;
    bool is_there = pointer && !fy_is_unmapped(rows);
    uint64_t flags = 0;
    if (snapshot->bytes)
        flags = FY_WAS_COMPARED | (is_there && has_every_word_changed(snapshot) ? FY_IS_REWRITTEN : 0);
    else if (is_there && fy_has_changed(rows, FY_READ_DIRECTLY, snapshot->digest))
        flags = FY_IS_CHANGED;
    drop(snapshot);
    fy_log_hashing(began);
    return flags;
}

void fy_snapshots_after_fork(void) {
    snapshots = NULL;
    atomic_store_explicit(&total_count, 0, memory_order_relaxed);
    late_lock = (fy_mutex)FY_MUTEX_INIT;
}
