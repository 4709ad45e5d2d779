/* The program's queues, and who is using each. */
#pragma once

#include "layer/run/contexts.h"

struct fy_queue {
    /* Calls that may enqueue. The counts never go back, not even when the record is used for another queue. */
    alignas(64) _Atomic uint64_t entered;
    _Atomic uint64_t left;
    _Atomic uint64_t covered; /* so many calls' commands have ended or are behind a fence */
    _Atomic(struct fy_claim *) claim;
    _Atomic(cl_command_queue) handle;
    atomic_bool is_flushed_by_us; /* since the last clFinish */
    atomic_bool is_contended;     /* see fy_claim_settle. Relaxed: it publishes nothing */
    struct fy_queue *next_in_bucket;

    struct fy_context *context;
    cl_device_id device;
    bool is_in_order;

    /* Smaller transfers gain nothing on its device; 0 until that is known. */
    atomic_size_t smallest_gain_bytes;

    /* Transfers to pass before the next wait that may be in vain; see back_off. */
    atomic_int rest, next_rest;

    /* Under the lock. */
    size_t handles, pins;
    struct fy_queue *next_in_context;
};

/* Set once a command has gone to a queue that has no record. */
extern atomic_bool fy_has_unseen_queue;

/* Bracket a call that may enqueue. On return from enter, any transfer that another thread began earlier is ahead of
 * it. The record is NULL for an unknown queue; `turn`, if given, gets this call's number or 0 if it is not alone. */
struct fy_queue *fy_queue_enter(cl_command_queue handle, bool may_block, uint64_t *turn);

static inline void fy_queue_leave(struct fy_queue *queue) {
    if (queue)
        atomic_fetch_add_explicit(&queue->left, 1, memory_order_release);
    fy_call_end();
}

/* A pin, taken under the lock, puts off the driver's last release of the queue. Unpin takes the lock itself. */
cl_int fy_queue_unpin(struct fy_queue *queue);

/* For a flush that the program has not asked for. */
void fy_queue_flush(struct fy_queue *queue);

/* Records that the commands of the first `calls` calls need no further fence. */
void fy_queue_cover(struct fy_queue *queue, uint64_t calls);
