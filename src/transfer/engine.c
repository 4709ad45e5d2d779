#include "transfer/engine.h"

#include "driver/workarounds.h"
#include "memory/adoption.h"

#include <stdlib.h>

/* Up to this size NVIDIA's non-blocking write copies pageable memory at once. Past it, it is some 30 us slower than the
 * blocking one. */
#define LARGEST_QUEUED_BYTES (64 * KiB)

static void destroy_engine(struct fy_engine *engine) {
    fy_lanes_destroy(&engine->lanes);
    for (int direction = 0; direction < FY_DIRECTIONS; direction++) {
        fy_block_destroy(engine->dev, &engine->rings[direction].block);
        fy_mutex_destroy(&engine->rings[direction].lock);
    }
    fy_copy_workers_destroy(engine->workers);
    free(engine);
}

static struct fy_engine *create_engine(ferry_device *dev) {
    struct fy_engine *engine = calloc(1, sizeof *engine);
    struct fy_copy_workers *workers = engine ? fy_copy_workers_create(dev) : NULL;
    if (!workers) {
        free(engine);
        return NULL;
    }
    engine->dev = dev;
    engine->workers = workers;
    fy_lanes_init(&engine->lanes, dev);
    for (int direction = 0; direction < FY_DIRECTIONS; direction++) {
        engine->rings[direction].direction = (enum fy_direction)direction;
        engine->rings[direction].sharing_copier = fy_sharing_copier((enum fy_direction)direction);
        fy_mutex_init(&engine->rings[direction].lock);
    }
    return engine;
}

ferry_status fy_engine_of(ferry_device *dev, struct fy_engine **engine, ferry_error *err) {
    fy_device_recount_cpus(dev);
    fy_mutex_lock(&dev->lock);
    if (!dev->engine) {
        dev->destroy_engine = destroy_engine;
        dev->engine = create_engine(dev);
    }
    *engine = dev->engine;
    fy_mutex_unlock(&dev->lock);
    return *engine ? FERRY_OK : fy_no_host_memory(sizeof **engine, err);
}

bool fy_is_pinned(ferry_device *dev, const struct fy_span *span) {
    size_t extent = fy_span_host_extent(span);
    return fy_heap_is_pinned(dev, span->host, extent) || fy_adoption_is_pinned(dev, span->host, extent);
}

static bool is_pageable_upload(ferry_device *dev, const struct fy_span *span) {
    return span->direction == FY_TO_DEVICE && !span->is_direct_only && !fy_is_pinned(dev, span);
}

bool fy_is_better_blocking(ferry_device *dev, const struct fy_span *span) {
    return span->bytes > LARGEST_QUEUED_BYTES && is_pageable_upload(dev, span);
}

bool fy_would_be_read_early(ferry_device *dev, const struct fy_span *span) {
    return span->bytes <= LARGEST_QUEUED_BYTES && fy_reads_sources_early(&dev->caps) && is_pageable_upload(dev, span);
}

enum fy_route fy_choose_route(ferry_device *dev, const struct fy_span *span) {
    bool may_map = span->is_mappable && span->bytes >= dev->profile.map_copy_min_bytes[span->direction];
    bool may_stage = span->bytes >= dev->profile.stage_min_bytes[span->direction];
    if (!(may_map || may_stage) || span->is_direct_only)
        return FY_ROUTE_DIRECT;
    fy_device_recount_cpus(dev);
    /* One thread gains nothing over the driver's own copy. */
    if (fy_copy_threads(dev) < 2)
        return FY_ROUTE_DIRECT;
    if (may_map)
        return FY_ROUTE_MAPPED;
    return fy_is_pinned(dev, span) || fy_ignores_origin(&dev->caps, span->type) ? FY_ROUTE_DIRECT : FY_ROUTE_STAGED;
}

ferry_status fy_move_direct(ferry_device *dev, const struct fy_span *span, struct fy_command command,
                            ferry_error *err) {
    uint64_t latest = fy_queue_latest(dev);
    FY_TRY(fy_span_enqueue(dev, span, command, err));
    /* An OpenCL 1.2 driver may return from a blocking write as soon as it has copied the source. */
    if (command.blocks && command.queue == dev->queue && span->direction == FY_TO_HOST)
        fy_queue_passed(dev, latest);
    atomic_fetch_add_explicit(&dev->moved_bytes[FY_ROUTE_DIRECT], span->bytes, memory_order_relaxed);
    return FERRY_OK;
}

static ferry_status move_blocking(ferry_device *dev, const struct fy_span *span, ferry_error *err) {
    return fy_move_direct(dev, span, (struct fy_command){.queue = dev->queue, .blocks = true}, err);
}

static ferry_status move_mapped(struct fy_engine *engine, const struct fy_span *span, ferry_error *err) {
    ferry_device *dev = engine->dev;
    cl_map_flags flags = span->direction == FY_TO_DEVICE ? CL_MAP_WRITE_INVALIDATE_REGION : CL_MAP_READ;
    cl_int code;
    void *mapped =
        dev->cl->clEnqueueMapBuffer(dev->queue, span->mem, CL_TRUE, flags, 0, span->bytes, 0, NULL, NULL, &code);
    ferry_error refusal;
    if (fy_cl(code, "map the buffer", &refusal) != FERRY_OK) {
        fy_fallback(dev, "the driver copies alone: %s", refusal.text);
        return move_blocking(dev, span, err);
    }
    fy_copy_workers_copy(engine->workers, span, mapped);
    FY_TRY(
        fy_cl(dev->cl->clEnqueueUnmapMemObject(dev->queue, span->mem, mapped, 0, NULL, NULL), "unmap the buffer", err));
    dev->moved_bytes[FY_ROUTE_MAPPED] += span->bytes;
    return fy_queue_finish(dev, err);
}

bool fy_engine_is_ready(ferry_device *dev, const struct fy_span *span, enum fy_route route) {
    struct fy_engine *engine;
    return fy_engine_of(dev, &engine, NULL) == FERRY_OK && fy_copy_workers_start(engine->workers) &&
           (route != FY_ROUTE_STAGED || fy_ring_is_ready(dev, &engine->rings[span->direction], span->bytes));
}

ferry_status fy_move(ferry_device *dev, const struct fy_span *span, enum fy_route route, ferry_error *err) {
    if (route == FY_ROUTE_DIRECT)
        return move_blocking(dev, span, err);
    struct fy_engine *engine;
    ferry_error refusal;
    if (fy_engine_of(dev, &engine, &refusal) != FERRY_OK) {
        fy_fallback(dev, "the driver copies alone: %s", refusal.text);
        return move_blocking(dev, span, err);
    }
    if (route == FY_ROUTE_MAPPED)
        return move_mapped(engine, span, err);
    /* Earlier kernels may run for long or wait for the program, so no ring is held and no worker spins meanwhile. */
    FY_TRY(fy_queue_finish(dev, err));
    return fy_ring_carry(dev, &engine->rings[span->direction], engine->workers, span, err);
}
