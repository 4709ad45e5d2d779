#include "transfer/engine.h"

#include "base/exit.h"
#include "memory/heap.h"
#include "memory/pool.h"

#include <stdlib.h>

ferry_status fy_engine_create(ferry_device *dev, ferry_error *err) {
    struct fy_engine *engine = calloc(1, sizeof *engine);
    struct fy_copy_workers *workers = engine ? fy_copy_workers_create(dev) : NULL;
    if (!workers) {
        free(engine);
        return fy_no_host_memory(sizeof *engine, err);
    }
    engine->dev = dev;
    engine->workers = workers;
    fy_lanes_init(&engine->lanes, dev);
    for (int direction = 0; direction < FY_DIRECTIONS; direction++)
        fy_ring_init(&engine->rings[direction], dev, workers, (enum fy_direction)direction);
    dev->engine = engine;
    return FERRY_OK;
}

void fy_engine_destroy(struct fy_engine *engine) {
    if (!engine)
        return;
    fy_lanes_destroy(&engine->lanes);
    if (engine->pins.context)
        fy_pin_cache_release(engine->pins.context);
    for (int direction = 0; direction < FY_DIRECTIONS; direction++)
        fy_ring_destroy(&engine->rings[direction]);
    fy_copy_workers_destroy(engine->workers);
    free(engine);
}

uint64_t fy_moved_bytes(const ferry_device *dev, enum fy_route route) {
    return atomic_load_explicit(&dev->engine->moved_bytes[route], memory_order_relaxed);
}

size_t fy_ring_bytes(const ferry_device *dev) {
    return fy_ring_size(&dev->engine->rings[FY_TO_DEVICE]) + fy_ring_size(&dev->engine->rings[FY_TO_HOST]);
}

/* ---- The driver's own command ---- */

static ferry_status enqueue(ferry_device *dev, const struct fy_span *span, struct fy_command command,
                            ferry_error *err) {
    uint64_t latest = fy_queue_latest(dev);
    if (!command.needs_no_barrier)
        FY_TRY(fy_queue_order(dev, command.queue, err));
    FY_TRY(fy_span_enqueue(dev->cl, span, command, err));
    if (!command.blocks || command.queue != dev->queue)
        return FERRY_OK;
    /* An OpenCL 1.2 driver may return from a blocking write as soon as it has copied the source. */
    if (span->direction == FY_TO_DEVICE)
        return fy_queue_order(dev, command.queue, err);
    fy_queue_passed(dev, latest);
    return FERRY_OK;
}

static ferry_status start_direct(struct fy_transfer *transfer, struct fy_command command, ferry_error *err) {
    transfer->route = FY_ROUTE_DIRECT;
    return enqueue(transfer->dev, &transfer->span, command, err);
}

static bool is_pinned(ferry_device *dev, const struct fy_span *span) {
    return span->is_direct_only ||
           fy_registry_pinner(dev->context, span->host, fy_span_host_extent(span)) < FY_HOST_CACHED;
}

static bool may_align(const ferry_device *dev, struct fy_command command) {
    return command.blocks && command.queue == dev->queue && !command.event && !dev->profile.zero_copy;
}

static ferry_status start_pinned(struct fy_transfer *transfer, struct fy_command command, ferry_error *err) {
    const struct fy_span *span = &transfer->span;
    if (!transfer->held && !span->is_direct_only)
        transfer->held = fy_registry_hold(transfer->dev->context, span->host, fy_span_host_extent(span));
    struct fy_span parts[2];
    if (!may_align(transfer->dev, command) || !fy_span_align_download(span, FY_SMALLEST_ALIGNED_READ_BYTES, parts))
        return enqueue(transfer->dev, span, command, err);
    FY_TRY(enqueue(transfer->dev, &parts[1], command, err));
    return enqueue(transfer->dev, &parts[0], command, err);
}

/* ---- Copy workers ---- */

/* One thread gains nothing over the driver's own copy. */
static bool has_workers(ferry_device *dev) {
    fy_device_recount_cpus(dev);
    return fy_copy_threads(dev) >= 2 && fy_copy_workers_have_cores(dev->engine->workers);
}

static bool can_map(ferry_device *dev, const struct fy_span *span) {
    return span->is_mappable && !span->is_one_command &&
           span->bytes >= dev->profile.map_copy_min_bytes[span->direction] && has_workers(dev);
}

static ferry_status start_mapped(struct fy_transfer *transfer, struct fy_command command, ferry_error *err) {
    ferry_device *dev = transfer->dev;
    const struct fy_span *span = &transfer->span;
    cl_map_flags flags = span->direction == FY_TO_DEVICE ? CL_MAP_WRITE_INVALIDATE_REGION : CL_MAP_READ;
    FY_TRY(fy_queue_order(dev, dev->queue, err));
    cl_int code;
    void *mapped =
        dev->cl->clEnqueueMapBuffer(dev->queue, span->mem, CL_TRUE, flags, 0, span->bytes, 0, NULL, NULL, &code);
    ferry_error refusal;
    if (fy_cl(code, "map the buffer", &refusal) != FERRY_OK) {
        fy_fallback(dev, "the driver copies alone: %s", refusal.text);
        command.blocks = true;
        return start_direct(transfer, command, err);
    }
    fy_copy_workers_copy(dev->engine->workers, span, mapped);
    FY_TRY(
        fy_cl(dev->cl->clEnqueueUnmapMemObject(dev->queue, span->mem, mapped, 0, NULL, NULL), "unmap the buffer", err));
    return fy_queue_finish(dev, err);
}

/* The driver reads and writes such a buffer with one copy by the CPU, to which staging would add a second. */
static bool is_host_resident(const ferry_device *dev, const struct fy_span *span) {
    return (span->buffer_flags & CL_MEM_ALLOC_HOST_PTR && dev->profile.shares_alloc) ||
           (span->buffer_flags & CL_MEM_USE_HOST_PTR && fy_shares_lent_pages(&dev->profile)) ||
           (span->buffer_flags & FY_MEM_FORCE_HOST_MEMORY_INTEL && dev->caps.forces_host_memory);
}

static bool can_stage(ferry_device *dev, const struct fy_span *span) {
    return !span->is_one_command && span->bytes >= dev->profile.stage_min_bytes[span->direction] &&
           fy_span_can_be_cut(dev, span) && !is_host_resident(dev, span) && has_workers(dev);
}

static ferry_status start_staged(struct fy_transfer *transfer, struct fy_command command, ferry_error *err) {
    ferry_device *dev = transfer->dev;
    /* Earlier kernels may run for long or wait for the program, so no ring is held and no worker spins meanwhile. */
    if (command.queue)
        FY_TRY(fy_queue_finish(dev, err));
    bool is_staged;
    FY_TRY(fy_ring_move(&dev->engine->rings[transfer->span.direction], &transfer->span, &is_staged, err));
    transfer->route = is_staged ? FY_ROUTE_STAGED : FY_ROUTE_DIRECT;
    return FERRY_OK;
}

/* ---- The pin cache ---- */

enum fy_pin_outcome fy_note_use(ferry_device *dev, const void *memory, size_t bytes, unsigned flags) {
    struct fy_engine *engine = dev->engine;
    if (!engine->pins.limit_bytes || bytes < FY_SMALLEST_CACHED_PIN_BYTES)
        return FY_PIN_OFF;
    enum fy_host_kind pinner = fy_registry_pinner(dev->context, memory, bytes);
    if (pinner < FY_HOST_CACHED)
        return FY_PIN_OFF;
    if (pinner != FY_HOST_CACHED && bytes >= FY_PIN_AT_ONCE_BYTES &&
        (!has_workers(dev) || fy_copy_threads(dev) < FY_THREADS_THAT_BEAT_A_PIN))
        flags |= FY_PIN_NO_RING;
    enum fy_pin_outcome outcome = fy_pin_cache_use(&engine->pins, memory, bytes, flags);
    if (outcome == FY_PIN_MADE)
        fy_exit_watch(NULL);
    else if (outcome != FY_PIN_HIT)
        atomic_store_explicit(&engine->pin_miss, outcome, memory_order_relaxed);
    return outcome;
}

void fy_describe_pin_miss(const ferry_device *dev, char *text, size_t capacity) {
    enum fy_pin_outcome miss = atomic_load_explicit(&dev->engine->pin_miss, memory_order_relaxed);
    const char *cause = miss == FY_PIN_UNWATCHED || miss == FY_PIN_ONCE ? fy_monitor_failure() : NULL;
    snprintf(text, capacity, "%s%s%s", miss == FY_PIN_HIT ? "" : fy_outcome_sentence(miss), cause ? ": " : "",
             cause ? cause : "");
}

static bool is_cached(ferry_device *dev, const struct fy_span *span) {
    size_t extent = fy_span_host_extent(span);
    if (span->is_counted || span->bytes < FY_SMALLEST_CACHED_PIN_BYTES)
        return fy_pin_cache_bytes() && fy_is_pinned(dev->context, span->host, extent);
    unsigned flags = (fy_span_skips_pages(span) ? FY_PIN_HAS_GAPS : 0) |
                     (span->is_one_command && span->bytes >= FY_PIN_AT_ONCE_BYTES ? FY_PIN_NO_RING : 0);
    return fy_outcome_is_pinned(fy_note_use(dev, span->host, extent, flags));
}

/* ---- A bounce buffer ---- */

static bool can_bounce(ferry_device *dev, const struct fy_span *span) {
    if (!span->may_bounce || span->bytes < FY_SMALLEST_BOUNCE_BYTES || span->bytes > FY_LARGEST_BOUNCE_BYTES ||
        dev->profile.stage_min_bytes[span->direction] == FY_NEVER || dev->pool->limit_bytes < FY_BOUNCE_POOL_BYTES)
        return false;
    atomic_int *to_skip = &dev->engine->bounces_to_skip;
    return atomic_load_explicit(to_skip, memory_order_relaxed) <= 0 ||
           atomic_fetch_sub_explicit(to_skip, 1, memory_order_relaxed) <= 0;
}

static ferry_status start_bounced(struct fy_transfer *transfer, struct fy_command command, ferry_error *err) {
    ferry_device *dev = transfer->dev;
    const struct fy_span *span = &transfer->span;
    ferry_error refusal;
    if (!transfer->bounce && fy_heap_alloc(dev, FY_BLOCK_PINNED, span->bytes, &transfer->bounce, &refusal)) {
        atomic_store_explicit(&dev->engine->bounces_to_skip, FY_BOUNCES_BETWEEN_TRIES, memory_order_relaxed);
        fy_fallback(dev, "small arrays move from memory that is not pinned: %s", refusal.text);
        return start_direct(transfer, command, err);
    }
    if (span->direction == FY_TO_DEVICE) {
        fy_span_copy(span, fy_best_copier(), 0, span->bytes, transfer->bounce);
        fy_copy_fence();
    }
    struct fy_span packed = fy_span_part(span, 0, span->bytes, transfer->bounce);
    return enqueue(dev, &packed, command, err);
}

static void finish_bounced(const struct fy_transfer *transfer) {
    /* The caller is about to read the results, so they stay in its cache. */
    if (transfer->span.direction == FY_TO_HOST)
        fy_span_copy(&transfer->span, fy_plain_copier(), 0, transfer->span.bytes, transfer->bounce);
}

/* ---- The table ---- */

static const struct {
    const char *name;
    bool (*can_serve)(ferry_device *dev, const struct fy_span *span); /* NULL: always */
    ferry_status (*start)(struct fy_transfer *transfer, struct fy_command command, ferry_error *err);
    void (*finish)(const struct fy_transfer *transfer); /* NULL: the bytes are in place when the commands end */
} routes[FY_ROUTES] = {
    [FY_ROUTE_PINNED] = {"pinned", is_pinned, start_pinned, NULL},
    [FY_ROUTE_CACHED] = {"cached", is_cached, start_pinned, NULL},
    [FY_ROUTE_MAPPED] = {"mapped", can_map, start_mapped, NULL},
    [FY_ROUTE_STAGED] = {"staged", can_stage, start_staged, NULL},
    [FY_ROUTE_BOUNCED] = {"bounced", can_bounce, start_bounced, finish_bounced},
    [FY_ROUTE_DIRECT] = {"direct", NULL, start_direct, NULL},
};

enum fy_route fy_choose_route(ferry_device *dev, const struct fy_span *span) {
    enum fy_route route = 0;
    while (routes[route].can_serve && !routes[route].can_serve(dev, span))
        route++;
    return route;
}

const char *fy_route_name(enum fy_route route) {
    return routes[route].name;
}

bool fy_route_is_ready(ferry_device *dev, const struct fy_span *span, enum fy_route route) {
    return !fy_route_uses_workers(route) ||
           (fy_copy_workers_start(dev->engine->workers) &&
            (route != FY_ROUTE_STAGED || fy_ring_is_ready(&dev->engine->rings[span->direction], span->bytes)));
}

static bool is_pageable_upload(const struct fy_span *span, enum fy_route route) {
    return span->direction == FY_TO_DEVICE && route != FY_ROUTE_PINNED;
}

bool fy_is_better_blocking(const ferry_device *dev, const struct fy_span *span, enum fy_route route) {
    return fy_route_uses_workers(route) || (dev->caps.workarounds.is_faster_blocking && route == FY_ROUTE_DIRECT &&
                                            span->direction == FY_TO_DEVICE && span->bytes > FY_LARGEST_QUEUED_BYTES);
}

bool fy_would_be_read_early(const ferry_device *dev, const struct fy_span *span, enum fy_route route) {
    return is_pageable_upload(span, route) &&
           (route == FY_ROUTE_BOUNCED ||
            (span->bytes <= FY_LARGEST_QUEUED_BYTES && dev->caps.workarounds.reads_sources_early));
}

ferry_status fy_transfer_start(struct fy_transfer *transfer, struct fy_command command, ferry_error *err) {
    FY_TRY(routes[transfer->route].start(transfer, command, err));
    atomic_fetch_add_explicit(&transfer->dev->engine->moved_bytes[transfer->route], transfer->span.bytes,
                              memory_order_relaxed);
    return FERRY_OK;
}

void fy_transfer_finish(struct fy_transfer *transfer, bool has_arrived) {
    if (has_arrived && routes[transfer->route].finish)
        routes[transfer->route].finish(transfer);
    fy_registry_release(&transfer->held);
    ferry_free(transfer->bounce, NULL);
    transfer->bounce = NULL;
}

ferry_status fy_move_with(ferry_device *dev, const struct fy_span *span, enum fy_route route, struct fy_command command,
                          ferry_error *err) {
    struct fy_transfer transfer = {.dev = dev, .span = *span, .route = route};
    ferry_status status = fy_transfer_start(&transfer, command, err);
    fy_transfer_finish(&transfer, status == FERRY_OK);
    return status;
}

ferry_status fy_move(ferry_device *dev, const struct fy_span *span, enum fy_route route, ferry_error *err) {
    return fy_move_with(dev, span, route, (struct fy_command){.queue = dev->queue, .blocks = true}, err);
}
