/* Critical sections, and the layer's one lock.
 *
 * A signal handler may call exit at any moment, and the exit handlers then call OpenCL or join threads that do. So no
 * thread of the program may stop, by a signal or a cancellation, while others depend on it. */
#pragma once

#include "os/os.h"

/* Put off asynchronous signals and cancellation. They nest, and the outermost pair costs two system calls. */
void fy_critical_begin(void);
void fy_critical_end(void);
bool fy_is_critical(void);

/* Inside a critical section, and without the lock: lets signals in during `wait`. Cancellation stays off. */
void fy_critical_suspend(void (*wait)(void *), void *argument);

/* Guards all records of the layer, and is a critical section. Never hold it across a call of the driver or program. */
void fy_lock(void);
void fy_unlock(void);
void fy_lock_wait(fy_cond *condition);

/* In a new child. True if a thread of the parent held the lock, so that the records may be half changed. */
bool fy_lock_reset_after_fork(void);
