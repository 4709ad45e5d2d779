#include "flow/stream.h"

#include "flow/writable.h"

void fy_stream_discard(struct fy_stream *stream) {
    if (stream->is_running)
        fy_run_end(&stream->run, false);
    stream->is_running = stream->is_acquired = false;
    stream->accumulators = FY_ACCUMULATORS_LOADED;
}

static ferry_status store(struct fy_stream *stream, ferry_error *err) {
    if (stream->accumulators == FY_ACCUMULATORS_CHANGED)
        FY_TRY(fy_run_store(&stream->run, err));
    stream->accumulators = FY_ACCUMULATORS_STORED;
    return FERRY_OK;
}

void fy_stream_abort(struct fy_stream *stream) {
    if (!stream->is_running)
        return;
    ferry_error cause;
    fy_run_drain(&stream->run);
    if (store(stream, &cause) != FERRY_OK)
        fy_fallback(stream->run.dev, "a failed stream could not bring its accumulators back: %s", cause.text);
    fy_stream_discard(stream);
}

static ferry_status abort_on_failure(struct fy_stream *stream, ferry_status status, ferry_error *err) {
    if (status != FERRY_OK) {
        fy_stream_abort(stream);
        fy_error_prefix(err, "pipeline");
    }
    return status;
}

static ferry_status begin(struct fy_stream *stream, ferry_error *err) {
    struct fy_run *run = &stream->run;
    FY_TRY(fy_check_outputs(run->plan, err));
    stream->is_running = true;
    return fy_run_begin(run->dev, run->plan, run, err);
}

ferry_status fy_stream_acquire(struct fy_stream *stream, const struct ferry_band **item, ferry_error *err) {
    struct fy_run *run = &stream->run;
    if (!stream->is_running)
        FY_TRY(abort_on_failure(stream, begin(stream, err), err));
    if (run->started - run->finished == run->info.depth)
        return fy_fail(err, FERRY_BUSY, "all %zu slots hold items; collect one first", run->info.depth);

    struct fy_slot *slot = fy_slot_of(run, run->started);
    if (!stream->is_acquired) {
        fy_band_begin(slot, run->started);
        FY_TRY(abort_on_failure(stream, fy_band_step(slot, err), err));
        fy_band_show(slot, FY_TO_DEVICE);
        stream->is_acquired = true;
    }
    *item = &slot->band;
    return FERRY_OK;
}

static ferry_status advance_fully(struct fy_run *run, ferry_error *err) {
    for (bool has_moved = true; has_moved;)
        FY_TRY(fy_schedule_advance(run, &has_moved, err));
    return FERRY_OK;
}

ferry_status fy_stream_submit(struct fy_stream *stream, ferry_error *err) {
    struct fy_run *run = &stream->run;
    if (!stream->is_acquired)
        return fy_fail(err, FERRY_INVALID, "no item has been acquired");
    if (stream->accumulators == FY_ACCUMULATORS_STORED)
        FY_TRY(abort_on_failure(stream, fy_run_resume(run, err), err));
    stream->accumulators = FY_ACCUMULATORS_CHANGED;
    stream->is_acquired = false;
    run->info.bands = ++run->started;
    return abort_on_failure(stream, advance_fully(run, err), err);
}

static ferry_status finish_oldest(struct fy_run *run, ferry_error *err) {
    while (!fy_band_is_done(fy_slot_of(run, run->finished)))
        FY_TRY(fy_schedule_step(run, err));
    run->finished++;
    return FERRY_OK;
}

ferry_status fy_stream_collect(struct fy_stream *stream, bool tries, const struct ferry_band **item, ferry_error *err) {
    struct fy_run *run = &stream->run;
    if (!stream->is_running || run->finished == run->started) {
        if (stream->is_running)
            FY_TRY(abort_on_failure(stream, store(stream, err), err));
        return fy_fail(err, FERRY_ENDED, "no item is in flight");
    }

    struct fy_slot *slot = fy_slot_of(run, run->finished);
    if (tries)
        FY_TRY(abort_on_failure(stream, advance_fully(run, err), err));
    if (tries && !fy_band_is_done(slot))
        return fy_fail(err, FERRY_BUSY, "item %zu is still in flight", run->finished);
    FY_TRY(abort_on_failure(stream, finish_oldest(run, err), err));
    fy_band_show(slot, FY_TO_HOST);
    *item = &slot->band;
    return FERRY_OK;
}

ferry_status fy_stream_finish(struct fy_stream *stream, ferry_error *err) {
    if (!stream->is_running)
        return FERRY_OK;
    while (stream->run.finished < stream->run.started)
        FY_TRY(abort_on_failure(stream, finish_oldest(&stream->run, err), err));
    FY_TRY(abort_on_failure(stream, store(stream, err), err));
    fy_stream_discard(stream);
    return FERRY_OK;
}
