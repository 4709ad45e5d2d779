/* Checks a batch, passes each item to its buffer's mechanism, and waits once. */
#include "base/params.h"
#include "buffer/buffer.h"
#include "transfer/ticket.h"

#define ITEM_LAYOUT FY_LAYOUT(ferry_turn, mem)
#define CALL "hand-over"

ferry_status fy_buffer_result(const ferry_buffer *buf, const char *call, ferry_status status, ferry_error *err) {
    if (status != FERRY_OK && *buf->name)
        fy_error_prefix(err, "%s of buffer \"%s\"", call, buf->name);
    else if (status != FERRY_OK)
        fy_error_prefix(err, "%s of a buffer", call);
    return status;
}

void fy_buffer_wait(ferry_buffer *buf) {
    if (ferry_ticket_wait(&buf->pending, NULL) != FERRY_OK)
        buf->mechanism->undo(buf);
}

static ferry_status read_item(const struct ferry_handover_params *params, size_t index, struct ferry_turn *item,
                              ferry_error *err) {
    return fy_struct_read(ITEM_LAYOUT, (const char *)params->items + index * params->stride, params->stride, item, err);
}

/* For an item that has been checked. */
static struct ferry_turn item_at(const struct ferry_handover_params *params, size_t index) {
    struct ferry_turn item = {0};
    read_item(params, index, &item, NULL);
    return item;
}

static void clear_outputs(const struct ferry_turn *item) {
    if (item->pointer)
        *item->pointer = NULL;
    if (item->mem)
        *item->mem = NULL;
}

/* For a range that lies in the buffer. */
static struct fy_range range_of(const struct ferry_turn *item) {
    const ferry_buffer *buf = item->buffer;
    size_t end = item->bytes ? item->offset + item->bytes : buf->request.bytes;
    /* With the gap after its last row, so that neighbouring ranges meet. */
    if (buf->rows.pitch)
        end = fy_min(fy_round_up(end, buf->rows.pitch), buf->request.bytes);
    return (struct fy_range){item->offset, end};
}

static bool is_whole_rows(const struct ferry_turn *item) {
    size_t pitch = item->buffer->rows.pitch;
    return item->offset % pitch == 0 && (!item->bytes || (item->bytes - 1) % pitch + 1 >= item->buffer->rows.bytes);
}

static ferry_status check_item(const struct ferry_turn *item, const ferry_device *dev, bool has_ticket,
                               ferry_error *err) {
    const ferry_buffer *buf = item->buffer;
    size_t bytes = buf->request.bytes;
    if (buf->dev != dev)
        return fy_fail(err, FERRY_INVALID, "it belongs to another device than the batch's first buffer");
    if (buf->is_in_batch)
        return fy_fail(err, FERRY_INVALID, "it is in the batch twice");
    if (!buf->mechanism)
        return fy_fail(err, FERRY_INVALID, "it is detached; rebind it first");
    if (item->side < FERRY_HOST || item->side > FERRY_EXTERNAL)
        return fy_fail(err, FERRY_INVALID, "the side %u is no ferry_side", item->side);
    if (item->access > FERRY_OVERWRITE)
        return fy_fail(err, FERRY_INVALID, "the access %u is no ferry_access", item->access);
    if (item->side == FERRY_HOST && !item->pointer)
        return fy_fail(err, FERRY_INVALID, "the place for the host pointer is NULL");
    if ((item->mem && item->side != FERRY_DEVICE) || (item->pointer && item->side != FERRY_HOST))
        return fy_fail(err, FERRY_INVALID, "the host gets only a pointer, and the device only a cl_mem");
    size_t last_gap = buf->rows.pitch - buf->rows.bytes; /* a range may count it */
    if (item->offset >= bytes || item->bytes > bytes + last_gap - item->offset)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "offset %zu + %zu bytes passes the end of its %zu bytes", item->offset,
                       item->bytes, bytes);
    if (buf->rows.pitch && !is_whole_rows(item))
        return fy_fail(err, FERRY_INVALID, "offset %zu + %zu bytes is not whole rows of its image, whose pitch is %zu",
                       item->offset, item->bytes, buf->rows.pitch);
    return buf->request.is_dma_buf || item->side == FERRY_EXTERNAL ? fy_dma_buf_check(item, has_ticket, err) : FERRY_OK;
}

struct checked_items {
    ferry_device *dev;
    size_t count;
    bool reaches_host; /* the CPU is going to touch the data of one */
};

static ferry_status check_items(const struct ferry_handover_params *params, struct checked_items *checked,
                                ferry_error *err) {
    for (; checked->count < params->count; checked->count++) {
        struct ferry_turn item;
        FY_TRY(read_item(params, checked->count, &item, err));
        clear_outputs(&item);
        FY_TRY(fy_refuse_if_forked(err));
        if (!item.buffer)
            return fy_fail(err, FERRY_INVALID, CALL ": the buffer is NULL");
        if (!checked->dev)
            checked->dev = item.buffer->dev;
        FY_TRY(fy_buffer_result(item.buffer, CALL, check_item(&item, checked->dev, params->ticket != NULL, err), err));
        if (!params->ticket || ferry_ticket_done(item.buffer->pending))
            fy_buffer_wait(item.buffer);
        item.buffer->is_in_batch = true;
        /* The CPU reads a dma-buf that is copied. */
        checked->reaches_host |=
            item.side != FERRY_DEVICE || (item.buffer->request.is_dma_buf && item.buffer->choice.strategy != FY_IMPORT);
    }
    return FERRY_OK;
}

static ferry_status apply_wait_list(const struct ferry_handover_params *params, const struct checked_items *checked,
                                    ferry_error *err) {
    const ferry_device *dev = checked->dev;
    FY_TRY(fy_wait_list_check(dev, params->wait_list, params->wait_count, err));
    if (!params->wait_count)
        return FERRY_OK;
    if (checked->reaches_host && !params->ticket)
        return fy_events_wait(dev, params->wait_count, params->wait_list, "complete the wait list", err);
    return fy_cl(dev->cl->clEnqueueBarrierWithWaitList(dev->queue, params->wait_count, params->wait_list, NULL),
                 "enqueue the wait list", err);
}

/* A hand-over with a ticket must not wait for the buffer's previous one, which may be behind an event that the caller
 * has yet to set. */
static void follow_pending(ferry_buffer *buf, ferry_ticket *ticket) {
    ferry_error refusal;
    if (!buf->pending)
        return;
    buf->is_chained = fy_ticket_follow(ticket, buf->pending, &refusal) == FERRY_OK;
    if (buf->is_chained) {
        buf->pending = NULL;
        return;
    }
    fy_fallback(buf->dev, "a hand-over waits for its buffer's previous ticket: %s", refusal.text);
    fy_buffer_wait(buf);
}

static ferry_status begin_item(const struct ferry_turn *item, struct fy_batch *batch, ferry_error *err) {
    ferry_buffer *buf = item->buffer;
    if (item->side == FERRY_EXTERNAL) {
        batch->needs_wait = true;
        return fy_dma_buf_begin_external(buf, (ferry_access)item->access, err);
    }
    struct fy_turn turn = {
        .direction = item->side == FERRY_HOST ? FY_TO_HOST : FY_TO_DEVICE,
        .access = (ferry_access)item->access,
        .range = range_of(item),
    };
    buf->is_exposed |= item->side == FERRY_DEVICE;
    if (item->mem)
        *item->mem = buf->mem;
    return buf->mechanism->hand_over(buf, &turn, batch, item->pointer, err);
}

static ferry_status end_items(const struct ferry_handover_params *params, ferry_ticket *ticket, ferry_error *err) {
    for (size_t i = 0; i < params->count; i++) {
        struct ferry_turn item = item_at(params, i);
        item.buffer->may_be_in_use &= item.side == FERRY_DEVICE;
        if (item.side == FERRY_EXTERNAL)
            FY_TRY(fy_buffer_result(item.buffer, CALL, fy_dma_buf_finish_external(item.buffer, ticket, err), err));
    }
    return FERRY_OK;
}

static ferry_status run(const struct ferry_handover_params *params, ferry_device *dev, enum fy_lane lane,
                        ferry_error *err) {
    struct fy_batch batch = {.has_wait_list = params->wait_count != 0};
    if (params->ticket)
        FY_TRY(fy_ticket_create(dev, lane, params->wait_list, params->wait_count, true, &batch.ticket, err));

    ferry_status status = FERRY_OK;
    size_t begun = 0;
    while (status == FERRY_OK && begun < params->count) {
        struct ferry_turn item = item_at(params, begun++);
        batch.is_last_item = begun == params->count;
        follow_pending(item.buffer, batch.ticket);
        status = fy_buffer_result(item.buffer, CALL, begin_item(&item, &batch, err), err);
        item.buffer->is_chained = false;
    }
    if (status == FERRY_OK)
        status = fy_queue_order(dev, dev->queue, err);
    if (status == FERRY_OK && batch.ticket)
        status = fy_ticket_cover_queue(batch.ticket, err);
    else if (status == FERRY_OK && batch.needs_wait)
        status = fy_queue_finish(dev, err);
    if (status == FERRY_OK)
        status = end_items(params, batch.ticket, err);

    if (status != FERRY_OK) {
        ferry_ticket_wait(&batch.ticket, NULL);
        fy_queue_finish(dev, NULL);
        for (size_t i = 0; i < begun; i++) {
            struct ferry_turn item = item_at(params, i);
            item.buffer->mechanism->undo(item.buffer);
            clear_outputs(&item);
        }
    } else if (params->ticket) {
        for (size_t i = 0; i < params->count; i++)
            item_at(params, i).buffer->pending = fy_ticket_share(batch.ticket);
        *params->ticket = batch.ticket;
    }
    return status;
}

ferry_status fy_hand_over(const struct ferry_handover_params *params, enum fy_lane lane, ferry_error *err) {
    struct checked_items checked = {0};
    ferry_status status = check_items(params, &checked, err);
    for (size_t i = 0; i < checked.count; i++)
        item_at(params, i).buffer->is_in_batch = false;
    FY_TRY(status);
    FY_TRY(apply_wait_list(params, &checked, err));
    return run(params, checked.dev, lane, err);
}

ferry_status ferry_handover(const struct ferry_handover_params *params, ferry_error *err) {
    struct ferry_handover_params given;
    FY_TRY(fy_params_read(FY_LAYOUT(ferry_handover_params, ticket), params, &given, err));
    if (given.ticket)
        *given.ticket = NULL;
    if (!given.items || !given.count)
        return fy_fail(err, FERRY_INVALID, CALL ": the batch is empty");
    FY_TRY(fy_flags_check(given.flags, 0, 0, err));
    return fy_hand_over(&given, FY_LANE_ORDERED, err);
}

ferry_status ferry_buffer_host(ferry_buffer *buf, ferry_access access, void **pointer, ferry_error *err) {
    const struct ferry_turn items[] = {{.buffer = buf, .side = FERRY_HOST, .access = access, .pointer = pointer}};
    return fy_hand_over(ferry_handover_params(FERRY_ITEMS(items)), FY_LANE_ORDERED, err);
}

ferry_status ferry_buffer_device(ferry_buffer *buf, ferry_access access, cl_mem *mem, ferry_error *err) {
    const struct ferry_turn items[] = {{.buffer = buf, .side = FERRY_DEVICE, .access = access, .mem = mem}};
    return fy_hand_over(ferry_handover_params(FERRY_ITEMS(items)), FY_LANE_ORDERED, err);
}

ferry_status ferry_buffer_external(ferry_buffer *buf, ferry_access access, ferry_error *err) {
    const struct ferry_turn items[] = {{.buffer = buf, .side = FERRY_EXTERNAL, .access = access}};
    return fy_hand_over(ferry_handover_params(FERRY_ITEMS(items)), FY_LANE_ORDERED, err);
}
