#include "layer/record/free_watch.h"

#include "base/sanitizers.h"
#include "layer/common/protocol.h"
#include "layer/record/log.h"
#include "layer/record/stacks.h"

/* Absent under --no-preload. */
#pragma weak fy_preload_observe_frees

/* Two rings. All is relaxed: a torn range only causes a record that the analysis dismisses, or a miss. */
static struct range { _Atomic uintptr_t start, end; } ranges[FY_RECORD_WATCHED_RANGES];
static atomic_uintptr_t arrays[FY_RECORD_WATCHED_RANGES];
static atomic_size_t added_count, array_count;

static void set(struct range *range, uintptr_t start, uintptr_t end) {
    atomic_store_explicit(&range->start, start, memory_order_relaxed);
    atomic_store_explicit(&range->end, end, memory_order_relaxed);
}

/* Clears the arrays that start in the range, and tells whether there were any. */
static bool forget_arrays(uintptr_t start, size_t bytes) {
    bool had_any = false;
    for (size_t i = 0; i < FY_COUNT(arrays); i++)
        if (atomic_load_explicit(&arrays[i], memory_order_relaxed) - start < bytes) {
            atomic_store_explicit(&arrays[i], 0, memory_order_relaxed);
            had_any = true;
        }
    return had_any;
}

/* Runs inside free and munmap, on any thread. The log itself calls munmap. */
static void check(const void *memory, size_t bytes) {
    uintptr_t start = (uintptr_t)memory;
    if (bytes >= FY_RECORD_SMALLEST_PROBED_BYTES && forget_arrays(start, bytes) && !fy_lock_is_held(FY_LOG_LOCK)) {
        FY_PAUSE_MEMORY_CHECKS;
        struct fy_array_end_record record = {start, bytes};
        FY_LOG(FY_RECORD_ARRAY_END, &record);
    }
    bool is_hit = false;
    size_t count = fy_min(FY_COUNT(ranges), atomic_load_explicit(&added_count, memory_order_relaxed));
    for (size_t i = 0; i < count; i++)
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

void fy_follow_array(const void *start, size_t bytes, bool is_after_call) {
    if (!start || bytes < FY_RECORD_SMALLEST_PROBED_BYTES || !fy_is_recording())
        return;
    struct fy_page_faults_record record = {fy_page_faults(), is_after_call};
    FY_LOG(FY_RECORD_PAGE_FAULTS, &record);
    if (is_after_call)
        return;
    for (size_t i = 0; i < FY_COUNT(arrays); i++)
        if (atomic_load_explicit(&arrays[i], memory_order_relaxed) == (uintptr_t)start)
            return;
    size_t turn = atomic_fetch_add_explicit(&array_count, 1, memory_order_relaxed);
    atomic_store_explicit(&arrays[turn % FY_COUNT(arrays)], (uintptr_t)start, memory_order_relaxed);
    if (turn == 0 && fy_preload_observe_frees)
        fy_preload_observe_frees(check);
}
