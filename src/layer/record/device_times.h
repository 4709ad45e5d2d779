/* When commands ran on the device, from the profiling times of their events. */
#pragma once

#include "layer/record/call.h"

/* Whether this command should get an event for its times. */
bool fy_times_wanted(cl_command_queue queue, enum fy_operation operation, bool blocks);

/* Of an event that has ended. False if the driver has none. */
bool fy_times_read(cl_event event, struct fy_times_record *times);

/* Takes over one reference to the event, and logs its times once it has ended. */
void fy_times_follow(cl_command_queue queue, cl_event event, uint64_t command);

/* Call after a wait. Logs the times of the commands that have ended. */
void fy_times_collect(void);

/* These also release the events of commands that have not. */
void fy_times_drop_queue(cl_command_queue queue);
void fy_times_drop_all(void);

void fy_times_after_fork(void);
