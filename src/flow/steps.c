/* A band's steps: load, then for each stage move and run, then store and copy out. */
#include "flow/run.h"
#include "flow/unwind.h"

#include <stdio.h>

enum { LOAD = 0, FIRST_STAGE_STEP = 1, STEPS_A_STAGE = 2, STEPS_AFTER_STAGES = 2 };

static size_t store_step(const struct fy_plan *plan) {
    return FIRST_STAGE_STEP + STEPS_A_STAGE * plan->stage_count;
}

static size_t stage_of(size_t step) {
    return (step - FIRST_STAGE_STEP) / STEPS_A_STAGE;
}

static bool is_run_step(const struct fy_slot *slot) {
    return slot->step != LOAD && slot->step < store_step(slot->run->plan) &&
           (slot->step - FIRST_STAGE_STEP) % STEPS_A_STAGE;
}

void fy_band_begin(struct fy_slot *slot, size_t index) {
    const struct fy_run *run = slot->run;
    size_t first = run->plan->is_stream ? 0 : index * run->info.band_rows;
    fy_shape_band(run->plan, (struct fy_rows){first, fy_min(first + run->info.band_rows, run->plan->rows)},
                  &slot->shape);
    slot->band = (struct ferry_band){
        .struct_size = sizeof slot->band, .index = index, .queue = run->dev->queue, .views = slot->views};
    for (size_t i = 0; i < run->plan->array_count; i++)
        slot->views[i] = &slot->cells[i].view;
    slot->step = LOAD;
}

bool fy_band_is_done(const struct fy_slot *slot) {
    return slot->step == store_step(slot->run->plan) + STEPS_AFTER_STAGES && !slot->is_copying;
}

const struct fy_stage *fy_band_next_stage(const struct fy_slot *slot) {
    return is_run_step(slot) ? &slot->run->plan->stages[stage_of(slot->step)] : NULL;
}

bool fy_band_has_its_turn(const struct fy_slot *slot) {
    return !is_run_step(slot) || slot->run->entered[stage_of(slot->step)] == slot->band.index;
}

size_t fy_band_latest_stage(const struct fy_slot *slot) {
    return stage_of(slot->step - 1);
}

static struct ferry_view view_of(const struct fy_slot *slot, size_t index, struct fy_rows computed, size_t halo,
                                 bool on_device) {
    const struct fy_array *array = &slot->run->plan->arrays[index];
    const struct fy_placement *placement = &slot->run->placements[index];
    const struct fy_cell *cell = &slot->cells[index];
    struct fy_rows rows = fy_array_rows(array, computed);
    struct ferry_view view = {.struct_size = sizeof view,
                              .pitch = fy_pitch_of(slot->run, index),
                              .first_row = (size_t)rows.first,
                              .rows = fy_row_count(rows)};
    view.above = fy_min(halo, view.first_row);
    view.below = fy_min(halo, array->rows - (size_t)rows.end);

    size_t offset = (view.first_row - (cell->buffer ? (size_t)slot->shape.arrays[index].first : 0)) * view.pitch;
    if (on_device) {
        view.mem = cell->buffer ? cell->buffer->mem : placement->mem;
        view.offset = offset;
    } else {
        view.data = (cell->buffer ? cell->host : placement->data) + offset;
    }
    return view;
}

static void show_stage(struct fy_slot *slot, size_t s) {
    const struct fy_plan *plan = slot->run->plan;
    const struct fy_stage *stage = &plan->stages[s];
    slot->band.first_row = (size_t)slot->shape.stages[s].first;
    slot->band.rows = fy_row_count(slot->shape.stages[s]);
    for (size_t i = 0; i < plan->array_count; i++) {
        size_t halo = stage->writes & FERRY_BIT(i) ? 0 : plan->arrays[i].halo;
        bool is_used = (stage->reads | stage->writes) & FERRY_BIT(i);
        slot->cells[i].view =
            is_used ? view_of(slot, i, slot->shape.stages[s], halo, stage->on_device) : FERRY_INIT(ferry_view);
    }
}

void fy_band_show(struct fy_slot *slot, enum fy_direction direction) {
    const struct fy_plan *plan = slot->run->plan;
    slot->band.first_row = 0;
    slot->band.rows = plan->rows;
    for (size_t i = 0; i < plan->array_count; i++) {
        const struct fy_array *array = &plan->arrays[i];
        bool is_shown = fy_is_banded(array) && (direction == FY_TO_DEVICE ? fy_is_loaded(array) : fy_is_stored(array));
        slot->cells[i].view = is_shown ? view_of(slot, i, slot->shape.own, 0, false) : FERRY_INIT(ferry_view);
    }
}

ferry_status fy_stage_failure(const struct fy_slot *slot, size_t stage, const char *what, ferry_error *err) {
    return fy_fail(err, FERRY_FAILED, "%s %s on band %zu (rows %zu to %zu)", slot->run->plan->stages[stage].label, what,
                   slot->band.index, slot->band.first_row, slot->band.first_row + slot->band.rows - 1);
}

ferry_status fy_stage_status(const struct fy_slot *slot, size_t stage, int result, ferry_error *err) {
    if (!result)
        return FERRY_OK;
    char what[32];
    snprintf(what, sizeof what, "returned %d", result);
    fy_stage_failure(slot, stage, what, err);
    if (err)
        err->cl_code = result;
    return FERRY_FAILED;
}

int fy_call_stage(const struct fy_slot *slot, size_t s) {
    const struct fy_stage *stage = &slot->run->plan->stages[s];
    fy_cancel_allow();
    int result = stage->run(stage->user, &slot->band);
    fy_cancel_forbid();
    return result;
}

ferry_status fy_band_run_stage(struct fy_slot *slot, size_t s, ferry_error *err) {
    show_stage(slot, s);
    slot->is_on_device |= slot->run->plan->stages[s].on_device;
    return fy_stage_status(slot, s, fy_call_stage(slot, s), err);
}

static ferry_status run_stage(struct fy_slot *slot, size_t s, ferry_error *err) {
    struct fy_run *run = slot->run;
    const struct fy_stage *stage = &run->plan->stages[s];
    run->entered[s]++;
    if (stage->is_threaded) {
        ferry_error refusal;
        show_stage(slot, s);
        if (fy_stage_thread_send(slot, s, &refusal) == FERRY_OK)
            return FERRY_OK;
        fy_fallback(run->dev, "%s runs on the caller's thread: %s", stage->label, refusal.text);
    }
    if (run->plan->is_stream && stage->on_device)
        FY_TRY(fy_band_blame(slot, fy_run_reclaim(run, stage, err), err));
    return fy_band_run_stage(slot, s, err);
}

static ferry_status move(struct fy_slot *slot, size_t step, ferry_error *err) {
    const struct fy_plan *plan = slot->run->plan;
    if (step == LOAD)
        return fy_slot_load(slot, err);
    size_t s = stage_of(step);
    if (step > store_step(plan))
        fy_slot_copy_out(slot);
    else if (s == plan->stage_count || !plan->stages[s].on_device)
        return fy_slot_move_to_host(slot, s, err);
    else if (!slot->is_on_device)
        return fy_slot_move_to_device(slot, s, err);
    return FERRY_OK;
}

ferry_status fy_band_step(struct fy_slot *slot, ferry_error *err) {
    bool runs = is_run_step(slot);
    size_t step = slot->step++;
    if (runs)
        return run_stage(slot, stage_of(step), err);
    return fy_band_blame(slot, move(slot, step, err), err);
}

ferry_status fy_band_blame(const struct fy_slot *slot, ferry_status status, ferry_error *err) {
    if (status == FERRY_OK)
        return status;
    const struct fy_plan *plan = slot->run->plan;
    size_t stage = slot->step > FIRST_STAGE_STEP ? fy_band_latest_stage(slot) : 0;
    bool is_past = stage >= plan->stage_count;
    fy_error_prefix(err, "band %zu, %s %s", slot->band.index, is_past ? "after" : "before",
                    plan->stages[is_past ? plan->stage_count - 1 : stage].label);
    return status;
}
