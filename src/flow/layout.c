#include "base/text.h"
#include "base/tuning.h"
#include "flow/run.h"

#include <string.h>

size_t fy_pitch_of(const struct fy_run *run, size_t index) {
    enum fy_place place = run->placements[index].place;
    const struct fy_array *array = &run->plan->arrays[index];
    return place == FY_IN_SLOTS || place == FY_COPIED_WHOLE ? array->row_bytes : array->pitch;
}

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
    span.is_counted = true; /* with its whole array, as the run began */
    if (fy_is_image(&array->image))
        fy_span_set_image(&span, array->image.pixel_bytes);
    return span;
}

struct fy_request fy_request_for(const struct fy_run *run, size_t index, size_t offset, size_t bytes) {
    const struct fy_array *array = &run->plan->arrays[index];
    return (struct fy_request){.bytes = bytes,
                               .adopt = array->data + offset,
                               .use = fy_is_banded(array) ? fy_band_use(run->dev) : FERRY_USE_REUSED,
                               .type_bytes = array->type_bytes,
                               .forced = run->strategy,
                               .is_for_kernels_only = array->is_for_kernels_only};
}

/* ---- What can be lent ---- */

static bool would_share(const struct fy_run *run, const struct fy_array *array) {
    const ferry_device *dev = run->dev;
    bool is_wanted =
        run->strategy == FY_SHARED || run->strategy == FY_IMPORT ||
        (run->strategy == FY_AUTO && (dev->profile.zero_copy || fy_imports_pages(&dev->caps, &dev->profile)));
    return is_wanted && array->data && array->on_device && !array->overlaps_another && !fy_is_image(&array->image);
}

/* Whether kernels can work on these bytes in place. Records the reason if the device could, but the array cannot. */
static bool shares(struct fy_run *run, size_t index, size_t offset, size_t bytes) {
    const struct fy_array *array = &run->plan->arrays[index];
    if (!would_share(run, array) || bytes > run->dev->caps.largest_buffer_bytes)
        return false;
    struct fy_request request = fy_request_for(run, index, offset, bytes);
    struct fy_choice choice = fy_choose_strategy(run->dev, &request);
    run->placements[index].lending = choice.strategy;
    if (choice.strategy != FY_SHARED && choice.strategy != FY_IMPORT)
        run->info.reason = choice.obstacle ? choice.obstacle : choice.reason;
    else if (choice.strategy == FY_IMPORT && fy_has_gaps(array) && !run->plan->may_import_gaps)
        run->info.reason = "an import would take the bytes between the rows too; ask for import if nothing uses them";
    else if (choice.maps_copy)
        run->info.reason = "the driver would copy the caller's memory behind each map";
    else if (run->unshared.taken & FERRY_BIT(index))
        run->info.reason = "a buffer or another flow has adopted the same memory";
    else if (run->unshared.refused & FERRY_BIT(index))
        run->info.reason = FY_REFUSED_MEMORY;
    else
        return true;
    return false;
}

/* The same for the bands after the first, `step` bytes apart. Neighbours are lent at the same time, and two imports
 * must not share a page. */
static bool shares_bands(struct fy_run *run, size_t index, size_t step, size_t band_extent) {
    const struct fy_array *array = &run->plan->arrays[index];
    if (!shares(run, index, step, band_extent))
        return false;
    /* A driver that copies the shorter last band behind its map would write the gaps too. */
    if (fy_has_gaps(array) && !shares(run, index, step, (array->extent - 1) % step + 1))
        return false;
    bool are_apart =
        run->placements[index].lending != FY_IMPORT || ((uintptr_t)array->data | step) % fy_page_bytes() == 0;
    if (!are_apart)
        run->info.reason = "bands can be imported only if each starts a page";
    return are_apart;
}

/* ---- The size of a band ---- */

static bool is_pinned(const struct fy_run *run, size_t index) {
    const char *data = run->placements[index].data;
    return data && fy_is_pinned(run->dev->context, data, run->plan->arrays[index].extent);
}

/* Bands gain nothing where nothing moves. */
static bool moves_nothing(struct fy_run *run) {
    for (size_t i = 0; i < run->plan->array_count; i++) {
        const struct fy_array *array = &run->plan->arrays[i];
        if (run->placements[i].is_streamed || (fy_is_banded(array) && !array->buffer &&
                                               (array->role == FERRY_SCRATCH || !shares(run, i, 0, array->extent))))
            return false;
    }
    return true;
}

static size_t default_band_bytes(struct fy_run *run) {
    const struct fy_plan *plan = run->plan;
    bool cpu_touches_bands = run->has_cpu_stage;
    if (!cpu_touches_bands && moves_nothing(run))
        return SIZE_MAX;
    double share = fy_flow_row_bytes(plan) * (double)plan->rows / FY_BANDS_PER_RUN;
    if (share <= FY_BAND_MIN_BYTES)
        return FY_BAND_MIN_BYTES;
    for (size_t i = 0; i < plan->array_count; i++)
        cpu_touches_bands |= fy_is_banded(&plan->arrays[i]) && run->placements[i].data && !is_pinned(run, i);
    size_t most = cpu_touches_bands ? FY_CPU_BAND_MAX_BYTES : FY_BAND_MAX_BYTES;
    return share < (double)most ? (size_t)share : most;
}

size_t fy_aligned_granule(const struct fy_run *run) {
    size_t granule = run->plan->granule;
    size_t wanted = fy_min(fy_adoption_alignment(&run->dev->caps, &run->dev->profile), fy_page_bytes());
    for (const struct fy_array *array = run->plan->arrays; array < run->plan->arrays + run->plan->array_count; array++)
        while (would_share(run, array) && fy_is_banded(array) &&
               granule / array->divide * array->multiply * array->pitch % fy_max(wanted, array->type_bytes))
            granule *= 2;
    return granule;
}

static size_t choose_band_rows(struct fy_run *run, size_t tuned_bytes) {
    const struct fy_plan *plan = run->plan;
    if (plan->is_stream)
        return plan->rows;
    if (plan->band_rows)
        return fy_min(fy_round_up(fy_min(plan->band_rows, plan->rows), plan->granule), plan->rows);

    /* A size that was tuned on shared memory may be that of the whole arrays. */
    size_t band_bytes = tuned_bytes && !run->unshared.refused ? tuned_bytes : default_band_bytes(run);
    size_t rows = fy_band_rows_for(
        plan, band_bytes == SIZE_MAX ? band_bytes : fy_min(band_bytes, run->dev->caps.largest_buffer_bytes / 2));
    if (rows == plan->rows)
        return rows;
    rows = fy_max(rows, fy_margin_rows(plan) * FY_ROWS_PER_HALO_ROW);
    /* Alignment may cost long rows a few times the band size, but no more. */
    size_t granule = fy_aligned_granule(run);
    return fy_min(fy_round_up(rows, granule <= FY_BAND_GROWTH_FOR_ALIGNMENT * rows ? granule : plan->granule),
                  plan->rows);
}

/* The most rows of the flow for which each of a band's images, with its margins, is within the device's limit. */
static ferry_status limit_by_images(const struct fy_run *run, size_t *band_rows, ferry_error *err) {
    const struct fy_plan *plan = run->plan;
    for (const struct fy_array *array = plan->arrays; array < plan->arrays + plan->array_count; array++) {
        if (!fy_is_image(&array->image) || !array->on_device)
            continue;
        struct fy_image row = array->image;
        size_t height;
        row.height = 1;
        FY_TRY(fy_prefixed(array->label, fy_image_check_size(run->dev, &row, &height, err), err));
        size_t margin = fy_margin_rows(plan);
        size_t fitting = height / array->multiply * array->divide;
        if (array->rows > height && fitting >= margin + plan->granule)
            *band_rows = fy_min(*band_rows, (fitting - margin) / plan->granule * plan->granule);
    }
    return FERRY_OK;
}

/* The largest band of one of several devices. Smaller ones let them finish together, and come in few sizes, since some
 * drivers compile a kernel anew for each. */
static size_t limit_by_share(const struct fy_plan *plan, size_t band_rows) {
    size_t share =
        fy_max(plan->rows / (FY_BANDS_PER_RUN * plan->device_count), fy_margin_rows(plan) * FY_ROWS_PER_HALO_ROW);
    size_t rows = plan->share.unit_rows;
    while (rows <= fy_min(band_rows, share) / 2)
        rows *= 2;
    return rows;
}

/* ---- Places ---- */

/* For a small array that one stage only reads or only writes. Whatever may be reused, or see atomics, is slow across
 * the bus. A pool that keeps no buffers would make each call pin anew. */
static bool suits_host_memory(const struct fy_run *run, const struct fy_array *array) {
    ferry_device *dev = run->dev;
    struct fy_request request = {.bytes = array->rows * array->row_bytes,
                                 .use = array->role == FERRY_IN ? FERRY_USE_STREAM_IN : FERRY_USE_STREAM_OUT,
                                 .forced = run->strategy,
                                 .is_recyclable = true};
    return request.bytes <= FY_SMALL_ARRAY_BYTES && (array->role == FERRY_IN || array->role == FERRY_OUT) &&
           !array->halo && !fy_is_image(&array->image) && run->plan->stage_count == 1 &&
           dev->pool->limit_bytes >= FY_BOUNCE_POOL_BYTES &&
           !atomic_load_explicit(&dev->is_host_buffer_refused, memory_order_relaxed) &&
           (run->strategy == FY_AUTO || run->strategy == FY_HOST) &&
           fy_choose_strategy(dev, &request).kind == FY_BLOCK_ALIASED;
}

static enum fy_place choose_place(struct fy_run *run, size_t index) {
    const struct fy_plan *plan = run->plan;
    const struct fy_array *array = &plan->arrays[index];
    bool is_single = fy_is_one_band(run);
    bool has_margin = array->has_margin && !is_single;
    bool has_memory = array->data || array->buffer;
    if (!array->on_device && has_memory && (!has_margin || !fy_is_stored(array)))
        return FY_IN_CALLERS_MEMORY;
    bool is_streamed = run->placements[index].is_streamed && !is_single;
    /* A result's margin is computed twice, and the second time must not land on finished rows. */
    if (!array->on_host && array->buffer && !is_streamed && (!has_margin || !fy_is_stored(array)))
        return FY_IN_CALLERS_BUFFER;
    bool is_whole = !fy_is_banded(array) || is_single || (has_margin && array->role == FERRY_IN);
    /* The caller reads a stream's accumulator between items, so it cannot stay lent. */
    bool is_read_meanwhile = plan->is_stream && array->role == FERRY_ACCUMULATOR;
    if (!array->on_host && is_whole && !is_read_meanwhile && shares(run, index, 0, array->extent))
        return FY_LENT_WHOLE;
    if (!fy_is_banded(array))
        return FY_COPIED_WHOLE;

    size_t step_rows = plan->share.unit_rows ? plan->share.unit_rows : run->info.band_rows;
    size_t rows = fy_row_count(fy_array_rows(array, (struct fy_rows){0, step_rows}));
    size_t step = array->item_stride ? array->item_stride : rows * array->pitch;
    size_t band_extent = (rows - 1) * array->pitch + array->row_bytes;
    if (!has_margin && shares(run, index, 0, band_extent) && (is_single || shares_bands(run, index, step, band_extent)))
        return FY_LENT_BANDS;
    if (is_single && !array->on_host && suits_host_memory(run, array)) {
        run->placements[index].is_in_host_memory = true;
        return FY_COPIED_WHOLE;
    }
    bool needs_special_memory = run->strategy != FY_AUTO && run->strategy != FY_STAGED;
    return is_single && !array->on_host && !needs_special_memory ? FY_COPIED_WHOLE : FY_IN_SLOTS;
}

/* The first or the last stage that uses the array. */
const struct fy_stage *fy_find_user(const struct fy_plan *plan, size_t index, bool last) {
    for (size_t i = 0;; i++) {
        const struct fy_stage *stage = &plan->stages[last ? plan->stage_count - 1 - i : i];
        if (stage->uses & FERRY_BIT(index))
            return stage;
    }
}

static void report_copy(struct fy_run *run, size_t index, struct fy_choice choice) {
    if (run->placements[index].place == FY_COPIED_WHOLE && !run->placements[index].is_in_host_memory) {
        choice.strategy = run->strategy == FY_AUTO && is_pinned(run, index) ? FY_PINNED : FY_STAGED;
        choice.reason = "the work is one band, moved whole";
    }
    run->info.strategy = fy_strategy_name(choice.strategy);
    if (choice.obstacle || !run->info.reason)
        run->info.reason = choice.obstacle ? choice.obstacle : choice.reason;
}

/* `widest` is NULL if one band has all rows. */
static ferry_status place_array(struct fy_run *run, size_t index, const struct fy_band_shape *widest,
                                ferry_error *err) {
    const struct fy_array *array = &run->plan->arrays[index];
    struct fy_placement *placement = &run->placements[index];
    FY_TRY(fy_check_buffer_size(array, err));
    placement->place = choose_place(run, index);
    if (placement->place == FY_IN_CALLERS_BUFFER && fy_is_banded(array))
        run->info.strategy = fy_strategy_name(array->buffer->choice.strategy);
    /* If an earlier array is copied, the report keeps saying so. */
    if ((placement->place == FY_LENT_WHOLE || placement->place == FY_LENT_BANDS) &&
        run->info.strategy == fy_strategy_name(FY_SHARED))
        run->info.strategy = fy_strategy_name(placement->lending);
    if (placement->place != FY_IN_SLOTS && placement->place != FY_COPIED_WHOLE)
        return FERRY_OK;

    size_t rows = widest ? fy_min(fy_row_count(widest->arrays[index]), array->rows) : array->rows;
    placement->slot_bytes = rows * array->row_bytes;
    if (placement->is_in_host_memory) {
        const char *reason = "small arrays are copied through host memory that kernels reach across the bus";
        report_copy(run, index, (struct fy_choice){.strategy = FY_HOST, .reason = reason});
        return FERRY_OK;
    }
    if (placement->slot_bytes > run->dev->caps.largest_buffer_bytes)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "%s needs %zu bytes at once, more than the device's largest buffer, %s",
                       array->label, placement->slot_bytes, fy_format_size(run->dev->caps.largest_buffer_bytes).text);
    struct fy_request request = {.bytes = placement->slot_bytes, .use = fy_band_use(run->dev), .forced = run->strategy};
    if (fy_is_image(&array->image) && array->on_device) {
        request.image = array->image;
        request.image.height = rows;
        FY_TRY(fy_prefixed(array->label, fy_image_check_size(run->dev, &request.image, NULL, err), err));
    }
    placement->image = request.image;
    struct fy_choice choice = fy_choose_strategy(run->dev, &request);
    if (placement->data && run->strategy == FY_AUTO && choice.strategy == FY_PINNED && !is_pinned(run, index) &&
        fy_avoids_staging(&run->dev->caps, &run->dev->profile))
        choice =
            (struct fy_choice){.strategy = FY_STAGED, .reason = "this driver moves ordinary memory best by itself"};
    bool is_direct =
        placement->data && (choice.strategy == FY_STAGED || (choice.strategy == FY_PINNED && is_pinned(run, index)));
    placement->loads_directly = is_direct && fy_is_loaded(array) && fy_find_user(run->plan, index, false)->on_device;
    placement->stores_directly = is_direct && fy_is_stored(array) && fy_find_user(run->plan, index, true)->on_device;
    if (fy_is_banded(array) && array->on_device)
        report_copy(run, index, choice);
    return FERRY_OK;
}

static size_t choose_depth(const struct fy_run *run) {
    const struct fy_plan *plan = run->plan;
    size_t depth = FY_DEVICE_DEPTH;
    bool copies[FY_DIRECTIONS] = {false, false};
    for (size_t s = 0; s < plan->stage_count; s++)
        depth += !plan->stages[s].on_device;
    for (size_t i = 0; i < plan->array_count; i++) {
        const struct fy_placement *placement = &run->placements[i];
        bool is_copied = placement->place == FY_IN_SLOTS && placement->data;
        copies[FY_TO_DEVICE] |= is_copied && fy_is_loaded(&plan->arrays[i]) && !placement->loads_directly;
        copies[FY_TO_HOST] |= is_copied && fy_is_stored(&plan->arrays[i]) && !placement->stores_directly;
    }
    depth += (size_t)copies[FY_TO_DEVICE] + copies[FY_TO_HOST];
    /* Such a stream's depth is that of all devices together. */
    if (plan->is_stream && plan->share.queues)
        return fy_min(depth, plan->depth);
    depth = plan->depth ? plan->depth : depth;
    return plan->is_stream ? depth : fy_min(depth, run->info.bands);
}

/* Returns the band size that ferry_tune found, or 0. What the params set themselves wins. */
static size_t apply_tuning(struct fy_run *run) {
    ferry_device *dev = run->dev;
    struct fy_tuned tuned = {0};
    if (!*run->plan->name)
        return 0;
    fy_mutex_lock(&dev->lock);
    const struct fy_tuned *found = fy_tuned_find(&dev->profile, run->plan->name);
    if (found)
        tuned = *found;
    fy_mutex_unlock(&dev->lock);
    if (!found || run->strategy != FY_AUTO)
        return tuned.band_bytes;
    enum fy_strategy strategy = FY_AUTO;
    fy_strategy_parse(tuned.strategy, &strategy, NULL);
    const char *hazard = fy_strategy_hazard(dev, strategy);
    if (hazard) {
        fy_fallback(dev, "the tuning of \"%s\" is ignored: %s", run->plan->name, hazard);
        return 0;
    }
    run->strategy = strategy;
    run->info.reason = "ferry_tune found it fastest";
    return tuned.band_bytes;
}

static struct fy_placement initial_placement(const struct fy_array *array) {
    if (!array->buffer || !array->on_device || !fy_is_banded(array))
        return (struct fy_placement){.data = array->data};
    char *side = fy_buffer_streaming_side(array->buffer, fy_is_loaded(array), fy_is_stored(array));
    return (struct fy_placement){.data = side, .is_streamed = side != NULL};
}

ferry_status fy_run_lay_out(ferry_device *dev, const struct fy_plan *plan, struct fy_unshared unshared,
                            struct fy_run *run, ferry_error *err) {
    memset(run, 0, offsetof(struct fy_run, placements));
    run->dev = dev;
    run->plan = plan;
    run->unshared = unshared;
    run->unshared.taken |= plan->share.taken;
    run->queues = plan->share.queues;
    for (size_t i = 0; i < plan->array_count; i++)
        run->placements[i] = initial_placement(&plan->arrays[i]);
    for (size_t s = 0; s < plan->stage_count; s++)
        run->has_cpu_stage |= !plan->stages[s].on_device;
    run->strategy = plan->strategy;
    run->info.strategy = fy_strategy_name(FY_SHARED);
    run->info.band_rows = choose_band_rows(run, apply_tuning(run));
    if (!plan->is_stream && !plan->band_rows) {
        FY_TRY(limit_by_images(run, &run->info.band_rows, err));
        if (plan->share.unit_rows)
            run->info.band_rows = limit_by_share(plan, run->info.band_rows);
    }
    run->info.bands = fy_divide_up(plan->rows, run->info.band_rows);

    struct fy_band_shape shape;
    struct fy_band_shape *widest = run->info.bands > 1 ? &shape : NULL;
    if (widest)
        fy_shape_widest_band(plan, run->info.band_rows, widest);
    run->skips_scheduler = fy_is_one_band(run) && !run->has_cpu_stage;
    for (size_t i = 0; i < plan->array_count; i++) {
        FY_TRY(place_array(run, i, widest, err));
        run->skips_scheduler &= run->placements[i].place < FY_LENT_BANDS;
    }
    if (!run->info.reason)
        run->info.reason = "stages work on the caller's own memory and buffers";
    run->info.depth = choose_depth(run);
    return FERRY_OK;
}
