/* A stream on several devices. Items lie in memory of the group's, so that none is tied to a device before one is free.
 * A failure is reported once the items before it have been collected. */
#include "flow/pipeline.h"

static void end(ferry_pipeline *stream, bool keeps_accumulators) {
    (void)keeps_accumulators; /* only CPU stages have any, and those work on the caller's memory */
    fy_group_end(&stream->group, &stream->run.info);
}

/* These two are asked with the lock held. */
static bool has_only_lost_items(const struct fy_group *group) {
    return group->collected >= group->queues.lost_band;
}

static bool is_oldest_over(const struct fy_group *group) {
    return group->collected == group->submitted || group->items[group->collected % group->depth].is_done ||
           has_only_lost_items(group);
}

static ferry_status check_not_lost(struct fy_group *group, ferry_error *err) {
    return fy_group_serve(group, has_only_lost_items, false) ? fy_group_status(group, err) : FERRY_OK;
}

static const struct ferry_band *show(struct fy_group *group, enum fy_direction direction, size_t index,
                                     const struct fy_item *item) {
    const struct fy_plan *plan = &group->members->plan;
    for (size_t i = 0; i < plan->array_count; i++) {
        const struct fy_array *array = &plan->arrays[i];
        struct ferry_view *view = &group->shown[direction].views[i];
        group->shown[direction].pointers[i] = view;
        *view = FERRY_INIT(ferry_view);
        if (!fy_item_shows(array, direction))
            continue;
        view->data = fy_item_data(plan, i, array->data, index);
        view->pitch = array->pitch;
        view->rows = fy_row_count(fy_array_rows(array, (struct fy_rows){0, item->size.rows}));
        view->bytes = item->size.bytes[i] ? item->size.bytes[i] : view->rows * view->pitch;
    }
    struct ferry_band *band = &group->shown[direction].band;
    *band = (struct ferry_band){.struct_size = sizeof *band,
                                .index = index,
                                .rows = item->size.rows,
                                .queue = plan->devices[item->device]->queue,
                                .views = group->shown[direction].pointers,
                                .device = item->device};
    return band;
}

static ferry_status acquire(struct fy_flow_call *call) {
    ferry_pipeline *stream = call->pipeline;
    if (!stream->is_running) {
        FY_TRY(fy_check_outputs(&stream->plan, call->err));
        stream->is_running = true;
        FY_TRY(fy_group_start(&stream->plan, 0, &stream->group, call->err));
    }
    struct fy_group *group = stream->group;
    FY_TRY(check_not_lost(group, call->err));
    if (fy_group_status(group, NULL) != FERRY_OK)
        return FY_REFUSE_CALL(call, FERRY_BUSY, "an item has failed; collect those before it");
    if (group->submitted - group->collected == group->depth)
        return FY_REFUSE_CALL(call, FERRY_BUSY, "all %zu slots hold items; collect one first", group->depth);
    stream->is_acquired = true;
    *call->item = show(group, FY_TO_DEVICE, group->submitted, &(struct fy_item){.size.rows = stream->plan.rows});
    return FERRY_OK;
}

static ferry_status submit(struct fy_flow_call *call) {
    struct fy_group *group = call->pipeline->group;
    if (group->collected == group->submitted)
        FY_TRY(fy_group_reload_accumulators(group, call->err));
    fy_mutex_lock(&group->queues.lock);
    group->items[group->submitted++ % group->depth] = (struct fy_item){.size = *call->size};
    fy_cond_broadcast(&group->queues.changed);
    fy_mutex_unlock(&group->queues.lock);
    return check_not_lost(group, call->err);
}

static ferry_status collect(struct fy_flow_call *call) {
    struct fy_group *group = call->pipeline->group;
    if (!fy_group_serve(group, is_oldest_over, !call->tries))
        return FY_REFUSE_CALL(call, FERRY_BUSY, "item %zu is still in flight", group->collected);
    FY_TRY(check_not_lost(group, call->err));
    if (group->collected == group->submitted)
        return FY_REFUSE_CALL(call, FERRY_ENDED, "no item is in flight");
    const struct fy_item *item = &group->items[group->collected % group->depth];
    const struct ferry_band *band = show(group, FY_TO_HOST, group->collected++, item);
    group->collected_rows += band->rows;
    if (call->item)
        *call->item = band;
    return FERRY_OK;
}

static ferry_status finish(struct fy_flow_call *call) {
    const struct fy_group *group = call->pipeline->group;
    while (group->collected < group->submitted)
        FY_TRY(collect(call));
    return FERRY_OK;
}

const struct fy_stream_kind fy_stream_on_several_devices = {acquire, submit, collect, finish, end};
