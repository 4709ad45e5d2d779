#include "transfer/ticket.h"

#include "base/exit.h"
#include "driver/workarounds.h"
#include "transfer/engine.h"

#include <stdlib.h>

/* A smaller transfer is over sooner than the marker that would let it run on another queue. */
#define SMALLEST_OVERLAP_BYTES (64 * KiB)

/* Beside an upload, a download is up to a seventh slower unless it starts a cache line, which a large malloc never
 * does. A command of its own for the bytes before the first line pays from this size. */
#define SMALLEST_ALIGNED_DOWNLOAD_BYTES (4 * MiB)

/* The queues are in-order, so the last event on each stands for all of a ticket's commands there. */
enum { ON_DEVICE_QUEUE = FY_DIRECTIONS, TAILS };

struct ferry_ticket {
    ferry_device *dev;
    enum fy_lane lane;
    struct fy_lane_state *lane_state; /* NULL while all its work is on the device's queue */
    atomic_size_t handles;
    cl_event tails[TAILS];

    fy_mutex lock;
    fy_cond delivered;
    size_t deliveries; /* that a courier has yet to finish */
    ferry_error failure;
    atomic_bool is_decided; /* after which `failure` is read without the lock */

    bool follows_queue, has_marker, has_staged, follows_ticket;
    uint32_t wait_count;
    cl_event gates[]; /* the wait list, then the marker */
};

/* A part of a ticket that a courier runs: one of a transfer, the wait for an earlier ticket, and a last step. */
struct delivery {
    struct fy_work_item item; /* first, so that an item is its delivery */
    ferry_ticket *ticket;
    struct fy_span span;
    ferry_ticket *earlier;
    fy_ticket_step *step;
    void *argument;
};

static cl_uint gate_count(const ferry_ticket *ticket) {
    return ticket->wait_count + ticket->has_marker;
}

static ferry_status await_gates(const ferry_ticket *ticket, ferry_error *err) {
    return fy_events_wait(ticket->dev, gate_count(ticket), ticket->gates, "complete what the transfer waits for", err);
}

static void destroy(ferry_ticket *ticket) {
    ferry_device *dev = ticket->dev;
    for (cl_uint i = 0; i < gate_count(ticket); i++)
        dev->cl->clReleaseEvent(ticket->gates[i]);
    for (int i = 0; i < TAILS; i++)
        if (ticket->tails[i])
            dev->cl->clReleaseEvent(ticket->tails[i]);
    if (ticket->lane_state)
        fy_lane_release(&dev->engine->lanes, ticket->lane, ticket->lane_state);
    fy_cond_destroy(&ticket->delivered);
    fy_mutex_destroy(&ticket->lock);
    free(ticket);
    fy_device_release(dev);
}

ferry_status fy_ticket_create(ferry_device *dev, enum fy_lane lane, const cl_event *wait_list, uint32_t wait_count,
                              bool follows_queue, ferry_ticket **ticket, ferry_error *err) {
    size_t bytes = sizeof **ticket + ((size_t)wait_count + 1) * sizeof(cl_event);
    ferry_ticket *made = calloc(1, bytes);
    if (!made)
        return fy_no_host_memory(bytes, err);
    made->dev = fy_device_retain(dev);
    made->lane = lane;
    made->follows_queue = follows_queue;
    atomic_init(&made->handles, 1);
    fy_mutex_init(&made->lock);
    fy_cond_init(&made->delivered);
    for (; made->wait_count < wait_count; made->wait_count++) {
        cl_event event = wait_list[made->wait_count];
        ferry_status status = fy_cl(dev->cl->clRetainEvent(event), "retain an event of the wait list", err);
        if (status != FERRY_OK) {
            destroy(made);
            return status;
        }
        made->gates[made->wait_count] = event;
    }
    *ticket = made;
    return FERRY_OK;
}

ferry_ticket *fy_ticket_share(ferry_ticket *ticket) {
    atomic_fetch_add(&ticket->handles, 1);
    return ticket;
}

static ferry_status flush(const ferry_ticket *ticket, cl_command_queue queue, ferry_error *err) {
    return fy_cl(ticket->dev->cl->clFlush(queue), "flush a queue", err);
}

static ferry_status enqueue_marker(const ferry_ticket *ticket, cl_event *event, ferry_error *err) {
    const ferry_device *dev = ticket->dev;
    return fy_cl(dev->cl->clEnqueueMarkerWithWaitList(dev->queue, 0, NULL, event), "enqueue a marker", err);
}

/* For work that runs off the device's queue. */
static ferry_status gate_on_queue(ferry_ticket *ticket, ferry_error *err) {
    if (!ticket->follows_queue || ticket->has_marker)
        return FERRY_OK;
    FY_TRY(enqueue_marker(ticket, &ticket->gates[ticket->wait_count], err));
    ticket->has_marker = true;
    return flush(ticket, ticket->dev->queue, err);
}

static ferry_status enter_lane(ferry_ticket *ticket, ferry_error *err) {
    if (ticket->lane_state)
        return FERRY_OK;
    struct fy_engine *engine;
    FY_TRY(fy_engine_of(ticket->dev, &engine, err));
    return fy_lane_acquire(&engine->lanes, ticket->lane, &ticket->lane_state, err);
}

static void set_tail(ferry_ticket *ticket, int which, cl_event event) {
    if (ticket->tails[which])
        ticket->dev->cl->clReleaseEvent(ticket->tails[which]);
    ticket->tails[which] = event;
}

ferry_status fy_ticket_cover_queue(ferry_ticket *ticket, ferry_error *err) {
    cl_event event;
    FY_TRY(enqueue_marker(ticket, &event, err));
    set_tail(ticket, ON_DEVICE_QUEUE, event);
    return flush(ticket, ticket->dev->queue, err);
}

bool fy_ticket_is_gated(const ferry_ticket *ticket) {
    return ticket->has_marker;
}

ferry_status fy_ticket_precede_queue(ferry_ticket *ticket, bool *is_ordered, ferry_error *err) {
    const ferry_device *dev = ticket->dev;
    *is_ordered = !ticket->has_staged;
    if (!*is_ordered || !ticket->tails[FY_TO_DEVICE])
        return FERRY_OK;
    return fy_cl(dev->cl->clEnqueueBarrierWithWaitList(dev->queue, 1, &ticket->tails[FY_TO_DEVICE], NULL),
                 "enqueue a barrier", err);
}

/* Only for flows. After a failure between the two commands the first has to be waited for, and a caller's own ticket
 * may be behind an event that the caller has yet to set. */
static bool should_align(const ferry_ticket *ticket, const struct fy_span *span) {
    return ticket->lane == FY_LANE_FLOWS && span->direction == FY_TO_HOST &&
           span->bytes >= SMALLEST_ALIGNED_DOWNLOAD_BYTES && !ticket->dev->profile.zero_copy;
}

static ferry_status add_direct(ferry_ticket *ticket, const struct fy_span *span, ferry_error *err) {
    ferry_device *dev = ticket->dev;
    cl_event event;
    struct fy_command command = {.queue = dev->queue, .event = &event};
    /* A wait list on the device's queue would hold up the caller's later commands. */
    bool stays_on_queue = span->bytes < SMALLEST_OVERLAP_BYTES && ticket->follows_queue && !ticket->wait_count;
    if (!stays_on_queue) {
        FY_TRY(enter_lane(ticket, err));
        FY_TRY(fy_lane_queue(&dev->engine->lanes, ticket->lane_state, span->direction, &command.queue, err));
        FY_TRY(gate_on_queue(ticket, err));
        command.wait_count = gate_count(ticket);
        command.wait_list = command.wait_count ? ticket->gates : NULL;
    }
    struct fy_span parts[2] = {*span};
    size_t count = should_align(ticket, span) && fy_span_cut_aligned(span, FY_LINE_BYTES, parts, parts + 1) ? 2 : 1;
    for (size_t i = 0; i < count; i++) {
        FY_TRY(fy_move_direct(dev, &parts[i], command, err));
        set_tail(ticket, stays_on_queue ? ON_DEVICE_QUEUE : (int)span->direction, event);
    }
    return flush(ticket, command.queue, err);
}

static void count_deliveries(ferry_ticket *ticket, int more_deliveries, const ferry_error *failure) {
    fy_mutex_lock(&ticket->lock);
    ticket->deliveries += (size_t)more_deliveries;
    if (failure && !ticket->failure.status)
        ticket->failure = *failure;
    fy_cond_broadcast(&ticket->delivered);
    fy_mutex_unlock(&ticket->lock);
}

static bool has_failed(ferry_ticket *ticket) {
    fy_mutex_lock(&ticket->lock);
    bool result = ticket->failure.status;
    fy_mutex_unlock(&ticket->lock);
    return result;
}

static ferry_status run_delivery(struct delivery *delivery, ferry_error *err) {
    ferry_ticket *ticket = delivery->ticket;
    ferry_device *dev = ticket->dev;
    if (delivery->earlier)
        return ferry_ticket_wait(&delivery->earlier, err);
    if (delivery->step) {
        FY_TRY(fy_events_wait(dev, 1, &ticket->tails[ON_DEVICE_QUEUE], "complete the commands on the queue", err));
        return delivery->step(delivery->argument, err);
    }
    FY_TRY(await_gates(ticket, err));
    /* After a failed download the host's bytes must not be uploaded. */
    if (has_failed(ticket))
        return FERRY_OK;
    struct fy_engine *engine = dev->engine;
    return fy_ring_carry(dev, &engine->rings[delivery->span.direction], engine->workers, &delivery->span, err);
}

/* Holds no handle: no handle can end before this does, so the courier never has to close its own device. */
static void deliver(struct fy_work_item *item) {
    struct delivery *delivery = (struct delivery *)item;
    ferry_ticket *ticket = delivery->ticket;
    ferry_error failure;
    ferry_status status = run_delivery(delivery, &failure);
    if (delivery->span.mem)
        ticket->dev->cl->clReleaseMemObject(delivery->span.mem);
    free(delivery);
    fy_exit_let_go();
    count_deliveries(ticket, -1, status == FERRY_OK ? NULL : &failure);
}

static ferry_status send(ferry_ticket *ticket, struct delivery work, ferry_error *err) {
    const ferry_device *dev = ticket->dev;
    if (fy_needs_one_thread(&dev->caps))
        return fy_fail(err, FERRY_UNSUPPORTED, "%s takes calls from one thread at a time", dev->caps.platform);
    FY_TRY(enter_lane(ticket, err));
    FY_TRY(fy_exit_watch(err));
    struct delivery *delivery = malloc(sizeof *delivery);
    if (!delivery)
        return fy_no_host_memory(sizeof *delivery, err);
    *delivery = work;
    delivery->item.run = deliver;
    delivery->ticket = ticket;
    count_deliveries(ticket, 1, NULL);
    fy_exit_hold();
    /* What has to follow the wait for an earlier ticket takes the same courier. */
    enum fy_direction courier = work.span.mem && !ticket->follows_ticket ? work.span.direction : FY_TO_DEVICE;
    ferry_status status = fy_work_queue_submit(&ticket->lane_state->work_queues[courier], &delivery->item, err);
    if (status != FERRY_OK) {
        free(delivery);
        fy_exit_let_go();
        count_deliveries(ticket, -1, NULL);
    }
    return status;
}

ferry_status fy_ticket_follow(ferry_ticket *ticket, ferry_ticket *earlier, ferry_error *err) {
    FY_TRY(send(ticket, (struct delivery){.earlier = earlier}, err));
    ticket->follows_ticket = true;
    return FERRY_OK;
}

ferry_status fy_ticket_finish_with(ferry_ticket *ticket, fy_ticket_step *step, void *argument, ferry_error *err) {
    return send(ticket, (struct delivery){.step = step, .argument = argument}, err);
}

static ferry_status add_staged(ferry_ticket *ticket, const struct fy_span *span, ferry_error *err) {
    /* As with any non-blocking command, the caller may release the cl_mem straight away. */
    FY_TRY(fy_cl(ticket->dev->cl->clRetainMemObject(span->mem), "retain the cl_mem", err));
    ferry_status status = send(ticket, (struct delivery){.span = *span}, err);
    if (status != FERRY_OK)
        ticket->dev->cl->clReleaseMemObject(span->mem);
    ticket->has_staged |= status == FERRY_OK;
    return status;
}

ferry_status fy_ticket_add(ferry_ticket *ticket, const struct fy_span *span, ferry_error *err) {
    /* Only a courier can wait for a ticket, or keep the driver from such a source until the gates have opened. */
    bool needs_thread = ticket->follows_ticket ||
                        ((ticket->follows_queue || ticket->wait_count) && fy_would_be_read_early(ticket->dev, span));
    if (needs_thread || fy_choose_route(ticket->dev, span) == FY_ROUTE_STAGED) {
        ferry_error refusal;
        FY_TRY(gate_on_queue(ticket, err));
        ferry_status status = add_staged(ticket, span, needs_thread ? err : &refusal);
        if (status == FERRY_OK || needs_thread)
            return status;
        fy_fallback(ticket->dev, "a transfer with a ticket is not staged: %s", refusal.text);
    }
    return add_direct(ticket, span, err);
}

/* The outcome is decided once. A buffer undoes a failed hand-over, so it must never see another one than its user. */
static void decide(ferry_ticket *ticket) {
    ferry_error failure = {0};
    for (int i = 0; i < TAILS; i++)
        if (ticket->tails[i])
            fy_events_wait(ticket->dev, 1, &ticket->tails[i], "complete a transfer", &failure);
    /* Not every driver fails a command whose wait list has failed. */
    if (ticket->wait_count)
        await_gates(ticket, &failure);
    fy_mutex_lock(&ticket->lock);
    while (ticket->deliveries)
        fy_cond_wait(&ticket->delivered, &ticket->lock);
    if (!ticket->is_decided && !ticket->failure.status)
        ticket->failure = failure;
    ticket->is_decided = true;
    fy_mutex_unlock(&ticket->lock);
}

bool ferry_ticket_done(ferry_ticket *ticket) {
    if (!ticket || fy_is_forked || ticket->is_decided)
        return true;
    fy_mutex_lock(&ticket->lock);
    bool is_done = ticket->deliveries == 0;
    fy_mutex_unlock(&ticket->lock);
    for (int i = 0; i < TAILS && is_done; i++)
        is_done = !ticket->tails[i] || fy_event_has_ended(ticket->dev, ticket->tails[i]);
    for (uint32_t i = 0; i < ticket->wait_count && is_done; i++)
        is_done = fy_event_has_ended(ticket->dev, ticket->gates[i]);
    /* In OpenCL only a wait makes a command's stores visible. Polling its event does not. */
    if (is_done)
        decide(ticket);
    return is_done;
}

ferry_status ferry_ticket_wait(ferry_ticket **ticket, ferry_error *err) {
    if (!ticket || !*ticket)
        return FERRY_OK;
    ferry_ticket *waited = *ticket;
    *ticket = NULL;
    FY_TRY(fy_refuse_if_forked(err));

    if (!waited->is_decided)
        decide(waited);
    ferry_status status = (ferry_status)waited->failure.status;
    if (status != FERRY_OK && err)
        *err = waited->failure;
    if (atomic_fetch_sub(&waited->handles, 1) == 1)
        destroy(waited);
    return status;
}
