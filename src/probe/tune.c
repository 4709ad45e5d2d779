#include "measure/transfers.h"
#include "probe/steps.h"

#include <math.h>

static const struct fy_repeats repeats = {FY_TUNING_REPEATS};

enum { MOST_STEPS = 16 };

/* The times of two alternatives over rising sizes: the one for below a threshold, and the one for above. */
struct sweep {
    size_t count, sizes[MOST_STEPS];
    double below[MOST_STEPS], above[MOST_STEPS];
    size_t bytes; /* to time next; 0 once the sweep is over */
    bool is_complete;
    double step_began, deadline;
};

/* Each threshold may take half of what is left. */
static double allowed_seconds(const struct fy_tuning *tuning) {
    return (tuning->deadline - fy_seconds()) / 2;
}

static bool fits(const struct fy_tuning *tuning, size_t case_count, double trip_seconds) {
    return (double)(case_count * (repeats.least + 1)) * trip_seconds < allowed_seconds(tuning);
}

/* Sets `kept_defaults` if not. */
static bool has_time_for(struct fy_tuning *tuning, size_t case_count, double trip_seconds) {
    bool has_time = fits(tuning, case_count, trip_seconds);
    tuning->kept_defaults |= !has_time;
    return has_time;
}

/* The sweep is over at once unless there is time for the smallest and the largest size. */
static struct sweep begin_sweep(struct fy_tuning *tuning, size_t case_count, size_t smallest) {
    bool starts = smallest <= fy_top_bytes(tuning->report) &&
                  has_time_for(tuning, case_count, tuning->small_trip_seconds + tuning->top_trip_seconds);
    return (struct sweep){
        .bytes = starts ? smallest : 0, .step_began = fy_seconds(), .deadline = fy_seconds() + allowed_seconds(tuning)};
}

/* Records the times and picks the next size: `factor` times this one, or more if the time would not last to the top. */
static void record(struct fy_tuning *tuning, struct sweep *sweep, double below, double above, size_t factor) {
    sweep->sizes[sweep->count] = sweep->bytes;
    sweep->below[sweep->count] = below;
    sweep->above[sweep->count++] = above;

    double now = fy_seconds();
    double steps_left = floor((sweep->deadline - now) / (now - sweep->step_began));
    size_t room = fy_top_bytes(tuning->report) / sweep->bytes;
    sweep->step_began = now;
    sweep->is_complete = factor > room || sweep->count == MOST_STEPS;
    while (factor * 2 <= room && pow((double)factor, steps_left) < (double)room)
        factor *= 2;
    bool goes_on = !sweep->is_complete && steps_left >= 1;
    tuning->kept_defaults |= !sweep->is_complete && !goes_on;
    sweep->bytes = goes_on ? sweep->bytes * factor : 0;
}

static size_t crossover(const struct sweep *sweep, double penalty) {
    return fy_crossover(sweep->sizes, sweep->below, sweep->above, sweep->count, penalty);
}

/* A default above the measured sizes stays if the alternative lost at all of them. */
static void set_threshold(const struct sweep *sweep, size_t found, size_t *min_bytes) {
    if (sweep->is_complete && (found != FY_NEVER || *min_bytes <= sweep->sizes[sweep->count - 1]))
        *min_bytes = found;
}

static ferry_status time_transfers(const struct fy_tuning *tuning, enum fy_direction direction, size_t bytes,
                                   struct fy_transfer_case *cases, size_t count, ferry_error *err) {
    struct fy_transfer_setup setup = {tuning->kernels, FY_RW_MISALIGNED, direction, bytes};
    return fy_time_transfers(setup, cases, count, repeats, err);
}

static ferry_status tune_threads(struct fy_tuning *tuning, enum fy_timed_transfer kind, ferry_error *err) {
    static const size_t counts[] = {2, 4, 8, 12, 16, 24, 32};
    ferry_device *dev = tuning->kernels->dev;
    struct fy_transfer_case cases[FY_DIRECTIONS][FY_COUNT(counts)];
    size_t count = 0;
    for (size_t threads = 0; count < FY_COUNT(counts) && threads < fy_device_cpus(dev); count++) {
        threads = fy_min(counts[count], fy_device_cpus(dev));
        cases[FY_TO_DEVICE][count] = cases[FY_TO_HOST][count] = (struct fy_transfer_case){kind, threads, 0};
    }
    if (count < 2 || !has_time_for(tuning, FY_DIRECTIONS * count, tuning->top_trip_seconds))
        return FERRY_OK;
    for (enum fy_direction direction = 0; direction < FY_DIRECTIONS; direction++)
        FY_TRY(time_transfers(tuning, direction, fy_top_bytes(tuning->report), cases[direction], count, err));

    double best = INFINITY;
    size_t winner = 0;
    for (size_t i = 0; i < count; i++) {
        double seconds = cases[FY_TO_DEVICE][i].seconds + cases[FY_TO_HOST][i].seconds;
        if (seconds * FY_MORE_THREADS_GAIN < best) {
            best = seconds;
            winner = cases[FY_TO_DEVICE][i].copy_threads;
        }
    }
    /* That many fill the bus one way, and a flow copies both ways at once. A transfer wakes only what it needs. */
    if (kind == FY_TIME_STAGED)
        winner *= 2;
    /* If only the lack of CPUs stopped the count, a program that is allowed more should use more. */
    dev->profile.copy_threads = winner < fy_device_cpus(dev) ? winner : fy_max(winner, dev->profile.copy_threads);
    return FERRY_OK;
}

static ferry_status tune_route(struct fy_tuning *tuning, enum fy_timed_transfer kind, enum fy_direction direction,
                               size_t *min_bytes, ferry_error *err) {
    const size_t smallest = 512 * KiB;
    struct sweep sweep = begin_sweep(tuning, 2, smallest);
    while (sweep.bytes) {
        struct fy_transfer_case cases[] = {{.kind = FY_TIME_PLAIN}, {.kind = kind}};
        FY_TRY(time_transfers(tuning, direction, sweep.bytes, cases, FY_COUNT(cases), err));
        record(tuning, &sweep, cases[0].seconds, cases[1].seconds, 2);
    }
    set_threshold(&sweep, fy_max(crossover(&sweep, FY_THREADS_PENALTY), smallest), min_bytes);
    return FERRY_OK;
}

ferry_status fy_tune_transfers(struct fy_tuning *tuning, ferry_error *err) {
    ferry_device *dev = tuning->kernels->dev;
    struct fy_profile *profile = &dev->profile;
    /* Where a map costs nothing, one copy through it beats two through a ring. */
    enum fy_timed_transfer kind = profile->shares_plain ? FY_TIME_MAPPED : FY_TIME_STAGED;
    size_t *used = profile->shares_plain ? profile->map_copy_min_bytes : profile->stage_min_bytes;
    size_t *unused = profile->shares_plain ? profile->stage_min_bytes : profile->map_copy_min_bytes;
    unused[FY_TO_DEVICE] = unused[FY_TO_HOST] = FY_NEVER;
    if (fy_device_cpus(dev) < 2 || !tuning->report->paths[FY_RW_PINNED].is_available)
        return FERRY_OK;
    FY_TRY(tune_threads(tuning, kind, err));
    for (enum fy_direction direction = 0; direction < FY_DIRECTIONS; direction++)
        FY_TRY(tune_route(tuning, kind, direction, &used[direction], err));
    return FERRY_OK;
}

/* Finer steps where data outgrows the CPU's caches, which is where the winner tends to change. */
static size_t step_from(size_t bytes) {
    return bytes >= 1 * MiB && bytes < 8 * MiB ? 2 : 4;
}

static ferry_status tune_host_memory(struct fy_tuning *tuning, ferry_error *err) {
    enum { CASES = 3 };
    ferry_device *dev = tuning->kernels->dev;
    struct fy_profile *profile = &dev->profile;
    const struct fy_path_report *paths = tuning->report->paths;
    bool has_host_memory =
        paths[FY_VENDOR_HOST].is_available || paths[FY_INTEL_HOST].is_available || profile->shares_alloc;
    if (!has_host_memory || !fy_has_host_atomics(&dev->caps) || (profile->zero_copy && fy_shares_pages(profile))) {
        profile->host_min_bytes[FY_TO_DEVICE] = profile->host_min_bytes[FY_TO_HOST] = FY_NEVER;
        return FERRY_OK;
    }
    bool is_precise = fits(tuning, (size_t)CASES * FY_TIMED_ALLOCATIONS * MOST_STEPS, tuning->small_trip_seconds);
    struct sweep out = begin_sweep(tuning, CASES, FY_SIZE_STEP);
    double without_input[MOST_STEPS];
    double with_input[MOST_STEPS];
    while (out.bytes) {
        struct fy_round_trip_case cases[CASES] = {fy_round_trip_case(FY_FERRY_PINNED, FY_FERRY_PINNED),
                                                  fy_round_trip_case(FY_FERRY_PINNED, FY_FERRY_HOST),
                                                  fy_round_trip_case(FY_FERRY_HOST, FY_FERRY_HOST)};
        FY_TRY((is_precise ? fy_time_round_trips_precisely : fy_time_round_trips)(
            tuning->kernels, cases, CASES, out.bytes, fy_round_trip_run, repeats, err));
        double neither = cases[0].seconds;
        double out_only = cases[1].seconds;
        double both = cases[2].seconds;
        without_input[out.count] = fmin(neither, out_only);
        with_input[out.count] = both;
        record(tuning, &out, neither, fmin(out_only, both), step_from(out.bytes));
    }
    size_t *in_min_bytes = &profile->host_min_bytes[FY_TO_DEVICE];
    if (out.is_complete)
        set_threshold(&out, fy_crossover(out.sizes, without_input, with_input, out.count, FY_HOST_INPUT_PENALTY),
                      in_min_bytes);
    set_threshold(&out, crossover(&out, 1), &profile->host_min_bytes[FY_TO_HOST]);
    return FERRY_OK;
}

/* Times round trips on two paths over all sizes. */
static ferry_status sweep_paths(struct fy_tuning *tuning, const struct fy_data_path *below,
                                const struct fy_data_path *above, struct sweep *sweep, ferry_error *err) {
    *sweep = begin_sweep(tuning, 2, FY_SIZE_STEP);
    while (sweep->bytes) {
        struct fy_round_trip_case cases[] = {{.in = below, .out = below}, {.in = above, .out = above}};
        FY_TRY(fy_time_round_trips(tuning->kernels, cases, 2, sweep->bytes, fy_round_trip_run, repeats, err));
        record(tuning, sweep, cases[0].seconds, cases[1].seconds, 4);
    }
    return FERRY_OK;
}

static ferry_status tune_svm(struct fy_tuning *tuning, ferry_error *err) {
    ferry_device *dev = tuning->kernels->dev;
    size_t usual = dev->profile.svm_max_bytes;
    /* So that ferry-auto chooses something other than SVM. */
    dev->profile.svm_max_bytes = 0;
    if (!tuning->report->paths[FY_SVM_FINE].is_available || !fy_has_host_atomics(&dev->caps))
        return FERRY_OK;
    struct sweep sweep;
    FY_TRY(sweep_paths(tuning, &fy_data_paths[FY_FERRY_SVM], &fy_data_paths[FY_FERRY_AUTO], &sweep, err));
    size_t loses_from = crossover(&sweep, FY_MAPS_PENALTY);
    for (size_t i = 0; i < sweep.count && sweep.sizes[i] < loses_from; i++)
        dev->profile.svm_max_bytes = loses_from == FY_NEVER ? FY_NEVER : sweep.sizes[i];
    if (!sweep.is_complete)
        dev->profile.svm_max_bytes = usual;
    return FERRY_OK;
}

/* First for imports that last one round trip, as a call's do. Where those never pay, one that is kept may still. */
static ferry_status tune_import(struct fy_tuning *tuning, ferry_error *err) {
    size_t *min_bytes = &tuning->kernels->dev->profile.import_min_bytes;
    *min_bytes = FY_NEVER;
    if (!tuning->report->paths[FY_ARM_IMPORT].is_available)
        return FERRY_OK;
    for (int pass = 0; pass < 2 && *min_bytes == FY_NEVER; pass++) {
        struct fy_data_path imported = fy_data_paths[FY_FERRY_IMPORT];
        imported.creates_each = pass == 0;
        struct fy_data_path staged = imported;
        staged.strategy = "staged";
        struct sweep sweep;
        FY_TRY(sweep_paths(tuning, &staged, &imported, &sweep, err));
        /* 0 is the default. */
        *min_bytes = sweep.is_complete ? crossover(&sweep, 1 / FY_SECOND_COPY_PENALTY) : 0;
    }
    return FERRY_OK;
}

static ferry_status tune_pinning(struct fy_tuning *tuning, ferry_error *err) {
    struct fy_profile *profile = &tuning->kernels->dev->profile;
    if (profile->zero_copy || !has_time_for(tuning, 2, tuning->top_trip_seconds))
        return FERRY_OK;
    struct fy_round_trip_case cases[] = {fy_round_trip_case(FY_FERRY_ADOPTED_PINNED, FY_FERRY_ADOPTED_PINNED),
                                         fy_round_trip_case(FY_RW_MISALIGNED, FY_RW_MISALIGNED)};
    FY_TRY(fy_time_round_trips(tuning->kernels, cases, FY_COUNT(cases), fy_min(fy_top_bytes(tuning->report), 8 * MiB),
                               fy_round_trip_run, repeats, err));
    profile->pins_in_place = cases[0].seconds * FY_THREADS_PENALTY < cases[1].seconds;
    return FERRY_OK;
}

ferry_status fy_tune_buffers(struct fy_tuning *tuning, ferry_error *err) {
    FY_TRY(tune_host_memory(tuning, err));
    FY_TRY(tune_svm(tuning, err));
    FY_TRY(tune_import(tuning, err));
    return tune_pinning(tuning, err);
}
