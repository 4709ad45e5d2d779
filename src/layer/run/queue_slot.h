/* A slot keeps a transfer's place in the program's queue, although its bytes travel on another.
 *
 * While the transfer waits for earlier commands its slot is only reserved, and blocks no one: the next call on the
 * queue passes the request to the driver for it, and then makes its own. Once the slot is held, later calls wait for
 * the copy, which needs nothing of the program. */
#pragma once

#include "layer/run/records.h"
#include "layer/run/reentry.h"
#include "layer/run/request.h"

struct fy_queue_slot {
    const struct fy_request *request;
    _Atomic enum { FY_SLOT_RESERVED, FY_SLOT_HELD, FY_SLOT_ENDED } state; /* relaxed: the lock orders the rest */
    const struct fy_thread_state *holder;

    /* The result of the non-blocking call, if the request was passed. */
    cl_int code;
    cl_event event;
};

/* Bracket a call that may enqueue. On return from enter, any transfer that another thread began earlier is ahead of
 * it. The record is NULL for an unknown queue; `turn`, if given, gets this call's number or 0 if it is not alone. */
struct fy_queue *fy_queue_enter(cl_command_queue handle, bool may_block, uint64_t *turn);

static inline void fy_queue_leave(struct fy_queue *queue) {
    if (queue)
        atomic_fetch_add_explicit(&queue->left, 1, memory_order_release);
    fy_call_end();
}

/* Returns once the transfer in the queue's slot, if there is one, is complete or enqueued. */
void fy_slot_resolve(struct fy_queue *queue, bool may_block);

/* Call after enqueueing the marker that the transfer waits for. False if another call has entered since `turn`; the
 * slot is reserved even so. */
bool fy_slot_reserve(struct fy_queue *queue, struct fy_queue_slot *slot, uint64_t turn);

/* False if another thread has passed the request to the driver. Stay in a critical section until the slot ends. */
bool fy_slot_hold(struct fy_queue_slot *slot);

/* Each ends a slot that is held. Pass first enqueues its request, without blocking. */
void fy_slot_pass(struct fy_queue *queue, struct fy_queue_slot *slot);
void fy_slot_end(struct fy_queue *queue, struct fy_queue_slot *slot);

static inline bool fy_slot_is_reserved(const struct fy_queue_slot *slot) {
    return atomic_load_explicit(&slot->state, memory_order_relaxed) == FY_SLOT_RESERVED;
}
