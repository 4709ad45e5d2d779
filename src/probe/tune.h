/* Finds the profile's thresholds by racing the code that ships against itself. */
#pragma once

#include "probe/probe.h"

struct fy_tuning {
    struct fy_kernels *kernels; /* whose device's profile is changed */
    const struct fy_report *report;
    double deadline;
    double small_trip_seconds, top_trip_seconds; /* to foresee what a race will take */
    bool kept_defaults; /* Set when a threshold's races do not fit. A few hurried laps would be worse than its default.
                         */
};

/* Transfers: the number of threads, and from which size they beat the driver. */
ferry_status fy_tune_transfers(struct fy_tuning *tuning, ferry_error *err);

/* Buffers: which strategy wins at which size. */
ferry_status fy_tune_buffers(struct fy_tuning *tuning, ferry_error *err);
