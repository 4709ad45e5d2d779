/* Queues and the device's own times. Every queue is made with profiling, which the program is not shown. */
#pragma once

#include "layer/record/recorder.h"

enum fy_budget { FY_FOR_KERNELS, FY_FOR_BLOCKING_CALLS, FY_FOR_THE_REST, FY_BUDGETS };

/* Whether this command should get an event for its times. An event costs a driver microseconds, so a stream of short
 * commands is only sampled. */
bool fy_timing_wants(enum fy_budget budget, uint64_t now);

/* Takes over one handle of the event, and logs its times once it has ended. */
void fy_timing_follow(cl_command_queue queue, cl_event event, uint64_t command);

/* Of an event that has ended. False if the driver has none. */
bool fy_timing_read(cl_event event, struct fy_times_record *times);

/* Call after the program has waited for anything. */
void fy_after_wait(void);

/* Call before the driver's retain or release. */
void fy_queue_count_handle(cl_command_queue handle, int change);

/* Whether the program made the event's queue without profiling. */
bool fy_hides_profiling(cl_event event);

/* Logs the times that are known, and releases all events. */
void fy_timing_stop(void);

/* In the child of a fork, with the lock held. */
void fy_timing_forget(void);
