/* The mechanism with one copy of the data, which the host reaches through a map or directly. */
#include "buffer/buffer.h"

/* Some drivers copy behind each map and unmap. */
static void count_driver_copy(ferry_buffer *buf, struct fy_range range) {
    if (buf->choice.maps_copy)
        buf->copied_bytes += range.end - range.start;
}

static ferry_status bind(ferry_buffer *buf, ferry_error *err) {
    if (buf->request.adopt) {
        FY_TRY(fy_lend(buf->dev, buf->choice.lend_mode, buf->request.adopt, buf->request.bytes, &buf->lent, err));
        /* A block left by a rebind was kept until now, for a mirror in case the driver refused. */
        fy_pool_give(buf->dev, &buf->block);
        count_driver_copy(buf, fy_whole(buf));
    } else {
        FY_TRY(fy_pool_take(buf->dev, buf->choice.kind, buf->request.bytes, &buf->block, err));
    }
    buf->mem = buf->lent ? buf->lent->mem : buf->block.mem;
    return FERRY_OK;
}

static cl_command_queue queue_of(const ferry_buffer *buf) {
    return buf->idle_queue ? buf->idle_queue : buf->dev->queue;
}

static ferry_status unmap(ferry_buffer *buf, ferry_error *err) {
    const ferry_device *dev = buf->dev;
    if (!buf->mapping.pointer)
        return FERRY_OK;
    FY_TRY(fy_queue_order(dev, queue_of(buf), err));
    FY_TRY(fy_cl(dev->cl->clEnqueueUnmapMemObject(queue_of(buf), buf->mem, buf->mapping.pointer, 0, NULL, NULL),
                 "unmap the buffer", err));
    buf->has_used_idle_queue |= buf->idle_queue != NULL;
    if (buf->mapping.is_writable)
        count_driver_copy(buf, buf->mapping.range);
    buf->mapping = (struct fy_mapping){0};
    return FERRY_OK;
}

static ferry_status map(ferry_buffer *buf, const struct fy_turn *turn, struct fy_batch *batch, ferry_error *err) {
    static const cl_map_flags flags[] = {
        [FERRY_READ_WRITE] = CL_MAP_READ | CL_MAP_WRITE,
        [FERRY_READ] = CL_MAP_READ,
        [FERRY_OVERWRITE] = CL_MAP_WRITE_INVALIDATE_REGION,
    };
    ferry_device *dev = buf->dev;
    bool blocks = buf->idle_queue || (batch->is_last_item && !batch->ticket);
    /* A later item may still fail and undo this map. On a driver that copies, invalidating would then lose data. */
    bool may_invalidate = !buf->choice.maps_copy || (blocks && !dev->caps.workarounds.lacks_opencl_12);
    ferry_access access = turn->access == FERRY_OVERWRITE && !may_invalidate ? FERRY_READ_WRITE : turn->access;
    uint64_t latest = fy_queue_latest(dev);
    FY_TRY(fy_queue_order(dev, queue_of(buf), err));
    cl_int code;
    char *pointer = dev->cl->clEnqueueMapBuffer(queue_of(buf), buf->mem, blocks, flags[access], turn->range.start,
                                                turn->range.end - turn->range.start, 0, NULL, NULL, &code);
    FY_TRY(fy_cl(code, "map the buffer", err));
    if (!buf->idle_queue) {
        if (blocks)
            fy_queue_passed(dev, latest);
        batch->needs_wait = !blocks;
    }
    buf->mapping = (struct fy_mapping){pointer, turn->range, turn->access != FERRY_READ, true};
    if (access != FERRY_OVERWRITE)
        count_driver_copy(buf, turn->range);
    return FERRY_OK;
}

static void unbind(ferry_buffer *buf) {
    /* A block that is still mapped must not reach another buffer. */
    if (unmap(buf, NULL) != FERRY_OK)
        fy_block_destroy(buf->dev, &buf->block);
    /* A block's next owner orders its commands on the device's queue only. */
    if (buf->idle_queue ? buf->has_used_idle_queue : buf->lent != NULL)
        buf->dev->cl->clFinish(queue_of(buf));
    buf->has_used_idle_queue = false;
    if (buf->lent)
        fy_buffer_end_lending(buf);
    buf->mapping = (struct fy_mapping){0};
}

static bool mapping_covers(const struct fy_mapping *mapping, const struct fy_turn *turn) {
    return mapping->pointer && mapping->range.start <= turn->range.start && turn->range.end <= mapping->range.end &&
           (mapping->is_writable || turn->access == FERRY_READ);
}

static ferry_status hand_over(ferry_buffer *buf, const struct fy_turn *turn, struct fy_batch *batch, void **pointer,
                              ferry_error *err) {
    buf->mapping.is_new &= buf->is_chained;
    if (turn->direction == FY_TO_DEVICE) {
        buf->may_be_in_use = true;
        buf->idle_queue = NULL;
        return unmap(buf, err);
    }
    /* An import needs no map either: its driver keeps the caches right around each command. */
    if (buf->choice.strategy == FY_SVM || buf->choice.strategy == FY_IMPORT || buf->block.kind == FY_BLOCK_ALIASED) {
        batch->needs_wait |= !buf->idle_queue;
        *pointer = (char *)(buf->lent ? buf->request.adopt : buf->block.host) + turn->range.start;
        return FERRY_OK;
    }
    if (!mapping_covers(&buf->mapping, turn)) {
        FY_TRY(unmap(buf, err));
        FY_TRY(map(buf, turn, batch, err));
    }
    *pointer = buf->mapping.pointer + (turn->range.start - buf->mapping.range.start);
    return FERRY_OK;
}

/* A map that may have failed must not serve the next request, even if the driver will not unmap it. */
static void undo(ferry_buffer *buf) {
    buf->may_be_in_use = true;
    if (!buf->mapping.is_new)
        return;
    unmap(buf, NULL);
    buf->mapping = (struct fy_mapping){0};
}

const struct fy_mechanism fy_in_place = {bind, hand_over, undo, unbind};
