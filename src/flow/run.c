/* A run's memory, and the arrays that it uses whole. */
#include "flow/run.h"

#include "flow/unwind.h"

#include <stdlib.h>

struct fy_span fy_rows_span(const struct fy_run *run, size_t index, enum fy_direction direction, struct fy_rows rows,
                            cl_mem mem, size_t offset) {
    const struct fy_array *array = &run->plan->arrays[index];
    size_t count = fy_row_count(rows);
    struct fy_span span = fy_linear_span(direction, mem, 0, count * array->row_bytes,
                                         run->placements[index].data + (size_t)rows.first * array->pitch);
    span.origin[1] = offset / array->row_bytes;
    span.region[0] = array->row_bytes;
    span.region[1] = count;
    span.pitches.row = array->row_bytes;
    span.host_pitches = (struct fy_pitches){array->pitch, count * array->pitch};
    return span;
}

static ferry_access access_to(const struct fy_array *array) {
    if (!fy_is_stored(array))
        return FERRY_READ;
    bool fills_its_buffer = array->buffer && array->rows * array->row_bytes == array->buffer->request.bytes;
    return array->role == FERRY_OUT && fills_its_buffer ? FERRY_OVERWRITE : FERRY_READ_WRITE;
}

static ferry_status load_whole(struct fy_run *run, size_t index, ferry_error *err) {
    const struct fy_array *array = &run->plan->arrays[index];
    struct fy_placement *placement = &run->placements[index];
    switch (placement->place) {
    case FY_IN_CALLERS_BUFFER:
        return ferry_buffer_device(array->buffer, access_to(array), &placement->mem, err);
    case FY_LENT:
        return ferry_buffer_device(placement->lent, access_to(array), &placement->mem, err);
    case FY_COPIED:
        return fy_copied_load(run, index, err);
    default:
        return FERRY_OK;
    }
}

static ferry_status create_slots(struct fy_run *run, ferry_error *err) {
    const struct fy_plan *plan = run->plan;
    size_t bytes = run->info.depth * (sizeof *run->slots + plan->array_count * sizeof(struct fy_cell));
    run->slots = calloc(1, bytes);
    if (!run->slots)
        return fy_no_host_memory(bytes, err);
    struct fy_cell *cells = (struct fy_cell *)(run->slots + run->info.depth);
    for (size_t s = 0; s < run->info.depth; s++) {
        struct fy_slot *slot = &run->slots[s];
        slot->run = run;
        slot->cells = cells + s * plan->array_count;
    }
    for (size_t cell = 0; cell < run->info.depth * plan->array_count; cell++) {
        const struct fy_array *array = &plan->arrays[cell % plan->array_count];
        const struct fy_placement *placement = &run->placements[cell % plan->array_count];
        if (placement->place != FY_IN_SLOTS)
            continue;
        bool crosses = array->on_device && (array->on_host || array->role != FERRY_SCRATCH);
        FY_TRY(
            ferry_buffer_create(run->dev,
                                ferry_buffer_params(.bytes = placement->slot_bytes, .use = fy_band_use(run->dev),
                                                    .strategy = crosses ? fy_strategy_name(run->strategy) : "staged"),
                                &cells[cell].buffer, err));
        run->info.device_bytes += placement->slot_bytes;
    }
    return FERRY_OK;
}

static ferry_status load(struct fy_run *run, size_t index, ferry_error *err) {
    const struct fy_array *array = &run->plan->arrays[index];
    struct fy_placement *placement = &run->placements[index];
    uint64_t copied_before = array->buffer ? array->buffer->copied_bytes : 0;
    void *host = placement->data;
    if (array->buffer && placement->place != FY_IN_CALLERS_BUFFER)
        FY_TRY(ferry_buffer_host(array->buffer, access_to(array), &host, err));
    placement->data = host;
    FY_TRY(load_whole(run, index, err));
    if (array->buffer)
        run->info.copied_bytes += array->buffer->copied_bytes - copied_before;
    return FERRY_OK;
}

ferry_status fy_run_resume(struct fy_run *run, ferry_error *err) {
    run->has_awaited_queue = false;
    for (size_t i = 0; i < run->plan->array_count; i++)
        if (run->plan->arrays[i].role == FERRY_ACCUMULATOR)
            FY_TRY(load(run, i, err));
    return FERRY_OK;
}

ferry_status fy_run_reclaim(struct fy_run *run, const struct fy_stage *stage, ferry_error *err) {
    for (size_t i = 0; i < run->plan->array_count; i++)
        if ((stage->reads | stage->writes) & FERRY_BIT(i) && run->plan->arrays[i].role == FERRY_ACCUMULATOR &&
            run->placements[i].place == FY_IN_CALLERS_BUFFER)
            FY_TRY(load(run, i, err));
    return FERRY_OK;
}

ferry_status fy_run_begin(ferry_device *dev, const struct fy_plan *plan, struct fy_run *run, ferry_error *err) {
    FY_TRY(fy_run_share(dev, plan, run, err));
    for (size_t i = 0; i < plan->array_count; i++)
        FY_TRY(load(run, i, err));
    FY_TRY(create_slots(run, err));
    if (run->is_straight)
        return FERRY_OK;
    fy_device_recount_cpus(dev);
    /* Slots are filled off the queue, and their memory's last owner may have left kernels on it. */
    return fy_queue_finish(dev, err);
}

static void count_streamed(const struct fy_array *array) {
    uint64_t crossings = (uint64_t)fy_is_loaded(array) + fy_is_stored(array);
    fy_buffer_count_streamed(array->buffer, crossings * array->rows * array->row_bytes);
}

ferry_status fy_run_store(struct fy_run *run, ferry_error *err) {
    const struct fy_plan *plan = run->plan;
    size_t last = plan->array_count;
    for (size_t i = 0; i < plan->array_count; i++)
        if (fy_is_stored(&plan->arrays[i]) &&
            (run->placements[i].place == FY_COPIED || run->placements[i].place == FY_LENT))
            last = i;

    struct fy_batch batch = {.needs_wait = true};
    for (size_t i = 0; i < plan->array_count; i++) {
        struct fy_placement *placement = &run->placements[i];
        if (fy_is_stored(&plan->arrays[i]) && placement->place == FY_COPIED) {
            FY_TRY(fy_copied_store(run, i, i == last, err));
            batch.needs_wait = i != last;
        } else if (fy_is_stored(&plan->arrays[i]) && placement->place == FY_LENT) {
            /* The map that makes the results the host's is unmapped in the same breath, so that one wait serves. */
            ferry_buffer *lent = placement->lent;
            void *pointer;
            FY_TRY(lent->mechanism->hand_over(lent, &(struct fy_turn){FY_TO_HOST, FERRY_READ, fy_whole(lent)}, &batch,
                                              &pointer, err));
            FY_TRY(lent->mechanism->hand_over(lent, &(struct fy_turn){FY_TO_DEVICE, FERRY_READ, fy_whole(lent)}, &batch,
                                              NULL, err));
            batch.needs_wait = true;
        }
    }
    if (batch.needs_wait)
        FY_TRY(fy_queue_finish(run->dev, err));

    for (size_t i = 0; i < plan->array_count; i++) {
        if (fy_is_stored(&plan->arrays[i]))
            fy_copied_deliver(run, i);
        if (run->placements[i].is_streamed && run->placements[i].place == FY_IN_SLOTS)
            count_streamed(&plan->arrays[i]);
    }
    return FERRY_OK;
}

void fy_run_retire(struct fy_run *run, ferry_buffer **buffer) {
    if (*buffer)
        run->info.copied_bytes += (*buffer)->copied_bytes;
    ferry_buffer_discard(buffer);
}

void fy_run_drain(struct fy_run *run) {
    fy_stage_threads_stop(run);
    size_t slot_count = run->slots ? run->info.depth : 0;
    for (size_t s = 0; s < slot_count; s++)
        fy_slot_settle(&run->slots[s], NULL);
    for (size_t s = 0; s < slot_count; s++)
        ferry_ticket_wait(&run->slots[s].uploads, NULL);
}

void fy_run_end(struct fy_run *run, bool is_quiet) {
    const struct fy_plan *plan = run->plan;
    fy_run_drain(run);
    if (!is_quiet)
        fy_queue_finish(run->dev, NULL);
    for (size_t s = 0; run->slots && s < run->info.depth; s++)
        for (size_t i = 0; i < plan->array_count; i++)
            fy_run_retire(run, &run->slots[s].cells[i].buffer);
    fy_run_unshare(run);
    for (size_t i = 0; i < plan->array_count; i++)
        fy_copied_release(run, i);
    free(run->slots);
    run->slots = NULL;
}

static ferry_status run_all(struct fy_run *run, ferry_error *err) {
    if (run->is_straight) {
        fy_band_begin(run->slots, 0);
        for (size_t s = 0; s < run->plan->stage_count; s++)
            FY_TRY(fy_band_run_stage(run->slots, s, err));
        return FERRY_OK;
    }
    while (run->finished < run->info.bands) {
        for (; run->started < run->info.bands && run->started - run->finished < run->info.depth; run->started++)
            fy_band_begin(fy_slot_of(run, run->started), run->started);
        FY_TRY(fy_schedule_step(run, err));
        while (run->finished < run->started && fy_band_is_done(fy_slot_of(run, run->finished)))
            run->finished++;
    }
    return FERRY_OK;
}

ferry_status fy_run_bands(ferry_device *dev, const struct fy_plan *plan, struct fy_run *run, ferry_error *err) {
    ferry_status status = fy_run_begin(dev, plan, run, err);
    if (status != FERRY_OK)
        fy_error_prefix(err, "band 0, before %s", plan->stages[0].label);
    else if ((status = run_all(run, err)) == FERRY_OK && (status = fy_run_store(run, err)) != FERRY_OK)
        fy_error_prefix(err, "band %zu, after %s", run->info.bands - 1, plan->stages[plan->stage_count - 1].label);
    fy_run_end(run, status == FERRY_OK);
    return status;
}

struct guarded_run {
    ferry_device *dev;
    const struct fy_plan *plan;
    struct fy_run *run;
    ferry_error *err;
};

static ferry_status run_guarded(void *argument) {
    const struct guarded_run *guarded = argument;
    return fy_run_bands(guarded->dev, guarded->plan, guarded->run, guarded->err);
}

static void abandon(void *argument) {
    fy_run_end(((const struct guarded_run *)argument)->run, false);
}

ferry_status fy_run_plan(ferry_device *dev, const struct fy_plan *plan, struct ferry_flow_info *info,
                         ferry_error *err) {
    struct fy_run run;
    ferry_status status = fy_with_cleanup(run_guarded, abandon, &(struct guarded_run){dev, plan, &run, err});
    *info = run.info;
    return status;
}
