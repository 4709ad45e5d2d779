/* Runs the program's callbacks, which need not return: they may throw, longjmp, call pthread_exit or be cancelled. */
#pragma once

#include "base/error.h"

/* Returns body(argument). If control leaves `body` in any other way, cleanup(argument) runs first, while the frames of
 * this call's callers are still intact. The thread cannot be cancelled meanwhile, except where `body` allows it. */
ferry_status fy_with_cleanup(ferry_status (*body)(void *), void (*cleanup)(void *), void *argument);

/* Inside such a body, these bracket a call that leads to the program's code, which gets its own cancel state back. */
void fy_cancel_allow(void);
void fy_cancel_forbid(void);

/* Calls `body`, and returns false if it threw. The exception is destroyed. Calls must not nest on one thread. */
bool fy_catch(ferry_status (*body)(void *), void *argument);

/* Spares the library a dependency on the dynamic linker, for __tls_get_addr. */
#define FY_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
