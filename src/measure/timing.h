/* Times alternatives in turns, so that a change in load or clock speed affects all of them alike. */
#pragma once

#include "base/error.h"

enum { FY_MOST_RUNS = 1024, FY_MOST_CASES = FERRY_MOST_DEVICES + 1 };

/* Does the work once, and gives the time of the part that counts. */
typedef ferry_status fy_timed_fn(void *context, double *seconds, ferry_error *err);

struct fy_case {
    fy_timed_fn *run;
    void *context;
    double median_seconds; /* the result */
};

/* How often each case runs, after one warm-up run that is not counted. */
struct fy_repeats {
    double seconds; /* for all cases together; exceeded only to reach `least` */
    size_t least, most;
};

/* Refuses more than FY_MOST_CASES cases or FY_MOST_RUNS runs. */
ferry_status fy_time_cases(struct fy_case *cases, size_t count, struct fy_repeats repeats, ferry_error *err);

/* Sorts the values. */
double fy_median(double *values, size_t count);

/* The size from which to switch from one alternative to another so that the product of the times is least: one of the
 * sizes, 0 if `above` is the choice for all of them, or FY_NEVER. The times in `above` are multiplied by `penalty`. */
size_t fy_crossover(const size_t *sizes, const double *below, const double *above, size_t count, double penalty);

/* Called between measurements, with the name of the next. */
typedef void fy_progress_fn(double fraction, const char *label);
