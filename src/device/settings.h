/* The caller's params completed from the environment, which is read once for each device. */
#pragma once

#include "device/caps.h"

#include <limits.h>

/* Empty and zero stand for the defaults. */
struct fy_settings {
    char device[FY_NAME_BYTES];
    bool device_is_from_environment;
    char profile[FY_PATH_BYTES]; /* once a device is open, the cached profile's path if none was given */
    bool profile_is_off;         /* "none" */
    char strategy[32];
    size_t copy_threads;
    bool ignores_load; /* no choice depends on the load, or on how long something took */
    size_t pool_bytes, pin_cache_bytes;
};

ferry_status fy_settings_read(const struct ferry_open_params *params, struct fy_settings *settings, ferry_error *err);
