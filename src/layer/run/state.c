#include "layer/run/state.h"

#include <stdlib.h>
#include <string.h>

bool fy_is_forced, fy_is_forked_child, fy_is_bypassed;
struct fy_stats_row *fy_row, fy_private_row;
atomic_bool fy_is_switched_off;
atomic_size_t fy_unset_user_events, fy_unfinished_jobs;
_Thread_local struct fy_thread_state fy_self;

/* Sequentially consistent: whoever sets it then reads `waiting_threads` in callbacks.c or `is_evicting` in
 * buffer_cache.c, whose writers then read this. */
static _Atomic enum fy_reason disabled_reason;

void fy_disable(enum fy_reason reason) {
    if (reason == FY_PASS_LEAVING)
        atomic_store_explicit(&disabled_reason, reason, memory_order_seq_cst);
    else
        atomic_compare_exchange_strong_explicit(&disabled_reason, &(enum fy_reason){FY_NO_REASON}, reason,
                                                memory_order_seq_cst, memory_order_seq_cst);
}

enum fy_reason fy_disabled_reason(void) {
    return atomic_load_explicit(&disabled_reason, memory_order_seq_cst);
}

void fy_shut_down(void) {
    fy_disable(FY_PASS_LEAVING);
    /* A handler for a fault in a job may call exit on the job's own thread. */
    size_t own_jobs = fy_self.is_offload_thread;
    double until = fy_seconds() + FY_RUN_SHUTDOWN_SECONDS;
    while (atomic_load_explicit(&fy_unfinished_jobs, memory_order_acquire) > own_jobs && fy_seconds() < until)
        fy_nap();
}

enum fy_reason fy_passthrough_reason(void) {
    /* While a command waits on one, the layer may release nothing, and could not order its work behind a failure. */
    bool has_unset_user_event = fy_has_unset_user_event();
    enum fy_reason reason = fy_disabled_reason();
    if (reason)
        return reason;
    if (atomic_load_explicit(&fy_is_switched_off, memory_order_relaxed))
        return FY_PASS_LEAVING;
    if (fy_self.callbacks)
        return FY_PASS_CALLBACK;
    return has_unset_user_event ? FY_PASS_USER_EVENT : FY_NO_REASON;
}

bool fy_handle_map_add(struct fy_handle_map *map, const void *handle, const void *record, size_t bytes) {
    struct fy_region *key = malloc(bytes);
    if (!key)
        return false;
    memcpy(key, record, bytes);
    *key = (struct fy_region){(uintptr_t)handle, 1};
    fy_lock();
    bool is_added = fy_regions_add(&map->keys, key) == key;
    atomic_fetch_add_explicit(&map->count, is_added, memory_order_relaxed);
    fy_unlock();
    if (!is_added)
        free(key);
    return is_added;
}

void fy_handle_map_remove(struct fy_handle_map *map, struct fy_region *key) {
    fy_regions_remove(&map->keys, key);
    atomic_fetch_sub_explicit(&map->count, 1, memory_order_relaxed);
}

void *fy_handle_map_lock(struct fy_handle_map *map, const void *handle) {
    if (!atomic_load_explicit(&map->count, memory_order_relaxed))
        return NULL;
    fy_lock();
    void *record = fy_regions_find(&map->keys, handle, 1);
    if (!record)
        fy_unlock();
    return record;
}
