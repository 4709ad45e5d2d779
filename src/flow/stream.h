/* A run whose bands come from the caller, one item at a time. Any failure aborts the stream. */
#pragma once

#include "flow/run.h"

/* Who has the accumulators' latest contents. */
enum fy_accumulators {
    FY_ACCUMULATORS_LOADED,  /* both sides */
    FY_ACCUMULATORS_CHANGED, /* the stages, since an item has been submitted */
    FY_ACCUMULATORS_STORED,  /* the caller, who may change them */
};

struct fy_stream {
    struct fy_run run; /* laid out, also while the stream is not running */
    bool is_running;
    bool is_acquired; /* band `run.started` is with the caller */
    enum fy_accumulators accumulators;
};

ferry_status fy_stream_acquire(struct fy_stream *stream, const struct ferry_band **item, ferry_error *err);
ferry_status fy_stream_submit(struct fy_stream *stream, ferry_error *err);
ferry_status fy_stream_collect(struct fy_stream *stream, bool tries, const struct ferry_band **item, ferry_error *err);

/* The three ways to end a stream, which need not be running. Each waits for what is in flight.
 * Finishing takes every submitted item through all stages and stores the accumulators. Aborting only stores them, and
 * discarding does neither. */
ferry_status fy_stream_finish(struct fy_stream *stream, ferry_error *err);
void fy_stream_abort(struct fy_stream *stream);
void fy_stream_discard(struct fy_stream *stream);
