/* The one way by which bytes move: it picks a route for a span and carries it. Thread-safe. */
#pragma once

#include "transfer/lanes.h"
#include "transfer/ring.h"

struct fy_engine {
    ferry_device *dev;
    struct fy_copy_workers *workers;
    struct fy_ring rings[FY_DIRECTIONS];
    struct fy_lanes lanes;
};

/* Made at the first call, so that a device that only sees small transfers has none. */
ferry_status fy_engine_of(ferry_device *dev, struct fy_engine **engine, ferry_error *err);

/* Whether clferry has pinned all of the span's host side. */
bool fy_is_pinned(ferry_device *dev, const struct fy_span *span);

enum fy_route fy_choose_route(ferry_device *dev, const struct fy_span *span);

/* Gets the threads and pinned memory that the route needs. False if fy_move would have to do without. */
bool fy_engine_is_ready(ferry_device *dev, const struct fy_span *span, enum fy_route route);

/* Moves the span after the commands that are on the device's queue, and waits for it. */
ferry_status fy_move(ferry_device *dev, const struct fy_span *span, enum fy_route route, ferry_error *err);

/* True for an upload that is faster as a blocking command, even if the caller has no need to wait. */
bool fy_is_better_blocking(ferry_device *dev, const struct fy_span *span);

/* Whether a non-blocking command would take the source as it is now, before the commands that it follows have run. */
bool fy_would_be_read_early(ferry_device *dev, const struct fy_span *span);

/* The direct route, for callers that need more control over the command. */
ferry_status fy_move_direct(ferry_device *dev, const struct fy_span *span, struct fy_command command, ferry_error *err);
