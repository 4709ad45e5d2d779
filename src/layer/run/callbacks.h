/* Keeps the program's callbacks and the layer's waits from blocking each other.
 *
 * A driver may run callbacks on the very thread that its commands need. If one of them waited for a thread that is
 * waiting for the layer's own commands, neither would go on. So during such a wait callbacks are deferred to a thread
 * of the layer's, and no such wait begins during a callback. */
#pragma once

#include "layer/run/reentry.h"

struct fy_job {
    void (*run)(void *argument);
    void *argument;
    fy_semaphore *done; /* posted after an offloaded job, unless NULL */
    struct fy_job *next;
};

/* Bracket the time in which the layer waits for commands of its own. Begin gives a reason if it may not. */
enum fy_reason fy_own_wait_begin(void);
void fy_own_wait_end(void);

/* For clean-up: begins even if the layer is disabled or a user event is unset. False while a callback runs. */
bool fy_own_wait_begin_anyway(void);

/* Call before the program gives the driver work that may wait for the host and cannot be deferred. Disables the layer,
 * and returns once its own commands cannot end up behind that work. */
void fy_expect_host_work(void);

/* Bracket a callback of the program's on the driver's thread. Begin tells whether it should be deferred. */
bool fy_callback_begin(void);
void fy_callback_end(void);

/* Runs jobs in order on another thread, or at once if none can start. */
void fy_callback_defer(struct fy_job *job);

/* Call after a wait of the program's. Many drivers have run a command's callbacks by then, so this gives the deferred
 * ones a moment to end. */
void fy_callbacks_drain(void);

void fy_callbacks_reset_after_fork(void);
