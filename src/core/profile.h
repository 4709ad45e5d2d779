/* What was measured on a device, and the file that keeps it. docs/profile.md describes each key. */
#pragma once

#include "core/base.h"
#include "core/caps.h"

#include <limits.h>

#define FY_MOST_COPY_THREADS ((size_t)64)

struct fy_profile {
    bool zero_copy;
    bool shares_plain, shares_alloc;
    size_t shares_use_alignment; /* FY_NEVER where USE_HOST_PTR always copies */
    bool keeps_released_pages;
    bool pins_in_place;
    size_t svm_max_bytes;
    size_t host_min_bytes[FY_DIRECTIONS];
    size_t stage_min_bytes[FY_DIRECTIONS];
    size_t map_copy_min_bytes[FY_DIRECTIONS];
    size_t copy_threads;
};

/* Where the profile of this device and driver is cached. */
ferry_status fy_profile_path(const struct fy_caps *caps, char path[PATH_MAX], ferry_error *err);

/* Changes `profile` only if the whole file is sound and was made for this device and driver. */
ferry_status fy_profile_load(const char *path, const struct fy_caps *caps, struct fy_profile *profile,
                             ferry_error *err);

/* Creates the folders. A reader sees the old file or the new one, never a part. */
ferry_status fy_profile_save(const char *path, const struct fy_caps *caps, const struct fy_profile *profile,
                             ferry_error *err);
