/* A stream on one device. The caller fills and reads the slots themselves, and its calls drive the run. */
#include "flow/pipeline.h"

static ferry_status store_accumulators(ferry_pipeline *stream, ferry_error *err) {
    if (stream->accumulators == FY_CHANGED)
        FY_TRY(fy_whole_store(&stream->run, err));
    stream->accumulators = FY_STORED;
    return FERRY_OK;
}

static void end(ferry_pipeline *stream, bool keeps_accumulators) {
    ferry_error cause;
    fy_schedule_drain(&stream->run);
    if (keeps_accumulators && store_accumulators(stream, &cause) != FERRY_OK)
        fy_fallback(stream->run.dev, "a failed stream could not bring its accumulators back: %s", cause.text);
    fy_run_end(&stream->run, false);
    stream->accumulators = FY_LOADED;
}

static ferry_status advance_fully(struct fy_run *run, ferry_error *err) {
    for (bool has_moved = true; has_moved;)
        FY_TRY(fy_schedule_advance(run, &has_moved, err));
    return FERRY_OK;
}

static ferry_status finish_oldest(struct fy_run *run, ferry_error *err) {
    const struct fy_slot *slot = fy_slot_of(run, run->finished);
    while (!fy_band_is_done(slot))
        FY_TRY(fy_schedule_step(run, err));
    run->finished++;
    run->info.done_rows = run->info.device_rows[0] += slot->shape.all_rows;
    return FERRY_OK;
}

static ferry_status acquire(struct fy_flow_call *call) {
    ferry_pipeline *stream = call->pipeline;
    const struct fy_plan *plan = &stream->plan;
    struct fy_run *run = &stream->run;
    if (!stream->is_running) {
        FY_TRY(fy_check_outputs(plan, call->err));
        stream->is_running = true;
        FY_TRY(fy_run_begin(plan->devices[0], plan, run, call->err));
    }
    if (run->started - run->finished == run->info.depth)
        return FY_REFUSE_CALL(call, FERRY_BUSY, "all %zu slots hold items; collect one first", run->info.depth);

    if (!stream->is_acquired) {
        struct fy_slot *slot = fy_band_begin(run, run->started, (struct fy_rows){0, plan->rows});
        FY_TRY(fy_band_step(slot, call->err));
        fy_set_item_views(slot, FY_TO_DEVICE);
        stream->is_acquired = true;
    }
    *call->item = &fy_slot_of(run, run->started)->band;
    return FERRY_OK;
}

static ferry_status submit(struct fy_flow_call *call) {
    ferry_pipeline *stream = call->pipeline;
    struct fy_run *run = &stream->run;
    if (stream->accumulators == FY_STORED)
        FY_TRY(fy_whole_load(run, stream->plan.accumulators, call->err));
    stream->accumulators = FY_CHANGED;
    fy_band_resize(fy_slot_of(run, run->started), call->size);
    run->info.bands = ++run->started;
    return advance_fully(run, call->err);
}

static ferry_status collect(struct fy_flow_call *call) {
    ferry_pipeline *stream = call->pipeline;
    struct fy_run *run = &stream->run;
    if (run->finished == run->started) {
        FY_TRY(store_accumulators(stream, call->err));
        return FY_REFUSE_CALL(call, FERRY_ENDED, "no item is in flight");
    }

    struct fy_slot *slot = fy_slot_of(run, run->finished);
    if (call->tries)
        FY_TRY(advance_fully(run, call->err));
    if (call->tries && !fy_band_is_done(slot))
        return FY_REFUSE_CALL(call, FERRY_BUSY, "item %zu is still in flight", run->finished);
    FY_TRY(finish_oldest(run, call->err));
    fy_set_item_views(slot, FY_TO_HOST);
    *call->item = &slot->band;
    return FERRY_OK;
}

static ferry_status finish(struct fy_flow_call *call) {
    ferry_pipeline *stream = call->pipeline;
    while (stream->run.finished < stream->run.started)
        FY_TRY(finish_oldest(&stream->run, call->err));
    return store_accumulators(stream, call->err);
}

const struct fy_stream_kind fy_stream_on_one_device = {acquire, submit, collect, finish, end};
