#include "base/exit.h"

#include "base/base.h"
#include "base/fork.h"

#include <stdatomic.h>
#include <stdlib.h>

/* For each piece of work. It may be waiting for an event that the program will never set. */
#define PATIENCE_SECONDS 2.0

static atomic_bool is_exiting;
static atomic_size_t holds;

/* It takes no lock, since exit may come from a signal handler. */
static void await_holds(void) {
    is_exiting = true;
    size_t fewest = SIZE_MAX;
    for (double until = 0; holds && !fy_is_forked; fy_nap()) {
        if (holds < fewest) {
            fewest = holds;
            until = fy_seconds() + PATIENCE_SECONDS;
        }
        if (fy_seconds() > until)
            return;
    }
}

/* Threads that race here add the handler twice, which does no harm. */
ferry_status fy_exit_watch(ferry_error *err) {
    static atomic_bool is_watching;
    if (is_exiting)
        return fy_fail(err, FERRY_UNSUPPORTED, "the process is exiting");
    if (!is_watching && atexit(await_holds) != 0)
        return fy_fail(err, FERRY_NO_MEMORY, "out of host memory for an exit handler");
    is_watching = true;
    return FERRY_OK;
}

void fy_exit_hold(void) {
    holds++;
}

void fy_exit_let_go(void) {
    holds--;
}
