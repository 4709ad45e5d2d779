/* Notices a signal handler that calls OpenCL, or exit, in the middle of a call on the same thread. The interrupted call
 * may hold a lock of the driver's, so from then on the layer adds no call of its own to the program's. */
#pragma once

#include "layer/run/state.h"

/* Bracket a wrapped call that uses a queue, or in which the layer might. */
void fy_call_begin(void);
static inline void fy_call_end(void) {
    fy_self.calls--;
}

/* False after such a handler, and after a fork. */
bool fy_may_call_driver(void);

/* Makes exit on this thread notice an interrupted call before any exit handler runs. Call in a critical section. */
void fy_watch_thread_exit(void);
