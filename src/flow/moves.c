/* Gets a slot's data to the side that needs it next. */
#include "flow/run.h"
#include "transfer/ticket.h"

/* A lone band stays on the device's queue and does without tickets. */
static bool is_pipelined(const struct fy_run *run) {
    return !fy_is_one_band(run);
}

/* From the first byte that the band holds of the array to the last. */
static size_t held_bytes(const struct fy_slot *slot, size_t index) {
    if (slot->arrays[index].bytes)
        return slot->arrays[index].bytes;
    return (fy_row_count(slot->shape.arrays[index]) - 1) * fy_pitch_of(slot->run, index) +
           slot->run->plan->arrays[index].row_bytes;
}

static ferry_status hand_over(struct fy_slot *slot, size_t index, enum fy_direction direction, ferry_access access,
                              struct fy_batch *batch, ferry_error *err) {
    struct fy_slot_array *part = &slot->arrays[index];
    /* The bytes between a lent band's rows are the caller's, and have to survive. */
    if (access == FERRY_OVERWRITE && fy_pitch_of(slot->run, index) != slot->run->plan->arrays[index].row_bytes)
        access = FERRY_READ_WRITE;
    struct fy_turn turn = {direction, access, {0, held_bytes(slot, index)}};
    void *pointer = NULL;
    FY_TRY(part->buffer->mechanism->hand_over(part->buffer, &turn, batch, &pointer, err));
    part->host = pointer;
    return FERRY_OK;
}

/* Inputs come with their margins; of results only the band's own rows leave. */
static struct fy_span span_of(const struct fy_slot *slot, size_t index, enum fy_direction direction, size_t *offset) {
    const struct fy_array *array = &slot->run->plan->arrays[index];
    struct fy_rows held = slot->shape.arrays[index];
    struct fy_rows rows = direction == FY_TO_DEVICE ? held : fy_array_rows(array, slot->shape.own);
    *offset = (size_t)(rows.first - held.first) * array->row_bytes;
    const struct fy_slot_array *part = &slot->arrays[index];
    struct fy_span span = fy_rows_span(slot->run, index, direction, rows, part->buffer->mem, *offset);
    span.host = fy_item_data(slot->run->plan, index, span.host, slot->band.index);
    if (part->bytes)
        span = fy_linear_span(direction, span.mem, 0, part->bytes, span.host);
    span.is_counted = !array->item_stride;
    return span;
}

/* The copy workers move the rows between the caller's memory and the slot's host side. */
static void start_copy(struct fy_slot *slot, size_t index, enum fy_direction direction) {
    struct fy_run *run = slot->run;
    struct fy_slot_array *part = &slot->arrays[index];
    size_t offset;
    part->span = span_of(slot, index, direction, &offset);
    part->task.span = &part->span;
    part->task.bytes = part->span.bytes;
    part->task.packed = part->host + offset;
    const struct fy_ring *ring = &run->dev->engine->rings[direction];
    part->task.copier = direction == FY_TO_DEVICE && fy_ring_caches_uploads(ring) ? ring->sharing_copier : NULL;
    run->info.host_copied_bytes += part->span.bytes;
    if (!slot->is_copying)
        fy_copy_workers_begin(run->dev->engine->workers);
    slot->is_copying = true;
    fy_copy_workers_post(run->dev->engine->workers, &part->task);
    if (fy_copy_workers_have_cores(run->dev->engine->workers))
        fy_copy_workers_wake(run->dev->engine->workers, fy_threads_for(run->dev, run->plan->arrays[index].extent));
}

/* The engine moves them between the caller's memory and the slot's cl_mem. */
static ferry_status start_direct(struct fy_slot *slot, size_t index, enum fy_direction direction, ferry_ticket *ticket,
                                 ferry_error *err) {
    size_t offset;
    struct fy_span span = span_of(slot, index, direction, &offset);
    slot->run->info.copied_bytes += span.bytes;
    ferry_device *dev = slot->run->dev;
    return ticket ? fy_ticket_add(ticket, &span, err) : fy_move(dev, &span, fy_choose_route(dev, &span), err);
}

static ferry_status declare_idle(struct fy_slot *slot, ferry_error *err) {
    for (size_t i = 0; i < slot->run->plan->array_count; i++)
        if (slot->arrays[i].buffer)
            FY_TRY(fy_buffer_declare_idle(slot->arrays[i].buffer, err));
    return FERRY_OK;
}

ferry_status fy_slot_load(struct fy_slot *slot, ferry_error *err) {
    const struct fy_run *run = slot->run;
    FY_TRY(declare_idle(slot, err));
    for (size_t i = 0; i < run->plan->array_count; i++) {
        const struct fy_placement *placement = &run->placements[i];
        /* A short item has all of its slot, since kernels may round its size up. */
        if (placement->place == FY_LENT_BANDS)
            FY_TRY(
                fy_slot_lend(slot, i, run->plan->is_stream ? run->plan->arrays[i].extent : held_bytes(slot, i), err));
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
        bool reads = stage->reads & FERRY_BIT(index);
        bool writes = stage->writes & FERRY_BIT(index);
        if (!is_used && (reads || writes))
            *access = reads ? FERRY_READ : FERRY_OVERWRITE;
        is_used |= reads || writes;
        if (writes && *access == FERRY_READ)
            *access = FERRY_READ_WRITE;
    }
    return is_used;
}

/* Serves all consecutive device stages, so that nothing returns to the host between them. The slot is idle, so the
 * uploads wait for no kernel of another band, and the queue waits for them. */
static ferry_status move_to_device(struct fy_slot *slot, ferry_error *err) {
    const struct fy_run *run = slot->run;
    size_t first = slot->stage;
    size_t end = first;
    while (end < run->plan->stage_count && run->plan->stages[end].on_device)
        end++;
    if (is_pipelined(run))
        FY_TRY(fy_ticket_create(run->dev, FY_LANE_FLOWS, NULL, 0, false, &slot->uploads, err));
    struct fy_batch batch = {.ticket = slot->uploads};
    for (size_t i = 0; i < run->plan->array_count; i++) {
        ferry_access access = FERRY_READ;
        ferry_access earlier = FERRY_READ;
        if (!slot->arrays[i].buffer || !find_access(run->plan, i, first, end, &access))
            continue;
        /* Samplers clamp at an image's edge, so that has to be the edge of the rows. */
        if (fy_is_image(&run->placements[i].image))
            FY_TRY(fy_buffer_fit_image(slot->arrays[i].buffer, fy_row_count(slot->shape.arrays[i]), err));
        bool loads = run->placements[i].loads_directly && !find_access(run->plan, i, 0, first, &earlier);
        FY_TRY(hand_over(slot, i, FY_TO_DEVICE, loads ? FERRY_OVERWRITE : access, &batch, err));
        if (loads)
            FY_TRY(start_direct(slot, i, FY_TO_DEVICE, slot->uploads, err));
    }
    bool is_ordered = true;
    if (slot->uploads)
        FY_TRY(fy_ticket_precede_queue(slot->uploads, &is_ordered, err));
    if (!is_ordered) {
        slot->ticket = slot->uploads;
        slot->uploads = NULL;
    }
    return FERRY_OK;
}

/* For a CPU stage, or after the last stage for the results. Once the slot has waited, none of the band's kernels is
 * running. */
static ferry_status move_to_host(struct fy_slot *slot, ferry_error *err) {
    const struct fy_run *run = slot->run;
    size_t stage = slot->stage;
    bool stores = stage == run->plan->stage_count;
    if (!slot->is_on_device)
        FY_TRY(declare_idle(slot, err));
    if (is_pipelined(run))
        FY_TRY(fy_ticket_create(run->dev, FY_LANE_FLOWS, NULL, 0, slot->is_on_device, &slot->ticket, err));
    struct fy_batch batch = {.ticket = slot->ticket};
    for (size_t i = 0; i < run->plan->array_count; i++) {
        ferry_access access = FERRY_READ;
        if (!slot->arrays[i].buffer ||
            !(stores ? fy_is_stored(&run->plan->arrays[i]) : find_access(run->plan, i, stage, stage + 1, &access)))
            continue;
        if (stores && run->placements[i].stores_directly)
            FY_TRY(start_direct(slot, i, FY_TO_HOST, slot->ticket, err));
        else
            FY_TRY(hand_over(slot, i, FY_TO_HOST, access, &batch, err));
    }
    bool was_on_device = slot->is_on_device;
    slot->is_on_device = false;
    if (!slot->ticket)
        return was_on_device || batch.needs_wait ? fy_queue_finish(run->dev, err) : FERRY_OK;
    bool needs_marker = was_on_device && (batch.needs_wait || !fy_ticket_depends_on_queue(slot->ticket));
    return needs_marker ? fy_ticket_cover_queue(slot->ticket, err) : FERRY_OK;
}

ferry_status fy_slot_move(struct fy_slot *slot, ferry_error *err) {
    const struct fy_plan *plan = slot->run->plan;
    if (slot->stage == plan->stage_count || !plan->stages[slot->stage].on_device)
        return move_to_host(slot, err);
    return slot->is_on_device ? FERRY_OK : move_to_device(slot, err);
}

void fy_slot_copy_out(struct fy_slot *slot) {
    const struct fy_run *run = slot->run;
    for (size_t i = 0; i < run->plan->array_count; i++) {
        const struct fy_placement *placement = &run->placements[i];
        if (placement->place == FY_IN_SLOTS && placement->data && fy_is_stored(&run->plan->arrays[i]) &&
            !placement->stores_directly)
            start_copy(slot, i, FY_TO_HOST);
    }
}
