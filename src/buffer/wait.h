/* A wait for another of the program's threads, with deadlock detection. */
#pragma once

#include "os/os.h"

struct fy_wait {
    fy_mutex *lock; /* held by the caller; it guards `*partner` and what `is_over` reads */
    fy_cond *changed;
    bool (*is_over)(const void *object);
    const void *object;
    const uint64_t *partner; /* the id of the thread that is expected to end the wait, or 0 */
    uint64_t creator;        /* of the object: expected instead while there is no living partner */
};

/* Waits until `is_over`. Returns false once the process is idle and no thread is expected, or the expected one waits
 * for this one. If the thread is cancelled, the lock is dropped. */
bool fy_wait_for_partner(const struct fy_wait *wait);
