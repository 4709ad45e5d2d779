/* The public transfer calls. */
#include "base/exit.h"
#include "base/params.h"
#include "memory/heap.h"
#include "transfer/engine.h"
#include "transfer/ticket.h"

static bool is_on_device_queue(const ferry_device *dev, cl_event event) {
    cl_command_queue queue = NULL;
    dev->cl->clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, NULL);
    return queue == dev->queue;
}

static enum fy_lane choose_lane(const ferry_device *dev, const struct ferry_transfer_params *params,
                                bool follows_queue) {
    for (uint32_t i = 0; i < params->wait_count; i++) {
        cl_event event = params->wait_list[i];
        if (!(follows_queue && is_on_device_queue(dev, event)) && !fy_event_has_ended(dev, event))
            return FY_LANE_EXCLUSIVE;
    }
    return follows_queue ? FY_LANE_ORDERED : FY_LANE_UNORDERED;
}

static ferry_status create_ticket(ferry_device *dev, const struct ferry_transfer_params *params, bool follows_queue,
                                  ferry_ticket **ticket, ferry_error *err) {
    return fy_ticket_create(dev, choose_lane(dev, params, follows_queue), params->wait_list, params->wait_count,
                            follows_queue, ticket, err);
}

static ferry_status start_ticket(ferry_device *dev, const struct ferry_transfer_params *params,
                                 const struct fy_span *span, ferry_error *err) {
    FY_TRY(create_ticket(dev, params, !(params->flags & FERRY_UNORDERED), params->ticket, err));
    ferry_status status =
        params->event ? fy_ticket_add_with_event(*params->ticket, span, fy_choose_route(dev, span), params->event, err)
                      : fy_ticket_add(*params->ticket, span, err);
    if (status != FERRY_OK)
        ferry_ticket_wait(params->ticket, NULL);
    return status;
}

/* ---- With an event and no ticket ---- */

static void *end_ticket(void *argument) {
    ferry_ticket *ticket = argument;
    ferry_ticket_wait(&ticket, NULL);
    fy_exit_release();
    return NULL;
}

/* Creates a ticket that starts when a command with this wait list would. On an out-of-order queue that is also after
 * earlier barriers, which a marker shows. Without a list it follows every command: the one driver that gets here lets
 * none pass a command that waits for a user event either. */
static ferry_status create_ticket_as_command(ferry_device *dev, const struct ferry_transfer_params *params,
                                             ferry_ticket **ticket, ferry_error *err) {
    if (!dev->is_out_of_order || !params->wait_count)
        return create_ticket(dev, params, true, ticket, err);
    cl_event marker;
    FY_TRY(fy_cl(dev->cl->clEnqueueMarkerWithWaitList(dev->queue, params->wait_count, params->wait_list, &marker),
                 "enqueue a marker", err));
    ferry_status status = fy_ticket_create(dev, FY_LANE_EXCLUSIVE, &marker, 1, false, ticket, err);
    dev->cl->clReleaseEvent(marker);
    return status;
}

/* A ticket of our own keeps the source from the driver until it is ready. Its event reports a failure. */
static ferry_status start_on_thread(ferry_device *dev, const struct ferry_transfer_params *params,
                                    const struct fy_span *span, enum fy_route route, ferry_error *err) {
    ferry_ticket *ticket;
    FY_TRY(create_ticket_as_command(dev, params, &ticket, err));
    ferry_status status = fy_ticket_add_with_event(ticket, span, route, params->event, err);
    /* Later commands of an in-order queue have to follow it, as have those after a barrier or a clFinish. */
    if (status == FERRY_OK)
        status =
            fy_cl(dev->cl->clEnqueueMarkerWithWaitList(dev->queue, 1, params->event, NULL), "enqueue a marker", err);
    fy_exit_hold();
    if (status == FERRY_OK && fy_thread_start_detached("clferry-event", end_ticket, ticket))
        return FERRY_OK;
    if (status == FERRY_OK)
        fy_fallback(dev, "a transfer with an event blocks, since a thread could not start");
    end_ticket(ticket);
    return status;
}

static ferry_status start_command(ferry_device *dev, const struct ferry_transfer_params *params,
                                  const struct fy_span *span, ferry_error *err) {
    enum fy_route route = fy_choose_route(dev, span);
    if (fy_would_be_read_early(dev, span, route))
        return start_on_thread(dev, params, span, route, err);
    struct fy_command command = {.queue = dev->queue,
                                 .needs_no_barrier = true,
                                 .wait_count = params->wait_count,
                                 .wait_list = params->wait_list,
                                 .event = params->event};
    return fy_move_with(dev, span, route, command, err);
}

/* The flush lets other queues wait for the event. */
static ferry_status start_event(ferry_device *dev, const struct ferry_transfer_params *params,
                                const struct fy_span *span, ferry_error *err) {
    ferry_status status = start_command(dev, params, span, err);
    if (status == FERRY_OK)
        status = fy_cl(dev->cl->clFlush(dev->queue), "flush the queue", err);
    if (status != FERRY_OK && *params->event) {
        fy_events_wait(dev, 1, params->event, "complete a transfer", NULL);
        dev->cl->clReleaseEvent(*params->event);
        *params->event = NULL;
    }
    return status;
}

/* ---- The calls ---- */

/* The caller answers for the memory until this returns, so a large span can be pinned even where it cannot be watched.
 */
static ferry_status move_blocking(ferry_device *dev, struct fy_span *span, ferry_error *err) {
    size_t extent = fy_span_host_extent(span);
    span->is_counted = span->bytes >= FY_PIN_AT_ONCE_BYTES && !span->is_direct_only && !fy_span_skips_pages(span);
    bool is_once = span->is_counted && fy_note_use(dev, span->host, extent, FY_PIN_MAY_ONCE) == FY_PIN_ONCE;
    ferry_status status = fy_move(dev, span, fy_choose_route(dev, span), err);
    if (is_once)
        fy_pin_cache_evict(span->host, extent);
    return status;
}

static ferry_status check_and_move(ferry_device *dev, const struct ferry_transfer_params *params, ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    if (!dev)
        return fy_fail(err, FERRY_INVALID, "the device is NULL");
    FY_TRY(fy_flags_check(params->flags, FERRY_HOST_PINNED | FERRY_UNORDERED, 0, err));
    if (params->flags & FERRY_UNORDERED && !params->ticket)
        return fy_fail(err, FERRY_INVALID, "FERRY_UNORDERED needs a ticket");
    FY_TRY(fy_wait_list_check(dev, params->wait_list, params->wait_count, err));
    struct fy_span span;
    FY_TRY(fy_span_build(dev->cl, dev->context, params, &span, err));
    FY_TRY(fy_heap_check_bounds(span.host, fy_span_host_extent(&span), err));
    if (params->to)
        FY_TRY(fy_check_writable(params->to, span.bytes, err));

    span.is_one_command = params->event != NULL;
    if (params->ticket)
        return start_ticket(dev, params, &span, err);
    if (params->event)
        return start_event(dev, params, &span, err);
    FY_TRY(fy_events_wait(dev, params->wait_count, params->wait_list, "complete the wait list", err));
    return move_blocking(dev, &span, err);
}

static ferry_status transfer(const char *call, ferry_device *dev, const struct ferry_transfer_params *params,
                             ferry_error *err) {
    ferry_status status = check_and_move(dev, params, err);
    if (status != FERRY_OK)
        fy_error_prefix(err, "%s", call);
    return status;
}

ferry_status ferry_write(ferry_device *dev, cl_mem mem, size_t offset, size_t bytes, const void *from,
                         ferry_error *err) {
    return transfer("write", dev, ferry_transfer_params(.mem = mem, .offset = offset, .bytes = bytes, .from = from),
                    err);
}

ferry_status ferry_read(ferry_device *dev, cl_mem mem, size_t offset, size_t bytes, void *to, ferry_error *err) {
    return transfer("read", dev, ferry_transfer_params(.mem = mem, .offset = offset, .bytes = bytes, .to = to), err);
}

ferry_status ferry_transfer(ferry_device *dev, const struct ferry_transfer_params *params, ferry_error *err) {
    struct ferry_transfer_params given;
    FY_TRY(fy_params_read(FY_LAYOUT(ferry_transfer_params, ticket), params, &given, err));
    if (given.ticket)
        *given.ticket = NULL;
    if (!given.event)
        return transfer("transfer", dev, &given, err);
    /* The caller's place may be an entry of the wait list. */
    cl_event *place = given.event;
    cl_event event = NULL;
    given.event = &event;
    FY_TRY(transfer("transfer", dev, &given, err));
    *place = event;
    return FERRY_OK;
}
