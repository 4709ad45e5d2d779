#include "layer/run/queue_slot.h"

#include "layer/run/contexts.h"
#include "layer/run/deferred_writes.h"

static fy_cond slot_ended = FY_COND_INIT;

struct fy_queue *fy_queue_enter(cl_command_queue handle, bool may_block, uint64_t *turn) {
    fy_call_begin();
    struct fy_queue *queue = fy_queue_find(handle);
    if (!queue && fy_is_late && handle)
        queue = fy_adopt_queue(handle);
    if (atomic_load_explicit(&fy_deferring_queue, memory_order_acquire) != queue)
        fy_deferred_writes_finish();
    if (!queue) {
        if (handle)
            atomic_store_explicit(&fy_has_unseen_queue, true, memory_order_relaxed);
        return NULL;
    }
    /* This raises `entered` and then reads `slot`. fy_slot_reserve does the reverse, so one sees the other. */
    uint64_t number = atomic_fetch_add_explicit(&queue->entered, 1, memory_order_seq_cst) + 1;
    fy_slot_resolve(queue, may_block);
    if (turn) {
        bool is_alone = atomic_load_explicit(&queue->left, memory_order_acquire) == number - 1 &&
                        atomic_load_explicit(&queue->entered, memory_order_seq_cst) == number;
        *turn = is_alone ? number : 0;
    }
    return queue;
}

bool fy_slot_reserve(struct fy_queue *queue, struct fy_queue_slot *slot, uint64_t turn) {
    fy_lock();
    atomic_store_explicit(&queue->slot, slot, memory_order_seq_cst);
    fy_unlock();
    return atomic_load_explicit(&queue->entered, memory_order_seq_cst) == turn;
}

/* With the lock held. */
static bool try_to_hold(struct fy_queue_slot *slot) {
    if (!fy_slot_is_reserved(slot))
        return false;
    atomic_store_explicit(&slot->state, FY_SLOT_HELD, memory_order_relaxed);
    slot->holder = &fy_self;
    return true;
}

bool fy_slot_hold(struct fy_queue_slot *slot) {
    fy_lock();
    bool holds = try_to_hold(slot);
    while (!holds && atomic_load_explicit(&slot->state, memory_order_relaxed) != FY_SLOT_ENDED)
        fy_lock_wait(&slot_ended);
    fy_unlock();
    return holds;
}

void fy_slot_end(struct fy_queue *queue, struct fy_queue_slot *slot) {
    fy_lock();
    atomic_store_explicit(&slot->state, FY_SLOT_ENDED, memory_order_relaxed);
    atomic_store_explicit(&queue->slot, NULL, memory_order_seq_cst);
    fy_cond_broadcast(&slot_ended);
    fy_unlock();
}

void fy_slot_pass(struct fy_queue *queue, struct fy_queue_slot *slot) {
    slot->code = fy_request_pass(slot->request, CL_FALSE, &slot->event);
    fy_slot_end(queue, slot);
}

void fy_slot_resolve(struct fy_queue *queue, bool may_block) {
    /* After a fork the slot's thread is gone. */
    if (!atomic_load_explicit(&queue->slot, memory_order_seq_cst) || fy_is_forked_child)
        return;
    fy_critical_begin();
    fy_lock();
    struct fy_queue_slot *slot;
    bool holds = false;
    /* A driver may run a callback inside the holder's own call. */
    while ((slot = atomic_load_explicit(&queue->slot, memory_order_relaxed)) && !(holds = try_to_hold(slot)) &&
           slot->holder != &fy_self) {
        if (!may_block && !fy_is_forced)
            atomic_store_explicit(&queue->is_contended, true, memory_order_relaxed);
        fy_lock_wait(&slot_ended);
    }
    fy_unlock();
    if (holds)
        fy_slot_pass(queue, slot);
    fy_critical_end();
}
