/* Mutexes that cannot hang the program. A signal handler may interrupt the holder and never return, because it calls
 * exit, and the program's clean-up may then call OpenCL on this thread or wait for another that does. */
#pragma once

#include <stdbool.h>

/* One for all the recorder's lists and tables, and one for the log. Neither is held during a call of the driver. */
enum fy_lock { FY_LISTS_LOCK, FY_LOG_LOCK, FY_LOCKS };

/* False if this thread holds it already, or if another has held it for a second: then leave its data alone. The latter
 * ends the recording, and nobody waits for that lock again. */
__attribute__((warn_unused_result)) bool fy_lock_take(enum fy_lock lock);
void fy_lock_release(enum fy_lock lock);

/* Between these, a new child gets neither lock. */
void fy_locks_before_fork(void);
void fy_locks_after_fork(void);

/* In a new child. False if one was held, which a fork avoids where it can. Nobody waits for that one again. */
bool fy_locks_survived_fork(void);

/* By this thread. */
bool fy_lock_is_held(enum fy_lock lock);

#define fy_lists_lock() fy_lock_take(FY_LISTS_LOCK)
#define fy_lists_unlock() fy_lock_release(FY_LISTS_LOCK)
