/* The memory in which all processes of a run keep their logs: a page for the head, then chunks of whole pages. A
 * process takes a chunk at a time, and fills it with records up to a zero byte. */
#pragma once

#include "driver/recorder.h"
#include "trace/format.h"

#include <stdalign.h>
#include <stdatomic.h>

#define FY_NO_HASH_VARIABLE "CLFERRY_NO_HASH"

/* A process briefly maps the chunks that lie between two of its own, which 32 bits leave less room for. */
#define FY_MOST_LOG_BYTES (sizeof(void *) < 8 ? (uint64_t)512 << 20 : FY_MOST_TRACE_BYTES)

/* A process's chunks double, so that a short one takes little. */
#define FY_FIRST_CHUNK_BYTES (16 * KiB)
#define FY_LARGEST_CHUNK_BYTES (1 * MiB)

/* As many as fit the smallest page. A call that finds none free leaves no sign if it never returns. */
enum { FY_CALL_SLOTS = 31 };
#define FY_SLOT_IS_TAKEN UINT32_MAX

/* A call in progress. `log` is 0 if the slot is free, FY_SLOT_IS_TAKEN while it is filled, and then the number of the
 * caller's log. It is stored with release, which pairs with the acquire of whoever takes the slot next. */
struct fy_call_slot {
    alignas(64) _Atomic uint32_t log;
    uint32_t function; /* an fy_function */
    struct fy_attempt_record record;
};

/* The atomics are relaxed: each stands alone, and the command reads them after the program has ended. */
struct fy_logs_head {
    alignas(8) uint64_t channel_proof;
    uint64_t epoch; /* when the run began, in fy_nanoseconds */

    /* A loss that a process could not write into its own log. */
    _Atomic uint64_t loss_time;
    _Atomic uint32_t loss_cause;

    uint32_t page_count;
    _Atomic uint32_t pages_taken;

    struct fy_call_slot slots[FY_CALL_SLOTS];
};
_Static_assert(sizeof(struct fy_logs_head) <= 4 * KiB, "the head has one page");

/* Zeros if its process died while taking it. */
struct fy_chunk_head {
    uint32_t pages;
    uint32_t log; /* the page of the log's first chunk, which also puts the logs in order */
};

/* `bytes` is the size of the whole memory, whose head is zeroed. */
static inline void fy_logs_init(struct fy_logs_head *head, uint64_t bytes) {
    head->epoch = fy_nanoseconds();
    head->page_count = (uint32_t)(bytes / fy_page_bytes());
    atomic_init(&head->pages_taken, 1);
}
