/* Finds the profile's thresholds by timing the library with each of its choices forced. */
#pragma once

#include "probe/probe.h"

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
