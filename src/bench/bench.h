/* Times plain OpenCL, clferry and the limit of the hardware side by side, on checked data. */
#pragma once

#include "measure/timing.h"

enum fy_variant { FY_PLAIN, FY_CLFERRY, FY_LIMIT, FY_VARIANTS };

struct fy_bench_result {
    double seconds; /* a median; 0 where the scenario has no such variant */
    char how[64];
};

/* One scenario at one size. */
struct fy_bench_row {
    const char *scenario;
    size_t bytes;
    const char *skipped; /* why it has no results, or NULL */
    struct fy_bench_result results[FY_VARIANTS];
    bool counts_copies;
    uint64_t copied_bytes; /* by clferry, in one run */
    uint64_t device_bytes; /* that a flow allocated */
};

enum { FY_MOST_BENCH_SIZES = 16, FY_MOST_SCENARIOS = 16 };

struct fy_bench_plan {
    size_t size_count, sizes[FY_MOST_BENCH_SIZES];
    unsigned scenarios; /* a bit for each index; none means all */
    bool is_quick;
};

struct fy_bench_report {
    size_t row_count;
    struct fy_bench_row rows[FY_MOST_BENCH_SIZES * FY_MOST_SCENARIOS];
    struct ferry_device_info device; /* once the work is done */
    double idle_cpu_share;           /* of one CPU, by the whole process, at that time */
};

/* NULL past the last. */
const char *fy_scenario_name(size_t index);

ferry_status fy_bench(ferry_device *dev, const struct fy_bench_plan *plan, fy_progress_fn *progress,
                      struct fy_bench_report *report, ferry_error *err);
