/* What the accelerator did, in memory that all processes of a run map and add to. A crash loses nothing. */
#pragma once

#include "memory/pin_cache.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define FY_STATS_VARIABLE "CLFERRY_STATS_CHANNEL"
#define FY_FORCE_VARIABLE "CLFERRY_FORCE"

#define FY_ASK_DOCTOR "`clferry doctor` shows where the time goes"

/* Why a call goes to the driver as it is: X(name, JSON key, phrase, what to try if that is all that happened). */
#define FY_REASONS(X)                                                                                             \
    X(SMALL, "small", "too small to gain", "gather small transfers into larger ones")                             \
    X(NO_GAIN, "no_gain", "no gain on this device", "`clferry probe` shows what is fast on it")                   \
    X(CORES_BUSY, "cores_busy", "with no core to spare", "reuse the same arrays, or leave some cores idle")       \
    X(WARMING_UP, "warming_up", "before set-up would pay", "try a longer run, since this one moves too little")   \
    X(PINNED, "pinned", "pinned already", "the transfers are as fast as they get; " FY_ASK_DOCTOR)                \
    X(DRIVER_MEMORY, "driver_memory", "in the driver's own memory", FY_ASK_DOCTOR)                                \
    X(UNUSUAL, "unusual", "invalid or unusual", "`clferry doctor` names the calls that fail")                     \
    X(ASYNCHRONOUS, "asynchronous", "non-blocking, left to overlap", "reuse the same arrays, or pin them")        \
    X(QUEUE_BUSY, "queue_busy", "behind running work", "reuse the same arrays, or transfer on another queue")     \
    X(QUEUE_SHARED, "queue_shared", "while another thread used the queue", "give each thread a queue")            \
    X(USER_EVENT, "user_event", "with a user event unset or failed", "set user events before transferring")       \
    X(CALLBACK, "callback", "during a callback", "transfer from a thread of the program's own")                   \
    X(HOST_WORK, "host_work", "where the device may wait for the host", "use the clferry library instead")        \
    X(UNSEEN_WORK, "unseen_work", "beside commands or queues of an extension", "use the clferry library instead") \
    X(NO_RESOURCES, "no_resources", "for lack of memory or threads", "raise the process's limits")                \
    X(DRIVER_ERROR, "driver_error", "after an error of the driver", "`clferry doctor` names the calls that fail") \
    X(LEAVING, "fork_or_exit", "after fork or during exit", "fork before the first OpenCL call")

enum fy_reason {
    FY_NO_REASON,
#define FY_NAME_REASON(name, key, phrase, advice) FY_PASS_##name,
    FY_REASONS(FY_NAME_REASON) FY_REASON_END
};

/* The counters of passed calls come first, indexed by their reason. */
enum fy_counter {
    FY_ACCELERATED_CALLS = FY_REASON_END,
    FY_ACCELERATED_BYTES,
    FY_RECYCLED_BUFFERS,
    FY_PINNED_BYTES,
    FY_CACHED_BYTES, /* the part of the accelerated bytes that was in the pin cache */
    FY_DEFERRED_WRITES,
    FY_PROCESSES,
    FY_PIN_USES, /* one for each fy_pin_outcome */
    FY_COUNTERS = FY_PIN_USES + FY_PIN_OUTCOME_COUNT
};

/* Processes take rows in turn, so that they seldom share a cache line. The atomics are relaxed: each stands alone. */
struct fy_stats {
    alignas(64) uint64_t channel_proof;
    uint32_t row_count; /* fewer than all under a low limit on a file's size */
    atomic_uint rows_taken;
    struct fy_stats_row {
        alignas(64) _Atomic uint64_t counts[FY_COUNTERS];
    } rows[64];
};

struct fy_totals {
    uint64_t counts[FY_COUNTERS], passed_calls;
};

extern const struct fy_reason_text { const char *key, *phrase, *advice; } fy_reason_texts[FY_REASON_END];

struct fy_totals fy_stats_sum(const struct fy_stats_row *rows, size_t count);

enum { FY_SUMMARY_BYTES = 512 };

/* One line, without its end. If nothing was accelerated, or most memory could not be pinned, it says why. */
void fy_totals_describe(const struct fy_totals *totals, char *text, size_t capacity);
