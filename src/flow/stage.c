#include "flow/run.h"

#include <stdio.h>
#include <string.h>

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
    view.below = fy_min(halo, (size_t)(fy_array_rows(array, (struct fy_rows){0, slot->shape.all_rows}).end - rows.end));
    view.bytes = part->bytes ? part->bytes : (view.rows - 1) * view.pitch + array->row_bytes;

    size_t row = view.first_row - (part->buffer ? (size_t)slot->shape.arrays[index].first : 0);
    if (on_device) {
        view.mem = part->buffer ? part->buffer->mem : placement->mem;
        view.offset = fy_is_image(&array->image) ? row : row * view.pitch;
    } else {
        char *first =
            part->buffer ? part->host : fy_item_data(slot->run->plan, index, placement->data, slot->band.index);
        view.data = first + row * view.pitch;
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
    slot->band.rows = (size_t)slot->shape.all_rows;
    for (size_t i = 0; i < plan->array_count; i++)
        slot->arrays[i].view = fy_item_shows(&plan->arrays[i], direction) ? view_of(slot, i, slot->shape.own, 0, false)
                                                                          : FERRY_INIT(ferry_view);
}

void fy_stage_error(const struct fy_slot *slot, size_t stage, const char *what, ferry_error *err) {
    fy_error_set(err, FERRY_FAILED, "%s %s on band %zu (rows %zu to %zu)", slot->run->plan->stages[stage].label, what,
                 slot->band.index, slot->band.first_row, slot->band.first_row + slot->band.rows - 1);
}

/* What a device stage most likely got wrong if it passes on this code of OpenCL's. */
static const char *likely_cause(const struct fy_plan *plan, int code) {
    if (code != CL_INVALID_CONTEXT && code != CL_INVALID_PROGRAM_EXECUTABLE && code != CL_INVALID_MEM_OBJECT)
        return NULL;
    return plan->share.is_one_of_several
               ? "its kernel or a cl_mem is of another context or device; build a kernel for each, and pick it by "
                 "band->device"
               : "its kernel or a cl_mem may be of another context or device; build it for ferry_cl_context";
}

static bool is_one_of_several(const struct fy_slot *slot, size_t stage) {
    return slot->run->plan->share.is_one_of_several && slot->run->plan->stages[stage].on_device;
}

static ferry_status call_stage(const struct fy_slot *slot, size_t s, ferry_error *err) {
    const struct fy_stage *stage = &slot->run->plan->stages[s];
    if (stage->on_device)
        FY_TRY(fy_prefixed(stage->label, fy_queue_order(slot->run->dev, slot->band.queue, err), err));
    /* Whether such a stage has the caller's thread depends on timing, so it never sees the caller cancelled. */
    bool may_be_cancelled = !is_one_of_several(slot, s);
    if (may_be_cancelled)
        fy_cancel_allow();
    int result = stage->run(stage->user, &slot->band);
    if (may_be_cancelled)
        fy_cancel_forbid();
    if (!result)
        return FERRY_OK;
    char what[32];
    snprintf(what, sizeof what, "returned %d", result);
    fy_stage_error(slot, s, what, err);
    if (!err)
        return FERRY_FAILED;
    const char *cause = stage->on_device ? likely_cause(slot->run->plan, result) : NULL;
    size_t used = strlen(err->text);
    if (cause)
        snprintf(err->text + used, sizeof err->text - used, ": %s", cause);
    err->cl_code = result;
    return FERRY_FAILED;
}

struct caught_call {
    const struct fy_slot *slot;
    size_t stage;
    ferry_error *err;
    ferry_status status;
};

static void call_caught(void *argument) {
    struct caught_call *call = argument;
    call->status = call_stage(call->slot, call->stage, call->err);
}

ferry_status fy_stage_call_catching(const struct fy_slot *slot, size_t stage, ferry_error *err) {
    struct caught_call call = {slot, stage, err, FERRY_FAILED};
    if (!fy_catch(call_caught, &call)) {
        if (!is_one_of_several(slot, stage))
            fy_cancel_forbid();
        fy_stage_error(slot, stage, "threw an exception", err);
    }
    return call.status;
}

ferry_status fy_stage_call(const struct fy_slot *slot, size_t stage, ferry_error *err) {
    return is_one_of_several(slot, stage) ? fy_stage_call_catching(slot, stage, err) : call_stage(slot, stage, err);
}
