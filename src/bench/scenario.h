/* What the table of scenarios in bench.c shares with the files that implement them. */
#pragma once

#include "bench/bench.h"
#include "measure/round_trip.h"

enum fy_flow_memory { FY_FLOW_MALLOC, FY_FLOW_FERRY_ALLOC, FY_FLOW_ADOPTED };

/* Each function reads only the options that concern it. */
struct fy_scenario_options {
    enum fy_data_path_id path; /* transfers: the program's memory. Buffers: clferry's path */
    enum fy_direction direction;
    bool has_limit, creates_each, is_handover_only;
    enum fy_flow_memory memory;
    bool is_pipeline;
};

struct fy_scenario_run {
    struct fy_scenario_options options;
    struct fy_kernels *kernels;
    struct fy_repeats repeats;
    struct fy_bench_row *row; /* has the size, and takes the results */
};

ferry_status fy_bench_flow(const struct fy_scenario_run *run, ferry_error *err);
ferry_status fy_bench_simulation(const struct fy_scenario_run *run, ferry_error *err);
ferry_status fy_bench_devices(const struct fy_scenario_run *run, ferry_error *err);

/* `how` is a printf format. */
#define FY_SET_RESULT(row, variant, median, ...) \
    ((row)->results[variant].seconds = (median), \
     (void)snprintf((row)->results[variant].how, sizeof(row)->results->how, __VA_ARGS__))
