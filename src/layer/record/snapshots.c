#include "layer/record/snapshots.h"

#include <stdlib.h>

struct snapshot {
    struct snapshot *next;
    cl_mem mem;
    struct fy_rows rows;
    char packed[];
};

/* The list is under the lists' lock. The sums are relaxed: they are limits, and a thread that may unmap a mapping is
 * already ordered after its snapshot. */
static struct snapshot *snapshots;
static atomic_size_t total_count, total_bytes;

/* `generation` changes under this lock, which is held during a late copy. Without the lock it is read relaxed: an old
 * value only forgoes a copy. Signals are blocked meanwhile, so that no handler can keep the lock for good. */
static fy_mutex late_lock = FY_MUTEX_INIT;
static atomic_size_t generation;

static void drop(struct snapshot *snapshot, size_t bytes) {
    atomic_fetch_sub_explicit(&total_bytes, bytes, memory_order_relaxed);
    atomic_fetch_sub_explicit(&total_count, 1, memory_order_relaxed);
    free(snapshot);
}

void fy_snapshot_take(cl_mem mem, const struct fy_rows *rows) {
    size_t bytes = fy_rows_bytes(rows);
    bool fits = atomic_fetch_add_explicit(&total_count, 1, memory_order_relaxed) < FY_RECORD_MOST_SNAPSHOTS;
    fits &=
        atomic_fetch_add_explicit(&total_bytes, bytes, memory_order_relaxed) + bytes <= FY_RECORD_MOST_SNAPSHOT_BYTES;
    struct snapshot *snapshot = fits && bytes && !fy_is_unmapped(rows) ? malloc(sizeof *snapshot + bytes) : NULL;
    char *to = snapshot ? snapshot->packed : NULL;
    if (snapshot)
        FOR_EACH_ROW (rows, row)
            to = mempcpy(to, row, rows->size[0]);
    if (!snapshot || !fy_lists_lock()) {
        drop(snapshot, bytes);
        return;
    }
    snapshot->next = snapshots;
    snapshot->mem = mem;
    snapshot->rows = *rows;
    snapshots = snapshot;
    fy_lists_unlock();
}

size_t fy_snapshots_generation(void) {
    return atomic_load_explicit(&generation, memory_order_relaxed);
}

void fy_snapshot_take_late(cl_mem mem, const struct fy_rows *rows, size_t generation_at_map) {
    fy_signal_mask mask;
    fy_signals_block(&mask);
    fy_mutex_lock(&late_lock);
    if (generation_at_map == fy_snapshots_generation())
        fy_snapshot_take(mem, rows);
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

static bool has_every_word_changed(const struct fy_rows *rows, const char *before) {
    FOR_EACH_ROW (rows, row) {
        for (size_t at = 0; at + sizeof(uint32_t) <= rows->size[0]; at += sizeof(uint32_t))
            if (!memcmp(row + at, before + at, sizeof(uint32_t)))
                return false;
        before += rows->size[0];
    }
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
    bool is_rewritten = pointer && !fy_is_unmapped(rows) && has_every_word_changed(rows, snapshot->packed);
    drop(snapshot, fy_rows_bytes(rows));
    fy_log_hashing(began);
    return FY_WAS_COMPARED | (is_rewritten ? FY_IS_REWRITTEN : 0);
}

void fy_snapshots_after_fork(void) {
    snapshots = NULL;
    atomic_store_explicit(&total_count, 0, memory_order_relaxed);
    atomic_store_explicit(&total_bytes, 0, memory_order_relaxed);
    late_lock = (fy_mutex)FY_MUTEX_INIT;
}
