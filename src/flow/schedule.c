/* Every band goes as far as it can without waiting. When none can, the caller waits for the work that was started
 * first: it is the likeliest to end first, and all that was started since keeps the hardware busy meanwhile. */
#include "flow/run.h"

static bool is_waiting(const struct fy_slot *slot) {
    return slot->ticket || slot->is_copying || slot->thread;
}

static bool would_block(struct fy_slot *slot) {
    if (slot->thread)
        return !fy_stage_thread_is_done(slot);
    for (size_t i = 0; slot->is_copying && i < slot->run->plan->array_count; i++)
        if (slot->cells[i].task.unfinished_pieces)
            return true;
    return !ferry_ticket_done(slot->ticket);
}

ferry_status fy_slot_settle(struct fy_slot *slot, ferry_error *err) {
    if (slot->is_copying) {
        for (size_t i = 0; i < slot->run->plan->array_count; i++)
            fy_copy_workers_join(slot->run->dev->engine->workers, &slot->cells[i].task);
        fy_copy_workers_end(slot->run->dev->engine->workers);
        slot->is_copying = false;
    }
    if (slot->thread)
        return fy_stage_thread_wait(slot, err);
    if (!slot->ticket)
        return FERRY_OK;
    /* The uploads came before this ticket's work, so only their result is still of interest. */
    FY_TRY(fy_band_blame(slot, ferry_ticket_wait(&slot->ticket, err), err));
    return fy_band_blame(slot, ferry_ticket_wait(&slot->uploads, err), err);
}

static bool is_cpu_work_next(const struct fy_slot *slot) {
    const struct fy_stage *stage = fy_band_next_stage(slot);
    return stage && !stage->on_device && !stage->is_threaded;
}

/* Stops short of a CPU stage unless `may_compute`, which it then clears. */
static ferry_status advance_band(struct fy_slot *slot, bool *may_compute, bool *has_moved, ferry_error *err) {
    while (!fy_band_is_done(slot) && fy_band_has_its_turn(slot)) {
        if (is_waiting(slot)) {
            if (would_block(slot))
                break;
            FY_TRY(fy_slot_settle(slot, err));
        } else {
            bool computes = is_cpu_work_next(slot);
            if (computes && !*may_compute)
                break;
            *may_compute &= !computes;
            FY_TRY(fy_band_step(slot, err));
            slot->waiting_since = slot->run->clock++;
        }
        *has_moved = true;
    }
    return FERRY_OK;
}

static ferry_status sweep(struct fy_run *run, bool may_compute, bool *has_moved, ferry_error *err) {
    for (size_t band = run->finished; band < run->started; band++)
        FY_TRY(advance_band(fy_slot_of(run, band), &may_compute, has_moved, err));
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
        if (is_waiting(slot) && (!oldest || slot->waiting_since < oldest->waiting_since))
            oldest = slot;
    }
    /* A wait would leave this core idle, or spinning in the driver, while the copies are what holds the flow up. */
    if (is_copying && fy_copy_workers_help(run->dev->engine->workers))
        return FERRY_OK;
    return oldest ? fy_slot_settle(oldest, err) : FERRY_OK;
}
