#include "layer/record/lock.h"

#include "base/tuning.h"
#include "layer/record/recording.h"

static fy_mutex mutexes[FY_LOCKS] = {FY_MUTEX_INIT, FY_MUTEX_INIT};
static atomic_bool is_abandoned[FY_LOCKS]; /* relaxed: it guards no data */

/* Set before the mutex is taken and cleared after its release, for a signal handler on this thread. */
static _Thread_local volatile bool is_held[FY_LOCKS];

/* The parent's id, while this thread forks. The program's own handlers may run in the child before the recorder's, when
 * the log is still the parent's. */
static _Thread_local uint64_t forking_process;

static bool wait_for(enum fy_lock lock) {
    for (int i = 0; i < FY_RECORD_LOCK_WAITS && !atomic_load_explicit(&is_abandoned[lock], memory_order_relaxed); i++)
        if (fy_mutex_lock_for(&mutexes[lock], FY_RECORD_LOCK_WAIT_SECONDS))
            return true;
    atomic_store_explicit(&is_abandoned[lock], true, memory_order_relaxed);
    fy_recording_fail(FY_LOST_TO_STALL);
    return false;
}

bool fy_lock_take(enum fy_lock lock) {
    if (is_held[lock] || (forking_process && forking_process != fy_process_id()))
        return false;
    if (!is_held[FY_LISTS_LOCK] && !is_held[FY_LOG_LOCK])
        fy_fork_give_way();
    is_held[lock] = true;
    /* A fork handler that took the mutex would keep it while the program's own handlers wait for this thread. */
    fy_fork_block();
    if (fy_mutex_lock_for(&mutexes[lock], 0) || wait_for(lock))
        return true;
    fy_fork_unblock();
    return is_held[lock] = false;
}

void fy_lock_release(enum fy_lock lock) {
    fy_mutex_unlock(&mutexes[lock]);
    fy_fork_unblock();
    is_held[lock] = false;
}

void fy_locks_before_fork(void) {
    forking_process = fy_process_id();
}

void fy_locks_after_fork(void) {
    forking_process = 0;
}

bool fy_locks_survived_fork(void) {
    bool are_free = true;
    for (int lock = 0; lock < FY_LOCKS; lock++) {
        if (!is_held[lock] && fy_mutex_lock_for(&mutexes[lock], 0)) {
            fy_mutex_unlock(&mutexes[lock]);
        } else {
            atomic_store_explicit(&is_abandoned[lock], true, memory_order_relaxed);
            are_free = false;
        }
    }
    return are_free;
}

bool fy_lock_is_held(enum fy_lock lock) {
    return is_held[lock];
}
