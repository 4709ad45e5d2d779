/* When `clferry run` steps in. The doctor's forecast of its gain uses them too. */
#pragma once

#include "base/base.h"

/* Below this no profile stages, so nothing need be looked up. */
#define FY_SMALLEST_GAIN_BYTES (256 * KiB)

/* On an H200, opening takes about 3 ms and each direction's first ring 3 ms, and staging saves 0.13 ms a MiB. */
#define FY_WARM_BYTES (48 * MiB)
#define FY_WARM_BYTES_A_DIRECTION (24 * MiB)

/* `seen` has the bytes of each direction's large transfers so far, this one included. */
static inline bool fy_is_warm(const uint64_t seen[FY_DIRECTIONS], enum fy_direction direction) {
    return seen[FY_TO_DEVICE] + seen[FY_TO_HOST] >= FY_WARM_BYTES && seen[direction] >= FY_WARM_BYTES_A_DIRECTION;
}
