#include "bench/bench.h"

#include "base/text.h"
#include "measure/one_way.h"
#include "measure/trip.h"

#include <stdio.h>

static const struct fy_race_limits thorough = {.seconds = 0.7, .fewest_laps = 11, .most_laps = FY_MOST_LAPS};
static const struct fy_race_limits quick = {.seconds = 0.05, .fewest_laps = 3, .most_laps = 101};

void fy_result_set(struct fy_result *result, double seconds, const char *how) {
    result->seconds = seconds;
    snprintf(result->how, sizeof result->how, "%s", how);
}

static ferry_status one_way(const struct fy_contest *contest, enum fy_direction direction, ferry_error *err) {
    struct fy_attempt attempts[] = {
        {.way = FY_WAY_PLAIN}, {.way = FY_WAY_FERRY}, {.way = FY_WAY_PINNED}, {.way = FY_WAY_HOST_COPY}};
    const ferry_device *dev = contest->kernels->dev;
    uint64_t staged = dev->moved_bytes[FY_ROUTE_STAGED];
    uint64_t mapped = dev->moved_bytes[FY_ROUTE_MAPPED];
    FY_TRY(fy_one_way_race(contest->kernels, direction, contest->row->bytes, attempts, FY_COUNT(attempts),
                           contest->limits, err));

    const char *route = dev->moved_bytes[FY_ROUTE_MAPPED] > mapped ? "mapped" : "direct";
    bool host_limits = attempts[3].seconds > attempts[2].seconds;
    struct fy_result *results = contest->row->results;
    fy_result_set(&results[FY_PLAIN], attempts[0].seconds, "blocking, malloc memory");
    fy_result_set(&results[FY_CLFERRY], attempts[1].seconds,
                  dev->moved_bytes[FY_ROUTE_STAGED] > staged ? "staged" : route);
    fy_result_set(&results[FY_LIMIT], attempts[host_limits ? 3 : 2].seconds,
                  host_limits ? "host copy" : "pinned transfer");
    return FERRY_OK;
}

static ferry_status run_write(const struct fy_contest *contest, ferry_error *err) {
    return one_way(contest, FY_TO_DEVICE, err);
}

static ferry_status run_read(const struct fy_contest *contest, ferry_error *err) {
    return one_way(contest, FY_TO_HOST, err);
}

#define BOTH(id) \
    { .in = &fy_paths[id], .out = &fy_paths[id] }

/* The entries are plain, clferry, and any that compete with plain to be the limit. */
static ferry_status trips(const struct fy_contest *contest, struct fy_entry *entries, size_t count, fy_lap_fn *lap,
                          ferry_error *err) {
    struct fy_row *row = contest->row;
    /* A bare hand-over takes microseconds, and after a rival's long copy it would time only a driver thread waking. */
    size_t together = lap == fy_trip_handover_lap ? 1 : count;
    for (size_t first = 0; first < count; first += together)
        FY_TRY(
            fy_trips_race_in_heats(contest->kernels, entries + first, together, row->bytes, lap, contest->limits, err));
    fy_result_set(&row->results[FY_PLAIN], entries[FY_PLAIN].seconds, entries[FY_PLAIN].in->name);
    fy_result_set(&row->results[FY_CLFERRY], entries[FY_CLFERRY].seconds, entries[FY_CLFERRY].strategies);
    row->counts_copies = true;
    row->copied_bytes = entries[FY_CLFERRY].copied_bytes;
    if (count <= FY_LIMIT)
        return FERRY_OK;

    const struct fy_entry *best = &entries[FY_PLAIN];
    for (size_t i = FY_LIMIT; i < count; i++)
        if (entries[i].seconds < best->seconds)
            best = &entries[i];
    struct fy_result *limit = &row->results[FY_LIMIT];
    limit->seconds = best->seconds;
    snprintf(limit->how, sizeof limit->how, best->in == best->out ? "%s" : "%s in, %s out", best->in->name,
             best->out->name);
    return FERRY_OK;
}

static ferry_status run_buffer(const struct fy_contest *contest, ferry_error *err) {
    struct fy_entry entries[] = {
        BOTH(FY_RW_MISALIGNED), BOTH(FY_FERRY_AUTO),
        BOTH(FY_RW_PINNED),     BOTH(FY_MAP_PLAIN),
        BOTH(FY_MAP_ALLOC),     BOTH(FY_MAP_USE),
        BOTH(FY_SVM_COARSE),    BOTH(FY_SVM_FINE),
        BOTH(FY_VENDOR_HOST),   {.in = &fy_paths[FY_RW_PINNED], .out = &fy_paths[FY_VENDOR_HOST]},
    };
    return trips(contest, entries, FY_COUNT(entries), fy_trip_lap, err);
}

static ferry_status run_adopted(const struct fy_contest *contest, ferry_error *err) {
    struct fy_entry entries[] = {BOTH(FY_RW_MISALIGNED), BOTH(FY_FERRY_ADOPTED)};
    return trips(contest, entries, FY_COUNT(entries), fy_trip_lap, err);
}

static ferry_status run_create_each(const struct fy_contest *contest, ferry_error *err) {
    struct fy_path renewed = fy_paths[FY_FERRY_AUTO];
    renewed.creates_each = true;
    struct fy_entry entries[] = {BOTH(FY_RW_CREATE_EACH), {.in = &renewed, .out = &renewed}};
    return trips(contest, entries, FY_COUNT(entries), fy_trip_lap, err);
}

static ferry_status run_handover(const struct fy_contest *contest, ferry_error *err) {
    struct fy_entry entries[] = {BOTH(FY_RW_MISALIGNED), BOTH(FY_FERRY_AUTO)};
    return trips(contest, entries, FY_COUNT(entries), fy_trip_handover_lap, err);
}

static ferry_status run_handover_adopted(const struct fy_contest *contest, ferry_error *err) {
    struct fy_entry entries[] = {BOTH(FY_RW_MISALIGNED), BOTH(FY_FERRY_ADOPTED)};
    return trips(contest, entries, FY_COUNT(entries), fy_trip_handover_lap, err);
}

static const struct scenario {
    const char *name;
    ferry_status (*run)(const struct fy_contest *contest, ferry_error *err);
} scenarios[] = {
    {"write", run_write},
    {"read", run_read},
    {"buffer", run_buffer},
    {"buffer-adopted", run_adopted},
    {"buffer-create", run_create_each},
    {"handover", run_handover},
    {"handover-adopted", run_handover_adopted},
    {"call", fy_bench_call},
    {"call-alloc", fy_bench_call_alloc},
    {"call-adopted", fy_bench_call_adopted},
    {"pipeline", fy_bench_pipeline},
    {"simulation", fy_bench_simulation},
};
_Static_assert(FY_COUNT(scenarios) <= FY_MOST_SCENARIOS, "the report has no room");

const char *fy_scenario_name(size_t index) {
    return index < FY_COUNT(scenarios) ? scenarios[index].name : NULL;
}

static double cpu_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

static double measure_idle_share(void) {
    const struct timespec pause = {.tv_nsec = 200L * 1000 * 1000};
    double cpu = cpu_seconds();
    double wall = fy_seconds();
    nanosleep(&pause, NULL);
    return (cpu_seconds() - cpu) / (fy_seconds() - wall);
}

static ferry_status run_plan(struct fy_kernels *kernels, const struct fy_bench_plan *plan, struct fy_progress progress,
                             struct fy_bench_report *report, ferry_error *err) {
    unsigned chosen = plan->scenarios ? plan->scenarios : (1U << FY_COUNT(scenarios)) - 1;
    size_t row_total = (size_t)__builtin_popcount(chosen) * plan->size_count;
    for (size_t s = 0; s < FY_COUNT(scenarios); s++) {
        for (size_t i = 0; i < plan->size_count && chosen & 1U << s; i++) {
            if (progress.show)
                progress.show(progress.user, (double)report->row_count / (double)row_total, scenarios[s].name);
            struct fy_row *row = &report->rows[report->row_count++];
            *row = (struct fy_row){.scenario = scenarios[s].name, .bytes = plan->sizes[i]};
            ferry_status status =
                scenarios[s].run(&(struct fy_contest){kernels, plan->is_quick ? quick : thorough, row}, err);
            if (status != FERRY_OK) {
                fy_error_prefix(err, "%s at %s", row->scenario, fy_format_size(row->bytes).text);
                return status;
            }
        }
    }
    report->idle_cpu_share = measure_idle_share();
    return FERRY_OK;
}

ferry_status fy_bench(ferry_device *dev, const struct fy_bench_plan *plan, struct fy_progress progress,
                      struct fy_bench_report *report, ferry_error *err) {
    report->row_count = 0;
    for (size_t i = 0; i < plan->size_count; i++)
        if (plan->sizes[i] > dev->caps.largest_buffer_bytes)
            return fy_fail(err, FERRY_OUT_OF_RANGE, "%s is more than the device's largest buffer, %s",
                           fy_format_size(plan->sizes[i]).text, fy_format_size(dev->caps.largest_buffer_bytes).text);
    struct fy_kernels kernels;
    FY_TRY(fy_kernels_open(dev, &kernels, err));
    ferry_status status = run_plan(&kernels, plan, progress, report, err);
    fy_kernels_close(&kernels);
    return status;
}
