#include "base/fork.h"

#include <stdatomic.h>

bool fy_is_child_of_fork;

static void in_child(void) {
    fy_is_child_of_fork = true;
}

ferry_status fy_watch_forks(ferry_error *err) {
    static atomic_bool is_watching; /* relaxed: threads that race add the handler twice, which does no harm */
    if (!atomic_load_explicit(&is_watching, memory_order_relaxed) && fy_on_fork(NULL, NULL, in_child) != 0)
        return fy_fail(err, FERRY_NO_MEMORY, "out of host memory for a fork handler");
    atomic_store_explicit(&is_watching, true, memory_order_relaxed);
    return FERRY_OK;
}
