/* The public calls of flows. A call is a pipeline of one stage, and a stream is one whose bands come from the caller.
 */
#include "flow/pipeline.h"
#include "base/params.h"

#include <stdlib.h>

#define INFO_LAYOUT FY_LAYOUT(ferry_flow_info, host_copied_bytes)

static const struct fy_stream_kind *kind_of(const ferry_pipeline *stream) {
    return fy_has_several_devices(&stream->plan) ? &fy_stream_on_several_devices : &fy_stream_on_one_device;
}

static void end_stream(ferry_pipeline *stream, bool keeps_accumulators) {
    if (stream->is_running)
        kind_of(stream)->end(stream, keeps_accumulators);
    stream->is_running = stream->is_acquired = false;
}

/* ---- What the calls do, with the pipeline locked ---- */

static ferry_status run_bands(struct fy_flow_call *call) {
    ferry_pipeline *pipeline = call->pipeline;
    const struct fy_plan *plan = &pipeline->plan;
    pipeline->run.info.done_rows = 0;
    FY_TRY(fy_check_outputs(plan, call->err));
    return fy_has_several_devices(plan) ? fy_several_run_bands(pipeline, call->err)
                                        : fy_run_bands(plan->devices[0], plan, &pipeline->run, call->err);
}

/* Without a size it gives the slot back. */
static ferry_status submit(struct fy_flow_call *call) {
    if (!call->pipeline->is_acquired)
        return FY_REFUSE_CALL(call, FERRY_INVALID, "no item has been acquired");
    call->pipeline->is_acquired = false;
    return call->size ? kind_of(call->pipeline)->submit(call) : FERRY_OK;
}

static ferry_status collect(struct fy_flow_call *call) {
    return call->pipeline->is_running ? kind_of(call->pipeline)->collect(call)
                                      : FY_REFUSE_CALL(call, FERRY_ENDED, "no item is in flight");
}

static ferry_status discard(struct fy_flow_call *call) {
    end_stream(call->pipeline, false);
    return FERRY_OK;
}

static ferry_status finish(struct fy_flow_call *call) {
    FY_TRY(kind_of(call->pipeline)->finish(call));
    return discard(call);
}

/* ---- Serving a call, however its stages end ---- */

/* A stream's threaded stages also run between its calls. Their threads have its plan as their owner. */
static ferry_status try_lock(ferry_pipeline *pipeline, ferry_error *err) {
    if (fy_thread_owner() == &pipeline->plan ||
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
    struct fy_flow_call *call = argument;
    call->status = call->serve(call);
    if (call->status != FERRY_OK && !call->is_refused && call->pipeline->plan.is_stream) {
        end_stream(call->pipeline, true);
        fy_error_prefix(call->err, "pipeline");
    }
}

static void clean_up(void *argument) {
    struct fy_flow_call *call = argument;
    if (fy_is_forked)
        return;
    if (call->pipeline->plan.is_stream)
        end_stream(call->pipeline, true);
    else if (fy_has_several_devices(&call->pipeline->plan))
        fy_several_end(call->pipeline);
    else
        fy_run_end(&call->pipeline->run, false);
    unlock(call->pipeline);
}

static ferry_status perform(struct fy_flow_call call) {
    fy_with_cleanup(serve, clean_up, &call);
    return call.status;
}

static ferry_status perform_locked(struct fy_flow_call call) {
    FY_TRY(try_lock(call.pipeline, call.err));
    ferry_status status = perform(call);
    unlock(call.pipeline);
    return status;
}

/* ---- The public calls ---- */

static ferry_status plan_and_run(ferry_device *dev, const struct ferry_call_params *params, ferry_error *err) {
    /* Only what a run needs is set: clearing all of it would show in the time of a small call. */
    ferry_pipeline pipeline;
    pipeline.group = NULL;
    pipeline.lone_plan = NULL;
    struct ferry_flow_info *info;
    FY_TRY(fy_refuse_if_forked(err));
    FY_TRY(fy_plan_call(dev, params, &pipeline.plan, &info, err));
    /* Tried first, so that a bad struct stops the call before it has changed anything. */
    if (info) {
        pipeline.run.info = (struct ferry_flow_info){0};
        FY_TRY(fy_info_write(INFO_LAYOUT, &pipeline.run.info, info, err));
    }
    ferry_status status = perform((struct fy_flow_call){.serve = run_bands, .pipeline = &pipeline, .err = err});
    if (info)
        fy_info_write(INFO_LAYOUT, &pipeline.run.info, info, NULL);
    return status;
}

ferry_status ferry_call(ferry_device *dev, const struct ferry_call_params *params, ferry_error *err) {
    return fy_prefixed("call", plan_and_run(dev, params, err), err);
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
    struct fy_plan *plan = &made->plan;
    ferry_status status = fy_plan_pipeline(dev, params, plan, err);
    if (status == FERRY_OK)
        status = fy_has_several_devices(plan)
                     ? fy_group_describe(plan, &made->run.info, err)
                     : fy_run_lay_out(plan->devices[0], plan, (struct fy_unshared){0}, &made->run, err);
    if (status != FERRY_OK) {
        free(made);
        return fy_prefixed("pipeline", status, err);
    }
    for (size_t d = 0; d < plan->device_count; d++)
        fy_device_retain(plan->devices[d]);
    *pipeline = made;
    return FERRY_OK;
}

/* The handle is cleared last, so that it can still be ended if a stage throws. */
static void end(ferry_pipeline **handle, ferry_status (*last_call)(struct fy_flow_call *)) {
    if (!handle || !*handle)
        return;
    ferry_pipeline *pipeline = *handle;
    if (fy_is_forked) {
        *handle = NULL;
        return;
    }
    ferry_error cause;
    if (try_lock(pipeline, &cause) != FERRY_OK) {
        fy_fallback(pipeline->plan.devices[0], "a pipeline was not destroyed: %s", cause.text);
        return;
    }
    if (pipeline->is_running &&
        perform((struct fy_flow_call){.serve = last_call, .pipeline = pipeline, .err = &cause}) != FERRY_OK)
        fy_fallback(pipeline->plan.devices[0], "a stream was destroyed with items unfinished: %s", cause.text);
    *handle = NULL;
    for (size_t d = 0; d < pipeline->plan.device_count; d++)
        fy_device_release(pipeline->plan.devices[d]);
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
    ferry_status status = perform((struct fy_flow_call){.serve = run_bands, .pipeline = pipeline, .err = err});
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
    return perform_locked(
        (struct fy_flow_call){.serve = kind_of(pipeline)->acquire, .pipeline = pipeline, .item = item, .err = err});
}

ferry_status ferry_pipeline_submit_part(ferry_pipeline *pipeline, const struct ferry_submit_params *params,
                                        ferry_error *err) {
    FY_TRY(check_kind(pipeline, true, err));
    struct ferry_submit_params given;
    FY_TRY(fy_params_read(FY_LAYOUT(ferry_submit_params, reserved), params, &given, err));
    FY_TRY(fy_flags_check(given.flags, FERRY_DISCARD, given.reserved, err));
    struct fy_item_size size;
    bool is_unused = given.flags & FERRY_DISCARD;
    if (!is_unused)
        FY_TRY(fy_plan_item(&pipeline->plan, &given, &size, err));
    return perform_locked(
        (struct fy_flow_call){.serve = submit, .pipeline = pipeline, .size = is_unused ? NULL : &size, .err = err});
}

ferry_status ferry_pipeline_submit(ferry_pipeline *pipeline, ferry_error *err) {
    return ferry_pipeline_submit_part(pipeline, &FERRY_INIT(ferry_submit_params), err);
}

ferry_status ferry_pipeline_collect(ferry_pipeline *pipeline, uint32_t flags, const struct ferry_band **item,
                                    ferry_error *err) {
    FY_TRY(check_item_place(item, err));
    FY_TRY(check_kind(pipeline, true, err));
    FY_TRY(fy_flags_check(flags, FERRY_TRY, 0, err));
    return perform_locked((struct fy_flow_call){
        .serve = collect, .pipeline = pipeline, .tries = flags & FERRY_TRY, .item = item, .err = err});
}

ferry_status ferry_pipeline_query(const ferry_pipeline *pipeline, struct ferry_flow_info *info, ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    if (!pipeline)
        return fy_fail(err, FERRY_INVALID, "the pipeline is NULL");
    struct ferry_flow_info ours = fy_run_info(&pipeline->run);
    if (pipeline->group)
        fy_group_query(pipeline->group, &ours);
    return fy_info_write(INFO_LAYOUT, &ours, info, err);
}
