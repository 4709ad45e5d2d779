/* The in-order queues and threads that run tickets. Work in a lane waits for the work before it, so two tickets share
 * a lane only if whatever holds up the first holds up the second anyway. Thread-safe. */
#pragma once

#include "device/device.h"
#include "transfer/work_queue.h"

enum fy_lane {
    FY_LANE_ORDERED,   /* waits for the device's queue and nothing else */
    FY_LANE_UNORDERED, /* waits for nothing */
    FY_LANE_FLOWS,     /* bands and snapshots, which a caller's large transfer should not delay */
    FY_SHARED_LANES,
    FY_LANE_EXCLUSIVE = FY_SHARED_LANES, /* waits for any other event, so it has a lane to itself */
};

/* Queues and threads start when first used. */
struct fy_lane_state {
    cl_command_queue queues[FY_DIRECTIONS];
    struct fy_work_queue work_queues[FY_DIRECTIONS];
    struct fy_lane_state *next_idle;
};

struct fy_lanes {
    ferry_device *dev;
    fy_mutex lock;
    struct fy_lane_state shared[FY_SHARED_LANES];
    struct fy_lane_state *idle; /* exclusive ones */
    size_t idle_count;
};

void fy_lanes_init(struct fy_lanes *lanes, ferry_device *dev);
void fy_lanes_destroy(struct fy_lanes *lanes);

ferry_status fy_lane_acquire(struct fy_lanes *lanes, enum fy_lane lane, struct fy_lane_state **state, ferry_error *err);

/* Call once the work that was put in it has ended. */
void fy_lane_release(struct fy_lanes *lanes, enum fy_lane lane, struct fy_lane_state *state);

ferry_status fy_lane_queue(struct fy_lanes *lanes, struct fy_lane_state *state, enum fy_direction direction,
                           cl_command_queue *queue, ferry_error *err);
