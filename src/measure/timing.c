#include "measure/timing.h"

#include "base/base.h"

#include <stdlib.h>

/* Short laps come in bursts whose first lap is dropped, so that none pays for the caches that its rival left behind. */
#define SHORT_LAP_SECONDS 1e-3
enum { BURST_LAPS = 4 };

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double fy_median(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

static ferry_status run_burst(const struct fy_runner *runner, size_t laps, double *seconds, ferry_error *err) {
    if (laps > 1)
        FY_TRY(runner->lap(runner->subject, seconds, err));
    for (size_t lap = 0; lap < laps; lap++)
        FY_TRY(runner->lap(runner->subject, &seconds[lap], err));
    return FERRY_OK;
}

static ferry_status run_laps(struct fy_runner *runners, size_t count, struct fy_race_limits limits,
                             double (*times)[FY_MOST_LAPS + BURST_LAPS], ferry_error *err) {
    for (size_t i = 0; i < count; i++)
        FY_TRY(run_burst(&runners[i], 1, times[i], err));

    double began = fy_seconds();
    size_t burst = 1;
    size_t laps = 0;
    for (size_t turn = 0;
         laps < limits.fewest_laps || (laps < limits.most_laps && fy_seconds() - began < limits.seconds); turn++) {
        double turn_began = fy_seconds();
        for (size_t i = 0; i < count; i++) {
            /* Every other turn runs backwards, so that no runner always follows the same one. */
            size_t next = (turn / 2 + (turn % 2 ? count - i : i)) % count;
            FY_TRY(run_burst(&runners[next], burst, &times[next][laps], err));
        }
        laps += burst;
        if (fy_seconds() - turn_began < SHORT_LAP_SECONDS * (double)count)
            burst = BURST_LAPS;
    }
    for (size_t i = 0; i < count; i++)
        runners[i].median_seconds = fy_median(times[i], laps);
    return FERRY_OK;
}

ferry_status fy_race(struct fy_runner *runners, size_t count, struct fy_race_limits limits, ferry_error *err) {
    double(*times)[FY_MOST_LAPS + BURST_LAPS] = calloc(count, sizeof *times);
    if (!times)
        return fy_no_host_memory(count * sizeof *times, err);
    ferry_status status = run_laps(runners, count, limits, times, err);
    free(times);
    return status;
}

size_t fy_crossover(const size_t *sizes, const double *below, const double *above, size_t count, double handicap) {
    size_t best = FY_NEVER;
    double best_product = 1;
    double product = 1;
    for (size_t i = count; i-- > 0;) {
        product *= above[i] * handicap / below[i];
        if (product < best_product) {
            best_product = product;
            best = i ? sizes[i] : 0;
        }
    }
    return best;
}
