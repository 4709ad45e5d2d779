/* Times the usual OpenCL, clferry and the limit of the hardware side by side, on checked data. */
#pragma once

#include "measure/timing.h"
#include "probe/probe.h"

enum fy_variant { FY_PLAIN, FY_CLFERRY, FY_LIMIT, FY_VARIANTS };

struct fy_result {
    double seconds; /* a median; 0 where the scenario has no such variant */
    char how[64];
};

struct fy_row {
    const char *scenario;
    size_t bytes;
    struct fy_result results[FY_VARIANTS];
    bool counts_copies;
    uint64_t copied_bytes; /* by clferry, in one lap */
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
    struct fy_row rows[FY_MOST_BENCH_SIZES * FY_MOST_SCENARIOS];
    double idle_cpu_share; /* of one CPU, by the whole process, once the work is done */
};

/* One scenario at one size. */
struct fy_contest {
    struct fy_kernels *kernels;
    struct fy_race_limits limits;
    struct fy_row *row;
};

void fy_result_set(struct fy_result *result, double seconds, const char *how);

ferry_status fy_bench_call(const struct fy_contest *contest, ferry_error *err);
ferry_status fy_bench_call_alloc(const struct fy_contest *contest, ferry_error *err);
ferry_status fy_bench_call_adopted(const struct fy_contest *contest, ferry_error *err);
ferry_status fy_bench_pipeline(const struct fy_contest *contest, ferry_error *err);
ferry_status fy_bench_simulation(const struct fy_contest *contest, ferry_error *err);

/* NULL past the last. */
const char *fy_scenario_name(size_t index);

ferry_status fy_bench(ferry_device *dev, const struct fy_bench_plan *plan, struct fy_progress progress,
                      struct fy_bench_report *report, ferry_error *err);
