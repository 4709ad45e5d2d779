/* Times several ways of doing a thing in turns, so that a change in the machine's mood hits all of them alike. */
#pragma once

#include "base/error.h"

enum { FY_MOST_LAPS = 1024 };

/* Does the thing once, and says how long the part that counts took. */
typedef ferry_status fy_lap_fn(void *subject, double *seconds, ferry_error *err);

struct fy_runner {
    fy_lap_fn *lap;
    void *subject;
    double median_seconds;
};

struct fy_race_limits {
    double seconds;     /* for all runners together, exceeded only to reach `fewest_laps` */
    size_t fewest_laps; /* for each runner, not counting one to warm up */
    size_t most_laps;
};

ferry_status fy_race(struct fy_runner *runners, size_t count, struct fy_race_limits limits, ferry_error *err);

/* Sorts the values. */
double fy_median(double *values, size_t count);

/* The size from which to switch from one way to another so that the product of the times is least: one of the sizes,
 * 0 if `above` is the choice for all of them, or FY_NEVER. `above` is charged `handicap` times its time. */
size_t fy_crossover(const size_t *sizes, const double *below, const double *above, size_t count, double handicap);
