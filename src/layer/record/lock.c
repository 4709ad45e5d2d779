#include "layer/record/lock.h"

#include "layer/record/log.h"

#include <pthread.h>

/* Many short waits and not one long one, so that time in a debugger or a stopped job counts as one of them. */
enum { WAITS = 20, WAIT_NANOSECONDS = 50000000, NANOSECONDS_PER_SECOND = 1000000000 };

static fy_mutex mutexes[FY_LOCKS] = {FY_MUTEX_INIT, FY_MUTEX_INIT};
static atomic_bool is_abandoned[FY_LOCKS]; /* relaxed: it guards no data */

/* Set before the mutex is taken and cleared after its release, for a signal handler on this thread. */
static _Thread_local volatile bool is_held[FY_LOCKS];

static bool wait_for(enum fy_lock lock) {
    for (int i = 0; i < WAITS && !atomic_load_explicit(&is_abandoned[lock], memory_order_relaxed); i++) {
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_sec += (until.tv_nsec + WAIT_NANOSECONDS) / NANOSECONDS_PER_SECOND;
        until.tv_nsec = (until.tv_nsec + WAIT_NANOSECONDS) % NANOSECONDS_PER_SECOND;
        if (pthread_mutex_timedlock(&mutexes[lock], &until) == 0)
            return true;
    }
    atomic_store_explicit(&is_abandoned[lock], true, memory_order_relaxed);
    fy_log_stop(FY_LOST_TO_STALL);
    return false;
}

bool fy_lock_take(enum fy_lock lock) {
    if (is_held[lock])
        return false;
    is_held[lock] = true;
    return is_held[lock] = pthread_mutex_trylock(&mutexes[lock]) == 0 || wait_for(lock);
}

void fy_lock_release(enum fy_lock lock) {
    fy_mutex_unlock(&mutexes[lock]);
    is_held[lock] = false;
}

bool fy_lock_is_held(enum fy_lock lock) {
    return is_held[lock];
}
