/* A run from its beginning to its end. */
#include "flow/run.h"

#include <stdlib.h>
#include <string.h>

static ferry_status create_slots(struct fy_run *run, ferry_error *err) {
    const struct fy_plan *plan = run->plan;
    size_t bytes = run->info.depth * (sizeof *run->slots + plan->array_count * sizeof(struct fy_slot_array));
    run->slots = bytes <= sizeof run->room_for_slots ? memset(&run->room_for_slots, 0, bytes) : calloc(1, bytes);
    if (!run->slots)
        return fy_no_host_memory(bytes, err);
    struct fy_slot_array *arrays = (struct fy_slot_array *)(run->slots + run->info.depth);
    for (size_t s = 0; s < run->info.depth; s++) {
        run->slots[s].run = run;
        run->slots[s].arrays = arrays + s * plan->array_count;
    }
    return FERRY_OK;
}

static ferry_status create_buffers(struct fy_run *run, struct fy_slot *slot, ferry_error *err) {
    for (size_t i = 0; i < run->plan->array_count; i++) {
        const struct fy_array *array = &run->plan->arrays[i];
        if (run->placements[i].place != FY_IN_SLOTS)
            continue;
        bool changes_sides = array->on_device && (array->on_host || array->role != FERRY_SCRATCH);
        const struct fy_image *image = &run->placements[i].image;
        struct ferry_buffer_params *params =
            ferry_buffer_params(.use = fy_band_use(run->dev),
                                .strategy = fy_strategy_name(changes_sides ? run->strategy : FY_STAGED),
                                .image = fy_is_image(image) ? &image->format : NULL, .width = image->width,
                                .height = image->height);
        params->bytes = params->image ? 0 : run->placements[i].slot_bytes;
        FY_TRY(ferry_buffer_create(run->dev, params, &slot->arrays[i].buffer, err));
        run->info.device_bytes += run->placements[i].slot_bytes;
    }
    return FERRY_OK;
}

/* Tells the pin cache of each whole array that crosses the bus as it is, since the layout depends on what is pinned.
 * Returns a bit for each that has been pinned for this run alone. */
static uint32_t pin_arrays(ferry_device *dev, const struct fy_plan *plan) {
    uint32_t pinned_once = 0;
    for (size_t i = 0; i < plan->array_count; i++) {
        const struct fy_array *array = &plan->arrays[i];
        if (!array->data || !array->on_device || array->item_stride || array->extent < FY_SMALLEST_CACHED_PIN_BYTES)
            continue;
        bool crosses = (fy_is_loaded(array) && fy_find_user(plan, i, false)->on_device) ||
                       (fy_is_stored(array) && fy_find_user(plan, i, true)->on_device);
        unsigned flags = plan->is_stream || fy_has_several_devices(plan) ? 0 : FY_PIN_MAY_ONCE;
        if (array->rows > 1 && array->pitch - array->row_bytes >= fy_page_bytes())
            flags |= FY_PIN_HAS_GAPS;
        if (crosses && fy_note_use(dev, array->data, array->extent, flags) == FY_PIN_ONCE)
            pinned_once |= FERRY_BIT(i);
    }
    return pinned_once;
}

ferry_status fy_run_begin(ferry_device *dev, const struct fy_plan *plan, struct fy_run *run, ferry_error *err) {
    uint32_t pinned_once = pin_arrays(dev, plan);
    ferry_status status = fy_run_share(dev, plan, run, err);
    run->pinned_once = pinned_once;
    FY_TRY(status);
    for (size_t i = 0; i < plan->array_count && dev->engine->pins.limit_bytes; i++)
        if (plan->arrays[i].data && plan->arrays[i].extent >= FY_SMALLEST_CACHED_PIN_BYTES)
            run->placements[i].pin = fy_registry_hold(dev->context, plan->arrays[i].data, plan->arrays[i].extent);
    FY_TRY(fy_whole_load(run, UINT32_MAX, err));
    FY_TRY(create_slots(run, err));
    for (size_t s = 0; s < run->info.depth; s++)
        FY_TRY(create_buffers(run, &run->slots[s], err));
    if (run->skips_scheduler)
        return FERRY_OK;
    fy_device_recount_cpus(dev);
    /* Slots are filled through other queues, but their pooled memory may still be in use by kernels on this one. */
    return fy_queue_finish(dev, err);
}

void fy_run_end(struct fy_run *run, bool is_idle) {
    const struct fy_plan *plan = run->plan;
    fy_schedule_drain(run);
    if (!is_idle)
        fy_queue_finish(run->dev, NULL);
    for (size_t s = 0; run->slots && s < run->info.depth; s++)
        for (size_t i = 0; i < plan->array_count; i++)
            fy_run_discard_buffer(run, &run->slots[s].arrays[i].buffer);
    fy_run_unshare(run);
    fy_whole_release(run);
    for (size_t i = 0; i < plan->array_count; i++) {
        fy_registry_release(&run->placements[i].pin);
        if (run->pinned_once & FERRY_BIT(i))
            fy_pin_cache_evict(plan->arrays[i].data, plan->arrays[i].extent);
    }
    run->pinned_once = 0;
    if (run->slots != &run->room_for_slots.slot)
        free(run->slots);
    run->slots = NULL;
}

struct ferry_flow_info fy_run_info(const struct fy_run *run) {
    struct ferry_flow_info info = run->info;
    for (size_t s = 0; run->slots && s < info.depth; s++)
        for (size_t i = 0; i < run->plan->array_count; i++)
            if (run->slots[s].arrays[i].buffer)
                info.copied_bytes += run->slots[s].arrays[i].buffer->copied_bytes;
    return info;
}

static ferry_status run_all(struct fy_run *run, ferry_error *err) {
    if (run->skips_scheduler) {
        fy_band_begin(run, 0, (struct fy_rows){0, run->plan->rows});
        for (size_t s = 0; s < run->plan->stage_count; s++) {
            fy_set_stage_views(run->slots, s);
            FY_TRY(fy_stage_call(run->slots, s, err));
        }
        return FERRY_OK;
    }
    while (run->finished < run->info.bands) {
        for (; run->started < run->info.bands && run->started - run->finished < run->info.depth; run->started++) {
            size_t first = run->started * run->info.band_rows;
            fy_band_begin(run, run->started,
                          (struct fy_rows){first, first + fy_min(run->info.band_rows, run->plan->rows - first)});
        }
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
    else if ((status = run_all(run, err)) == FERRY_OK && (status = fy_whole_store(run, err)) != FERRY_OK)
        fy_error_prefix(err, "band %zu, after %s", run->info.bands - 1, plan->stages[plan->stage_count - 1].label);
    fy_run_end(run, status == FERRY_OK);
    run->info.done_rows = run->info.device_rows[plan->share.device] = status == FERRY_OK ? plan->rows : 0;
    return status;
}
