/* A process's records, appended to memory that the command shares, so that a crash loses none. Thread-safe. */
#pragma once

#include "base/tuning.h"
#include "layer/record/lock.h"
#include "layer/record/recording.h"
#include "trace/codec.h"

/* Does nothing once the recording has stopped. Returns how many commands the log then holds. */
uint64_t fy_log_append(enum fy_record_kind kind, const void *numbers, size_t numbers_bytes, const char *text,
                       size_t text_bytes);
#define FY_LOG(kind, record) fy_log_append(kind, record, sizeof *(record), NULL, 0)

/* What tells this process's log from others, or 0 before its first record. It takes no lock. */
uint32_t fy_log_number(void);

/* Stops the recording, and gives the shared memory up. */
void fy_log_close(void);

/* The child of a fork gets a log of its own. */
void fy_log_after_fork(void);
