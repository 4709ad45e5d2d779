/* The public calls of flows. A call is a pipeline of one stage, and a stream is one whose bands come from the caller.
 */
#include "base/params.h"
#include "flow/run.h"

#include <stdlib.h>

#define INFO_LAYOUT FY_LAYOUT(ferry_flow_info, host_copied_bytes)

struct ferry_pipeline {
    ferry_device *dev;
    struct fy_plan plan;
    struct fy_run run;      /* laid out, also between runs */
    atomic_flag is_in_call; /* a lock that is only ever tried: setting it acquires what clearing it released */

    /* Of a stream. */
    bool is_running;
    bool is_acquired; /* band `run.started` is with the caller */
    /* Who has the accumulators' latest contents: both sides, the stages, or the caller, who may change them. */
    enum { LOADED, CHANGED, STORED } accumulators;
};

/* A public call that may run stages. */
struct request {
    ferry_status (*serve)(struct request *request);
    ferry_pipeline *pipeline;
    ferry_error *err;
    const struct ferry_band **item;
    bool tries, is_refused;
    ferry_status status;
};

/* ---- Streams. Any failure of the work aborts one. ---- */

static void discard_stream(ferry_pipeline *stream) {
    if (stream->is_running)
        fy_run_end(&stream->run, false);
    stream->is_running = stream->is_acquired = false;
    stream->accumulators = LOADED;
}

static ferry_status store_accumulators(ferry_pipeline *stream, ferry_error *err) {
    if (stream->accumulators == CHANGED)
        FY_TRY(fy_whole_store(&stream->run, err));
    stream->accumulators = STORED;
    return FERRY_OK;
}

/* Drops the items in flight, but brings the accumulators back. */
static void abort_stream(ferry_pipeline *stream) {
    if (!stream->is_running)
        return;
    ferry_error cause;
    fy_schedule_drain(&stream->run);
    if (store_accumulators(stream, &cause) != FERRY_OK)
        fy_fallback(stream->dev, "a failed stream could not bring its accumulators back: %s", cause.text);
    discard_stream(stream);
}

/* For a call that does not fit the stream's state, and leaves the stream as it is. */
#define REFUSE(status, ...) (request->is_refused = true, fy_fail(request->err, status, __VA_ARGS__))

static ferry_status advance_fully(struct fy_run *run, ferry_error *err) {
    for (bool has_moved = true; has_moved;)
        FY_TRY(fy_schedule_advance(run, &has_moved, err));
    return FERRY_OK;
}

static ferry_status finish_oldest(struct fy_run *run, ferry_error *err) {
    while (!fy_band_is_done(fy_slot_of(run, run->finished)))
        FY_TRY(fy_schedule_step(run, err));
    run->finished++;
    return FERRY_OK;
}

static ferry_status acquire(struct request *request) {
    ferry_pipeline *stream = request->pipeline;
    ferry_error *err = request->err;
    struct fy_run *run = &stream->run;
    if (!stream->is_running) {
        FY_TRY(fy_check_outputs(&stream->plan, err));
        stream->is_running = true;
        FY_TRY(fy_run_begin(stream->dev, &stream->plan, run, err));
    }
    if (run->started - run->finished == run->info.depth)
        return REFUSE(FERRY_BUSY, "all %zu slots hold items; collect one first", run->info.depth);

    struct fy_slot *slot = fy_slot_of(run, run->started);
    if (!stream->is_acquired) {
        fy_band_begin(slot, run->started);
        FY_TRY(fy_band_step(slot, err));
        fy_set_item_views(slot, FY_TO_DEVICE);
        stream->is_acquired = true;
    }
    *request->item = &slot->band;
    return FERRY_OK;
}

static ferry_status submit(struct request *request) {
    ferry_pipeline *stream = request->pipeline;
    ferry_error *err = request->err;
    struct fy_run *run = &stream->run;
    if (!stream->is_acquired)
        return REFUSE(FERRY_INVALID, "no item has been acquired");
    if (stream->accumulators == STORED)
        FY_TRY(fy_whole_load(run, stream->plan.accumulators, err));
    stream->accumulators = CHANGED;
    stream->is_acquired = false;
    run->info.bands = ++run->started;
    return advance_fully(run, err);
}

static ferry_status collect(struct request *request) {
    ferry_pipeline *stream = request->pipeline;
    ferry_error *err = request->err;
    struct fy_run *run = &stream->run;
    if (!stream->is_running || run->finished == run->started) {
        if (stream->is_running)
            FY_TRY(store_accumulators(stream, err));
        return REFUSE(FERRY_ENDED, "no item is in flight");
    }

    struct fy_slot *slot = fy_slot_of(run, run->finished);
    if (request->tries)
        FY_TRY(advance_fully(run, err));
    if (request->tries && !fy_band_is_done(slot))
        return REFUSE(FERRY_BUSY, "item %zu is still in flight", run->finished);
    FY_TRY(finish_oldest(run, err));
    fy_set_item_views(slot, FY_TO_HOST);
    *request->item = &slot->band;
    return FERRY_OK;
}

/* Takes every submitted item through all stages, and brings the accumulators back. */
static ferry_status finish(struct request *request) {
    ferry_pipeline *stream = request->pipeline;
    while (stream->run.finished < stream->run.started)
        FY_TRY(finish_oldest(&stream->run, request->err));
    FY_TRY(store_accumulators(stream, request->err));
    discard_stream(stream);
    return FERRY_OK;
}

static ferry_status discard(struct request *request) {
    discard_stream(request->pipeline);
    return FERRY_OK;
}

/* ---- Serving a request, however its stages end ---- */

static ferry_status run_bands(struct request *request) {
    ferry_pipeline *pipeline = request->pipeline;
    FY_TRY(fy_check_outputs(&pipeline->plan, request->err));
    return fy_run_bands(pipeline->dev, &pipeline->plan, &pipeline->run, request->err);
}

/* A stream's threaded stages also run between its calls. */
static ferry_status try_lock(ferry_pipeline *pipeline, ferry_error *err) {
    if (fy_is_stage_thread_of(&pipeline->plan) ||
        atomic_flag_test_and_set_explicit(&pipeline->is_in_call, memory_order_acquire))
        return fy_fail(err, FERRY_INVALID,
                       "pipeline: this call would wait for a stage or a call of the same pipeline to return; a stage "
                       "must not use its own pipeline, and one thread at a time may");
    return FERRY_OK;
}

static void unlock(ferry_pipeline *pipeline) {
    atomic_flag_clear_explicit(&pipeline->is_in_call, memory_order_release);
}

static void serve(void *argument) {
    struct request *request = argument;
    request->status = request->serve(request);
    if (request->status != FERRY_OK && !request->is_refused && request->pipeline->plan.is_stream) {
        abort_stream(request->pipeline);
        fy_error_prefix(request->err, "pipeline");
    }
}

static void clean_up(void *argument) {
    struct request *request = argument;
    if (fy_is_forked)
        return;
    if (request->pipeline->plan.is_stream)
        abort_stream(request->pipeline);
    else
        fy_run_end(&request->pipeline->run, false);
    unlock(request->pipeline);
}

static ferry_status perform(struct request request) {
    fy_with_cleanup(serve, clean_up, &request);
    return request.status;
}

static ferry_status perform_locked(struct request request) {
    FY_TRY(try_lock(request.pipeline, request.err));
    ferry_status status = perform(request);
    unlock(request.pipeline);
    return status;
}

/* ---- The public calls ---- */

static ferry_status call(ferry_device *dev, const struct ferry_call_params *params, ferry_error *err) {
    /* Only what a run needs is set: clearing all of it would show in the time of a small call. */
    ferry_pipeline pipeline;
    pipeline.dev = dev;
    struct ferry_flow_info *info;
    FY_TRY(fy_refuse_if_forked(err));
    FY_TRY(fy_plan_call(dev, params, &pipeline.plan, &info, err));
    /* Tried first, so that a bad struct stops the call before it has changed anything. */
    if (info)
        FY_TRY(fy_info_write(INFO_LAYOUT, &(struct ferry_flow_info){0}, info, err));
    FY_TRY(perform((struct request){.serve = run_bands, .pipeline = &pipeline, .err = err}));
    return info ? fy_info_write(INFO_LAYOUT, &pipeline.run.info, info, err) : FERRY_OK;
}

ferry_status ferry_call(ferry_device *dev, const struct ferry_call_params *params, ferry_error *err) {
    return fy_prefixed("call", call(dev, params, err), err);
}

ferry_status ferry_pipeline_create(ferry_device *dev, const struct ferry_pipeline_params *params,
                                   ferry_pipeline **pipeline, ferry_error *err) {
    if (!pipeline)
        return fy_fail(err, FERRY_INVALID, "pipeline: the place for it is NULL");
    *pipeline = NULL;
    FY_TRY(fy_refuse_if_forked(err));
    ferry_pipeline *made = calloc(1, sizeof *made);
    if (!made)
        return fy_no_host_memory(sizeof *made, err);
    ferry_status status = fy_plan_pipeline(dev, params, &made->plan, err);
    if (status == FERRY_OK)
        status = fy_run_lay_out(dev, &made->plan, (struct fy_unshared){0}, &made->run, err);
    if (status != FERRY_OK) {
        free(made);
        return fy_prefixed("pipeline", status, err);
    }
    made->dev = fy_device_retain(dev);
    *pipeline = made;
    return FERRY_OK;
}

/* The handle is cleared last, so that it can still be ended if a stage throws. */
static void end(ferry_pipeline **handle, ferry_status (*end_stream)(struct request *)) {
    if (!handle || !*handle)
        return;
    ferry_pipeline *pipeline = *handle;
    if (fy_is_forked) {
        *handle = NULL;
        return;
    }
    ferry_error cause;
    if (try_lock(pipeline, &cause) != FERRY_OK) {
        fy_fallback(pipeline->dev, "a pipeline was not destroyed: %s", cause.text);
        return;
    }
    if (pipeline->is_running &&
        perform((struct request){.serve = end_stream, .pipeline = pipeline, .err = &cause}) != FERRY_OK)
        fy_fallback(pipeline->dev, "a stream was destroyed with items unfinished: %s", cause.text);
    *handle = NULL;
    fy_device_release(pipeline->dev);
    free(pipeline);
}

void ferry_pipeline_destroy(ferry_pipeline **pipeline) {
    end(pipeline, finish);
}

void ferry_pipeline_discard(ferry_pipeline **pipeline) {
    end(pipeline, discard);
}

static ferry_status check_kind(const ferry_pipeline *pipeline, bool is_stream, ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    if (!pipeline)
        return fy_fail(err, FERRY_INVALID, "the pipeline is NULL");
    if (pipeline->plan.is_stream != is_stream)
        return fy_fail(err, FERRY_INVALID,
                       is_stream ? "the pipeline's arrays have data, so it is no stream; use ferry_pipeline_run"
                                 : "the pipeline's arrays have no data, so it is a stream; use ferry_pipeline_acquire");
    return FERRY_OK;
}

ferry_status ferry_pipeline_run(ferry_pipeline *pipeline, ferry_error *err) {
    FY_TRY(check_kind(pipeline, false, err));
    FY_TRY(try_lock(pipeline, err));
    ferry_status status = perform((struct request){.serve = run_bands, .pipeline = pipeline, .err = err});
    unlock(pipeline);
    return fy_prefixed("pipeline", status, err);
}

static ferry_status check_item_place(const struct ferry_band **item, ferry_error *err) {
    if (!item)
        return fy_fail(err, FERRY_INVALID, "the place for the item is NULL");
    *item = NULL;
    return FERRY_OK;
}

ferry_status ferry_pipeline_acquire(ferry_pipeline *pipeline, const struct ferry_band **item, ferry_error *err) {
    FY_TRY(check_item_place(item, err));
    FY_TRY(check_kind(pipeline, true, err));
    return perform_locked((struct request){.serve = acquire, .pipeline = pipeline, .item = item, .err = err});
}

ferry_status ferry_pipeline_submit(ferry_pipeline *pipeline, ferry_error *err) {
    FY_TRY(check_kind(pipeline, true, err));
    return perform_locked((struct request){.serve = submit, .pipeline = pipeline, .err = err});
}

ferry_status ferry_pipeline_collect(ferry_pipeline *pipeline, uint32_t flags, const struct ferry_band **item,
                                    ferry_error *err) {
    FY_TRY(check_item_place(item, err));
    FY_TRY(check_kind(pipeline, true, err));
    FY_TRY(fy_flags_check(flags, FERRY_TRY, 0, err));
    return perform_locked(
        (struct request){.serve = collect, .pipeline = pipeline, .tries = flags & FERRY_TRY, .item = item, .err = err});
}

ferry_status ferry_pipeline_query(const ferry_pipeline *pipeline, struct ferry_flow_info *info, ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    if (!pipeline)
        return fy_fail(err, FERRY_INVALID, "the pipeline is NULL");
    const struct fy_run *run = &pipeline->run;
    struct ferry_flow_info ours = run->info;
    for (size_t s = 0; pipeline->is_running && s < run->info.depth; s++)
        for (size_t i = 0; i < pipeline->plan.array_count; i++)
            if (run->slots[s].arrays[i].buffer)
                ours.copied_bytes += run->slots[s].arrays[i].buffer->copied_bytes;
    return fy_info_write(INFO_LAYOUT, &ours, info, err);
}
