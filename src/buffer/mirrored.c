/* The mechanism with two copies of the data, and the ranges in which each is stale. */
#include "base/tuning.h"
#include "buffer/buffer.h"
#include "transfer/engine.h"
#include "transfer/ticket.h"

#include <string.h>

/* ---- The host side ---- */

/* A USE_HOST_PTR buffer page-locks its memory, which then moves to and from other buffers at full speed. Most drivers
 * know such memory only while the buffer is mapped. */
static ferry_status pin_in_place(ferry_buffer *buf, ferry_error *err) {
    ferry_device *dev = buf->dev;
    cl_command_queue queue;
    FY_TRY(fy_private_queue(dev, FY_QUEUE_SERVICE, &queue, err));
    FY_TRY(fy_lend(dev, buf->choice.lend_mode, buf->request.adopt, buf->request.bytes, &buf->lent, err));
    cl_int code = CL_SUCCESS;
    if (!dev->caps.workarounds.pins_at_creation)
        dev->cl->clEnqueueMapBuffer(queue, buf->lent->mem, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, buf->request.bytes,
                                    0, NULL, NULL, &code);
    if (code == CL_SUCCESS)
        fy_registry_set_pinned(buf->adoption, true, dev->context);
    else
        fy_buffer_end_lending(buf);
    return fy_cl(code, "pin the adopted memory", err);
}

static void unpin(ferry_buffer *buf) {
    ferry_device *dev = buf->dev;
    cl_command_queue queue = fy_service_queue(dev);
    fy_registry_set_pinned(buf->adoption, false, NULL);
    if (!dev->caps.workarounds.pins_at_creation) {
        dev->cl->clEnqueueUnmapMemObject(queue, buf->lent->mem, buf->request.adopt, 0, NULL, NULL);
        dev->cl->clFinish(queue);
    }
    fy_buffer_end_lending(buf);
}

static void pin_if_it_pays(ferry_buffer *buf) {
    uint64_t copied = buf->copied_bytes - buf->mirror.copied_before_binding;
    if (!buf->choice.pins_when_it_pays || copied / FY_TRANSFERS_BEFORE_PINNING < buf->request.bytes)
        return;
    ferry_error refusal;
    buf->choice.pins_when_it_pays = false;
    buf->choice.strategy = FY_PINNED;
    buf->choice.reason = "the adopted pages moved often enough to pay for pinning them in place";
    buf->reason[0] = '\0';
    if (pin_in_place(buf, &refusal) != FERRY_OK)
        fy_buffer_fall_back(buf, &refusal);
}

/* Called at the first hand-over to the host, which many buffers never have. */
static ferry_status allocate_host_side(ferry_buffer *buf, ferry_error *err) {
    void *memory = NULL;
    ferry_error refusal;
    if (buf->choice.strategy == FY_PINNED &&
        fy_heap_alloc(buf->dev, FY_BLOCK_PINNED, buf->request.bytes, &memory, &refusal) != FERRY_OK)
        fy_buffer_fall_back(buf, &refusal);
    if (!memory)
        FY_TRY(fy_heap_alloc(buf->dev, FY_BLOCK_PAGES, buf->request.bytes, &memory, err));
    /* Registered like adopted memory, so that the caller can neither free it nor give it to another buffer. */
    ferry_status status = fy_adoption_begin(&buf->adoption, memory, buf->request.bytes, err);
    if (status == FERRY_OK)
        buf->mirror.host = memory;
    else
        ferry_free(memory, NULL);
    return status;
}

/* ---- Uploads that the host has not waited for ---- */

static void forget_upload(ferry_buffer *buf) {
    if (buf->mirror.upload_event)
        buf->dev->cl->clReleaseEvent(buf->mirror.upload_event);
    buf->mirror.upload_event = NULL;
    buf->mirror.upload_mark = 0;
}

static bool is_uploading(const ferry_buffer *buf) {
    return !fy_queue_has_passed(buf->dev, buf->mirror.upload_mark);
}

bool fy_buffer_is_stalled(ferry_buffer *buf) {
    if (!ferry_ticket_done(buf->pending))
        return fy_queue_is_stalled(buf->dev, NULL);
    return is_uploading(buf) && fy_queue_is_stalled(buf->dev, buf->mirror.upload_event);
}

static ferry_status wait_for_upload(ferry_buffer *buf, ferry_error *err) {
    ferry_device *dev = buf->dev;
    ferry_status status = FERRY_OK;
    if (is_uploading(buf) && buf->mirror.upload_event)
        status = fy_events_wait(dev, 1, &buf->mirror.upload_event, "complete an earlier upload", err);
    else if (is_uploading(buf))
        status = fy_queue_finish(dev, err);
    if (status == FERRY_OK)
        forget_upload(buf);
    return status;
}

static ferry_status start_upload(ferry_buffer *buf, const struct fy_span *span, enum fy_route route, ferry_error *err) {
    ferry_device *dev = buf->dev;
    cl_event event = NULL;
    bool is_tracked = span->bytes >= FY_TRACKED_UPLOAD_BYTES;
    FY_TRY(fy_move_with(dev, span, route, (struct fy_command){.queue = dev->queue, .event = is_tracked ? &event : NULL},
                        err));
    forget_upload(buf);
    buf->mirror.upload_event = event;
    buf->mirror.upload_mark = fy_queue_mark(dev);
    /* A flush that drains pays only if the host refills the memory while kernels run: it ends the event before them. */
    bool is_refilled = buf->request.use == FERRY_USE_STREAM_IN || buf->request.use == FERRY_USE_STREAM_BOTH;
    bool flushes = is_tracked && (is_refilled || !dev->caps.workarounds.flush_drains_queue);
    return flushes ? fy_cl(dev->cl->clFlush(dev->queue), "flush the queue", err) : FERRY_OK;
}

/* ---- Flows that move the bytes themselves ---- */

char *fy_buffer_streaming_side(const ferry_buffer *buf, bool is_loaded, bool is_stored) {
    enum ferry_use use = buf->request.use;
    bool streams_in = use == FERRY_USE_STREAM_IN || use == FERRY_USE_STREAM_BOTH;
    bool streams_out = use == FERRY_USE_STREAM_OUT || use == FERRY_USE_STREAM_BOTH;
    if (buf->mechanism != &fy_mirrored || (is_stored && !streams_out))
        return NULL;
    const struct fy_ranges *stale = buf->mirror.stale;
    bool is_host_newer = stale[FY_TO_DEVICE].count && !stale[FY_TO_HOST].count;
    return !is_loaded || (streams_in && is_host_newer) ? buf->mirror.host : NULL;
}

void fy_buffer_count_streamed(ferry_buffer *buf, uint64_t bytes) {
    buf->copied_bytes += bytes;
    if (!is_uploading(buf))
        pin_if_it_pays(buf);
}

ferry_status fy_buffer_fit_image(ferry_buffer *buf, size_t height, ferry_error *err) {
    struct fy_image image = buf->block.image;
    if (image.height == height)
        return FERRY_OK;
    /* Not from the pool, whose blocks may be in use on the device's queue. */
    struct fy_block block;
    image.height = height;
    FY_TRY(fy_block_create_like(buf->dev, fy_block_for_image(image), &block, err));
    fy_block_destroy(buf->dev, &buf->block);
    buf->block = block;
    buf->mem = block.mem;
    return FERRY_OK;
}

/* ---- Hand-over ---- */

static struct fy_span span_of(const ferry_buffer *buf, enum fy_direction direction, struct fy_range range) {
    struct fy_span span =
        fy_linear_span(direction, buf->mem, range.start, range.end - range.start, buf->mirror.host + range.start);
    if (buf->rows.pitch) {
        span.origin[0] = 0;
        span.origin[1] = range.start / buf->rows.pitch;
        span.region[0] = buf->rows.bytes;
        span.region[1] = fy_divide_up(span.bytes, buf->rows.pitch);
        span.pitches = span.host_pitches = (struct fy_pitches){buf->rows.pitch, span.region[1] * buf->rows.pitch};
        span.bytes = span.region[0] * span.region[1];
    }
    span.is_direct_only = buf->choice.strategy == FY_PINNED;
    span.is_mappable = span.bytes == buf->request.bytes;
    if (fy_is_image(&buf->request.image))
        fy_span_set_image(&span, buf->request.image.pixel_bytes);
    return span;
}

static ferry_status move_span(ferry_buffer *buf, const struct fy_span *span, bool is_last_range, struct fy_batch *batch,
                              ferry_error *err) {
    ferry_device *dev = buf->dev;
    if (batch->ticket)
        return fy_ticket_add(batch->ticket, span, err);

    enum fy_route route = fy_choose_route(dev, span);
    bool waits = fy_is_better_blocking(dev, span, route);
    /* A hand-over to the device must not hang: the queue may wait for a user event that the caller sets later. */
    if (waits && span->direction == FY_TO_DEVICE && fy_queue_is_stalled(dev, NULL)) {
        fy_fallback(dev, "the driver uploads a buffer alone, since earlier commands hold up the queue");
        route = FY_ROUTE_DIRECT;
        waits = false;
    }
    if (waits || (batch->has_wait_list && fy_would_be_read_early(dev, span, route)))
        return fy_move(dev, span, route, err);
    if (span->direction == FY_TO_DEVICE)
        return start_upload(buf, span, route, err);
    bool blocks = is_last_range && batch->is_last_item;
    batch->needs_wait = !blocks;
    return fy_move_with(dev, span, route, (struct fy_command){.queue = dev->queue, .blocks = blocks}, err);
}

/* Works out what must move for the turn, and updates the stale ranges as if it had. */
static void plan_moves(ferry_buffer *buf, const struct fy_turn *turn, struct fy_ranges *moves) {
    struct fy_ranges *incoming = &buf->mirror.stale[turn->direction];
    struct fy_ranges *outgoing = &buf->mirror.stale[!turn->direction];
    bool writes = turn->access != FERRY_READ;

    if (turn->access == FERRY_OVERWRITE && turn->range.end - turn->range.start == buf->request.bytes)
        incoming->count = 0;
    if (fy_ranges_are_full(incoming) || (writes && fy_ranges_are_full(outgoing))) {
        /* A set is out of entries. Bring all of this side up to date: then it does no harm to mark more of the other
         * side stale, and two of its ranges can be joined. */
        *moves = *incoming;
        incoming->count = 0;
        if (turn->access == FERRY_OVERWRITE && !fy_ranges_are_full(moves))
            fy_ranges_remove(moves, turn->range);
        if (fy_ranges_are_full(outgoing))
            fy_ranges_bridge_narrowest_gap(outgoing);
    } else {
        fy_ranges_within(incoming, turn->range, moves);
        fy_ranges_remove(incoming, turn->range);
        if (turn->access == FERRY_OVERWRITE)
            moves->count = 0;
    }
    if (writes)
        fy_ranges_add(outgoing, turn->range);
}

void fy_mirror_checkpoint(ferry_buffer *buf) {
    if (!buf->is_chained)
        memcpy(buf->mirror.stale_before, buf->mirror.stale, sizeof buf->mirror.stale);
}

static ferry_status hand_over(ferry_buffer *buf, const struct fy_turn *turn, struct fy_batch *batch, void **pointer,
                              ferry_error *err) {
    struct fy_mirror *mirror = &buf->mirror;
    fy_mirror_checkpoint(buf);
    if (!mirror->host && turn->direction == FY_TO_HOST)
        FY_TRY(allocate_host_side(buf, err));

    struct fy_ranges moves;
    plan_moves(buf, turn, &moves);
    /* Lending the memory may make the driver copy it, so no transfer may be using it. */
    if (moves.count && !is_uploading(buf) && !buf->is_chained)
        pin_if_it_pays(buf);
    for (size_t i = 0; i < moves.count; i++) {
        struct fy_span span = span_of(buf, turn->direction, moves.items[i]);
        FY_TRY(move_span(buf, &span, i + 1 == moves.count, batch, err));
        buf->copied_bytes += span.bytes;
    }
    if (turn->direction == FY_TO_DEVICE)
        return FERRY_OK;

    *pointer = mirror->host + turn->range.start;
    if (turn->access == FERRY_READ || !is_uploading(buf))
        return FERRY_OK;
    if (mirror->upload_event && !batch->ticket)
        return wait_for_upload(buf, err);
    batch->needs_wait = true;
    return FERRY_OK;
}

static void undo(ferry_buffer *buf) {
    memcpy(buf->mirror.stale, buf->mirror.stale_before, sizeof buf->mirror.stale);
}

static ferry_status bind(ferry_buffer *buf, ferry_error *err) {
    if (!buf->block.mem)
        FY_TRY(fy_pool_take_like(buf->dev, fy_device_block_for(&buf->request), &buf->block, err));
    buf->mem = buf->block.mem;
    buf->mirror = (struct fy_mirror){.host = buf->request.adopt, .copied_before_binding = buf->copied_bytes};
    if (!buf->request.adopt)
        return FERRY_OK;

    fy_ranges_add(&buf->mirror.stale[FY_TO_DEVICE], fy_whole(buf));
    ferry_error refusal;
    if (buf->choice.strategy == FY_PINNED &&
        fy_registry_pinner(buf->dev->context, buf->request.adopt, buf->request.bytes) != FY_HOST_HEAP &&
        pin_in_place(buf, &refusal) != FERRY_OK)
        fy_buffer_fall_back(buf, &refusal);
    return FERRY_OK;
}

static void unbind(ferry_buffer *buf) {
    wait_for_upload(buf, NULL);
    forget_upload(buf);
    if (buf->lent)
        unpin(buf);
    fy_registry_remove(&buf->adoption);
    if (!buf->request.adopt)
        ferry_free(buf->mirror.host, NULL);
    buf->mirror.host = NULL;
}

const struct fy_mechanism fy_mirrored = {bind, hand_over, undo, unbind};
