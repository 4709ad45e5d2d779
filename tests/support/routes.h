/* The engine's routes, as tests force and observe them. */
#pragma once

#include "memory/heap.h"
#include "memory/pool.h"
#include "open/open.h"
#include "transfer/engine.h"

/* The routes that a profile can force on any memory. */
enum { FORCED_ROUTES = 3 };

static inline enum fy_route nth_route(uint64_t n) {
    static const enum fy_route routes[FORCED_ROUTES] = {FY_ROUTE_DIRECT, FY_ROUTE_STAGED, FY_ROUTE_MAPPED};
    return routes[n % FORCED_ROUTES];
}

/* True while the device has no thread, ring or queue for transfers. */
static inline bool engine_is_unused(const ferry_device *device) {
    bool is_unused = !fy_copy_workers_started(device->engine->workers) && !fy_ring_bytes(device);
    for (int lane = 0; lane < FY_SHARED_LANES; lane++)
        for (int direction = 0; direction < FY_DIRECTIONS; direction++) {
            const struct fy_lane_state *state = &device->engine->lanes.shared[lane];
            is_unused &= !state->queues[direction] && !state->work_queues[direction].is_started;
        }
    return is_unused;
}
