/* The measurements of one data path at one size. */
#pragma once

#include "probe/probe.h"

/* `scratch` holds `sample->bytes` and has been touched. Short runs are repeated more than `least_runs` times. */
ferry_status fy_sample_path(struct fy_kernels *kernels, const struct fy_data_path *path, void *scratch,
                            size_t least_runs, struct fy_sample *sample, ferry_error *err);

/* Tells whether a kernel sees a host store that the driver was never told of. */
ferry_status fy_path_aliases(struct fy_kernels *kernels, const struct fy_data_path *path, size_t bytes, bool *aliases,
                             ferry_error *err);

ferry_status fy_sample_memcpy(struct fy_kernels *kernels, void *scratch, size_t bytes, double *seconds,
                              ferry_error *err);
