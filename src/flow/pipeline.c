/* The public calls of flows: a call is a pipeline of one stage, and a stream one whose bands come from the caller. */
#include "base/params.h"
#include "flow/stream.h"
#include "flow/unwind.h"
#include "flow/writable.h"

#include <stdlib.h>

#define INFO_LAYOUT FY_LAYOUT(ferry_flow_info, host_copied_bytes)

struct ferry_pipeline {
    ferry_device *dev;
    struct fy_plan plan;
    struct fy_stream stream; /* its `run.info` describes any pipeline */
    atomic_flag is_in_call;  /* a lock that is only ever tried */
};

/* A call that may run stages, with its arguments. */
struct request {
    enum { RUN, ACQUIRE, SUBMIT, COLLECT, FINISH, DISCARD } kind;
    ferry_pipeline *pipeline;
    bool tries;
    const struct ferry_band **item;
    ferry_error *err;
};

static ferry_status named(const char *call, ferry_status status, ferry_error *err) {
    if (status != FERRY_OK)
        fy_error_prefix(err, "%s", call);
    return status;
}

static ferry_status call(ferry_device *dev, const struct ferry_call_params *params, ferry_error *err) {
    struct fy_plan plan;
    struct ferry_flow_info info = {0};
    struct ferry_flow_info *wanted;
    FY_TRY(fy_refuse_if_forked(err));
    FY_TRY(fy_plan_call(dev, params, &plan, &wanted, err));
    /* Tried first, so that a bad struct stops the call before it has changed anything. */
    if (wanted)
        FY_TRY(fy_info_write(INFO_LAYOUT, &info, wanted, err));
    FY_TRY(fy_check_outputs(&plan, err));
    FY_TRY(fy_run_plan(dev, &plan, &info, err));
    return wanted ? fy_info_write(INFO_LAYOUT, &info, wanted, err) : FERRY_OK;
}

ferry_status ferry_call(ferry_device *dev, const struct ferry_call_params *params, ferry_error *err) {
    return named("call", call(dev, params, err), err);
}

ferry_status ferry_pipeline_create(ferry_device *dev, const struct ferry_pipeline_params *params,
                                   ferry_pipeline **pipeline, ferry_error *err) {
    if (!pipeline)
        return fy_fail(err, FERRY_INVALID, "pipeline: the place for it is NULL");
    *pipeline = NULL;
    FY_TRY(fy_refuse_if_forked(err));
    ferry_pipeline *made = *pipeline = calloc(1, sizeof *made);
    if (!made)
        return fy_no_host_memory(sizeof *made, err);
    ferry_status status = fy_plan_pipeline(dev, params, &made->plan, err);
    if (status == FERRY_OK)
        status = fy_run_lay_out(dev, &made->plan, (struct fy_unshared){0}, &made->stream.run, err);
    if (status == FERRY_OK) {
        made->dev = fy_device_retain(dev);
    } else {
        free(made);
        *pipeline = NULL;
    }
    return named("pipeline", status, err);
}

static ferry_status serve(void *argument) {
    const struct request *request = argument;
    ferry_pipeline *pipeline = request->pipeline;
    struct fy_stream *stream = &pipeline->stream;
    switch (request->kind) {
    case RUN:
        return named("pipeline", fy_run_bands(pipeline->dev, &pipeline->plan, &stream->run, request->err),
                     request->err);
    case ACQUIRE:
        return fy_stream_acquire(stream, request->item, request->err);
    case SUBMIT:
        return fy_stream_submit(stream, request->err);
    case COLLECT:
        return fy_stream_collect(stream, request->tries, request->item, request->err);
    case FINISH:
        return fy_stream_finish(stream, request->err);
    case DISCARD:
        break;
    }
    fy_stream_discard(stream);
    return FERRY_OK;
}

static void unlock(ferry_pipeline *pipeline) {
    atomic_flag_clear_explicit(&pipeline->is_in_call, memory_order_release);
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

static void abandon(void *argument) {
    const struct request *request = argument;
    if (request->kind == RUN)
        fy_run_end(&request->pipeline->stream.run, false);
    else
        fy_stream_abort(&request->pipeline->stream);
    unlock(request->pipeline);
}

static ferry_status perform(struct request request) {
    FY_TRY(try_lock(request.pipeline, request.err));
    ferry_status status = fy_with_cleanup(serve, abandon, &request);
    unlock(request.pipeline);
    return status;
}

/* The handle is cleared last, so that it can still be ended if a stage throws. */
static void end(ferry_pipeline **handle, bool discards) {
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
    struct request request = {.kind = discards ? DISCARD : FINISH, .pipeline = pipeline, .err = &cause};
    if (fy_with_cleanup(serve, abandon, &request) != FERRY_OK)
        fy_fallback(pipeline->dev, "a stream was destroyed with items unfinished: %s", cause.text);
    *handle = NULL;
    fy_device_release(pipeline->dev);
    free(pipeline);
}

void ferry_pipeline_destroy(ferry_pipeline **pipeline) {
    end(pipeline, false);
}

void ferry_pipeline_discard(ferry_pipeline **pipeline) {
    end(pipeline, true);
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
    FY_TRY(named("pipeline", fy_check_outputs(&pipeline->plan, err), err));
    return perform((struct request){.kind = RUN, .pipeline = pipeline, .err = err});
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
    return perform((struct request){.kind = ACQUIRE, .pipeline = pipeline, .item = item, .err = err});
}

ferry_status ferry_pipeline_submit(ferry_pipeline *pipeline, ferry_error *err) {
    FY_TRY(check_kind(pipeline, true, err));
    return perform((struct request){.kind = SUBMIT, .pipeline = pipeline, .err = err});
}

ferry_status ferry_pipeline_collect(ferry_pipeline *pipeline, uint32_t flags, const struct ferry_band **item,
                                    ferry_error *err) {
    FY_TRY(check_item_place(item, err));
    FY_TRY(check_kind(pipeline, true, err));
    FY_TRY(fy_flags_check(flags, FERRY_TRY, 0, err));
    return perform(
        (struct request){.kind = COLLECT, .pipeline = pipeline, .tries = flags & FERRY_TRY, .item = item, .err = err});
}

ferry_status ferry_pipeline_query(const ferry_pipeline *pipeline, struct ferry_flow_info *info, ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    if (!pipeline)
        return fy_fail(err, FERRY_INVALID, "the pipeline is NULL");
    const struct fy_run *run = &pipeline->stream.run;
    struct ferry_flow_info ours = run->info;
    for (size_t s = 0; pipeline->stream.is_running && s < run->info.depth; s++)
        for (size_t i = 0; i < pipeline->plan.array_count; i++)
            if (run->slots[s].cells[i].buffer)
                ours.copied_bytes += run->slots[s].cells[i].buffer->copied_bytes;
    return fy_info_write(INFO_LAYOUT, &ours, info, err);
}
