/* One checked transfer between malloc memory and a plain buffer, done in several ways. */
#pragma once

#include "measure/path.h"
#include "measure/timing.h"

enum fy_way {
    FY_WAY_PLAIN,  /* the driver's blocking call */
    FY_WAY_FERRY,  /* ferry_write or ferry_read */
    FY_WAY_STAGED, /* the same, held to one route */
    FY_WAY_MAPPED,
    FY_WAY_PINNED,    /* the driver's call on pinned memory */
    FY_WAY_HOST_COPY, /* no device: all CPUs, awake already, copy between malloc and pinned memory */
};

struct fy_attempt {
    enum fy_way way;
    size_t copy_threads; /* default: the profile's */
    double seconds;
};

enum { FY_MOST_ATTEMPTS = 12 };

ferry_status fy_one_way_race(struct fy_kernels *kernels, enum fy_direction direction, size_t bytes,
                             struct fy_attempt *attempts, size_t count, struct fy_race_limits limits, ferry_error *err);
