/* The round trip: the host fills the input, a kernel adds one, the host checks the output. */
#pragma once

#include "measure/path_buffer.h"
#include "measure/timing.h"

struct fy_round_trip {
    struct fy_path_buffer in, out;
    uint64_t runs;
};

/* Close it even if this fails. */
ferry_status fy_round_trip_open(struct fy_kernels *kernels, const struct fy_data_path *in,
                                const struct fy_data_path *out, size_t bytes, struct fy_round_trip *trip,
                                ferry_error *err);
void fy_round_trip_close(struct fy_round_trip *trip);

/* These two take an fy_round_trip. The first times every hand-over and the kernel, but not the filling and checking.
 * The second times only the input's way to the device and back. */
fy_timed_fn fy_round_trip_run, fy_round_trip_run_handover;

struct fy_round_trip_case {
    const struct fy_data_path *in, *out;
    double seconds;        /* the median; infinite where the device lacks a path */
    uint64_t copied_bytes; /* in one run, by ferry_buffers */
    char strategies[32];   /* that those chose */
};

static inline struct fy_round_trip_case fy_round_trip_case(enum fy_data_path_id in, enum fy_data_path_id out) {
    return (struct fy_round_trip_case){.in = &fy_data_paths[in], .out = &fy_data_paths[out]};
}

/* Opens a round trip for each case, and times them in turns with `run`. */
ferry_status fy_time_round_trips(struct fy_kernels *kernels, struct fy_round_trip_case *cases, size_t count,
                                 size_t bytes, fy_timed_fn *run, struct fy_repeats repeats, ferry_error *err);

/* The same, for comparisons that a few percent decide: small sizes get the median over several allocations. */
ferry_status fy_time_round_trips_precisely(struct fy_kernels *kernels, struct fy_round_trip_case *cases, size_t count,
                                           size_t bytes, fy_timed_fn *run, struct fy_repeats repeats, ferry_error *err);
