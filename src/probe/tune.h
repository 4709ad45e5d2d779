/* Finds the profile's thresholds by racing the code that ships against itself. */
#pragma once

#include "probe/probe.h"

struct fy_tuning {
    struct fy_rig *rig; /* whose device's profile is changed */
    const struct fy_report *report;
    double deadline; /* sizes that would start after it are left out */
};

/* Transfers: the number of threads, and from which size they beat the driver. */
ferry_status fy_tune_transfers(const struct fy_tuning *tuning, ferry_error *err);

/* Buffers: which strategy wins at which size. */
ferry_status fy_tune_buffers(const struct fy_tuning *tuning, ferry_error *err);
