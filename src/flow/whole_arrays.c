#include "flow/run.h"

/* ---- Arrays in FY_COPIED_WHOLE ---- */

/* A command of the caller's may have yet to write an input, and a pooled block may still be in use. */
static ferry_status finish_earlier_commands(struct fy_run *run, ferry_error *err) {
    if (!run->has_finished_queue)
        FY_TRY(fy_queue_finish(run->dev, err));
    run->has_finished_queue = true;
    return FERRY_OK;
}

static struct fy_span whole_span(const struct fy_run *run, size_t index, enum fy_direction direction) {
    struct fy_rows all = {0, run->plan->arrays[index].rows};
    return fy_rows_span(run, index, direction, all, run->placements[index].mem, 0);
}

/* For an array with `is_in_host_memory`, while no command uses it. */
static void copy_on_host(struct fy_run *run, size_t index, enum fy_direction direction) {
    struct fy_span span = whole_span(run, index, direction);
    fy_span_copy(&span, fy_plain_copier(), 0, span.bytes, run->placements[index].block.host);
    run->info.host_copied_bytes += span.bytes;
}

/* Starts the transfer, which fy_transfer_finish ends. `is_last` lets it block, which saves a separate wait. */
static ferry_status move(struct fy_run *run, size_t index, enum fy_direction direction, bool is_last,
                         ferry_error *err) {
    ferry_device *dev = run->dev;
    struct fy_transfer *transfer = &run->placements[index].transfer;
    struct fy_span *span = &transfer->span;
    *span = whole_span(run, index, direction);
    span->is_mappable = span->type == CL_MEM_OBJECT_BUFFER;
    span->may_bounce = true;
    transfer->dev = dev;
    transfer->route = fy_choose_route(dev, span);
    if (fy_would_be_read_early(dev, span, transfer->route))
        FY_TRY(finish_earlier_commands(run, err));
    bool blocks = is_last || fy_is_better_blocking(dev, span, transfer->route);
    FY_TRY(fy_transfer_start(transfer, (struct fy_command){.queue = dev->queue, .blocks = blocks}, err));
    run->info.copied_bytes += span->bytes;
    run->info.host_copied_bytes += transfer->route == FY_ROUTE_BOUNCED ? span->bytes : 0;
    return FERRY_OK;
}

static ferry_status take_block(struct fy_run *run, struct fy_placement *placement, ferry_error *err) {
    if (placement->is_in_host_memory) {
        ferry_error refusal;
        if (fy_pool_take(run->dev, FY_BLOCK_ALIASED, FY_SMALL_ARRAY_BYTES, &placement->block, &refusal) == FERRY_OK)
            return FERRY_OK;
        fy_fallback(run->dev, "small arrays go through device memory from now on: %s", refusal.text);
        atomic_store_explicit(&run->dev->is_host_buffer_refused, true, memory_order_relaxed);
        placement->is_in_host_memory = false;
        run->info.strategy = fy_strategy_name(FY_STAGED);
        run->info.reason = "the driver refused a buffer in host memory";
    }
    struct fy_request request = {.bytes = placement->slot_bytes, .image = placement->image};
    return fy_pool_take_like(run->dev, fy_device_block_for(&request), &placement->block, err);
}

static ferry_status load_copy(struct fy_run *run, size_t index, ferry_error *err) {
    struct fy_placement *placement = &run->placements[index];
    if (!placement->mem) {
        FY_TRY(take_block(run, placement, err));
        placement->mem = placement->block.mem;
        run->info.device_bytes += placement->slot_bytes;
    }
    if (!fy_is_loaded(&run->plan->arrays[index]))
        return FERRY_OK;
    if (!placement->is_in_host_memory)
        return move(run, index, FY_TO_DEVICE, false, err);
    FY_TRY(finish_earlier_commands(run, err));
    copy_on_host(run, index, FY_TO_DEVICE);
    return FERRY_OK;
}

/* ---- Arrays in any place ---- */

static ferry_access access_to(const struct fy_array *array) {
    if (!fy_is_stored(array))
        return FERRY_READ;
    bool fills_its_buffer = array->buffer && array->rows * array->row_bytes == array->buffer->request.bytes;
    return array->role == FERRY_OUT && fills_its_buffer ? FERRY_OVERWRITE : FERRY_READ_WRITE;
}

static ferry_status load(struct fy_run *run, size_t index, ferry_error *err) {
    const struct fy_array *array = &run->plan->arrays[index];
    struct fy_placement *placement = &run->placements[index];
    if (placement->place == FY_IN_CALLERS_BUFFER)
        return ferry_buffer_device(array->buffer, access_to(array), &placement->mem, err);
    if (placement->place == FY_LENT_WHOLE)
        return ferry_buffer_device(placement->lent, access_to(array), &placement->mem, err);
    void *host = placement->data;
    if (array->buffer)
        FY_TRY(ferry_buffer_host(array->buffer, access_to(array), &host, err));
    placement->data = host;
    return placement->place == FY_COPIED_WHOLE ? load_copy(run, index, err) : FERRY_OK;
}

ferry_status fy_whole_load(struct fy_run *run, uint32_t arrays, ferry_error *err) {
    run->has_finished_queue = false;
    for (size_t i = 0; i < run->plan->array_count; i++) {
        const ferry_buffer *buffer = run->plan->arrays[i].buffer;
        uint64_t copied_before = buffer ? buffer->copied_bytes : 0;
        if (arrays & FERRY_BIT(i))
            FY_TRY(load(run, i, err));
        if (buffer)
            run->info.copied_bytes += buffer->copied_bytes - copied_before;
    }
    return FERRY_OK;
}

/* A map makes the results visible in lent memory. The unmap is enqueued at once, so that one wait serves both. */
static ferry_status map_and_unmap(ferry_buffer *lent, ferry_error *err) {
    void *pointer;
    struct fy_turn turn = {FY_TO_HOST, FERRY_READ, fy_whole(lent)};
    FY_TRY(lent->mechanism->hand_over(lent, &turn, &(struct fy_batch){0}, &pointer, err));
    turn.direction = FY_TO_DEVICE;
    return lent->mechanism->hand_over(lent, &turn, &(struct fy_batch){0}, NULL, err);
}

static bool needs_command_to_store(const struct fy_run *run, size_t index) {
    enum fy_place place = run->placements[index].place;
    return fy_is_stored(&run->plan->arrays[index]) && !run->placements[index].is_in_host_memory &&
           (place == FY_COPIED_WHOLE || place == FY_LENT_WHOLE);
}

ferry_status fy_whole_store(struct fy_run *run, ferry_error *err) {
    size_t end = run->plan->array_count;
    while (end && !needs_command_to_store(run, end - 1))
        end--;
    for (size_t i = 0; i < end; i++) {
        ferry_buffer *lent = run->placements[i].lent;
        if (needs_command_to_store(run, i))
            FY_TRY(lent ? map_and_unmap(lent, err) : move(run, i, FY_TO_HOST, i + 1 == end, err));
    }
    /* A last download has blocked already. */
    if (!end || run->placements[end - 1].lent)
        FY_TRY(fy_queue_finish(run->dev, err));

    for (size_t i = 0; i < run->plan->array_count; i++) {
        const struct fy_array *array = &run->plan->arrays[i];
        struct fy_placement *placement = &run->placements[i];
        if (fy_is_stored(array) && placement->is_in_host_memory)
            copy_on_host(run, i, FY_TO_HOST);
        else if (fy_is_stored(array))
            fy_transfer_finish(&placement->transfer, true);
        uint64_t directions = (uint64_t)fy_is_loaded(array) + fy_is_stored(array);
        if (placement->is_streamed && placement->place == FY_IN_SLOTS)
            fy_buffer_count_streamed(array->buffer, directions * array->rows * array->row_bytes);
    }
    return FERRY_OK;
}

void fy_whole_release(struct fy_run *run) {
    for (size_t i = 0; i < run->plan->array_count; i++) {
        fy_pool_give(run->dev, &run->placements[i].block);
        fy_transfer_finish(&run->placements[i].transfer, false);
    }
}
