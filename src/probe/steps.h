/* The steps of a probe. */
#pragma once

#include "base/tuning.h"
#include "measure/round_trip.h"
#include "probe/probe.h"

/* ---- sample.c: the measurements of one data path at one size ---- */

/* `scratch` holds `sample->bytes` and has been touched. Short runs are repeated more than `least_runs` times. */
ferry_status fy_sample_path(struct fy_kernels *kernels, const struct fy_data_path *path, void *scratch,
                            size_t least_runs, struct fy_sample *sample, ferry_error *err);

/* Tells whether a kernel sees a host store that the driver was never told of. */
ferry_status fy_path_aliases(struct fy_kernels *kernels, const struct fy_data_path *path, size_t bytes, bool *aliases,
                             ferry_error *err);

ferry_status fy_sample_memcpy(struct fy_kernels *kernels, void *scratch, size_t bytes, double *seconds,
                              ferry_error *err);

/* ---- tune.c: the profile's thresholds, from timing the library with each of its choices forced ---- */

struct fy_tuning {
    struct fy_kernels *kernels; /* whose device's profile is changed */
    const struct fy_probe_report *report;
    double deadline;
    double small_trip_seconds, top_trip_seconds; /* to estimate what a comparison will take */
    bool kept_defaults; /* some threshold had too little time; its default is better than a few hurried runs */
};

/* Transfers: the number of threads, and from which size they beat the driver. */
ferry_status fy_tune_transfers(struct fy_tuning *tuning, ferry_error *err);

/* Buffers: which strategy wins at which size. */
ferry_status fy_tune_buffers(struct fy_tuning *tuning, ferry_error *err);

/* ---- verdict.c: what the figures of a report mean. Nothing here touches a device. ---- */

/* Sets a path's `zero_copy`, `full_speed` and `reason` from its samples and those of rw-pageable and rw-pinned. */
void fy_judge_path(struct fy_probe_report *report, enum fy_data_path_id id);

/* Settles from the raw paths whether zero-copy is real, corrects the profile's facts on sharing, and gives it the
 * defaults that go with them. */
void fy_judge_sharing(struct fy_probe_report *report);

/* Fills in the advice, the best path and the drift. `dev` holds the finished profile. */
void fy_conclude(ferry_device *dev, struct fy_probe_report *report);
