#include "layer/run/claims.h"

#include <unistd.h>

static fy_cond claim_ended = FY_COND_INIT;
static pid_t claiming_process;

bool fy_claim_make(struct fy_queue *queue, struct fy_claim *claim, uint64_t turn) {
    fy_lock();
    if (!claiming_process)
        claiming_process = getpid();
    queue->claim = claim;
    fy_unlock();
    return queue->entered == turn;
}

/* With the lock held. */
static bool try_to_hold(struct fy_claim *claim) {
    if (claim->state != FY_CLAIM_WAITING)
        return false;
    claim->state = FY_CLAIM_HELD;
    claim->holder = pthread_self();
    return true;
}

bool fy_claim_hold(struct fy_claim *claim) {
    fy_lock();
    bool holds = try_to_hold(claim);
    while (!holds && claim->state != FY_CLAIM_PASSED)
        fy_lock_wait(&claim_ended);
    fy_unlock();
    return holds;
}

void fy_claim_end(struct fy_queue *queue) {
    fy_lock();
    queue->claim->state = FY_CLAIM_PASSED;
    queue->claim = NULL;
    fy_cond_broadcast(&claim_ended);
    fy_unlock();
}

void fy_claim_pass(struct fy_queue *queue, struct fy_claim *claim) {
    claim->code = fy_request_pass(claim->request, CL_FALSE, &claim->event);
    fy_claim_end(queue);
}

void fy_claim_settle(struct fy_queue *queue, bool may_block) {
    fy_critical_begin();
    fy_lock();
    /* After a fork the claimant is gone. */
    for (struct fy_claim *claim; (claim = queue->claim) && claiming_process == getpid();) {
        if (try_to_hold(claim)) {
            fy_unlock();
            fy_claim_pass(queue, claim);
            fy_critical_end();
            return;
        }
        /* A driver may run a callback inside the holder's own call. */
        if (pthread_equal(claim->holder, pthread_self()))
            break;
        if (!may_block && !fy_is_forced)
            atomic_store_explicit(&queue->is_contended, true, memory_order_relaxed);
        fy_lock_wait(&claim_ended);
    }
    fy_unlock();
    fy_critical_end();
}
