/* Token buckets that keep the recorder's optional work to a small share of the run. Thread-safe and lock-free. */
#pragma once

#include "layer/record/recording.h"

/* Each kind of work has its own, so that a flood of one does not crowd out the others. */
enum fy_budget {
    FY_TIMING_KERNELS,
    FY_TIMING_BLOCKING_CALLS,
    FY_TIMING_THE_REST,
    FY_HASHING_SMALL, /* these three count bytes */
    FY_HASHING_SMALL_VIEWS,
    FY_HASHING_LARGE,
    FY_FOLLOWING,
    FY_VIEWING,
    FY_BUDGETS
};

/* Takes the amount and returns true, if the budget has that much. */
bool fy_budget_take(enum fy_budget budget, uint64_t amount);
