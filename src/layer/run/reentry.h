/* Notices a signal handler that calls OpenCL, or exit, in the middle of a call on the same thread. The interrupted call
 * may hold a lock of the driver's, so from then on the layer adds no call of its own to the program's. */
#pragma once

#include <stdbool.h>

/* Bracket a wrapped call that uses a queue, or in which the layer might. */
void fy_call_begin(void);
void fy_call_end(void);

bool fy_is_in_call(void);
bool fy_was_interrupted(void);

/* Makes exit on this thread notice an interrupted call before any exit handler runs. Call in a critical section. */
void fy_watch_thread_exit(void);

/* The same, if this is the main thread. */
void fy_watch_main_thread_exit(void);
