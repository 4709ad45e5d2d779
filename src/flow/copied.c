/* Arrays that are copied to the device whole before the first band, and back after the last. */
#include "flow/run.h"

static struct fy_span whole_span(const struct fy_run *run, size_t index, enum fy_direction direction) {
    struct fy_rows all = {0, run->plan->arrays[index].rows};
    struct fy_span span = fy_rows_span(run, index, direction, all, run->placements[index].mem, 0);
    span.is_mappable = span.may_bounce = true;
    return span;
}

/* A command on the queue may have yet to write the array. */
static ferry_status await_inputs(struct fy_run *run, ferry_error *err) {
    if (!run->has_awaited_queue)
        FY_TRY(fy_queue_finish(run->dev, err));
    run->has_awaited_queue = true;
    return FERRY_OK;
}

/* `is_last` lets the command block, which saves a separate wait. */
static ferry_status move(struct fy_run *run, size_t index, enum fy_direction direction, bool is_last,
                         ferry_error *err) {
    ferry_device *dev = run->dev;
    struct fy_transfer *transfer = &run->placements[index].transfer;
    const struct fy_span *span = &transfer->span;
    transfer->dev = dev;
    transfer->span = whole_span(run, index, direction);
    transfer->route = fy_choose_route(dev, span);
    if (fy_would_be_read_early(dev, span, transfer->route))
        FY_TRY(await_inputs(run, err));
    bool blocks = is_last || fy_is_better_blocking(dev, span, transfer->route);
    FY_TRY(fy_transfer_start(transfer, (struct fy_command){.queue = dev->queue, .blocks = blocks}, err));
    run->info.copied_bytes += span->bytes;
    run->info.host_copied_bytes += transfer->route == FY_ROUTE_BOUNCED ? span->bytes : 0;
    return FERRY_OK;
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

void fy_copied_deliver(struct fy_run *run, size_t index) {
    fy_transfer_finish(&run->placements[index].transfer, true);
}

void fy_copied_release(struct fy_run *run, size_t index) {
    fy_pool_give(run->dev, &run->placements[index].block);
    fy_transfer_finish(&run->placements[index].transfer, false);
}
