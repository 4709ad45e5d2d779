/* The child of a fork has copies of its parent's objects and locks, but none of our threads or the driver's. So once a
 * device has been opened, every public call in such a child fails or does nothing, before it touches any of those. */
#pragma once

#include "base/error.h"

/* Written only in a new child, while that has one thread. */
extern FY_HIDDEN bool fy_is_child_of_fork;

/* A process whose exit has killed its threads is in the same state. */
#define fy_is_forked (fy_is_child_of_fork || fy_exit_has_killed_threads())

/* Call before the driver is first used. */
ferry_status fy_watch_forks(ferry_error *err);

static inline ferry_status fy_refuse_if_forked(ferry_error *err) {
    if (!fy_is_forked)
        return FERRY_OK;
    if (!fy_is_child_of_fork)
        return fy_fail(err, FERRY_UNSUPPORTED, "the process is exiting, and its other threads have been ended");
    return fy_fail(err, FERRY_UNSUPPORTED,
                   "this process was forked after a device had been opened, and OpenCL drivers do not survive that; "
                   "fork before the first ferry_open, or exec in the child");
}
