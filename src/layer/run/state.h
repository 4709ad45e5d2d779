/* The state of the process and of each thread, which the whole layer shares. layer.c has a map of this folder. */
#pragma once

#include "base/regions.h"
#include "base/tuning.h"
#include "layer/common/entry.h"
#include "layer/common/stats.h"
#include "layer/run/critical.h"

extern bool fy_is_forced;       /* CLFERRY_FORCE: use the engine and the cache even where they gain nothing */
extern bool fy_is_forked_child; /* it has its parent's contexts, but none of the threads */
extern bool fy_is_bypassed;     /* a child whose records another thread was changing: nothing may look at them */
extern struct fy_stats_row *fy_row;
extern struct fy_stats_row fy_private_row; /* used where no command shares its own */

/* Lowered with release and read with acquire: whoever sees none also sees that a failed one has disabled the layer. */
extern atomic_size_t fy_unset_user_events;

/* A layer that has joined late is off: calls pass through, and it only keeps its records. Relaxed: it guards no data.
 */
extern atomic_bool fy_is_switched_off;

/* Offloaded jobs. Lowered with release, for the acquire in fy_shut_down. */
extern atomic_size_t fy_unfinished_jobs;

extern _Thread_local struct fy_thread_state {
    unsigned calls, callbacks; /* how deep it is in wrapped calls, and in callbacks of the program's */
    bool is_offload_thread;
    bool is_exit_watched; /* for good, so that fy_watch_thread_exit has nothing to do */
} fy_self;

/* From now on every call passes through. The first reason stays, except that FY_PASS_LEAVING replaces any. */
void fy_disable(enum fy_reason reason);
enum fy_reason fy_disabled_reason(void);

/* Disables the layer and waits a while for offloaded jobs: the program's clean-up may free what they are copying. */
void fy_shut_down(void);

/* Why this thread may not wait for the driver on the layer's behalf just now, if there is a reason. */
enum fy_reason fy_passthrough_reason(void);

static inline bool fy_has_unset_user_event(void) {
    return atomic_load_explicit(&fy_unset_user_events, memory_order_acquire) != 0;
}

static inline void fy_count(unsigned counter, uint64_t amount) {
    atomic_fetch_add_explicit(&fy_row->counts[counter], amount, memory_order_relaxed);
}

static inline void fy_count_accelerated(uint64_t bytes) {
    fy_count(FY_ACCELERATED_CALLS, 1);
    fy_count(FY_ACCELERATED_BYTES, bytes);
}

static inline bool fy_is_small(size_t bytes) {
    return bytes < FY_SMALLEST_GAIN_BYTES && !fy_is_forced;
}

/* For a wait after which a call passes through. */
static inline double fy_timeout(double seconds) {
    return seconds + (fy_is_forced ? FY_RUN_FORCED_EXTRA_SECONDS : 0);
}

#define FY_SPIN_WHILE(condition, seconds)                                               \
    for (double until = fy_seconds() + (seconds); (condition) && fy_seconds() < until;) \
    fy_yield()

/* Records by OpenCL handle. Each begins with its key. */
struct fy_handle_map {
    struct fy_regions keys;
    atomic_size_t count; /* relaxed: a record is added before the program gets its handle */
};

/* Adds a copy of the record, which the caller frees after its removal. Fails without memory, or if there is one. */
bool fy_handle_map_add(struct fy_handle_map *map, const void *handle, const void *record, size_t bytes);

/* With the lock held. */
void fy_handle_map_remove(struct fy_handle_map *map, struct fy_region *key);

/* Returns the record with the lock held, or NULL without it. An empty map costs no lock. */
void *fy_handle_map_lock(struct fy_handle_map *map, const void *handle);
