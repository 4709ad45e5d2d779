#include "flow/run.h"

#include <stdio.h>

static struct ferry_view view_of(const struct fy_slot *slot, size_t index, struct fy_rows computed, size_t halo,
                                 bool on_device) {
    const struct fy_array *array = &slot->run->plan->arrays[index];
    const struct fy_placement *placement = &slot->run->placements[index];
    const struct fy_slot_array *part = &slot->arrays[index];
    struct fy_rows rows = fy_array_rows(array, computed);
    struct ferry_view view = {.struct_size = sizeof view,
                              .pitch = fy_pitch_of(slot->run, index),
                              .first_row = (size_t)rows.first,
                              .rows = fy_row_count(rows)};
    view.above = fy_min(halo, view.first_row);
    view.below = fy_min(halo, array->rows - (size_t)rows.end);

    size_t offset = (view.first_row - (part->buffer ? (size_t)slot->shape.arrays[index].first : 0)) * view.pitch;
    if (on_device) {
        view.mem = part->buffer ? part->buffer->mem : placement->mem;
        view.offset = offset;
    } else {
        view.data = (part->buffer ? part->host : placement->data) + offset;
    }
    return view;
}

void fy_set_stage_views(struct fy_slot *slot, size_t s) {
    const struct fy_plan *plan = slot->run->plan;
    const struct fy_stage *stage = &plan->stages[s];
    slot->band.first_row = (size_t)slot->shape.stages[s].first;
    slot->band.rows = fy_row_count(slot->shape.stages[s]);
    for (size_t i = 0; i < plan->array_count; i++) {
        size_t halo = stage->writes & FERRY_BIT(i) ? 0 : plan->arrays[i].halo;
        bool is_used = stage->uses & FERRY_BIT(i);
        slot->arrays[i].view =
            is_used ? view_of(slot, i, slot->shape.stages[s], halo, stage->on_device) : FERRY_INIT(ferry_view);
    }
}

void fy_set_item_views(struct fy_slot *slot, enum fy_direction direction) {
    const struct fy_plan *plan = slot->run->plan;
    slot->band.first_row = 0;
    slot->band.rows = plan->rows;
    for (size_t i = 0; i < plan->array_count; i++) {
        const struct fy_array *array = &plan->arrays[i];
        bool is_shown = fy_is_banded(array) && (direction == FY_TO_DEVICE ? fy_is_loaded(array) : fy_is_stored(array));
        slot->arrays[i].view = is_shown ? view_of(slot, i, slot->shape.own, 0, false) : FERRY_INIT(ferry_view);
    }
}

void fy_stage_error(const struct fy_slot *slot, size_t stage, const char *what, ferry_error *err) {
    fy_error_set(err, FERRY_FAILED, "%s %s on band %zu (rows %zu to %zu)", slot->run->plan->stages[stage].label, what,
                 slot->band.index, slot->band.first_row, slot->band.first_row + slot->band.rows - 1);
}

ferry_status fy_stage_call(const struct fy_slot *slot, size_t s, ferry_error *err) {
    const struct fy_stage *stage = &slot->run->plan->stages[s];
    if (stage->on_device)
        FY_TRY(fy_prefixed(stage->label, fy_queue_order(slot->run->dev, slot->band.queue, err), err));
    fy_cancel_allow();
    int result = stage->run(stage->user, &slot->band);
    fy_cancel_forbid();
    if (!result)
        return FERRY_OK;
    char what[32];
    snprintf(what, sizeof what, "returned %d", result);
    fy_stage_error(slot, s, what, err);
    if (err)
        err->cl_code = result;
    return FERRY_FAILED;
}
