/* Arrays that are copied to the device whole before the first band, and back after the last. */
#include "flow/run.h"

/* Between these sizes a copy through pinned memory, on this thread, takes a quarter to a third off a round trip on
 * NVIDIA. Below, the gain would not repay the pinning; above, threads are faster. */
#define SMALLEST_BOUNCE_BYTES (32 * KiB)
#define LARGEST_BOUNCE_BYTES (1 * MiB)

/* A smaller pool would not keep a call's memory, and each call would pin anew. */
#define SMALLEST_POOL_BYTES (8 * MiB)

/* A refusal to pin empties the pool, so it must not come with every call. */
enum { MOVES_BETWEEN_TRIES = 256 };

static struct fy_span whole_span(const struct fy_run *run, size_t index, enum fy_direction direction) {
    struct fy_rows all = {0, run->plan->arrays[index].rows};
    struct fy_span span = fy_rows_span(run, index, direction, all, run->placements[index].mem, 0);
    span.is_mappable = true;
    return span;
}

static bool bounces(struct fy_run *run, struct fy_placement *placement, const struct fy_span *span) {
    ferry_device *dev = run->dev;
    bool pinning_pays =
        dev->profile.stage_min_bytes[span->direction] != FY_NEVER && dev->pool.limit_bytes >= SMALLEST_POOL_BYTES;
    if (!pinning_pays || span->bytes < SMALLEST_BOUNCE_BYTES || span->bytes > LARGEST_BOUNCE_BYTES ||
        fy_is_pinned(dev, span))
        return false;
    if (placement->bounce)
        return true;
    if (dev->bounce_rest > 0 && atomic_fetch_sub(&dev->bounce_rest, 1) > 0)
        return false;
    ferry_error refusal;
    if (fy_heap_alloc(dev, FY_BLOCK_PINNED, span->bytes, &placement->bounce, &refusal) == FERRY_OK)
        return true;
    dev->bounce_rest = MOVES_BETWEEN_TRIES;
    fy_fallback(dev, "small arrays move from memory that is not pinned: %s", refusal.text);
    return false;
}

/* A command on the queue may have yet to write the array. */
static ferry_status await_inputs(struct fy_run *run, ferry_error *err) {
    if (!run->has_awaited_queue)
        FY_TRY(fy_queue_finish(run->dev, err));
    run->has_awaited_queue = true;
    return FERRY_OK;
}

static ferry_status fill_bounce(struct fy_run *run, const struct fy_span *span, void *bounce, ferry_error *err) {
    FY_TRY(await_inputs(run, err));
    fy_span_copy(span, fy_best_copier(), 0, span->bytes, bounce);
    fy_copy_fence();
    return FERRY_OK;
}

/* `is_last` lets the command block, which saves a separate wait. */
static ferry_status move(struct fy_run *run, size_t index, enum fy_direction direction, bool is_last,
                         ferry_error *err) {
    struct fy_placement *placement = &run->placements[index];
    struct fy_span span = whole_span(run, index, direction);
    run->info.copied_bytes += span.bytes;
    enum fy_route route = fy_choose_route(run->dev, &span);
    placement->has_bounced = route == FY_ROUTE_DIRECT && bounces(run, placement, &span);
    if (placement->has_bounced) {
        if (direction == FY_TO_DEVICE)
            FY_TRY(fill_bounce(run, &span, placement->bounce, err));
        run->info.host_copied_bytes += span.bytes;
        span = fy_span_part(&span, 0, span.bytes, placement->bounce);
    } else if (route != FY_ROUTE_DIRECT || fy_is_better_blocking(run->dev, &span)) {
        return fy_move(run->dev, &span, route, err);
    } else if (fy_would_be_read_early(run->dev, &span)) {
        FY_TRY(await_inputs(run, err));
    }
    return fy_move_direct(run->dev, &span, (struct fy_command){.queue = run->dev->queue, .blocks = is_last}, err);
}

ferry_status fy_copied_load(struct fy_run *run, size_t index, ferry_error *err) {
    struct fy_placement *placement = &run->placements[index];
    if (!placement->mem) {
        FY_TRY(fy_pool_take(run->dev, FY_BLOCK_DEVICE, placement->slot_bytes, &placement->block, err));
        placement->mem = placement->block.mem;
        run->info.device_bytes += placement->slot_bytes;
    }
    return fy_is_loaded(&run->plan->arrays[index]) ? move(run, index, FY_TO_DEVICE, false, err) : FERRY_OK;
}

ferry_status fy_copied_store(struct fy_run *run, size_t index, bool is_last, ferry_error *err) {
    return move(run, index, FY_TO_HOST, is_last, err);
}

void fy_copied_deliver(const struct fy_run *run, size_t index) {
    const struct fy_placement *placement = &run->placements[index];
    if (!placement->has_bounced)
        return;
    /* The caller is about to read the results, so they stay in its cache. */
    struct fy_span span = whole_span(run, index, FY_TO_HOST);
    fy_span_copy(&span, fy_plain_copier(), 0, span.bytes, placement->bounce);
}

void fy_copied_release(struct fy_run *run, size_t index) {
    struct fy_placement *placement = &run->placements[index];
    fy_pool_give(run->dev, &placement->block);
    ferry_free(placement->bounce, NULL);
    placement->bounce = NULL;
}
