/* The order of a probe, and its time budget. */
#include "probe/steps.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* What one run of fy_sample_path costs, in round trips: a whole one, and one with a wait after each step. */
#define TRIPS_A_RUN 3.0

/* Even on a slow device the top size is at least this, since the verdict compares two sizes. */
#define SMALLEST_TOP_BYTES (16 * KiB)

struct probe {
    struct fy_kernels kernels;
    struct fy_probe_report *report;
    fy_progress_fn *progress;
    void *scratch;
    double deadline;
    size_t steps_done;
    double small_trip_seconds, top_trip_seconds;
    double run_seconds[2]; /* one run at every size, on the last two paths; the lesser counts, to skip outliers */
};

/* Each half of the tuning takes about as long as this many paths. */
enum { TUNING_STEPS = 4, STEPS = FY_DATA_PATHS + 2 * TUNING_STEPS + 1 };

static void begin_step(struct probe *probe, const char *label, size_t steps) {
    if (probe->progress)
        probe->progress((double)probe->steps_done / STEPS, label);
    probe->steps_done += steps;
}

/* Includes the host's filling and checking, which the time budget has to pay for. */
static ferry_status time_whole_trip(void *trip, double *seconds, ferry_error *err) {
    double began = fy_seconds();
    FY_TRY(fy_round_trip_run(trip, seconds, err));
    *seconds = fy_seconds() - began;
    return FERRY_OK;
}

static ferry_status time_usual_trip(struct probe *probe, size_t bytes, struct fy_repeats repeats, double *seconds,
                                    ferry_error *err) {
    struct fy_round_trip_case usual = fy_round_trip_case(FY_RW_PAGEABLE, FY_RW_PAGEABLE);
    FY_TRY(fy_time_round_trips(&probe->kernels, &usual, 1, bytes, time_whole_trip, repeats, err));
    *seconds = usual.seconds;
    return FERRY_OK;
}

static double seconds_left(const struct probe *probe) {
    return fmax(probe->deadline - fy_seconds(), 0);
}

static double seconds_per_path(const struct probe *probe) {
    return seconds_left(probe) / (double)(STEPS - probe->steps_done + 1);
}

/* Doubles the size until a round trip takes long enough to measure well. */
static ferry_status find_top(struct probe *probe, size_t most_bytes, size_t *top, ferry_error *err) {
    struct fy_repeats repeats = {0, FY_SAMPLE_RUNS, FY_SAMPLE_RUNS};
    FY_TRY(time_usual_trip(probe, FY_SIZE_STEP, repeats, &probe->small_trip_seconds, err));
    double allowed = seconds_left(probe) * FY_PROBE_SIZING_SHARE;
    double until = fy_seconds() + allowed;
    if (probe->small_trip_seconds * (FY_SAMPLE_RUNS + 1) * log2((double)most_bytes / SMALLEST_TOP_BYTES) > allowed)
        repeats.least = repeats.most = 1;

    for (*top = SMALLEST_TOP_BYTES;; *top *= 2) {
        FY_TRY(time_usual_trip(probe, *top, repeats, &probe->top_trip_seconds, err));
        /* A larger trip that is faster shows that the small one met a burst of load. */
        probe->small_trip_seconds = fmin(probe->small_trip_seconds, probe->top_trip_seconds);
        /* Where every call is slow, the bytes must add at least as much again. */
        double longest = probe->small_trip_seconds + fmax(FY_PROBE_TOP_TRIP_SECONDS, probe->small_trip_seconds);
        /* Repeat it: that may have been a burst of load. */
        if (probe->top_trip_seconds > longest)
            FY_TRY(time_usual_trip(probe, *top, repeats, &probe->top_trip_seconds, err));
        if (probe->top_trip_seconds > longest || *top > most_bytes / 2 || fy_seconds() > until)
            return FERRY_OK;
    }
}

static ferry_status choose_sizes(struct probe *probe, size_t most_bytes, ferry_error *err) {
    static const size_t between[FY_MOST_SIZES - 2] = {64 * KiB, 1 * MiB, 8 * MiB};
    struct fy_probe_report *report = probe->report;
    size_t top;
    FY_TRY(find_top(probe, fy_min(most_bytes, probe->kernels.dev->caps.largest_buffer_bytes), &top, err));

    double affordable_sizes =
        seconds_per_path(probe) / ((FY_SAMPLE_RUNS + 1) * TRIPS_A_RUN * probe->small_trip_seconds);
    report->sizes[report->size_count++] = FY_SIZE_STEP;
    for (size_t i = 0; i < FY_COUNT(between) && between[i] < top; i++)
        if ((double)(FY_MOST_SIZES - i) <= affordable_sizes)
            report->sizes[report->size_count++] = between[i];
    probe->run_seconds[0] = probe->run_seconds[1] =
        TRIPS_A_RUN * ((double)report->size_count * probe->small_trip_seconds + probe->top_trip_seconds);
    report->sizes[report->size_count++] = top;

    probe->scratch = malloc(top);
    return probe->scratch ? FERRY_OK : fy_no_host_memory(top, err);
}

/* Taken first and last, to notice a change in clock speed or load. */
static ferry_status time_drift_reference(struct probe *probe, double *seconds, ferry_error *err) {
    struct fy_repeats repeats = {FY_DRIFT_REPEATS};
    if (probe->top_trip_seconds >= FY_DRIFT_SLOW_TRIP_SECONDS)
        repeats.least = 1;
    return time_usual_trip(probe, fy_min(fy_top_bytes(probe->report), 8 * MiB), repeats, seconds, err);
}

/* One for each kind of memory. The others are variants, or clferry's own ways. */
static bool is_needed_for_verdict(enum fy_data_path_id id) {
    return id == FY_RW_PAGEABLE || id == FY_RW_PINNED || id == FY_MAP_PLAIN || id == FY_MAP_ALLOC || id == FY_MAP_USE ||
           (id >= FY_SVM_FINE && id < FY_RAW_PATHS);
}

/* Not counting the warm-up. 0 leaves the path out. */
static size_t affordable_runs(const struct probe *probe, enum fy_data_path_id id) {
    double runs = seconds_per_path(probe) / fmin(probe->run_seconds[0], probe->run_seconds[1]) - 1;
    return (size_t)fmin(fmax(runs, is_needed_for_verdict(id)), FY_SAMPLE_RUNS);
}

static ferry_status sample_sizes(struct probe *probe, enum fy_data_path_id id, ferry_error *err) {
    const struct fy_probe_report *report = probe->report;
    struct fy_path_report *path = &probe->report->paths[id];
    size_t runs = affordable_runs(probe, id);
    if (!runs)
        return fy_fail(err, FERRY_FAILED, "left out to save time on a slow or busy device");
    double began = fy_seconds();
    FY_TRY(fy_path_aliases(&probe->kernels, &fy_data_paths[id], fy_min(fy_top_bytes(report), 1 * MiB), &path->aliases,
                           err));
    for (; path->sample_count < report->size_count; path->sample_count++) {
        struct fy_sample *sample = &path->samples[path->sample_count];
        sample->bytes = report->sizes[path->sample_count];
        FY_TRY(fy_sample_path(&probe->kernels, &fy_data_paths[id], probe->scratch, runs, sample, err));
    }
    probe->run_seconds[1] = probe->run_seconds[0];
    probe->run_seconds[0] = (fy_seconds() - began) / (double)(runs + 1);
    return FERRY_OK;
}

/* A path that the driver lacks or gets wrong is reported as unavailable. Only rw-pageable has to work. */
static ferry_status measure_paths(struct probe *probe, enum fy_data_path_id first, enum fy_data_path_id end,
                                  ferry_error *err) {
    for (enum fy_data_path_id id = first; id < end; id++) {
        struct fy_path_report *path = &probe->report->paths[id];
        begin_step(probe, fy_data_path_recipe(id, probe->report->caps.workarounds.lacks_opencl_12), 1);
        ferry_error cause;
        ferry_status status = sample_sizes(probe, id, &cause);
        ferry_trim(probe->kernels.dev);
        path->is_available = status == FERRY_OK;
        if (path->is_available) {
            fy_judge_path(probe->report, id);
            continue;
        }
        if (id == FY_RW_PAGEABLE)
            return fy_fail(err, status, "%s", cause.text);
        path->sample_count = 0;
        memcpy(path->reason, cause.text, sizeof path->reason);
    }
    return FERRY_OK;
}

static ferry_status tune(struct probe *probe, ferry_error *err) {
    ferry_device *dev = probe->kernels.dev;
    struct fy_tuning tuning = {.kernels = &probe->kernels,
                               .report = probe->report,
                               .deadline = fy_seconds() + seconds_left(probe) * FY_PROBE_TUNING_SHARE,
                               .small_trip_seconds = probe->small_trip_seconds,
                               .top_trip_seconds = probe->top_trip_seconds};
    probe->report->profile = dev->profile;
    fy_judge_sharing(probe->report);
    dev->profile = probe->report->profile;

    begin_step(probe, "finding the sizes from which staged transfers pay", TUNING_STEPS);
    FY_TRY(fy_tune_transfers(&tuning, err));
    begin_step(probe, "finding the best strategy for each size of buffer", TUNING_STEPS);
    FY_TRY(fy_tune_buffers(&tuning, err));
    dev->profile.probed = true;
    /* Saving would do the same, and the advice has to describe what is saved. */
    fy_profile_reconcile(&dev->caps, &dev->profile);
    probe->report->profile = dev->profile;
    probe->report->kept_defaults = tuning.kept_defaults;
    return FERRY_OK;
}

static ferry_status run(struct probe *probe, ferry_device *dev, size_t most_bytes, ferry_error *err) {
    struct fy_probe_report *report = probe->report;
    FY_TRY(choose_sizes(probe, most_bytes, err));
    FY_TRY(time_drift_reference(probe, &report->first_seconds, err));
    for (size_t i = 0; i < report->size_count; i++)
        FY_TRY(fy_sample_memcpy(&probe->kernels, probe->scratch, report->sizes[i], &report->memcpy_seconds[i], err));
    FY_TRY(measure_paths(probe, 0, FY_RAW_PATHS, err));
    FY_TRY(tune(probe, err));
    FY_TRY(measure_paths(probe, FY_RAW_PATHS, FY_DATA_PATHS, err));
    FY_TRY(time_drift_reference(probe, &report->last_seconds, err));
    fy_conclude(dev, report);
    return FERRY_OK;
}

ferry_status fy_probe(ferry_device *dev, size_t most_bytes, double seconds, fy_progress_fn *progress,
                      struct fy_probe_report *report, ferry_error *err) {
    double began = fy_seconds();
    *report = (struct fy_probe_report){.caps = dev->caps};
    /* The profile is for every program, so this shell's preferences stay out of it. */
    dev->settings.strategy[0] = '\0';
    dev->settings.copy_threads = 0;
    dev->settings.ignores_load = true;

    struct probe probe = {.report = report, .progress = progress, .deadline = began + seconds};
    begin_step(&probe, "building kernels", 1);
    ferry_status status = fy_kernels_open(dev, &probe.kernels, err);
    if (status == FERRY_OK)
        status = run(&probe, dev, most_bytes, err);
    free(probe.scratch);
    fy_kernels_close(&probe.kernels);
    report->elapsed_seconds = fy_seconds() - began;
    return status;
}
