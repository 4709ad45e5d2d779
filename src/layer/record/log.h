/* A process's records, appended to memory that the command shares, so that a crash loses none. Thread-safe. */
#pragma once

#include "trace/codec.h"

#include <stdatomic.h>

/* False outside `clferry doctor`, and once the log can take no more. */
extern atomic_bool fy_is_recording;

void fy_log_start(void);

/* Ends the recording and tells the command why. It takes no lock. */
void fy_log_stop(enum fy_loss_cause cause);

/* Nanoseconds since the run began. */
uint64_t fy_log_time(void);

/* Returns how many commands the log then holds. */
uint64_t fy_log_append(enum fy_record_kind kind, const void *numbers, size_t numbers_bytes, const char *text,
                       size_t text_bytes);

/* Whether this thread holds the log, which it may when it calls munmap. */
bool fy_is_appending(void);

#define FY_LOG(kind, record) fy_log_append(kind, record, sizeof *(record), NULL, 0)

/* In the child of a fork, whose log is a new one. The log must have been locked for the fork. */
void fy_log_restart(void);
