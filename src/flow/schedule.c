/* Every band goes as far as it can without waiting. When none can, the caller waits for the work that was started
 * first: it is the likeliest to end first, and all that was started since keeps the hardware busy meanwhile. */
#include "flow/run.h"

#include <stdlib.h>

/* ---- One band ---- */

struct fy_slot *fy_band_begin(struct fy_run *run, size_t index, struct fy_rows rows) {
    const struct fy_plan *plan = run->plan;
    struct fy_slot *slot = fy_slot_of(run, run->started);
    fy_shape_band(plan, rows, plan->rows, &slot->shape);
    slot->band = (struct ferry_band){.struct_size = sizeof slot->band,
                                     .index = index,
                                     .queue = run->dev->queue,
                                     .views = slot->views,
                                     .device = plan->share.device};
    for (size_t i = 0; i < plan->array_count; i++) {
        slot->views[i] = &slot->arrays[i].view;
        slot->arrays[i].bytes = 0;
    }
    slot->number = run->started;
    slot->step = FY_STEP_LOAD;
    slot->stage = 0;
    return slot;
}

void fy_band_resize(struct fy_slot *slot, const struct fy_item_size *size) {
    const struct fy_plan *plan = slot->run->plan;
    fy_shape_band(plan, (struct fy_rows){0, size->rows}, size->rows, &slot->shape);
    for (size_t i = 0; i < plan->array_count; i++)
        slot->arrays[i].bytes = size->bytes[i];
}

bool fy_band_is_done(const struct fy_slot *slot) {
    return slot->step == FY_STEP_DONE && !slot->is_copying;
}

/* Names the band and its stage in `err` if `status` is a failure, and returns it. */
static ferry_status band_result(const struct fy_slot *slot, ferry_status status, ferry_error *err) {
    const struct fy_plan *plan = slot->run->plan;
    bool is_past = slot->stage == plan->stage_count;
    if (status != FERRY_OK)
        fy_error_prefix(err, "band %zu, %s %s", slot->band.index, is_past ? "after" : "before",
                        plan->stages[slot->stage - is_past].label);
    return status;
}

/* Between two items of a stream, the caller may have taken an accumulator's buffer to the host. */
static ferry_status reload_accumulators(struct fy_run *run, const struct fy_stage *stage, ferry_error *err) {
    uint32_t buffers = 0;
    for (size_t i = 0; i < run->plan->array_count; i++)
        buffers |= run->placements[i].place == FY_IN_CALLERS_BUFFER ? FERRY_BIT(i) : 0;
    return fy_whole_load(run, buffers & stage->uses & run->plan->accumulators, err);
}

static ferry_status start_stage_thread(const struct fy_slot *slot, size_t stage, ferry_error *err) {
    struct fy_run *run = slot->run;
    if (!run->queues) {
        if (!(run->queues = malloc(sizeof *run->queues)))
            return fy_no_host_memory(sizeof *run->queues, err);
        fy_stage_queues_init(run->queues, run->plan);
    }
    return fy_stage_thread_start(run->queues, stage, slot->band.index, err);
}

/* Whether a band goes to the stage's queue, and not through the stage on the run's own thread. */
static bool is_queued(const struct fy_plan *plan, const struct fy_stage *stage) {
    return stage->is_threaded || (!stage->on_device && fy_has_several_devices(plan));
}

static ferry_status stage_result(const struct fy_slot *slot, ferry_status status) {
    slot->run->has_cpu_stage_failed |= status != FERRY_OK && !slot->run->plan->stages[slot->stage - 1].on_device;
    return status;
}

static ferry_status run_stage(struct fy_slot *slot, ferry_error *err) {
    struct fy_run *run = slot->run;
    const struct fy_stage *stage = &run->plan->stages[slot->stage];
    if (run->plan->is_stream && stage->on_device)
        FY_TRY(band_result(slot, reload_accumulators(run, stage, err), err));
    size_t s = slot->stage++;
    run->entered[s]++;
    slot->is_on_device |= stage->on_device;
    fy_set_stage_views(slot, s);
    if (!is_queued(run->plan, stage))
        return stage_result(slot, fy_stage_call(slot, s, err));
    ferry_error refusal;
    if (fy_has_several_devices(run->plan) || start_stage_thread(slot, s, &refusal) == FERRY_OK) {
        fy_slot_send(slot);
        return FERRY_OK;
    }
    fy_fallback(run->dev, "%s runs on the caller's thread: %s", stage->label, refusal.text);
    return stage_result(slot, fy_stage_call(slot, s, err));
}

ferry_status fy_band_step(struct fy_slot *slot, ferry_error *err) {
    switch (slot->step) {
    case FY_STEP_LOAD:
        slot->step = FY_STEP_MOVE;
        return band_result(slot, fy_slot_load(slot, err), err);
    case FY_STEP_MOVE:
        slot->step = slot->stage < slot->run->plan->stage_count ? FY_STEP_RUN : FY_STEP_COPY_OUT;
        return band_result(slot, fy_slot_move(slot, err), err);
    case FY_STEP_RUN:
        slot->step = FY_STEP_MOVE;
        return run_stage(slot, err);
    default:
        slot->step = FY_STEP_DONE;
        fy_slot_copy_out(slot);
        return FERRY_OK;
    }
}

static bool is_waiting(const struct fy_slot *slot) {
    return slot->ticket || slot->is_copying || slot->is_sent;
}

/* The count of pieces is only a hint here: joining the task is what makes its bytes visible. */
static bool would_block(struct fy_slot *slot) {
    if (slot->is_sent)
        return !fy_slot_is_served(slot);
    for (size_t i = 0; slot->is_copying && i < slot->run->plan->array_count; i++)
        if (atomic_load_explicit(&slot->arrays[i].task.unfinished_pieces, memory_order_relaxed))
            return true;
    return !ferry_ticket_done(slot->ticket);
}

/* Waits for what the slot has under way, and reports how it went. */
static ferry_status wait_for_slot(struct fy_slot *slot, ferry_error *err) {
    if (slot->is_copying) {
        for (size_t i = 0; i < slot->run->plan->array_count; i++)
            fy_copy_workers_join(slot->run->dev->engine->workers, &slot->arrays[i].task);
        fy_copy_workers_end(slot->run->dev->engine->workers);
        slot->is_copying = false;
    }
    if (slot->is_sent)
        return stage_result(slot, fy_slot_wait_until_served(slot, err));
    if (!slot->ticket)
        return FERRY_OK;
    /* The uploads came before this ticket's work, so only their result is still of interest. */
    FY_TRY(band_result(slot, ferry_ticket_wait(&slot->ticket, err), err));
    return band_result(slot, ferry_ticket_wait(&slot->uploads, err), err);
}

/* ---- All bands ---- */

/* Each stage takes the bands in order. */
static bool has_its_turn(const struct fy_slot *slot) {
    return slot->step != FY_STEP_RUN || slot->run->entered[slot->stage] == slot->number;
}

static bool is_cpu_work_next(const struct fy_slot *slot) {
    const struct fy_stage *stage = slot->run->plan->stages + slot->stage;
    return slot->step == FY_STEP_RUN && !stage->on_device && !is_queued(slot->run->plan, stage);
}

/* Stops short of a CPU stage unless `may_compute`, which it then clears. */
static ferry_status advance_band(struct fy_slot *slot, bool *may_compute, bool *has_moved, ferry_error *err) {
    while (!fy_band_is_done(slot) && has_its_turn(slot)) {
        if (is_waiting(slot)) {
            if (would_block(slot))
                break;
            FY_TRY(wait_for_slot(slot, err));
        } else {
            bool computes = is_cpu_work_next(slot);
            if (computes && !*may_compute)
                break;
            *may_compute &= !computes;
            FY_TRY(fy_band_step(slot, err));
            slot->waiting_since = slot->run->steps++;
        }
        *has_moved = true;
    }
    return FERRY_OK;
}

static ferry_status note_failure(const struct fy_slot *slot, ferry_status status) {
    if (status != FERRY_OK)
        slot->run->failed = slot->number;
    return status;
}

static ferry_status sweep(struct fy_run *run, bool may_compute, bool *has_moved, ferry_error *err) {
    for (size_t band = run->finished; band < run->started; band++) {
        struct fy_slot *slot = fy_slot_of(run, band);
        FY_TRY(note_failure(slot, advance_band(slot, &may_compute, has_moved, err)));
    }
    return FERRY_OK;
}

ferry_status fy_schedule_advance(struct fy_run *run, bool *has_moved, ferry_error *err) {
    /* A CPU stage keeps this thread away for long, so everything else is set going first. */
    *has_moved = false;
    FY_TRY(sweep(run, false, has_moved, err));
    return run->has_cpu_stage ? sweep(run, true, has_moved, err) : FERRY_OK;
}

ferry_status fy_schedule_step(struct fy_run *run, ferry_error *err) {
    bool has_moved;
    FY_TRY(fy_schedule_advance(run, &has_moved, err));
    struct fy_slot *oldest = NULL;
    bool is_copying = false;
    for (size_t band = run->finished; band < run->started && !has_moved; band++) {
        struct fy_slot *slot = fy_slot_of(run, band);
        is_copying |= slot->is_copying;
        /* A later band may wait at a CPU stage for another device, which in turn waits for our first one. */
        bool may_wait = !slot->is_sent || band == run->finished || !fy_has_several_devices(run->plan);
        if (is_waiting(slot) && may_wait && (!oldest || slot->waiting_since < oldest->waiting_since))
            oldest = slot;
    }
    /* A wait would leave this core idle, or spinning in the driver, while the copies are what holds the flow up. */
    if (is_copying && fy_copy_workers_help(run->dev->engine->workers))
        return FERRY_OK;
    return oldest ? note_failure(oldest, wait_for_slot(oldest, err)) : FERRY_OK;
}

void fy_schedule_drain(struct fy_run *run) {
    bool has_own_queues = run->queues && !fy_has_several_devices(run->plan);
    if (has_own_queues)
        fy_stage_queues_stop(run->queues);
    size_t slot_count = run->slots ? run->info.depth : 0;
    for (size_t s = 0; s < slot_count; s++) {
        if (run->slots[s].is_sent)
            fy_slot_withdraw(&run->slots[s]);
        wait_for_slot(&run->slots[s], NULL);
    }
    if (has_own_queues) {
        fy_stage_queues_destroy(run->queues);
        free(run->queues);
        run->queues = NULL;
    }
    for (size_t s = 0; s < slot_count; s++)
        ferry_ticket_wait(&run->slots[s].uploads, NULL);
}
