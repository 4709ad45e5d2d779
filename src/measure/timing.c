#include "measure/timing.h"

#include "base/tuning.h"

#include <stdlib.h>

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

double fy_median(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

/* A burst starts with a run that is not counted, so that no case pays for the caches that another left behind. */
static ferry_status run_burst(const struct fy_case *timed, size_t runs, double *seconds, ferry_error *err) {
    if (runs > 1)
        FY_TRY(timed->run(timed->context, seconds, err));
    for (size_t i = 0; i < runs; i++)
        FY_TRY(timed->run(timed->context, &seconds[i], err));
    return FERRY_OK;
}

ferry_status fy_time_cases(struct fy_case *cases, size_t count, struct fy_repeats repeats, ferry_error *err) {
    double times[FY_MOST_CASES][FY_MOST_RUNS + FY_BURST_RUNS];
    if (count > FY_MOST_CASES || fy_max(repeats.least, repeats.most) > FY_MOST_RUNS)
        return fy_fail(err, FERRY_INVALID, "too many cases or runs to time");
    for (size_t i = 0; i < count; i++)
        FY_TRY(run_burst(&cases[i], 1, times[i], err));

    double until = fy_seconds() + repeats.seconds;
    size_t burst = 1;
    size_t runs = 0;
    for (size_t turn = 0; runs < repeats.least || (runs < repeats.most && fy_seconds() < until); turn++) {
        double began = fy_seconds();
        for (size_t i = 0; i < count; i++) {
            /* Every other turn goes backwards, so that no case always follows the same one. */
            size_t next = (turn / 2 + (turn % 2 ? count - i : i)) % count;
            FY_TRY(run_burst(&cases[next], burst, &times[next][runs], err));
        }
        runs += burst;
        if (fy_seconds() - began < FY_SHORT_RUN_SECONDS * (double)count)
            burst = FY_BURST_RUNS;
    }
    for (size_t i = 0; i < count; i++)
        cases[i].median_seconds = fy_median(times[i], runs);
    return FERRY_OK;
}

size_t fy_crossover(const size_t *sizes, const double *below, const double *above, size_t count, double penalty) {
    size_t best = FY_NEVER;
    double best_product = 1;
    double product = 1;
    for (size_t i = count; i-- > 0;) {
        product *= above[i] * penalty / below[i];
        if (product < best_product) {
            best_product = product;
            best = i ? sizes[i] : 0;
        }
    }
    return best;
}
