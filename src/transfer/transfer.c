/* The public transfer calls. */
#include "base/params.h"
#include "memory/heap.h"
#include "transfer/engine.h"
#include "transfer/ticket.h"

static bool is_on_device_queue(const ferry_device *dev, cl_event event) {
    cl_command_queue queue = NULL;
    dev->cl->clGetEventInfo(event, CL_EVENT_COMMAND_QUEUE, sizeof(cl_command_queue), &queue, NULL);
    return queue == dev->queue;
}

static enum fy_lane choose_lane(const ferry_device *dev, const struct ferry_transfer_params *params) {
    bool follows_queue = !(params->flags & FERRY_UNORDERED);
    for (uint32_t i = 0; i < params->wait_count; i++) {
        cl_event event = params->wait_list[i];
        if (!(follows_queue && is_on_device_queue(dev, event)) && !fy_event_has_ended(dev, event))
            return FY_LANE_EXCLUSIVE;
    }
    return follows_queue ? FY_LANE_ORDERED : FY_LANE_UNORDERED;
}

static ferry_status start(ferry_device *dev, const struct ferry_transfer_params *params, const struct fy_span *span,
                          ferry_error *err) {
    FY_TRY(fy_ticket_create(dev, choose_lane(dev, params), params->wait_list, params->wait_count,
                            !(params->flags & FERRY_UNORDERED), params->ticket, err));
    ferry_status status = fy_ticket_add(*params->ticket, span, err);
    if (status != FERRY_OK)
        ferry_ticket_wait(params->ticket, NULL);
    return status;
}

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

    if (params->ticket)
        return start(dev, params, &span, err);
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
    return transfer("transfer", dev, &given, err);
}
