/* What the public calls of flows share with runs on several devices, and with the two kinds of stream. */
#pragma once

#include "flow/group.h"

struct ferry_pipeline {
    struct fy_plan plan;
    struct fy_run run; /* on one device: laid out, also between runs. On several only `info` outlasts a run */
    /* On several devices, one of the two while it runs: they share it, or one has a copy of the plan for `run`. */
    struct fy_group *group;
    struct fy_plan *lone_plan;
    atomic_flag is_in_call; /* a lock that is only ever tried: setting it acquires what clearing it released */

    /* Of a stream. */
    bool is_running;
    bool is_acquired; /* the next item is with the caller */
    /* On one device. Who has the accumulators' latest contents: both sides, the stages, or the caller, who may change
     * them. */
    enum { FY_LOADED, FY_CHANGED, FY_STORED } accumulators;
};

/* Every band, shared or on one device. Call it under fy_with_cleanup, with fy_several_end in the cleanup. */
ferry_status fy_several_run_bands(ferry_pipeline *pipeline, ferry_error *err);
void fy_several_end(ferry_pipeline *pipeline);

/* A public call that may run stages. */
struct fy_flow_call {
    ferry_status (*serve)(struct fy_flow_call *call);
    ferry_pipeline *pipeline;
    ferry_error *err;
    const struct ferry_band **item;  /* for acquire and collect */
    const struct fy_item_size *size; /* for submit */
    bool tries, is_refused;
    ferry_status status;
};

/* For a call that does not fit the stream's state, and leaves the stream as it is. Any other failure aborts it. */
#define FY_REFUSE_CALL(call, status, ...) ((call)->is_refused = true, fy_fail((call)->err, status, __VA_ARGS__))

struct fy_stream_kind {
    ferry_status (*acquire)(struct fy_flow_call *call);
    ferry_status (*submit)(struct fy_flow_call *call); /* of an item that has been acquired */
    ferry_status (*collect)(struct fy_flow_call *call);
    /* Takes every submitted item through all stages, and brings the accumulators back. */
    ferry_status (*finish)(struct fy_flow_call *call);
    /* Drops the items in flight, and leaves the stream not running. */
    void (*end)(ferry_pipeline *stream, bool keeps_accumulators);
};

extern const struct fy_stream_kind fy_stream_on_one_device, fy_stream_on_several_devices;
