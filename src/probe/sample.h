/* The measurements of one path at one size. */
#pragma once

#include "measure/trip.h"
#include "probe/probe.h"

/* Enough for a median, where there is time. */
enum { FY_USUAL_LAPS = 3 };

/* `scratch` holds `sample->bytes` and has been touched. Short laps are repeated more often than `laps`. */
ferry_status fy_sample_path(struct fy_kernels *kernels, const struct fy_path *path, void *scratch, size_t laps,
                            struct fy_sample *sample, ferry_error *err);

/* Tells whether a kernel sees a host store that the driver was never told of. */
ferry_status fy_path_aliases(struct fy_kernels *kernels, const struct fy_path *path, size_t bytes, bool *aliases,
                             ferry_error *err);

ferry_status fy_sample_memcpy(struct fy_kernels *kernels, void *scratch, size_t bytes, double *seconds,
                              ferry_error *err);
