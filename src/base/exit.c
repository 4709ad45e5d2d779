#include "base/exit.h"

#include "base/fork.h"
#include "base/tuning.h"

#include <stdatomic.h>

/* Sequentially consistent: a thread holds and then asks whether exit has begun, while exit does the reverse. */
static atomic_bool is_exiting;
static atomic_size_t holds;

/* It takes no lock, since exit may come from a signal handler. */
void fy_exit_wait(void) {
    atomic_store_explicit(&is_exiting, true, memory_order_seq_cst);
    size_t fewest = SIZE_MAX;
    size_t left;
    for (double until = 0; (left = atomic_load_explicit(&holds, memory_order_seq_cst)) && !fy_is_forked; fy_nap()) {
        if (left < fewest) {
            fewest = left;
            until = fy_seconds() + FY_EXIT_WAIT_SECONDS;
        }
        if (fy_seconds() > until)
            return;
    }
}

bool fy_is_exiting(void) {
    return atomic_load_explicit(&is_exiting, memory_order_seq_cst);
}

ferry_status fy_exit_watch(ferry_error *err) {
    static atomic_bool is_watching; /* relaxed: threads that race add the handler twice, which does no harm */
    if (fy_is_exiting())
        return fy_fail(err, FERRY_UNSUPPORTED, "the process is exiting");
    if (!atomic_load_explicit(&is_watching, memory_order_relaxed) && fy_at_exit(fy_exit_wait) != 0)
        return fy_fail(err, FERRY_NO_MEMORY, "out of host memory for an exit handler");
    atomic_store_explicit(&is_watching, true, memory_order_relaxed);
    return FERRY_OK;
}

void fy_exit_hold(void) {
    atomic_fetch_add_explicit(&holds, 1, memory_order_seq_cst);
}

void fy_exit_release(void) {
    atomic_fetch_sub_explicit(&holds, 1, memory_order_seq_cst);
}
