/* Sets a flow's several devices going, and ends them. */
#include "flow/group.h"

#include "base/exit.h"
#include "device/discover.h"

#include <stdlib.h>
#include <string.h>

static size_t find_leader(const struct fy_plan *plan) {
    size_t leader = 0;
    for (size_t d = 1; d < plan->device_count; d++)
        if (fy_is_better_device(&plan->devices[d]->caps, &plan->devices[leader]->caps))
            leader = d;
    return leader;
}

static bool are_alike(const struct fy_plan *plan) {
    const struct fy_caps *first = &plan->devices[0]->caps;
    for (size_t d = 1; d < plan->device_count; d++)
        if (plan->devices[d]->caps.platform_id != first->platform_id ||
            strcmp(plan->devices[d]->caps.name, first->name) != 0)
            return false;
    return true;
}

static size_t stream_depth(const struct fy_plan *plan) {
    return plan->depth ? plan->depth : fy_min(FY_DEVICE_DEPTH * plan->device_count, FY_MOST_DEPTH);
}

/* The rows of the smallest band. Bands can be lent only if each starts aligned, whoever has had the one before. */
static size_t choose_unit(const struct fy_plan *plan, size_t aligned_granule) {
    if (plan->is_stream)
        return plan->rows;
    if (plan->band_rows)
        return fy_min(fy_round_up(fy_min(plan->band_rows, plan->rows), plan->granule), plan->rows);
    bool is_worth_aligning = (uint64_t)aligned_granule * FY_BANDS_PER_RUN * plan->device_count <= plan->rows;
    size_t least = fy_max(fy_max(plan->rows / FY_UNITS_PER_RUN, fy_margin_rows(plan)), 1);
    return fy_round_up(least, is_worth_aligning ? aligned_granule : plan->granule);
}

/* Leaves the leader's layout in `run`. */
static ferry_status lay_out(const struct fy_plan *plan, struct fy_run *run, size_t *unit_rows, ferry_error *err) {
    size_t leader = find_leader(plan);
    size_t granule = 1;
    size_t least_band_rows = SIZE_MAX;
    for (size_t turn = 1; turn <= plan->device_count; turn++) {
        size_t d = (leader + turn) % plan->device_count;
        FY_TRY(fy_on_device(plan, d, fy_run_lay_out(plan->devices[d], plan, (struct fy_unshared){0}, run, err), err));
        granule = fy_max(granule, fy_aligned_granule(run));
        least_band_rows = fy_min(least_band_rows, run->info.band_rows);
    }
    *unit_rows = choose_unit(plan, granule);
    /* It has to fit every device. */
    if (*unit_rows > least_band_rows && least_band_rows < plan->rows) {
        size_t step = least_band_rows >= granule ? granule : plan->granule;
        *unit_rows = fy_max(least_band_rows / step, 1) * step;
    }
    return FERRY_OK;
}

ferry_status fy_group_describe(const struct fy_plan *plan, struct ferry_flow_info *info, ferry_error *err) {
    struct fy_run run;
    size_t unit_rows;
    FY_TRY(lay_out(plan, &run, &unit_rows, err));
    *info = run.info;
    info->depth = plan->is_stream ? stream_depth(plan) : info->depth;
    return FERRY_OK;
}

/* ---- Memory that every device can reach. These change `plan`, of which each member gets a copy. ---- */

static ferry_status hand_to_host(const struct fy_array *array, void **host, ferry_error *err) {
    FY_TRY(fy_check_buffer_size(array, err));
    return ferry_buffer_host(array->buffer, fy_is_stored(array) ? FERRY_READ_WRITE : FERRY_READ, host, err);
}

ferry_status fy_use_host_side(struct fy_plan *plan, size_t index, ferry_error *err) {
    struct fy_array *array = &plan->arrays[index];
    void *host;
    FY_TRY(hand_to_host(array, &host, err));
    array->data = host;
    array->buffer = NULL;
    plan->share.taken |= FERRY_BIT(index);
    return FERRY_OK;
}

static ferry_status allocate_items(struct fy_group *group, struct fy_plan *plan, size_t index, ferry_error *err) {
    struct fy_array *array = &plan->arrays[index];
    array->pitch = array->row_bytes;
    array->extent = array->rows * array->row_bytes;
    array->item_stride = fy_round_up(array->extent, fy_page_bytes());
    size_t bytes;
    if (array->item_stride < array->extent || __builtin_mul_overflow(array->item_stride, group->depth, &bytes))
        return fy_fail(err, FERRY_OUT_OF_RANGE, "%s overflows the address space", array->label);
    ferry_error cause;
    array->data = group->item_memory[index] = ferry_alloc(plan->devices[group->balance.leader], bytes, &cause);
    if (array->data)
        return FERRY_OK;
    if (err)
        *err = cause;
    return fy_prefixed(array->label, (ferry_status)cause.status, err);
}

static ferry_status provide_memory(struct fy_group *group, struct fy_plan *plan, ferry_error *err) {
    for (size_t i = 0; i < plan->array_count; i++) {
        struct fy_array *array = &plan->arrays[i];
        array->has_margin &= !plan->is_stream;
        if (array->buffer)
            FY_TRY(fy_use_host_side(plan, i, err));
        else if (!fy_is_banded(array) || array->role == FERRY_SCRATCH)
            continue;
        else if (plan->is_stream)
            FY_TRY(allocate_items(group, plan, i, err));
        else if (array->on_device && !array->has_margin && !array->overlaps_another &&
                 !fy_adoption_reserve(&group->reservations[i], array->data, array->extent))
            plan->share.taken |= FERRY_BIT(i);
    }
    return FERRY_OK;
}

ferry_status fy_group_reload_accumulators(struct fy_group *group, ferry_error *err) {
    for (size_t i = 0; i < group->plan->array_count; i++) {
        const struct fy_array *array = &group->plan->arrays[i];
        if (array->role == FERRY_ACCUMULATOR && array->buffer)
            FY_TRY(hand_to_host(array, &group->accumulators[i], err));
    }
    return FERRY_OK;
}

/* ---- Start and end ---- */

static ferry_status create(const struct fy_plan *plan, struct fy_group **made, ferry_error *err) {
    size_t depth = plan->is_stream ? stream_depth(plan) : 0;
    size_t bytes = sizeof **made + plan->device_count * sizeof(struct fy_member) + depth * sizeof(struct fy_item);
    struct fy_group *group = *made = calloc(1, bytes);
    if (!group)
        return fy_no_host_memory(bytes, err);
    group->plan = plan;
    group->depth = depth;
    group->items = (struct fy_item *)(group->members + plan->device_count);
    group->lost_row = plan->rows;
    group->balance = (struct fy_balance){.count = plan->device_count,
                                         .leader = find_leader(plan),
                                         .all_rows = plan->is_stream ? depth : plan->rows,
                                         .is_stream = plan->is_stream,
                                         .are_alike = are_alike(plan)};
    fy_stage_queues_init(&group->queues, plan);
    return FERRY_OK;
}

static ferry_status plan_members(struct fy_group *group, ferry_error *err) {
    struct fy_member *first = group->members;
    struct fy_plan *plan = &first->plan;
    *plan = *group->plan;
    plan->depth = plan->is_stream ? group->depth : plan->depth;
    FY_TRY(provide_memory(group, plan, err));
    size_t unit_rows;
    FY_TRY(lay_out(plan, &first->run, &unit_rows, err));
    group->members[group->balance.leader].info = first->run.info;
    group->balance.unit_rows = plan->is_stream ? 1 : unit_rows;
    plan->share.unit_rows = unit_rows;
    plan->share.queues = &group->queues;
    plan->share.is_one_of_several = true;
    for (size_t d = plan->device_count; d-- > 0;) {
        struct fy_member *member = &group->members[d];
        if (member != first)
            member->plan = *plan;
        member->plan.share.device = d;
        member->group = group;
        member->run.dev = plan->devices[d];
    }
    return FERRY_OK;
}

static ferry_status start_threads(struct fy_group *group, uint32_t paused, ferry_error *err) {
    const struct fy_plan *plan = group->plan;
    size_t leader = group->balance.leader;
    ferry_error refusal;
    for (size_t s = 0; s < plan->stage_count; s++)
        if (plan->stages[s].is_threaded && fy_stage_thread_start(&group->queues, s, 0, &refusal) != FERRY_OK)
            fy_fallback(plan->devices[leader], "%s runs on the caller's thread: %s", plan->stages[s].label,
                        refusal.text);

    group->balance.began = fy_seconds();
    group->working = plan->device_count;
    size_t started = 0;
    for (size_t turn = 0; turn < plan->device_count; turn++) {
        size_t d = (leader + turn) % plan->device_count;
        if (paused & FERRY_BIT(d))
            continue;
        struct fy_member *member = &group->members[d];
        int code = fy_thread_start(&member->thread, "clferry-device", fy_member_work, member);
        member->has_thread = code == 0;
        started += member->has_thread;
        if (code)
            fy_fallback(plan->devices[d], "the device takes no part in a flow, since a thread could not start: %s",
                        strerror(code));
    }
    fy_mutex_lock(&group->queues.lock);
    group->working -= plan->device_count - started;
    fy_mutex_unlock(&group->queues.lock);
    return started ? FERRY_OK : fy_fail(err, FERRY_FAILED, "a thread could not start for any device");
}

ferry_status fy_finish_queues(const struct fy_plan *plan, size_t spared, ferry_error *err) {
    for (size_t d = 0; d < plan->device_count; d++)
        if (d != spared)
            FY_TRY(fy_on_device(plan, d, fy_queue_finish(plan->devices[d], err), err));
    return FERRY_OK;
}

ferry_status fy_group_start(const struct fy_plan *plan, uint32_t paused, struct fy_group **group, ferry_error *err) {
    FY_TRY(create(plan, group, err));
    FY_TRY(fy_finish_queues(plan, plan->device_count, err));
    FY_TRY(fy_exit_watch(err));
    FY_TRY(plan_members(*group, err));
    return start_threads(*group, paused, err);
}

bool fy_group_serve(struct fy_group *group, bool (*is_over)(const struct fy_group *group), bool waits) {
    struct fy_stage_queues *queues = &group->queues;
    fy_mutex_lock(&queues->lock);
    /* Stages come first even if it is over, since a stream's devices may need them before the caller's next call. */
    for (;;) {
        if (fy_stage_queues_serve(queues))
            continue;
        if (!waits || is_over(group))
            break;
        fy_cond_wait(&queues->changed, &queues->lock);
    }
    bool result = is_over(group);
    fy_mutex_unlock(&queues->lock);
    return result;
}

ferry_status fy_group_status(struct fy_group *group, ferry_error *err) {
    fy_mutex_lock(&group->queues.lock);
    ferry_status status = (ferry_status)group->queues.error.status;
    if (status != FERRY_OK && err)
        *err = group->queues.error;
    fy_mutex_unlock(&group->queues.lock);
    return status;
}

void fy_group_query(struct fy_group *group, struct ferry_flow_info *info) {
    const struct fy_plan *plan = group->plan;
    fy_mutex_lock(&group->queues.lock);
    const struct ferry_flow_info *leader = &group->members[group->balance.leader].info;
    *info = fy_unstarted_info(plan);
    if (leader->strategy && leader->reason) {
        info->strategy = leader->strategy;
        info->reason = leader->reason;
    }
    info->band_rows = leader->band_rows;
    info->depth = plan->is_stream ? group->depth : leader->depth;
    info->bands = plan->is_stream ? group->submitted : group->next_band;
    info->done_rows = group->next_row < group->lost_row ? group->next_row : group->lost_row;
    if (plan->is_stream)
        info->done_rows = group->collected_rows;
    for (size_t d = 0; d < plan->device_count; d++) {
        const struct ferry_flow_info *own = &group->members[d].info;
        info->device_bytes += own->device_bytes;
        info->copied_bytes += own->copied_bytes;
        info->host_copied_bytes += own->host_copied_bytes;
        info->device_rows[d] = own->device_rows[d];
    }
    fy_mutex_unlock(&group->queues.lock);
}

void fy_group_end(struct fy_group **handle, struct ferry_flow_info *info) {
    struct fy_group *group = *handle;
    if (!group)
        return;
    fy_stage_queues_stop(&group->queues);
    for (size_t d = 0; d < group->plan->device_count; d++)
        if (group->members[d].has_thread)
            fy_thread_join(group->members[d].thread);
    fy_group_query(group, info);
    for (size_t i = 0; i < group->plan->array_count; i++) {
        fy_registry_remove(&group->reservations[i]);
        ferry_free(group->item_memory[i], NULL);
    }
    fy_stage_queues_destroy(&group->queues);
    free(group);
    *handle = NULL;
}
