/* The thread of one of a flow's several devices. */
#include "base/exit.h"
#include "flow/group.h"

static struct fy_pace *pace_of(const struct fy_member *member) {
    return &member->group->balance.paces[member->plan.share.device];
}

/* ---- With the group's lock held ---- */

static uint64_t work_left(const struct fy_group *group) {
    return group->plan->is_stream ? group->submitted - group->next_band : group->plan->rows - group->next_row;
}

static bool has_no_more_work(const struct fy_group *group) {
    return group->next_band >= group->queues.lost_band || (!group->plan->is_stream && !work_left(group));
}

static bool take_band(struct fy_member *member) {
    struct fy_group *group = member->group;
    struct fy_run *run = &member->run;
    if (has_no_more_work(group) || run->started - run->finished == run->info.depth)
        return false;
    uint64_t rows = fy_balance_take(&group->balance, member->plan.share.device, work_left(group), fy_seconds());
    if (!rows)
        return false;
    size_t band = group->next_band++;
    if (group->plan->is_stream) {
        const struct fy_item_size *size = &group->items[band % group->depth].size;
        fy_band_resize(fy_band_begin(run, band, (struct fy_rows){0, size->rows}), size);
        for (size_t i = 0; i < group->plan->array_count; i++)
            if (group->accumulators[i])
                run->placements[i].data = group->accumulators[i];
    } else {
        fy_band_begin(run, band, (struct fy_rows){group->next_row, group->next_row + rows});
        group->next_row += rows;
    }
    run->started++;
    /* Those that left the work to this one look again. */
    fy_cond_broadcast(&group->queues.changed);
    return true;
}

/* A stream may stay idle until the program exits, which must not wait for it. */
static void wait_for_work(struct fy_group *group) {
    fy_exit_release();
    if (work_left(group))
        fy_cond_wait_for(&group->queues.changed, &group->queues.lock, FY_RECONSIDER_SECONDS);
    else
        fy_cond_wait(&group->queues.changed, &group->queues.lock);
    fy_exit_hold();
}

/* ---- Without it ---- */

/* False if the others have taken all the work by then. */
static bool wait_to_join(const struct fy_member *member) {
    struct fy_group *group = member->group;
    bool starts_at_once = group->plan->is_stream || member->plan.share.device == group->balance.leader;
    double until = starts_at_once ? 0 : group->balance.began + FY_JOIN_SECONDS;
    fy_mutex_lock(&group->queues.lock);
    for (double now; !has_no_more_work(group) && (now = fy_seconds()) < until;)
        fy_cond_wait_for(&group->queues.changed, &group->queues.lock, until - now);
    bool joins = !has_no_more_work(group);
    fy_mutex_unlock(&group->queues.lock);
    return joins;
}

/* Takes a band if it should. False once it has nothing left to do. */
static bool find_work(struct fy_member *member, bool *has_taken) {
    struct fy_group *group = member->group;
    const struct fy_run *run = &member->run;
    bool is_idle = run->started == run->finished;
    fy_mutex_lock(&group->queues.lock);
    pace_of(member)->band_rows = group->plan->is_stream ? 1 : run->info.band_rows;
    while (!(*has_taken = take_band(member)) && is_idle && !has_no_more_work(group))
        wait_for_work(group);
    bool goes_on = run->finished < run->started && fy_slot_of(run, run->finished)->band.index < group->queues.lost_band;
    fy_mutex_unlock(&group->queues.lock);
    return goes_on;
}

/* Another device may be the next to adopt this memory. */
static void take_back_memory(struct fy_slot *slot) {
    struct fy_run *run = slot->run;
    for (size_t i = 0; i < run->plan->array_count; i++)
        if (run->placements[i].place == FY_LENT_BANDS && slot->arrays[i].buffer) {
            fy_buffer_declare_idle(slot->arrays[i].buffer, NULL);
            fy_run_discard_buffer(run, &slot->arrays[i].buffer);
        }
}

static void report_done_bands(struct fy_member *member) {
    struct fy_group *group = member->group;
    struct fy_run *run = &member->run;
    size_t device = member->plan.share.device;
    for (; run->finished < run->started && fy_band_is_done(fy_slot_of(run, run->finished)); run->finished++) {
        struct fy_slot *slot = fy_slot_of(run, run->finished);
        size_t rows = fy_row_count(slot->shape.own);
        take_back_memory(slot);
        run->info.device_rows[device] += rows;
        struct ferry_flow_info info = fy_run_info(run);
        fy_mutex_lock(&group->queues.lock);
        fy_balance_finish(&group->balance, device, group->plan->is_stream ? 1 : rows, fy_seconds());
        if (group->plan->is_stream) {
            group->items[slot->band.index % group->depth].device = device;
            group->items[slot->band.index % group->depth].is_done = true;
        }
        member->info = info;
        fy_cond_broadcast(&group->queues.changed);
        fy_mutex_unlock(&group->queues.lock);
    }
}

/* Drops the run's bands from this one on, for fy_run_end to drain. `failure` may be NULL. */
static void give_up_from(struct fy_member *member, size_t number, ferry_error *failure) {
    struct fy_group *group = member->group;
    struct fy_run *run = &member->run;
    const struct fy_slot *first = number < run->started ? fy_slot_of(run, number) : NULL;
    run->started = number;
    fy_on_device(group->plan, member->plan.share.device, FERRY_FAILED, failure);
    fy_mutex_lock(&group->queues.lock);
    pace_of(member)->band_rows = 0;
    if (failure)
        fy_stage_queues_fail(&group->queues, first ? first->band.index : group->next_band, failure);
    if (first && first->shape.own.first < group->lost_row)
        group->lost_row = first->shape.own.first;
    fy_mutex_unlock(&group->queues.lock);
}

/* After a failure it still finishes its bands from before that. */
static void run_bands(struct fy_member *member) {
    struct fy_run *run = &member->run;
    ferry_error failure;
    if (fy_run_begin(run->dev, &member->plan, run, &failure) != FERRY_OK) {
        give_up_from(member, 0, &failure);
        return;
    }
    for (bool has_taken, has_moved; find_work(member, &has_taken);) {
        /* Before any wait it fills its other slots. */
        if ((has_taken ? fy_schedule_advance(run, &has_moved, &failure) : fy_schedule_step(run, &failure)) != FERRY_OK)
            give_up_from(member, run->failed, &failure);
        report_done_bands(member);
    }
}

/* The others learn of a failure first, since they may be waiting at a CPU stage for a band of this one's. */
static void leave(struct fy_member *member, bool has_begun, ferry_error *failure) {
    struct fy_group *group = member->group;
    struct fy_run *run = &member->run;
    give_up_from(member, run->finished, failure);
    if (has_begun)
        fy_run_end(run, false);
    fy_mutex_lock(&group->queues.lock);
    if (has_begun)
        member->info = run->info;
    group->working--;
    fy_cond_broadcast(&group->queues.changed);
    fy_mutex_unlock(&group->queues.lock);
}

static void work(void *argument) {
    struct fy_member *member = argument;
    bool joins = wait_to_join(member);
    if (joins)
        run_bands(member);
    leave(member, joins, NULL);
    fy_exit_release();
}

static void report_exit(void *member) {
    if (fy_is_forked)
        return;
    ferry_error failure;
    fy_error_set(&failure, FERRY_FAILED, "a stage ended its thread");
    leave(member, true, &failure);
    fy_exit_release();
}

void *fy_member_work(void *argument) {
    struct fy_member *member = argument;
    fy_thread_set_owner(member->group->plan);
    fy_exit_hold();
    fy_with_cleanup(work, report_exit, member);
    return NULL;
}
