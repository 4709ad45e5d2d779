/* When `clferry run` steps in. The doctor's forecast of its gain uses them too. */
#pragma once

#include "core/base.h"

/* Below this no profile stages, so nothing need be looked up. */
#define FY_SMALLEST_GAIN_BYTES (256 * KiB)

/* On an H200, opening takes about 3 ms and each direction's first ring 3 ms, and staging saves 0.13 ms a MiB. */
#define FY_WARM_BYTES (48 * MiB)
#define FY_WARM_BYTES_A_DIRECTION (24 * MiB)
