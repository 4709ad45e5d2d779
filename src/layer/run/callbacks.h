/* A driver may run callbacks on the very thread that its commands need. If one of them waited for a thread that is
 * waiting for the layer's own commands, neither would go on. So while the layer is at work, a relay thread runs them.
 */
#pragma once

#include "layer/run/layer.h"

struct fy_job {
    void (*run)(struct fy_job *job);
    struct fy_job *next;
};

bool fy_is_in_callback(void);

/* Bracket the time in which the layer waits for commands of its own. Begin gives a reason if it may not. */
enum fy_reason fy_work_begin(void);
void fy_work_end(void);

/* Begins whatever fy_passthrough_reason says. False if a callback is running, which may be holding up the driver. */
bool fy_work_insist(void);

/* Call before the program gives the driver work that may wait for the host, which no relay can take over. The layer
 * stands down, and this returns once its own commands cannot end up behind that work. */
void fy_expect_host_work(void);

/* Bracket a callback of the program's that runs on the driver's thread. Begin tells whether it should be relayed. */
bool fy_callback_begin(void);
void fy_callback_end(void);

/* Runs jobs in order on another thread. False if none can start. */
bool fy_relay(struct fy_job *job);

/* Call after a wait of the program's. Many drivers have run a command's callbacks by then, so this gives those that
 * were relayed a moment to end. */
void fy_relay_drain(void);

/* In the child of a fork. */
void fy_callbacks_forget(void);
