/* A band's steps: load, then for each stage move and run, then store and copy out. */
#include "flow/run.h"
#include "transfer/ticket.h"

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
    slot->band = (struct ferry_band){.index = index, .queue = run->dev->queue, .views = slot->views};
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

/* ---- Views and stages ---- */

static size_t pitch_of(const struct fy_run *run, size_t index) {
    enum fy_place place = run->placements[index].place;
    const struct fy_array *array = &run->plan->arrays[index];
    return place == FY_IN_SLOTS || place == FY_COPIED ? array->row_bytes : array->pitch;
}

static struct ferry_view view_of(const struct fy_slot *slot, size_t index, struct fy_rows computed, size_t halo,
                                 bool on_device) {
    const struct fy_array *array = &slot->run->plan->arrays[index];
    const struct fy_placement *placement = &slot->run->placements[index];
    const struct fy_cell *cell = &slot->cells[index];
    struct fy_rows rows = fy_array_rows(array, computed);
    struct ferry_view view = {
        .pitch = pitch_of(slot->run, index), .first_row = (size_t)rows.first, .rows = fy_row_count(rows)};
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
        size_t halo = stage->writes & FERRY_ARRAY(i) ? 0 : plan->arrays[i].halo;
        bool is_used = (stage->reads | stage->writes) & FERRY_ARRAY(i);
        slot->cells[i].view =
            is_used ? view_of(slot, i, slot->shape.stages[s], halo, stage->on_device) : (struct ferry_view){0};
    }
}

void fy_band_show(struct fy_slot *slot, enum fy_direction direction) {
    const struct fy_plan *plan = slot->run->plan;
    slot->band.first_row = 0;
    slot->band.rows = plan->rows;
    for (size_t i = 0; i < plan->array_count; i++) {
        const struct fy_array *array = &plan->arrays[i];
        bool is_shown = fy_is_banded(array) && (direction == FY_TO_DEVICE ? fy_is_loaded(array) : fy_is_stored(array));
        slot->cells[i].view = is_shown ? view_of(slot, i, slot->shape.own, 0, false) : (struct ferry_view){0};
    }
}

ferry_status fy_stage_status(const struct fy_slot *slot, size_t stage, int result, ferry_error *err) {
    if (!result)
        return FERRY_OK;
    fy_error_set(err, FERRY_FAILED, "%s returned %d on band %zu (rows %zu to %zu)",
                 slot->run->plan->stages[stage].label, result, slot->band.index, slot->band.first_row,
                 slot->band.first_row + slot->band.rows - 1);
    if (err)
        err->cl_code = result;
    return FERRY_FAILED;
}

ferry_status fy_band_run_stage(struct fy_slot *slot, size_t s, ferry_error *err) {
    const struct fy_stage *stage = &slot->run->plan->stages[s];
    show_stage(slot, s);
    slot->is_on_device |= stage->on_device;
    return fy_stage_status(slot, s, stage->run(stage->user, &slot->band), err);
}

static void run_on_courier(struct fy_errand *errand) {
    struct fy_slot *slot = (struct fy_slot *)errand;
    const struct fy_stage *stage = &slot->run->plan->stages[fy_band_latest_stage(slot)];
    bool *has_failed = &slot->run->has_failed[stage - slot->run->plan->stages];
    slot->is_skipped = *has_failed || slot->run->is_stopping;
    slot->stage_result = slot->is_skipped ? 0 : stage->run(stage->user, &slot->band);
    *has_failed |= slot->stage_result != 0;
    sem_post(&slot->returned);
}

static ferry_status run_stage(struct fy_slot *slot, size_t s, ferry_error *err) {
    struct fy_run *run = slot->run;
    run->entered[s]++;
    if (run->plan->stages[s].is_threaded) {
        ferry_error refusal;
        show_stage(slot, s);
        slot->errand.run = run_on_courier;
        slot->is_on_courier = fy_courier_send(&run->couriers[s], &slot->errand, &refusal) == FERRY_OK;
        if (slot->is_on_courier)
            return FERRY_OK;
        fy_fallback(run->dev, "%s runs on the caller's thread: %s", run->plan->stages[s].label, refusal.text);
    }
    return fy_band_run_stage(slot, s, err);
}

/* ---- Moving a slot's data ---- */

static size_t held_bytes(const struct fy_slot *slot, size_t index) {
    return (fy_row_count(slot->shape.arrays[index]) - 1) * pitch_of(slot->run, index) +
           slot->run->plan->arrays[index].row_bytes;
}

static ferry_status hand_over(struct fy_slot *slot, size_t index, enum fy_direction direction, ferry_access access,
                              struct fy_batch *batch, ferry_error *err) {
    struct fy_cell *cell = &slot->cells[index];
    /* The bytes between a window's rows are the caller's, and have to survive. */
    if (access == FERRY_OVERWRITE && pitch_of(slot->run, index) != slot->run->plan->arrays[index].row_bytes)
        access = FERRY_READ_WRITE;
    struct fy_turn turn = {direction, access, {0, held_bytes(slot, index)}};
    void *pointer = NULL;
    FY_TRY(cell->buffer->mechanism->hand_over(cell->buffer, &turn, batch, &pointer, err));
    cell->host = pointer;
    return FERRY_OK;
}

/* Inputs come with their margins; of results only the band's own rows leave. */
static struct fy_span span_of(const struct fy_slot *slot, size_t index, enum fy_direction direction, size_t *offset) {
    const struct fy_array *array = &slot->run->plan->arrays[index];
    struct fy_rows held = slot->shape.arrays[index];
    struct fy_rows rows = direction == FY_TO_DEVICE ? held : fy_array_rows(array, slot->shape.own);
    *offset = (size_t)(rows.first - held.first) * array->row_bytes;
    return fy_rows_span(slot->run, index, direction, rows, slot->cells[index].buffer->mem, *offset);
}

static void start_copy(struct fy_slot *slot, size_t index, enum fy_direction direction) {
    struct fy_run *run = slot->run;
    struct fy_cell *cell = &slot->cells[index];
    size_t offset;
    cell->span = span_of(slot, index, direction, &offset);
    cell->task.span = &cell->span;
    cell->task.bytes = cell->span.bytes;
    cell->task.packed = cell->host + offset;
    run->info.host_copied_bytes += cell->span.bytes;
    if (!slot->is_copying)
        fy_crew_begin_shift(run->engine->crew);
    slot->is_copying = true;
    fy_crew_post(run->engine->crew, &cell->task);
    fy_crew_wake(run->engine->crew, fy_threads_for(run->dev, run->plan->arrays[index].extent));
}

static ferry_status start_direct(struct fy_slot *slot, size_t index, enum fy_direction direction, ferry_ticket *ticket,
                                 ferry_error *err) {
    size_t offset;
    struct fy_span span = span_of(slot, index, direction, &offset);
    slot->run->info.copied_bytes += span.bytes;
    return fy_ticket_add(ticket, &span, err);
}

static ferry_status open_window(struct fy_slot *slot, size_t index, ferry_error *err) {
    const struct fy_array *array = &slot->run->plan->arrays[index];
    ferry_buffer **buffer = &slot->cells[index].buffer;
    char *start = array->data + (size_t)slot->shape.arrays[index].first * array->pitch;
    size_t bytes = held_bytes(slot, index);
    /* The last band's results are with the host already. */
    if (*buffer)
        return ferry_buffer_rebind(*buffer, ferry_rebind_params(.adopt = start, .bytes = bytes, .flags = FERRY_DISCARD),
                                   err);
    FY_TRY(ferry_buffer_create(slot->run->dev,
                               ferry_buffer_params(.bytes = bytes, .adopt = start, .strategy = "shared",
                                                   .type_bytes = (uint32_t)array->type_bytes),
                               buffer, err));
    return fy_buffer_declare_idle(*buffer, err);
}

static ferry_status declare_idle(struct fy_slot *slot, ferry_error *err) {
    for (size_t i = 0; i < slot->run->plan->array_count; i++)
        if (slot->cells[i].buffer)
            FY_TRY(fy_buffer_declare_idle(slot->cells[i].buffer, err));
    return FERRY_OK;
}

static ferry_status load(struct fy_slot *slot, ferry_error *err) {
    const struct fy_run *run = slot->run;
    FY_TRY(declare_idle(slot, err));
    for (size_t i = 0; i < run->plan->array_count; i++) {
        const struct fy_placement *placement = &run->placements[i];
        if (placement->place == FY_IN_WINDOWS)
            FY_TRY(open_window(slot, i, err));
        if (placement->place != FY_IN_SLOTS || !fy_is_loaded(&run->plan->arrays[i]) || placement->loads_directly)
            continue;
        FY_TRY(hand_over(slot, i, FY_TO_HOST, FERRY_OVERWRITE, &(struct fy_batch){0}, err));
        if (placement->data)
            start_copy(slot, i, FY_TO_DEVICE);
    }
    return FERRY_OK;
}

/* How the stages from `first` up to `end` use the array; false if they do not. */
static bool find_access(const struct fy_plan *plan, size_t index, size_t first, size_t end, ferry_access *access) {
    bool is_used = false;
    for (const struct fy_stage *stage = plan->stages + first; stage < plan->stages + end; stage++) {
        bool reads = stage->reads & FERRY_ARRAY(index);
        bool writes = stage->writes & FERRY_ARRAY(index);
        if (!is_used && (reads || writes))
            *access = reads ? FERRY_READ : FERRY_OVERWRITE;
        is_used |= reads || writes;
        if (writes && *access == FERRY_READ)
            *access = FERRY_READ_WRITE;
    }
    return is_used;
}

/* Serves a whole row of device stages, so that nothing returns to the host between them. The slot is idle, so the
 * uploads wait for no kernel of another band, and the queue waits for them. */
static ferry_status move_to_device(struct fy_slot *slot, size_t first, ferry_error *err) {
    const struct fy_run *run = slot->run;
    size_t end = first;
    while (end < run->plan->stage_count && run->plan->stages[end].on_device)
        end++;
    bool is_alone = run->info.depth == 1; /* which lets a small upload stay on the queue */
    FY_TRY(fy_ticket_create(run->dev, NULL, 0, is_alone, &slot->uploads, err));
    struct fy_batch batch = {.ticket = slot->uploads};
    for (size_t i = 0; i < run->plan->array_count; i++) {
        ferry_access access = FERRY_READ;
        ferry_access earlier = FERRY_READ;
        if (!slot->cells[i].buffer || !find_access(run->plan, i, first, end, &access))
            continue;
        bool loads = run->placements[i].loads_directly && !find_access(run->plan, i, 0, first, &earlier);
        FY_TRY(hand_over(slot, i, FY_TO_DEVICE, loads ? FERRY_OVERWRITE : access, &batch, err));
        if (loads)
            FY_TRY(start_direct(slot, i, FY_TO_DEVICE, slot->uploads, err));
    }
    bool is_ordered;
    FY_TRY(fy_ticket_precede_queue(slot->uploads, &is_ordered, err));
    if (!is_ordered) {
        slot->ticket = slot->uploads;
        slot->uploads = NULL;
    }
    return FERRY_OK;
}

/* For a CPU stage, or with `stage` past the last for the results. Afterwards none of the band's kernels is running. */
static ferry_status move_to_host(struct fy_slot *slot, size_t stage, ferry_error *err) {
    const struct fy_run *run = slot->run;
    bool stores = stage == run->plan->stage_count;
    if (!slot->is_on_device)
        FY_TRY(declare_idle(slot, err));
    FY_TRY(fy_ticket_create(run->dev, NULL, 0, slot->is_on_device, &slot->ticket, err));
    struct fy_batch batch = {.ticket = slot->ticket};
    for (size_t i = 0; i < run->plan->array_count; i++) {
        ferry_access access = FERRY_READ;
        if (!slot->cells[i].buffer ||
            !(stores ? fy_is_stored(&run->plan->arrays[i]) : find_access(run->plan, i, stage, stage + 1, &access)))
            continue;
        if (stores && run->placements[i].stores_directly)
            FY_TRY(start_direct(slot, i, FY_TO_HOST, slot->ticket, err));
        else
            FY_TRY(hand_over(slot, i, FY_TO_HOST, access, &batch, err));
    }
    bool needs_marker = slot->is_on_device && (batch.needs_wait || !fy_ticket_is_gated(slot->ticket));
    slot->is_on_device = false;
    return needs_marker ? fy_ticket_cover_queue(slot->ticket, err) : FERRY_OK;
}

static void copy_out(struct fy_slot *slot) {
    const struct fy_run *run = slot->run;
    for (size_t i = 0; i < run->plan->array_count; i++) {
        const struct fy_placement *placement = &run->placements[i];
        if (placement->place == FY_IN_SLOTS && placement->data && fy_is_stored(&run->plan->arrays[i]) &&
            !placement->stores_directly)
            start_copy(slot, i, FY_TO_HOST);
    }
}

static ferry_status move(struct fy_slot *slot, size_t step, ferry_error *err) {
    const struct fy_plan *plan = slot->run->plan;
    if (step == LOAD)
        return load(slot, err);
    size_t s = stage_of(step);
    if (step > store_step(plan))
        copy_out(slot);
    else if (s == plan->stage_count || !plan->stages[s].on_device)
        return move_to_host(slot, s, err);
    else if (!slot->is_on_device)
        return move_to_device(slot, s, err);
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
