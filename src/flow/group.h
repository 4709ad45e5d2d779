/* A flow on several devices. Each has a thread with a run of its own, which takes the next band whenever it has a free
 * slot, so a driver that blocks holds up no other. CPU stages get the bands of all devices, in order. */
#pragma once

#include "flow/balance.h"
#include "flow/run.h"

struct fy_member {
    struct fy_group *group;
    struct fy_plan plan;
    struct fy_run run;
    fy_thread thread;
    bool has_thread;
    struct ferry_flow_info info; /* as of its latest band; guarded by the group's lock */
};

/* A stream's item, from its submit on. */
struct fy_item {
    struct fy_item_size size;
    size_t device;
    bool is_done;
};

struct fy_group {
    const struct fy_plan *plan;
    size_t depth;                      /* of a stream: item n is at n % depth */
    char *item_memory[FY_MOST_ARRAYS]; /* of a stream: whichever device is free takes an item from here */
    struct fy_host_range *reservations[FY_MOST_ARRAYS]; /* of the arrays whose bands may be lent */
    void *accumulators[FY_MOST_ARRAYS];                 /* of a stream: the host sides of those that are buffers */

    /* For the caller's thread: the item that it has acquired or collected, by direction. */
    size_t collected;
    uint64_t collected_rows;
    struct {
        struct ferry_band band;
        struct ferry_view views[FY_MOST_ARRAYS];
        const struct ferry_view *pointers[FY_MOST_ARRAYS];
    } shown[FY_DIRECTIONS];

    struct fy_stage_queues queues; /* its lock guards what follows too, and its condition tells of every change */
    struct fy_balance balance;
    size_t working;    /* members whose thread has yet to end */
    size_t submitted;  /* items */
    size_t next_band;  /* that none has taken */
    uint64_t next_row; /* the same */
    uint64_t lost_row; /* the first of a band that was taken and not finished */
    struct fy_item *items;
    struct fy_member members[];
};

/* Names the device in `err` if `status` is a failure, and returns it. */
static inline ferry_status fy_on_device(const struct fy_plan *plan, size_t device, ferry_status status,
                                        ferry_error *err) {
    if (status != FERRY_OK)
        fy_error_prefix(err, "device %zu (%.80s)", device, plan->devices[device]->caps.name);
    return status;
}

static inline struct ferry_flow_info fy_unstarted_info(const struct fy_plan *plan) {
    return (struct ferry_flow_info){.strategy = fy_strategy_name(plan->strategy), .reason = "the flow did not start"};
}

/* Checks that the plan suits each device, and describes the run that it would be. */
ferry_status fy_group_describe(const struct fy_plan *plan, struct ferry_flow_info *info, ferry_error *err);

/* A command on any of the queues may have yet to write an input. `spared` is a device's index, or their count. */
ferry_status fy_finish_queues(const struct fy_plan *plan, size_t spared, ferry_error *err);

/* Replaces the array's buffer, which is one device's, by its host side. */
ferry_status fy_use_host_side(struct fy_plan *plan, size_t index, ferry_error *err);

/* Waits for every device's queue, and starts the threads. `paused` has a bit for each device that gets none, which the
 * leader must not be. `*group` needs ending even if this fails. */
ferry_status fy_group_start(const struct fy_plan *plan, uint32_t paused, struct fy_group **group, ferry_error *err);

/* Before a submit, and only while no item is in flight: the caller may have handed their buffers over. */
ferry_status fy_group_reload_accumulators(struct fy_group *group, ferry_error *err);

/* Runs the caller's CPU stages until `is_over` holds, which it asks with the lock held. Without `waits` it returns once
 * none is ready. Call it only under fy_with_cleanup. */
bool fy_group_serve(struct fy_group *group, bool (*is_over)(const struct fy_group *group), bool waits);

/* The first failure of any device or stage. */
ferry_status fy_group_status(struct fy_group *group, ferry_error *err);

void fy_group_query(struct fy_group *group, struct ferry_flow_info *info);

/* Starts nothing more, waits for what is in flight, and leaves what was done in `info`. Accepts and leaves NULL. */
void fy_group_end(struct fy_group **handle, struct ferry_flow_info *info);

/* ---- member.c ---- */

/* What a device's thread runs, on its fy_member. */
void *fy_member_work(void *argument);
