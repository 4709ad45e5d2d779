/* Clean-up cannot pass a failure on. A wait that was refused would leave commands running on memory that goes back to
 * the caller, and an unmap that was refused would leave the caller's buffer mapped. */
#pragma once

#include "driver/dispatch.h"

/* A copy of `cl` whose waits and unmaps are tried a second time. A wait still reports its first failure. A driver that
 * refuses twice is taken to have stopped. `cl` has to be the same in every call. */
const cl_icd_dispatch *fy_retrying_dispatch(const cl_icd_dispatch *cl);
