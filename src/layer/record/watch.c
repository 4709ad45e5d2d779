#include "layer/record/watch.h"

#include "base/sanitizers.h"
#include "layer/common/protocol.h"
#include "layer/record/recorder.h"

/* Absent under --no-preload. */
#pragma weak fy_preload_observe_frees

enum { WATCHED = 32 };

/* A torn pair only causes a record that the analysis dismisses, or a miss. */
static _Atomic uintptr_t starts[WATCHED], ends[WATCHED];
static atomic_size_t next_slot;

static void check(const void *memory, size_t bytes) {
    uintptr_t start = (uintptr_t)memory;
    bool is_hit = false;
    for (size_t i = 0; i < WATCHED; i++)
        if (atomic_load_explicit(&starts[i], memory_order_relaxed) < start + bytes &&
            start < atomic_load_explicit(&ends[i], memory_order_relaxed)) {
            starts[i] = ends[i] = 0;
            is_hit = true;
        }
    if (!is_hit || fy_is_appending())
        return;
    FY_PAUSE_MEMORY_CHECKS;
    struct fy_host_change_record record = {FY_HOST_FREED, 0, 0, start, bytes, fy_stack_number()};
    FY_LOG(FY_RECORD_HOST_CHANGE, &record);
}

void fy_watch(const void *start, size_t bytes) {
    for (size_t i = 0; i < WATCHED; i++)
        if (atomic_load_explicit(&starts[i], memory_order_relaxed) == (uintptr_t)start &&
            ends[i] == (uintptr_t)start + bytes)
            return;
    size_t turn = next_slot++;
    atomic_store_explicit(&starts[turn % WATCHED], (uintptr_t)start, memory_order_relaxed);
    atomic_store_explicit(&ends[turn % WATCHED], (uintptr_t)start + bytes, memory_order_relaxed);
    if (turn == 0 && fy_preload_observe_frees)
        fy_preload_observe_frees(check);
}
