/* Puts layers into a process that is using OpenCL already, by patching the drivers' own dispatch tables. Every loader
 * calls through those, however the program has reached it. */
#pragma once

#include "driver/calls.h"

#include <stdatomic.h>

/* From the program down. */
enum fy_level { FY_RECORDER, FY_ACCELERATOR, FY_LEVELS };

/* The table of the layer at each level, or NULL. Stored with release, which publishes it to the acquire of each call.
 */
extern _Atomic(const cl_icd_dispatch *) fy_layers[FY_LEVELS];

/* What the layer at each level calls. */
extern const cl_icd_dispatch fy_below[FY_LEVELS];

/* For good. Returns NULL, or why it cannot. One thread at a time. */
const char *fy_patch_driver(cl_platform_id platform);
