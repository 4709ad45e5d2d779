/* A driver takes itself apart in exit handlers, and a thread of ours that is calling it then would crash the program.
 * So exit first waits for such threads, though not for one that is stuck. */
#pragma once

#include "base/error.h"

/* Call once the driver is in use, since handlers run newest first. It fails once exit has begun. */
ferry_status fy_exit_watch(ferry_error *err);

/* What that has exit do, for a layer, which may not use atexit. */
void fy_exit_wait(void);
bool fy_is_exiting(void);

/* Bracket work that calls the driver in the background. They may be on different threads. */
void fy_exit_hold(void);
void fy_exit_release(void);
