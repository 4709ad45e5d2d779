#include "layer/record/free_watch.h"

#include "base/sanitizers.h"
#include "layer/common/protocol.h"
#include "layer/record/log.h"
#include "layer/record/stacks.h"

/* Absent under --no-preload. */
#pragma weak fy_preload_observe_frees

/* A ring. All is relaxed: a torn range only causes a record that the analysis dismisses, or a miss. */
static struct range { _Atomic uintptr_t start, end; } ranges[FY_RECORD_WATCHED_RANGES];
static atomic_size_t added_count;

static void set(struct range *range, uintptr_t start, uintptr_t end) {
    atomic_store_explicit(&range->start, start, memory_order_relaxed);
    atomic_store_explicit(&range->end, end, memory_order_relaxed);
}

/* Runs inside free and munmap, on any thread. The log itself calls munmap. */
static void check(const void *memory, size_t bytes) {
    uintptr_t start = (uintptr_t)memory;
    bool is_hit = false;
    for (size_t i = 0; i < FY_COUNT(ranges); i++)
        if (atomic_load_explicit(&ranges[i].start, memory_order_relaxed) < start + bytes &&
            start < atomic_load_explicit(&ranges[i].end, memory_order_relaxed)) {
            set(&ranges[i], 0, 0);
            is_hit = true;
        }
    if (!is_hit || fy_lock_is_held(FY_LOG_LOCK))
        return;
    FY_PAUSE_MEMORY_CHECKS;
    struct fy_host_change_record record = {FY_HOST_FREED, 0, 0, start, bytes, fy_stack_number(), 0};
    FY_LOG(FY_RECORD_HOST_CHANGE, &record);
}

void fy_watch_for_free(const void *start, size_t bytes) {
    for (size_t i = 0; i < FY_COUNT(ranges); i++)
        if (atomic_load_explicit(&ranges[i].start, memory_order_relaxed) == (uintptr_t)start &&
            atomic_load_explicit(&ranges[i].end, memory_order_relaxed) == (uintptr_t)start + bytes)
            return;
    size_t turn = atomic_fetch_add_explicit(&added_count, 1, memory_order_relaxed);
    set(&ranges[turn % FY_COUNT(ranges)], (uintptr_t)start, (uintptr_t)start + bytes);
    if (turn == 0 && fy_preload_observe_frees)
        fy_preload_observe_frees(check);
}
