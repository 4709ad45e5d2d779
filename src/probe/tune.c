#include "probe/tune.h"

#include "measure/one_way.h"
#include "measure/trip.h"

#include <math.h>

static const struct fy_race_limits limits = {.seconds = 0.06, .fewest_laps = 5, .most_laps = 101};

/* Threads cost CPU time, and on a busy machine their gain goes first, so they have to win clearly. */
#define THREADS_HANDICAP 1.15

/* More threads are taken only while they are this much faster. */
#define MORE_THREADS_GAIN 1.05

/* SVM's hand-overs are free, which counts for more in programs than in one large trip, so it keeps a tie. */
#define MAPS_HANDICAP 1.1

/* A kernel that reads across the bus suffers more from a busy host than an upload does, so a tie goes to the upload. */
#define HOST_INPUT_HANDICAP 1.08

enum { MOST_STEPS = 16 };

/* Two ways' times over rising sizes. */
struct duel {
    size_t count, sizes[MOST_STEPS];
    double below[MOST_STEPS], above[MOST_STEPS];
    size_t bytes; /* of the race to run now; 0 once it is over */
    bool is_complete;
    double race_began, deadline;
};

static size_t top_bytes(const struct fy_tuning *tuning) {
    return tuning->report->sizes[tuning->report->size_count - 1];
}

/* Each threshold may take half of what is left. */
static double allowed_seconds(const struct fy_tuning *tuning) {
    return (tuning->deadline - fy_seconds()) / 2;
}

static bool fits(const struct fy_tuning *tuning, size_t runners, double trip_seconds) {
    return (double)(runners * (limits.fewest_laps + 1)) * trip_seconds < allowed_seconds(tuning);
}

static bool has_time_for(struct fy_tuning *tuning, size_t runners, double trip_seconds) {
    bool has_time = fits(tuning, runners, trip_seconds);
    tuning->kept_defaults |= !has_time;
    return has_time;
}

/* It needs time for the smallest and the largest size at least. */
static struct duel begin_duel(struct fy_tuning *tuning, size_t runners, size_t smallest) {
    bool starts = smallest <= top_bytes(tuning) &&
                  has_time_for(tuning, runners, tuning->small_trip_seconds + tuning->top_trip_seconds);
    return (struct duel){
        .bytes = starts ? smallest : 0, .race_began = fy_seconds(), .deadline = fy_seconds() + allowed_seconds(tuning)};
}

/* Records a race and picks the next size: `factor` times this one, or more if the time would not last to the top. */
static void record(struct fy_tuning *tuning, struct duel *duel, double below, double above, size_t factor) {
    duel->sizes[duel->count] = duel->bytes;
    duel->below[duel->count] = below;
    duel->above[duel->count++] = above;

    double now = fy_seconds();
    double races_left = floor((duel->deadline - now) / (now - duel->race_began));
    size_t room = top_bytes(tuning) / duel->bytes;
    duel->race_began = now;
    duel->is_complete = factor > room || duel->count == MOST_STEPS;
    while (factor * 2 <= room && pow((double)factor, races_left) < (double)room)
        factor *= 2;
    bool goes_on = !duel->is_complete && races_left >= 1;
    tuning->kept_defaults |= !duel->is_complete && !goes_on;
    duel->bytes = goes_on ? duel->bytes * factor : 0;
}

static size_t crossover(const struct duel *duel, double handicap) {
    return fy_crossover(duel->sizes, duel->below, duel->above, duel->count, handicap);
}

/* Losing at small sizes says nothing against a default that lies beyond them. */
static void set_threshold(const struct duel *duel, size_t found, size_t *min_bytes) {
    if (duel->is_complete && (found != FY_NEVER || *min_bytes <= duel->sizes[duel->count - 1]))
        *min_bytes = found;
}

static ferry_status tune_threads(struct fy_tuning *tuning, enum fy_way way, ferry_error *err) {
    static const size_t counts[] = {2, 4, 8, 12, 16, 24, 32};
    ferry_device *dev = tuning->kernels->dev;
    struct fy_attempt attempts[FY_DIRECTIONS][FY_COUNT(counts)];
    size_t count = 0;
    for (size_t threads = 0; count < FY_COUNT(counts) && threads < dev->usable_cpus; count++) {
        threads = fy_min(counts[count], dev->usable_cpus);
        attempts[FY_TO_DEVICE][count] = attempts[FY_TO_HOST][count] = (struct fy_attempt){way, threads, 0};
    }
    if (count < 2 || !has_time_for(tuning, FY_DIRECTIONS * count, tuning->top_trip_seconds))
        return FERRY_OK;
    for (enum fy_direction direction = 0; direction < FY_DIRECTIONS; direction++)
        FY_TRY(fy_one_way_race(tuning->kernels, direction, top_bytes(tuning), attempts[direction], count, limits, err));

    double best = INFINITY;
    size_t winner = 0;
    for (size_t i = 0; i < count; i++) {
        double seconds = attempts[FY_TO_DEVICE][i].seconds + attempts[FY_TO_HOST][i].seconds;
        if (seconds * MORE_THREADS_GAIN < best) {
            best = seconds;
            winner = attempts[FY_TO_DEVICE][i].copy_threads;
        }
    }
    /* That many fill the bus one way, and a flow copies both ways at once. A transfer wakes only those that it needs.
     */
    if (way == FY_WAY_STAGED)
        winner *= 2;
    /* If only the lack of CPUs stopped the count, a program that is allowed more should use more. */
    dev->profile.copy_threads = winner < dev->usable_cpus ? winner : fy_max(winner, dev->profile.copy_threads);
    return FERRY_OK;
}

static ferry_status tune_route(struct fy_tuning *tuning, enum fy_way way, enum fy_direction direction,
                               size_t *min_bytes, ferry_error *err) {
    const size_t smallest = 512 * KiB;
    struct duel duel = begin_duel(tuning, 2, smallest);
    while (duel.bytes) {
        struct fy_attempt attempts[] = {{.way = FY_WAY_PLAIN}, {.way = way}};
        FY_TRY(fy_one_way_race(tuning->kernels, direction, duel.bytes, attempts, FY_COUNT(attempts), limits, err));
        record(tuning, &duel, attempts[0].seconds, attempts[1].seconds, 2);
    }
    set_threshold(&duel, fy_max(crossover(&duel, THREADS_HANDICAP), smallest), min_bytes);
    return FERRY_OK;
}

ferry_status fy_tune_transfers(struct fy_tuning *tuning, ferry_error *err) {
    ferry_device *dev = tuning->kernels->dev;
    struct fy_profile *profile = &dev->profile;
    /* Where a map costs nothing, one copy through it beats two through a ring. */
    enum fy_way way = profile->shares_plain ? FY_WAY_MAPPED : FY_WAY_STAGED;
    size_t *used = profile->shares_plain ? profile->map_copy_min_bytes : profile->stage_min_bytes;
    size_t *unused = profile->shares_plain ? profile->stage_min_bytes : profile->map_copy_min_bytes;
    unused[FY_TO_DEVICE] = unused[FY_TO_HOST] = FY_NEVER;
    if (dev->usable_cpus < 2 || !tuning->report->paths[FY_RW_PINNED].is_available)
        return FERRY_OK;
    FY_TRY(tune_threads(tuning, way, err));
    for (enum fy_direction direction = 0; direction < FY_DIRECTIONS; direction++)
        FY_TRY(tune_route(tuning, way, direction, &used[direction], err));
    return FERRY_OK;
}

static struct fy_entry entry(enum fy_path_id in, enum fy_path_id out) {
    return (struct fy_entry){.in = &fy_paths[in], .out = &fy_paths[out]};
}

/* Finer steps where data outgrows the CPU's caches, which is where the winner tends to change. */
static size_t step_from(size_t bytes) {
    return bytes >= 1 * MiB && bytes < 8 * MiB ? 2 : 4;
}

static ferry_status tune_host_memory(struct fy_tuning *tuning, ferry_error *err) {
    enum { RUNNERS = 3 };
    ferry_device *dev = tuning->kernels->dev;
    struct fy_profile *profile = &dev->profile;
    const struct fy_path_report *paths = tuning->report->paths;
    bool has_host_memory =
        paths[FY_VENDOR_HOST].is_available || paths[FY_INTEL_HOST].is_available || profile->shares_alloc;
    if (!has_host_memory || !fy_has_host_atomics(&dev->caps) || (profile->zero_copy && fy_shares_pages(profile))) {
        profile->host_min_bytes[FY_TO_DEVICE] = profile->host_min_bytes[FY_TO_HOST] = FY_NEVER;
        return FERRY_OK;
    }
    bool has_heats = fits(tuning, (size_t)RUNNERS * FY_HEATS * MOST_STEPS, tuning->small_trip_seconds);
    struct duel out = begin_duel(tuning, RUNNERS, FY_SIZE_STEP);
    double without_input[MOST_STEPS];
    double with_input[MOST_STEPS];
    while (out.bytes) {
        struct fy_entry entries[RUNNERS] = {entry(FY_FERRY_PINNED, FY_FERRY_PINNED),
                                            entry(FY_FERRY_PINNED, FY_FERRY_HOST), entry(FY_FERRY_HOST, FY_FERRY_HOST)};
        FY_TRY((has_heats ? fy_trips_race_in_heats : fy_trips_race)(tuning->kernels, entries, RUNNERS, out.bytes,
                                                                    fy_trip_lap, limits, err));
        double neither = entries[0].seconds;
        double out_only = entries[1].seconds;
        double both = entries[2].seconds;
        without_input[out.count] = fmin(neither, out_only);
        with_input[out.count] = both;
        record(tuning, &out, neither, fmin(out_only, both), step_from(out.bytes));
    }
    size_t *in_min_bytes = &profile->host_min_bytes[FY_TO_DEVICE];
    if (out.is_complete)
        set_threshold(&out, fy_crossover(out.sizes, without_input, with_input, out.count, HOST_INPUT_HANDICAP),
                      in_min_bytes);
    set_threshold(&out, crossover(&out, 1), &profile->host_min_bytes[FY_TO_HOST]);
    return FERRY_OK;
}

static ferry_status tune_svm(struct fy_tuning *tuning, ferry_error *err) {
    ferry_device *dev = tuning->kernels->dev;
    size_t usual = dev->profile.svm_max_bytes;
    /* So that `auto` is the rival. */
    dev->profile.svm_max_bytes = 0;
    if (!tuning->report->paths[FY_SVM_FINE].is_available || !fy_has_host_atomics(&dev->caps))
        return FERRY_OK;
    struct duel duel = begin_duel(tuning, 2, FY_SIZE_STEP);
    while (duel.bytes) {
        struct fy_entry entries[] = {entry(FY_FERRY_SVM, FY_FERRY_SVM), entry(FY_FERRY_AUTO, FY_FERRY_AUTO)};
        FY_TRY(fy_trips_race(tuning->kernels, entries, FY_COUNT(entries), duel.bytes, fy_trip_lap, limits, err));
        record(tuning, &duel, entries[0].seconds, entries[1].seconds, 4);
    }
    size_t loses_from = crossover(&duel, MAPS_HANDICAP);
    for (size_t i = 0; i < duel.count && duel.sizes[i] < loses_from; i++)
        dev->profile.svm_max_bytes = loses_from == FY_NEVER ? FY_NEVER : duel.sizes[i];
    if (!duel.is_complete)
        dev->profile.svm_max_bytes = usual;
    return FERRY_OK;
}

/* Leaves the default, 0, if the time does not last. */
static ferry_status race_import(struct fy_tuning *tuning, bool creates_each, ferry_error *err) {
    struct fy_path imported = fy_paths[FY_FERRY_IMPORT];
    imported.creates_each = creates_each;
    struct fy_path staged = imported;
    staged.strategy = "staged";
    struct duel duel = begin_duel(tuning, 2, FY_SIZE_STEP);
    while (duel.bytes) {
        struct fy_entry entries[] = {{.in = &staged, .out = &staged}, {.in = &imported, .out = &imported}};
        FY_TRY(fy_trips_race(tuning->kernels, entries, FY_COUNT(entries), duel.bytes, fy_trip_lap, limits, err));
        record(tuning, &duel, entries[0].seconds * FY_SECOND_COPY_HANDICAP, entries[1].seconds, 4);
    }
    tuning->kernels->dev->profile.import_min_bytes = duel.is_complete ? crossover(&duel, 1) : 0;
    return FERRY_OK;
}

/* A call imports its arrays for one trip. Where that never pays, an import that lasts may still do. */
static ferry_status tune_import(struct fy_tuning *tuning, ferry_error *err) {
    struct fy_profile *profile = &tuning->kernels->dev->profile;
    profile->import_min_bytes = FY_NEVER;
    if (!tuning->report->paths[FY_ARM_IMPORT].is_available)
        return FERRY_OK;
    FY_TRY(race_import(tuning, true, err));
    return profile->import_min_bytes == FY_NEVER ? race_import(tuning, false, err) : FERRY_OK;
}

static ferry_status tune_pinning(struct fy_tuning *tuning, ferry_error *err) {
    struct fy_profile *profile = &tuning->kernels->dev->profile;
    if (profile->zero_copy || !has_time_for(tuning, 2, tuning->top_trip_seconds))
        return FERRY_OK;
    struct fy_entry entries[] = {entry(FY_FERRY_ADOPTED_PINNED, FY_FERRY_ADOPTED_PINNED),
                                 entry(FY_RW_MISALIGNED, FY_RW_MISALIGNED)};
    FY_TRY(fy_trips_race(tuning->kernels, entries, FY_COUNT(entries), fy_min(top_bytes(tuning), 8 * MiB), fy_trip_lap,
                         limits, err));
    profile->pins_in_place = entries[0].seconds * THREADS_HANDICAP < entries[1].seconds;
    return FERRY_OK;
}

ferry_status fy_tune_buffers(struct fy_tuning *tuning, ferry_error *err) {
    FY_TRY(tune_host_memory(tuning, err));
    FY_TRY(tune_svm(tuning, err));
    FY_TRY(tune_import(tuning, err));
    return tune_pinning(tuning, err);
}
