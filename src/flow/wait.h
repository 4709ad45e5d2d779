/* A wait for another of the program's threads, which ends if that thread cannot come. */
#pragma once

#include "os/os.h"
#include <stdbool.h>
#include <sys/types.h>

struct fy_wait {
    fy_mutex *lock;   /* held by the caller; it guards `*partner` and what `is_over` reads */
    fy_cond *changed; /* on CLOCK_MONOTONIC */
    bool (*is_over)(const void *object);
    const void *object;
    const pid_t *partner; /* the thread that is expected to end the wait, or 0 */
    pid_t creator;        /* of the object: expected instead while there is no living partner */
};

pid_t fy_this_thread(void);

/* Waits until `is_over`. Returns false once no thread is expected, or the expected one waits for this one, and the
 * process has been idle for three seconds. If the thread is cancelled, the lock is dropped. */
bool fy_wait_for_partner(const struct fy_wait *wait);
