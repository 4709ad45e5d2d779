/* Splits the host's time by what it was spent on or waiting for, and feeds the timeline. */
#pragma once

#include "doctor/replay/model.h"

struct fy_kernel_name {
    const char *text;
    uint64_t launches, timed_launches, timed_nanoseconds;
};

struct fy_timing *fy_timing_create(const struct fy_interval_sink *sink);

/* Completes the diagnosis's times. */
void fy_timing_finish(struct fy_timing *timing, struct fy_diagnosis *diagnosis);

struct fy_kernel_name *fy_kernel_name_of(struct fy_process *process, const char *text);

void fy_time_call(struct fy_process *process, const struct fy_call *call, enum fy_activity activity, const char *name,
                  uint64_t bytes);

/* Also sets the command's `seconds`. */
void fy_time_command(struct fy_process *process, struct fy_command *command);
void fy_time_wait(struct fy_process *process, const struct fy_wait_record *record);
void fy_time_on_device(struct fy_process *process, const struct fy_times_record *times);
