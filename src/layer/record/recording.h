/* Whether this process is being recorded, and the clock of the run. It takes no lock. */
#pragma once

#include "trace/logs.h"

/* Both are set by fy_recording_start. The head is NULL outside `clferry doctor`. */
extern struct fy_logs_head *fy_logs;
extern bool fy_is_hashing;

void fy_recording_start(void);
bool fy_is_recording(void);

/* Stop returns whether it was still going. Fail also tells the command why. */
bool fy_recording_stop(void);
void fy_recording_fail(enum fy_loss_cause cause);

/* Nanoseconds since the run began. */
static inline uint64_t fy_run_time(void) {
    return fy_nanoseconds() - fy_logs->epoch;
}
