#include "transfer/lanes.h"

#include <stdlib.h>

static void init_lane(struct fy_lane_state *state) {
    *state = (struct fy_lane_state){0};
    for (int direction = 0; direction < FY_DIRECTIONS; direction++)
        fy_work_queue_init(&state->work_queues[direction]);
}

static void stop_lane(const ferry_device *dev, struct fy_lane_state *state) {
    for (int direction = 0; direction < FY_DIRECTIONS; direction++) {
        fy_work_queue_stop(&state->work_queues[direction]);
        if (state->queues[direction])
            dev->cl->clReleaseCommandQueue(state->queues[direction]);
    }
}

void fy_lanes_init(struct fy_lanes *lanes, ferry_device *dev) {
    *lanes = (struct fy_lanes){.dev = dev};
    fy_mutex_init(&lanes->lock);
    for (int lane = 0; lane < FY_SHARED_LANES; lane++)
        init_lane(&lanes->shared[lane]);
}

void fy_lanes_destroy(struct fy_lanes *lanes) {
    for (int lane = 0; lane < FY_SHARED_LANES; lane++)
        stop_lane(lanes->dev, &lanes->shared[lane]);
    for (struct fy_lane_state *state; (state = lanes->idle); free(state)) {
        lanes->idle = state->next_idle;
        stop_lane(lanes->dev, state);
    }
    fy_mutex_destroy(&lanes->lock);
}

ferry_status fy_lane_acquire(struct fy_lanes *lanes, enum fy_lane lane, struct fy_lane_state **state,
                             ferry_error *err) {
    if (lane != FY_LANE_EXCLUSIVE) {
        *state = &lanes->shared[lane];
        return FERRY_OK;
    }
    fy_mutex_lock(&lanes->lock);
    if ((*state = lanes->idle)) {
        lanes->idle = (*state)->next_idle;
        lanes->idle_count--;
    }
    fy_mutex_unlock(&lanes->lock);
    if (!*state && (*state = malloc(sizeof **state)))
        init_lane(*state);
    return *state ? FERRY_OK : fy_no_host_memory(sizeof **state, err);
}

void fy_lane_release(struct fy_lanes *lanes, enum fy_lane lane, struct fy_lane_state *state) {
    if (lane != FY_LANE_EXCLUSIVE)
        return;
    fy_mutex_lock(&lanes->lock);
    bool is_kept = lanes->idle_count < FY_MOST_IDLE_LANES;
    if (is_kept) {
        state->next_idle = lanes->idle;
        lanes->idle = state;
        lanes->idle_count++;
    }
    fy_mutex_unlock(&lanes->lock);
    if (is_kept)
        return;
    stop_lane(lanes->dev, state);
    free(state);
}

ferry_status fy_lane_queue(struct fy_lanes *lanes, struct fy_lane_state *state, enum fy_direction direction,
                           cl_command_queue *queue, ferry_error *err) {
    const ferry_device *dev = lanes->dev;
    cl_int code = CL_SUCCESS;
    fy_mutex_lock(&lanes->lock);
    if (!state->queues[direction])
        state->queues[direction] = dev->cl->clCreateCommandQueue(dev->context, dev->caps.id, 0, &code);
    *queue = state->queues[direction];
    fy_mutex_unlock(&lanes->lock);
    return fy_cl(code, "create a queue", err);
}
