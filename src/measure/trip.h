/* The round trip: the host fills the input, a kernel adds one, the host checks the output. */
#pragma once

#include "measure/path.h"
#include "measure/timing.h"

struct fy_trip {
    struct fy_end in, out;
    uint64_t laps;
};

/* The trip needs closing even if this fails. */
ferry_status fy_trip_open(struct fy_kernels *kernels, const struct fy_path *in, const struct fy_path *out, size_t bytes,
                          struct fy_trip *trip, ferry_error *err);
void fy_trip_close(struct fy_trip *trip);

/* An fy_lap_fn for an fy_trip. Times every hand-over and the kernel, but not the filling and the checking. */
ferry_status fy_trip_lap(void *subject, double *seconds, ferry_error *err);

/* Times the input's way to the device and back, with no kernel between. */
ferry_status fy_trip_handover_lap(void *subject, double *seconds, ferry_error *err);

struct fy_entry {
    const struct fy_path *in, *out;
    double seconds;        /* infinite where the device lacks a path */
    uint64_t copied_bytes; /* in a lap, by ferry_buffers */
    char strategies[32];   /* theirs */
};

enum { FY_MOST_ENTRIES = 12, FY_HEATS = 5 };

/* Races the entries' trips with the given lap. */
ferry_status fy_trips_race(struct fy_kernels *kernels, struct fy_entry *entries, size_t count, size_t bytes,
                           fy_lap_fn *lap, struct fy_race_limits limits, ferry_error *err);

/* The same, for comparisons that a few percent decide. Where a buffer's pages happen to lie can change a trip by a
 * quarter while they fit a cache, so a small race is held several times on fresh buffers. */
ferry_status fy_trips_race_in_heats(struct fy_kernels *kernels, struct fy_entry *entries, size_t count, size_t bytes,
                                    fy_lap_fn *lap, struct fy_race_limits limits, ferry_error *err);
