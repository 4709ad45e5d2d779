/* To record a call of FY_WRAPPED_CALLS, define fy_wrap_NAME in one of the wrap_ files. A call without a wrapper goes
 * straight to the driver. */
#pragma once

#include "layer/record/call.h"

#define FY_DECLARE_WRAPPER(result, name, ...) FY_HIDDEN result fy_wrap_##name(__VA_ARGS__);
FY_WRAPPED_CALLS(FY_DECLARE_WRAPPER)

/* A wrapper with a misspelt name would never be called. */
#pragma GCC diagnostic error "-Wmissing-prototypes"
