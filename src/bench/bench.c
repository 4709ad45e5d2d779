#include "bench/scenario.h"

#include "base/text.h"
#include "base/tuning.h"
#include "measure/transfers.h"
#include "transfer/engine.h"

static ferry_status bench_transfer(const struct fy_scenario_run *run, ferry_error *err) {
    enum { PINNED = FY_LIMIT, HOST_COPY };
    struct fy_transfer_case cases[] = {
        {.kind = FY_TIME_PLAIN}, {.kind = FY_TIME_FERRY}, {.kind = FY_TIME_PINNED}, {.kind = FY_TIME_HOST_COPY}};
    struct fy_transfer_setup setup = {run->kernels, run->options.path, run->options.direction, run->row->bytes};
    struct ferry_device_info before = FERRY_INIT(ferry_device_info);
    struct ferry_device_info after = before;
    FY_TRY(ferry_device_query(run->kernels->dev, &before, err));
    FY_TRY(fy_time_transfers(setup, cases, FY_COUNT(cases), run->repeats, err));
    FY_TRY(ferry_device_query(run->kernels->dev, &after, err));

    /* The first uses of an array that ends up in the pin cache are not timed. */
    bool is_cached = after.cached_bytes > before.cached_bytes;
    enum fy_route route = is_cached                                  ? FY_ROUTE_CACHED
                          : after.staged_bytes > before.staged_bytes ? FY_ROUTE_STAGED
                          : after.mapped_bytes > before.mapped_bytes ? FY_ROUTE_MAPPED
                                                                     : FY_ROUTE_DIRECT;
    bool host_limits = !is_cached && cases[HOST_COPY].seconds > cases[PINNED].seconds;
    FY_SET_RESULT(run->row, FY_PLAIN, cases[FY_PLAIN].seconds, "blocking, malloc memory");
    FY_SET_RESULT(run->row, FY_CLFERRY, cases[FY_CLFERRY].seconds, "%s", fy_route_name(route));
    FY_SET_RESULT(run->row, FY_LIMIT, cases[host_limits ? HOST_COPY : PINNED].seconds, "%s",
                  host_limits ? "host copy" : "pinned transfer");
    return FERRY_OK;
}

/* The limit is the fastest that raw OpenCL gets. */
static ferry_status bench_buffer(const struct fy_scenario_run *run, ferry_error *err) {
    const struct fy_scenario_options *options = &run->options;
    struct fy_bench_row *row = run->row;
    enum fy_data_path_id plain = options->creates_each ? FY_RW_CREATE_EACH : FY_RW_MISALIGNED;
    struct fy_data_path ours = fy_data_paths[options->path];
    ours.creates_each = options->creates_each;
    struct fy_round_trip_case cases[] = {
        [FY_PLAIN] = fy_round_trip_case(plain, plain),      [FY_CLFERRY] = {.in = &ours, .out = &ours},
        fy_round_trip_case(FY_RW_PINNED, FY_RW_PINNED),     fy_round_trip_case(FY_MAP_PLAIN, FY_MAP_PLAIN),
        fy_round_trip_case(FY_MAP_ALLOC, FY_MAP_ALLOC),     fy_round_trip_case(FY_MAP_USE, FY_MAP_USE),
        fy_round_trip_case(FY_SVM_COARSE, FY_SVM_COARSE),   fy_round_trip_case(FY_SVM_FINE, FY_SVM_FINE),
        fy_round_trip_case(FY_VENDOR_HOST, FY_VENDOR_HOST), fy_round_trip_case(FY_RW_PINNED, FY_VENDOR_HOST),
    };
    size_t count = options->has_limit ? FY_COUNT(cases) : FY_LIMIT;
    /* A bare hand-over takes microseconds. After another case's long copy it would time a driver thread waking. */
    size_t together = options->is_handover_only ? 1 : count;
    fy_timed_fn *timed = options->is_handover_only ? fy_round_trip_run_handover : fy_round_trip_run;
    for (size_t i = 0; i < count; i += together)
        FY_TRY(fy_time_round_trips_precisely(run->kernels, cases + i, together, row->bytes, timed, run->repeats, err));

    FY_SET_RESULT(row, FY_PLAIN, cases[FY_PLAIN].seconds, "%s", cases[FY_PLAIN].in->name);
    FY_SET_RESULT(row, FY_CLFERRY, cases[FY_CLFERRY].seconds, "%s", cases[FY_CLFERRY].strategies);
    row->counts_copies = true;
    row->copied_bytes = cases[FY_CLFERRY].copied_bytes;
    const struct fy_round_trip_case *best = &cases[FY_PLAIN];
    for (size_t i = FY_LIMIT; i < count; i++)
        if (cases[i].seconds < best->seconds)
            best = &cases[i];
    if (options->has_limit)
        FY_SET_RESULT(row, FY_LIMIT, best->seconds, best->in == best->out ? "%s" : "%s in, %s out", best->in->name,
                      best->out->name);
    return FERRY_OK;
}

static const struct {
    const char *name;
    ferry_status (*run)(const struct fy_scenario_run *run, ferry_error *err);
    struct fy_scenario_options options;
} scenarios[] = {
    {"write", bench_transfer, {.path = FY_RW_MISALIGNED, .direction = FY_TO_DEVICE}},
    {"read", bench_transfer, {.path = FY_RW_MISALIGNED, .direction = FY_TO_HOST}},
    {"write-first", bench_transfer, {.path = FY_RW_UNTOUCHED, .direction = FY_TO_DEVICE}},
    {"read-first", bench_transfer, {.path = FY_RW_UNTOUCHED, .direction = FY_TO_HOST}},
    {"buffer", bench_buffer, {.path = FY_FERRY_AUTO, .has_limit = true}},
    {"buffer-adopted", bench_buffer, {.path = FY_FERRY_ADOPTED}},
    {"buffer-create", bench_buffer, {.path = FY_FERRY_AUTO, .creates_each = true}},
    {"handover", bench_buffer, {.path = FY_FERRY_AUTO, .is_handover_only = true}},
    {"handover-adopted", bench_buffer, {.path = FY_FERRY_ADOPTED, .is_handover_only = true}},
    {"call", fy_bench_flow, {.memory = FY_FLOW_MALLOC}},
    {"call-alloc", fy_bench_flow, {.memory = FY_FLOW_FERRY_ALLOC}},
    {"call-adopted", fy_bench_flow, {.memory = FY_FLOW_ADOPTED}},
    {"pipeline", fy_bench_flow, {.memory = FY_FLOW_MALLOC, .is_pipeline = true}},
    {"simulation", fy_bench_simulation, {0}},
    {"devices", fy_bench_devices, {0}},
};
_Static_assert(FY_COUNT(scenarios) <= FY_MOST_SCENARIOS, "the report has no room");

const char *fy_scenario_name(size_t index) {
    return index < FY_COUNT(scenarios) ? scenarios[index].name : NULL;
}

static ferry_status run_plan(struct fy_kernels *kernels, const struct fy_bench_plan *plan, fy_progress_fn *progress,
                             struct fy_bench_report *report, ferry_error *err) {
    struct fy_repeats repeats =
        plan->is_quick ? (struct fy_repeats){FY_QUICK_BENCH_REPEATS} : (struct fy_repeats){FY_BENCH_REPEATS};
    unsigned chosen = plan->scenarios ? plan->scenarios : (1U << FY_COUNT(scenarios)) - 1;
    size_t row_total = (size_t)__builtin_popcount(chosen) * plan->size_count;
    for (size_t s = 0; s < FY_COUNT(scenarios); s++) {
        for (size_t i = 0; i < plan->size_count && chosen & 1U << s; i++) {
            if (progress)
                progress((double)report->row_count / (double)row_total, scenarios[s].name);
            struct fy_bench_row *row = &report->rows[report->row_count++];
            *row = (struct fy_bench_row){.scenario = scenarios[s].name, .bytes = plan->sizes[i]};
            ferry_status status =
                scenarios[s].run(&(struct fy_scenario_run){scenarios[s].options, kernels, repeats, row}, err);
            if (status != FERRY_OK) {
                fy_error_prefix(err, "%s at %s", row->scenario, fy_format_size(row->bytes).text);
                return status;
            }
            if (row->skipped)
                break;
        }
    }
    double cpu = fy_process_cpu_seconds();
    double wall = fy_seconds();
    fy_sleep(FY_BENCH_IDLE_SECONDS);
    report->idle_cpu_share = (fy_process_cpu_seconds() - cpu) / (fy_seconds() - wall);
    return ferry_device_query(kernels->dev, &report->device, err);
}

ferry_status fy_bench(ferry_device *dev, const struct fy_bench_plan *plan, fy_progress_fn *progress,
                      struct fy_bench_report *report, ferry_error *err) {
    *report = (struct fy_bench_report){.device = FERRY_INIT(ferry_device_info)};
    for (size_t i = 0; i < plan->size_count; i++)
        if (plan->sizes[i] > dev->caps.largest_buffer_bytes)
            return fy_fail(err, FERRY_OUT_OF_RANGE, "%s is more than the device's largest buffer, %s",
                           fy_format_size(plan->sizes[i]).text, fy_format_size(dev->caps.largest_buffer_bytes).text);
    struct fy_kernels kernels;
    ferry_status status = fy_kernels_open(dev, &kernels, err);
    if (status == FERRY_OK)
        status = run_plan(&kernels, plan, progress, report, err);
    fy_kernels_close(&kernels);
    return status;
}
