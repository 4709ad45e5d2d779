#include "layer/run/transfer.h"

#include "layer/run/events.h"
#include "layer/run/offload.h"

/* Makes the program's call as it is. */
static void pass(void *argument) {
    struct fy_run_transfer *transfer = argument;
    const struct fy_request *request = transfer->request;
    if (!transfer->to_score) {
        transfer->code = fy_request_pass(request, request->blocks, request->event);
        return;
    }
    cl_event event;
    double began = fy_seconds();
    if ((transfer->code = fy_request_pass(request, CL_FALSE, &event)) != CL_SUCCESS)
        return;
    double returned = fy_seconds();
    fy_critical_begin();
    fy_blocking_score_call(transfer->to_score, event, transfer->span.bytes, began, returned);
    if (request->event)
        *request->event = event;
    else
        fy_next.clReleaseEvent(event);
    fy_critical_end();
}

/* Completes a call that fy_slot_pass has enqueued without blocking. */
static void finish_passed(void *argument) {
    struct fy_run_transfer *transfer = argument;
    const struct fy_request *request = transfer->request;
    cl_event event = transfer->slot.event;
    if ((transfer->code = transfer->slot.code) != CL_SUCCESS)
        return;
    if (request->blocks)
        transfer->code = fy_next.clWaitForEvents(1, &event);
    if (request->event && transfer->code == CL_SUCCESS)
        *request->event = event;
    else
        fy_next.clReleaseEvent(event);
}

static void wait_for_marker(void *argument) {
    struct fy_run_transfer *transfer = argument;
    if (fy_event_wait(transfer->marker) != CL_COMPLETE)
        transfer->reason = FY_PASS_DRIVER_ERROR;
}

static void poll_marker(struct fy_run_transfer *transfer) {
    for (double began = fy_seconds(); fy_event_status(transfer->marker) > CL_COMPLETE;) {
        double waited = fy_seconds() - began;
        if (waited > transfer->timeout_seconds || !fy_slot_is_reserved(&transfer->slot) || fy_disabled_reason()) {
            transfer->reason = FY_PASS_QUEUE_BUSY;
            return;
        }
        if (waited < FY_RUN_MARKER_SPIN_SECONDS)
            fy_yield();
        else
            fy_sleep(FY_RUN_POLL_SLEEP_SECONDS);
    }
    /* Polling alone does not synchronise memory. */
    wait_for_marker(transfer);
}

/* The marker becomes the program's event, if it wants one. */
static enum fy_reason move(struct fy_run_transfer *transfer) {
    const struct fy_request *request = transfer->request;
    uint64_t began = fy_nanoseconds();
    enum fy_reason reason = fy_engines_move(transfer->device, &transfer->span, request->blocks);
    if (reason || !request->event)
        return reason;
    struct fy_event record = {
        .type = request->type, .is_early = !request->blocks, .nanoseconds = fy_nanoseconds() - began};
    if (!fy_event_add(transfer->marker, record))
        return FY_PASS_NO_RESOURCES;
    *request->event = transfer->marker;
    transfer->marker = NULL;
    return FY_NO_REASON;
}

/* Ends the slot. The request passes if there is a reason or one turns up. Without one, this is an offloaded job. */
static void use_slot(void *argument) {
    struct fy_run_transfer *transfer = argument;
    if (!transfer->reason && !transfer->may_block)
        poll_marker(transfer);
    if (!fy_slot_hold(&transfer->slot)) {
        transfer->reason = FY_PASS_QUEUE_SHARED;
        transfer->was_passed_by_slot = true;
        return;
    }
    bool moves = !transfer->reason && !(transfer->reason = fy_own_wait_begin());
    if (moves)
        transfer->reason = move(transfer);
    /* A blocking call must not hold the slot while it may depend on the program. After an error it is made as it was,
     * for the driver's own code. */
    if (!moves && transfer->request->blocks && transfer->reason != FY_PASS_DRIVER_ERROR) {
        fy_slot_pass(transfer->queue, &transfer->slot);
        transfer->was_passed_by_slot = true;
        return;
    }
    /* The score is for calls behind running work. */
    if (transfer->to_score &&
        (transfer->reason != FY_PASS_QUEUE_BUSY || fy_event_status(transfer->marker) <= CL_COMPLETE))
        transfer->to_score = NULL;
    if (transfer->reason)
        pass(transfer);
    fy_slot_end(transfer->queue, &transfer->slot);
    if (moves)
        fy_own_wait_end();
}

static void update_backoff(const struct fy_run_transfer *transfer) {
    struct fy_queue *queue = transfer->queue;
    if (transfer->reason != FY_PASS_QUEUE_BUSY) {
        queue->next_backoff = 0;
    } else if (!transfer->to_score && !fy_is_forced && transfer->timeout_seconds < FY_RUN_MARKER_BEHIND_WORK_SECONDS) {
        queue->backoff = queue->next_backoff;
        queue->next_backoff = (unsigned)fy_min(2 * queue->next_backoff + 1, FY_RUN_MAX_BACKOFF_CALLS);
    }
}

/* While signals can reach this thread its slot is only reserved, which any other call on the queue resolves. */
static void follow_marker(struct fy_run_transfer *transfer) {
    transfer->slot.request = transfer->request;
    if (!fy_slot_reserve(transfer->queue, &transfer->slot, transfer->turn))
        transfer->reason = FY_PASS_QUEUE_SHARED;
    else if (transfer->may_block)
        fy_critical_suspend(wait_for_marker, transfer);
    else
        fy_queue_flush(transfer->queue);
    if (!fy_offload(use_slot, transfer)) {
        transfer->reason = FY_PASS_NO_RESOURCES;
        use_slot(transfer);
    }
    if (transfer->was_passed_by_slot)
        fy_critical_suspend(finish_passed, transfer);
    if (!transfer->may_block)
        update_backoff(transfer);
    if (transfer->marker)
        fy_next.clReleaseEvent(transfer->marker);
}

/* False if the driver has yet to get the request. */
static bool try_engine(struct fy_run_transfer *transfer) {
    const struct fy_request *request = transfer->request;
    fy_engines_prepare(transfer->device, &transfer->span);
    /* As an enqueued command would, so that another thread may release the object meanwhile. */
    bool is_retained = fy_next.clRetainMemObject(request->mem) == CL_SUCCESS;
    bool has_marker =
        is_retained && transfer->queue->context->enqueue_marker(request->queue, request->wait_count, request->wait_list,
                                                                &transfer->marker) == CL_SUCCESS;
    if (has_marker) {
        follow_marker(transfer);
    } else {
        transfer->reason = is_retained ? FY_PASS_UNUSUAL : FY_PASS_DRIVER_ERROR;
        transfer->to_score = NULL;
    }
    if (is_retained)
        fy_next.clReleaseMemObject(request->mem);
    return has_marker;
}

cl_int fy_run_transfer(struct fy_run_transfer *transfer) {
    if (transfer->reason || !try_engine(transfer))
        fy_critical_suspend(pass, transfer);
    if (transfer->reason)
        fy_count(transfer->reason, 1);
    else
        fy_count_accelerated(transfer->span.bytes);
    return transfer->code;
}
