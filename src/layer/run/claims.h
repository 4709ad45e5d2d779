/* A claim keeps a transfer's place in the program's queue, although its bytes travel on another.
 *
 * While the claimant waits for earlier commands, it blocks no one: whoever comes next enqueues the claimed request for
 * it, and then their own. Once it holds the queue, later calls wait for the copy, which needs nothing of the program.
 */
#pragma once

#include "layer/run/queues.h"
#include "layer/run/request.h"

struct fy_claim {
    const struct fy_request *request;
    _Atomic enum { FY_CLAIM_WAITING, FY_CLAIM_HELD, FY_CLAIM_PASSED } state;
    fy_thread holder;

    /* The result of the non-blocking call, once passed. */
    cl_int code;
    cl_event event;
};

/* Call after enqueueing the marker that the transfer waits for. False if another call has entered since `turn`; the
 * claim is made even so. */
bool fy_claim_make(struct fy_queue *queue, struct fy_claim *claim, uint64_t turn);

/* False if another thread has passed the request to the driver. Stay in a critical section until the claim ends. */
bool fy_claim_hold(struct fy_claim *claim);

/* Each ends a claim that is held. */
void fy_claim_pass(struct fy_queue *queue, struct fy_claim *claim);
void fy_claim_end(struct fy_queue *queue);

/* For any other call on the queue: returns once the claimed transfer is complete or enqueued. If a call that
 * may not block has to wait for that, the queue is claimed no more. */
void fy_claim_settle(struct fy_queue *queue, bool may_block);
