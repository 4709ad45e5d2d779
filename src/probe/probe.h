/* Measures one device, and turns the figures into verdicts and a profile. */
#pragma once

#include "measure/data_path.h"
#include "measure/kernels.h"
#include "measure/timing.h"

/* The least `most_bytes` at which a copy shows beside the cost of a call. */
#define FY_PROBE_SMALLEST_TOP_BYTES (1 * MiB)

enum { FY_MOST_SIZES = 5 };

/* Medians, in seconds. On a path that writes and reads, the write counts as the unmap and the read as the read map. */
struct fy_sample {
    size_t bytes;
    double round_trip;
    double map, unmap, map_read;
    double cpu_write, cpu_read; /* memcpy to and from the pointer */
    double kernel_read, kernel_write;
    /* From each step's fastest run. Load only ever adds time, so the verdicts go by these. */
    double least_handover, least_kernels;
};

struct fy_path_report {
    bool is_available;
    bool aliases;    /* a kernel saw a host store that the driver was never told of */
    bool zero_copy;  /* and hand-over does not take longer with size */
    bool full_speed; /* and kernels are about as fast as on device memory */
    char reason[sizeof((ferry_error *)NULL)->text];
    size_t sample_count;
    struct fy_sample samples[FY_MOST_SIZES];
};

enum fy_need { FY_NEED_SMALL, FY_NEED_STREAMED, FY_NEED_REUSED, FY_NEEDS };

struct fy_advice {
    const char *need;
    const char *use; /* the enumerators to pass */
    const char *strategy_in, *strategy_out;
    enum fy_data_path_id raw_path;
};

/* What ferry_buffer_create does with memory that it adopts. */
struct fy_adoption_advice {
    const char *strategy;
    size_t alignment; /* that its address and size need for that */
    bool needs_kernels_only;
};

struct fy_probe_report {
    struct fy_caps caps;
    struct fy_profile profile;
    size_t size_count, sizes[FY_MOST_SIZES];
    double memcpy_seconds[FY_MOST_SIZES];
    struct fy_path_report paths[FY_DATA_PATHS];

    char verdict[640]; /* why `profile.zero_copy` is what it is */
    char meaning[512]; /* what to change in a program that writes and reads the usual way */
    struct fy_advice advice[FY_NEEDS];
    struct fy_adoption_advice adoption;
    enum fy_data_path_id best_path; /* at the largest size */

    double first_seconds, last_seconds; /* one measurement, taken first and again last */
    bool drifted;
    bool kept_defaults; /* there was no time to measure some threshold */
    double elapsed_seconds;
};

/* Takes over the device's profile, so nothing else may use the device meanwhile. The largest size is `most_bytes`, or
 * less on a device too slow to finish in `seconds`, which also gets fewer sizes, runs and paths. The profile is always
 * complete. */
ferry_status fy_probe(ferry_device *dev, size_t most_bytes, double seconds, fy_progress_fn *progress,
                      struct fy_probe_report *report, ferry_error *err);

static inline size_t fy_top_bytes(const struct fy_probe_report *report) {
    return report->sizes[report->size_count - 1];
}

/* A path's sample at the largest size, or NULL. */
static inline const struct fy_sample *fy_top_sample(const struct fy_probe_report *report, enum fy_data_path_id id) {
    return report->paths[id].sample_count == report->size_count ? &report->paths[id].samples[report->size_count - 1]
                                                                : NULL;
}
