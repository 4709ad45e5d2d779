#include "layer/record/budget.h"

#include "base/tuning.h"

static const struct {
    uint64_t burst, refill_nanoseconds; /* the latter for each unit */
} limits[FY_BUDGETS] = {
    [FY_TIMING_KERNELS] = {FY_RECORD_TIMED_BURST, FY_RECORD_TIMING_INTERVAL_NANOSECONDS},
    [FY_TIMING_BLOCKING_CALLS] = {FY_RECORD_TIMED_BURST, FY_RECORD_TIMING_INTERVAL_NANOSECONDS},
    [FY_TIMING_THE_REST] = {FY_RECORD_TIMED_BURST, FY_RECORD_TIMING_INTERVAL_NANOSECONDS},
    [FY_HASHING_SMALL] = {FY_RECORD_SMALL_HASH_BURST_BYTES, FY_RECORD_SMALL_HASH_INTERVAL_NANOSECONDS},
    [FY_HASHING_SMALL_VIEWS] = {FY_RECORD_SMALL_HASH_BURST_BYTES, FY_RECORD_SMALL_HASH_INTERVAL_NANOSECONDS},
    [FY_HASHING_LARGE] = {FY_RECORD_LARGE_HASH_BURST_BYTES, FY_RECORD_LARGE_HASH_INTERVAL_NANOSECONDS},
    [FY_FOLLOWING] = {FY_RECORD_LOOK_BURST, FY_RECORD_LOOK_INTERVAL_NANOSECONDS},
    [FY_VIEWING] = {FY_RECORD_LOOK_BURST, FY_RECORD_LOOK_INTERVAL_NANOSECONDS},
};

bool fy_budget_take(enum fy_budget budget, uint64_t amount) {
    /* The time at which the bucket is full again. Relaxed: a race only grants a little more. */
    static _Atomic uint64_t full_at[FY_BUDGETS];
    if (amount > limits[budget].burst || !fy_is_recording())
        return false;
    uint64_t now = fy_run_time();
    uint64_t full = fy_max64(atomic_load_explicit(&full_at[budget], memory_order_relaxed), now) +
                    amount * limits[budget].refill_nanoseconds;
    if (full - now > limits[budget].burst * limits[budget].refill_nanoseconds)
        return false;
    atomic_store_explicit(&full_at[budget], full, memory_order_relaxed);
    return true;
}
