/* To record a call of FY_WRAPPED_CALLS, define fy_wrap_NAME in one of the wrap_ files. The declarations are weak, so
 * a call without a wrapper is NULL here, and goes straight to the driver. */
#pragma once

#include "layer/record/call.h"

#define FY_DECLARE_WRAPPER(result, name, ...) \
    __attribute__((weak, visibility("hidden"))) result fy_wrap_##name(__VA_ARGS__);
FY_WRAPPED_CALLS(FY_DECLARE_WRAPPER)

/* A wrapper with a misspelt name would never be called. */
#pragma GCC diagnostic error "-Wmissing-prototypes"
