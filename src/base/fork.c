#include "base/fork.h"

#include <stdatomic.h>

bool fy_is_forked;

static void in_child(void) {
    fy_is_forked = true;
}

/* Threads that race here add the handler twice, which does no harm. */
ferry_status fy_watch_forks(ferry_error *err) {
    static atomic_bool is_watching;
    if (!is_watching && fy_on_fork(NULL, NULL, in_child) != 0)
        return fy_fail(err, FERRY_NO_MEMORY, "out of host memory for a fork handler");
    is_watching = true;
    return FERRY_OK;
}
