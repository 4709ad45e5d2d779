#include "device/settings.h"

#include "base/text.h"
#include "device/profile.h"

#include <stdlib.h>
#include <strings.h>

/* Returns whether the value came from the environment. */
static bool read_text(const char *given, const char *variable, char *value, size_t capacity) {
    fy_copy_trimmed(value, capacity, given);
    if (*value)
        return false;
    fy_copy_trimmed(value, capacity, fy_getenv(variable));
    return *value != '\0';
}

/* A 0 in the environment asks for the least there is, since in params it means the default. */
static ferry_status read_number(size_t given, const char *variable, size_t *value, ferry_error *err) {
    char text[80];
    *value = given;
    if (given || !read_text(NULL, variable, text, sizeof text))
        return FERRY_OK;
    ferry_status status = fy_parse_size(text, value, err);
    if (status != FERRY_OK)
        fy_error_prefix(err, "%s", variable);
    *value = fy_max(*value, 1);
    return status;
}

ferry_status fy_settings_read(const struct ferry_open_params *params, struct fy_settings *settings, ferry_error *err) {
    settings->device_is_from_environment =
        read_text(params->device, "CLFERRY_DEVICE", settings->device, sizeof settings->device);
    read_text(params->profile, "CLFERRY_PROFILE", settings->profile, sizeof settings->profile);
    settings->profile_is_off = !strcasecmp(settings->profile, "none");
    read_text(NULL, "CLFERRY_STRATEGY", settings->strategy, sizeof settings->strategy);
    char flag[8];
    settings->ignores_load = read_text(NULL, "CLFERRY_IGNORE_LOAD", flag, sizeof flag) && strcasecmp(flag, "0") != 0;
    FY_TRY(read_number(params->pool_bytes, "CLFERRY_POOL", &settings->pool_bytes, err));
    FY_TRY(read_number(params->pin_cache_bytes, "CLFERRY_PIN_CACHE", &settings->pin_cache_bytes, err));
    bool is_number = read_number(params->copy_threads, "CLFERRY_THREADS", &settings->copy_threads, NULL) == FERRY_OK;
    if (!is_number || settings->copy_threads > FY_MOST_COPY_THREADS)
        return fy_fail(err, is_number ? FERRY_OUT_OF_RANGE : FERRY_INVALID, "%s must be a whole number from 1 to %zu",
                       params->copy_threads ? "copy_threads" : "CLFERRY_THREADS", FY_MOST_COPY_THREADS);
    return FERRY_OK;
}
