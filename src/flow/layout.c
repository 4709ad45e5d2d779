#include "base/text.h"
#include "flow/run.h"

/* Band sizes count all arrays together. The first band's way in and the last one's way out overlap with nothing, which
 * calls for many bands; each costs some 30 us of driver calls, which calls for large ones. */
enum { BANDS_A_RUN = 8 };
#define SMALLEST_BAND_BYTES (4 * MiB)
#define LARGEST_BAND_BYTES (16 * MiB)

/* Slots that the CPU fills or reads should stay in its cache. */
#define LARGEST_CACHED_BAND_BYTES (8 * MiB)

/* A band is at least this many times its halos, which are moved and computed twice. */
enum { ROWS_PER_MARGIN_ROW = 8 };

/* Upload, kernel, download and one to spare. Each CPU stage and each direction of copying takes one more. */
enum { DEVICE_DEPTH = 4 };

struct fy_request fy_request_for(const struct fy_run *run, const struct fy_array *array, size_t offset, size_t bytes) {
    return (struct fy_request){.bytes = bytes,
                               .adopt = array->data + offset,
                               .use = fy_is_banded(array) ? fy_band_use(run->dev) : FERRY_USE_REUSED,
                               .type_bytes = array->type_bytes,
                               .forced = run->strategy,
                               .is_for_kernels_only = array->is_for_kernels_only};
}

static bool would_share(const struct fy_run *run, const struct fy_array *array) {
    const ferry_device *dev = run->dev;
    bool is_wanted =
        run->strategy == FY_SHARED || run->strategy == FY_IMPORT ||
        (run->strategy == FY_AUTO && (dev->profile.zero_copy || fy_imports_pages(&dev->caps, &dev->profile)));
    return is_wanted && array->data && array->on_device && !array->is_entangled;
}

/* Records the reason if the array cannot be shared although the device could. */
static bool shares(struct fy_run *run, const struct fy_array *array, size_t offset, size_t bytes) {
    if (!would_share(run, array) || bytes > run->dev->caps.largest_buffer_bytes)
        return false;
    struct fy_request request = fy_request_for(run, array, offset, bytes);
    struct fy_choice choice = fy_choose_strategy(run->dev, &request);
    run->placements[array - run->plan->arrays].lending = choice.strategy;
    if (choice.strategy != FY_SHARED && choice.strategy != FY_IMPORT)
        run->info.reason = choice.obstacle ? choice.obstacle : choice.reason;
    else if (choice.strategy == FY_IMPORT && fy_has_gaps(array) && !run->plan->may_import_gaps)
        run->info.reason = "an import would take the bytes between the rows too; ask for import if nothing uses them";
    else if (choice.maps_copy)
        run->info.reason = "the driver would copy the caller's memory behind each map";
    else if (run->unshared.taken & FERRY_BIT(array - run->plan->arrays))
        run->info.reason = "a buffer or another flow has adopted the same memory";
    else if (run->unshared.refused & FERRY_BIT(array - run->plan->arrays))
        run->info.reason = FY_REFUSED_MEMORY;
    else
        return true;
    return false;
}

/* Neighbouring windows are lent at the same time, and two imports must not share a page. */
static bool shares_windows(struct fy_run *run, const struct fy_array *array, size_t step, size_t window_bytes) {
    if (!shares(run, array, step, window_bytes))
        return false;
    /* A driver that copies the shorter last window behind its map would write the gaps too. */
    if (fy_has_gaps(array) && !shares(run, array, step, (array->extent - 1) % step + 1))
        return false;
    bool are_apart = run->placements[array - run->plan->arrays].lending != FY_IMPORT ||
                     ((uintptr_t)array->data | step) % fy_page_bytes() == 0;
    if (!are_apart)
        run->info.reason = "bands can be imported only if each starts a page";
    return are_apart;
}

static bool is_pinned(const struct fy_run *run, size_t index) {
    const char *data = run->placements[index].data;
    return data && fy_is_pinned(run->dev->context, data, run->plan->arrays[index].extent);
}

/* Bands gain nothing where nothing moves. */
static bool stays_put(struct fy_run *run) {
    for (size_t i = 0; i < run->plan->array_count; i++) {
        const struct fy_array *array = &run->plan->arrays[i];
        if (run->placements[i].is_streamed || (fy_is_banded(array) && !array->buffer &&
                                               (array->role == FERRY_SCRATCH || !shares(run, array, 0, array->extent))))
            return false;
    }
    return true;
}

static size_t usual_band_bytes(struct fy_run *run) {
    const struct fy_plan *plan = run->plan;
    bool passes_the_cpu = run->has_cpu_stage;
    if (!passes_the_cpu && stays_put(run))
        return SIZE_MAX;
    for (size_t i = 0; i < plan->array_count; i++)
        passes_the_cpu |= fy_is_banded(&plan->arrays[i]) && run->placements[i].data && !is_pinned(run, i);
    size_t most = passes_the_cpu ? LARGEST_CACHED_BAND_BYTES : LARGEST_BAND_BYTES;
    double share = fy_flow_row_bytes(plan) * (double)plan->rows / BANDS_A_RUN;
    return share < (double)most ? fy_max((size_t)share, SMALLEST_BAND_BYTES) : most;
}

/* Windows can be shared only if each band starts as well aligned as the first. */
static size_t aligned_granule(const struct fy_run *run) {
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
    size_t band_bytes = tuned_bytes && !run->unshared.refused ? tuned_bytes : usual_band_bytes(run);
    size_t rows = fy_band_rows_for(
        plan, band_bytes == SIZE_MAX ? band_bytes : fy_min(band_bytes, run->dev->caps.largest_buffer_bytes / 2));
    if (rows == plan->rows)
        return rows;
    struct fy_band_shape shape;
    fy_shape_widest_band(plan, plan->granule, &shape);
    for (size_t i = 0; i < plan->array_count; i++) {
        const struct fy_array *array = &plan->arrays[i];
        size_t margin = fy_row_count(shape.arrays[i]) - fy_row_count(fy_array_rows(array, shape.own));
        rows = fy_max(rows, margin * ROWS_PER_MARGIN_ROW * array->divide / array->multiply);
    }
    /* Alignment may cost long rows a few times the band size, but no more. */
    size_t granule = aligned_granule(run);
    return fy_min(fy_round_up(rows, granule <= 16 * rows ? granule : plan->granule), plan->rows);
}

static enum fy_place choose_place(struct fy_run *run, const struct fy_array *array) {
    const struct fy_plan *plan = run->plan;
    bool is_single = run->info.bands == 1 && !plan->is_stream;
    bool has_margin = array->has_margin && !is_single;
    bool has_memory = array->data || array->buffer;
    if (!array->on_device && has_memory && (!has_margin || !fy_is_stored(array)))
        return FY_IN_CALLERS_MEMORY;
    bool is_streamed = run->placements[array - plan->arrays].is_streamed && !is_single;
    /* A result's margin is computed twice, and the second time must not land on finished rows. */
    if (!array->on_host && array->buffer && !is_streamed && (!has_margin || !fy_is_stored(array)))
        return FY_IN_CALLERS_BUFFER;
    bool is_whole = !fy_is_banded(array) || is_single || (has_margin && array->role == FERRY_IN);
    bool is_read_meanwhile = plan->is_stream && array->role == FERRY_ACCUMULATOR;
    if (!array->on_host && is_whole && !is_read_meanwhile && shares(run, array, 0, array->extent))
        return FY_LENT;
    if (!fy_is_banded(array))
        return FY_COPIED;

    size_t rows = fy_row_count(fy_array_rows(array, (struct fy_rows){0, run->info.band_rows}));
    size_t window_bytes = (rows - 1) * array->pitch + array->row_bytes;
    if (!has_margin && shares(run, array, 0, window_bytes) &&
        (is_single || shares_windows(run, array, rows * array->pitch, window_bytes)))
        return FY_IN_WINDOWS;
    bool needs_special_memory = run->strategy != FY_AUTO && run->strategy != FY_STAGED;
    return is_single && !array->on_host && !needs_special_memory ? FY_COPIED : FY_IN_SLOTS;
}

static const struct fy_stage *find_user(const struct fy_plan *plan, size_t index, bool last) {
    for (size_t i = 0;; i++) {
        const struct fy_stage *stage = &plan->stages[last ? plan->stage_count - 1 - i : i];
        if ((stage->reads | stage->writes) & FERRY_BIT(index))
            return stage;
    }
}

static void report_copy(struct fy_run *run, size_t index, struct fy_choice choice) {
    if (run->placements[index].place == FY_COPIED) {
        choice.strategy = run->strategy == FY_AUTO && is_pinned(run, index) ? FY_PINNED : FY_STAGED;
        choice.reason = "the work is one band, moved whole";
    }
    run->info.strategy = fy_strategy_name(choice.strategy);
    if (choice.obstacle || !run->info.reason)
        run->info.reason = choice.obstacle ? choice.obstacle : choice.reason;
}

static ferry_status place_array(struct fy_run *run, size_t index, const struct fy_band_shape *widest,
                                ferry_error *err) {
    const struct fy_array *array = &run->plan->arrays[index];
    struct fy_placement *placement = &run->placements[index];
    FY_TRY(fy_check_buffer_size(array, err));
    placement->place = choose_place(run, array);
    if (placement->place == FY_IN_CALLERS_BUFFER && fy_is_banded(array))
        run->info.strategy = fy_strategy_name(array->buffer->choice.strategy);
    /* A copy, once reported, is not talked over. */
    if ((placement->place == FY_LENT || placement->place == FY_IN_WINDOWS) &&
        run->info.strategy == fy_strategy_name(FY_SHARED))
        run->info.strategy = fy_strategy_name(placement->lending);
    if (placement->place != FY_IN_SLOTS && placement->place != FY_COPIED)
        return FERRY_OK;

    placement->slot_bytes = fy_min(fy_row_count(widest->arrays[index]), array->rows) * array->row_bytes;
    if (placement->slot_bytes > run->dev->caps.largest_buffer_bytes)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "%s needs %zu bytes at once, more than the device's largest buffer, %s",
                       array->label, placement->slot_bytes, fy_format_size(run->dev->caps.largest_buffer_bytes).text);
    struct fy_request request = {.bytes = placement->slot_bytes, .use = fy_band_use(run->dev), .forced = run->strategy};
    struct fy_choice choice = fy_choose_strategy(run->dev, &request);
    bool is_direct =
        placement->data && (choice.strategy == FY_STAGED || (choice.strategy == FY_PINNED && is_pinned(run, index)));
    placement->loads_directly = is_direct && fy_is_loaded(array) && find_user(run->plan, index, false)->on_device;
    placement->stores_directly = is_direct && fy_is_stored(array) && find_user(run->plan, index, true)->on_device;
    if (fy_is_banded(array) && array->on_device)
        report_copy(run, index, choice);
    return FERRY_OK;
}

static size_t choose_depth(const struct fy_run *run) {
    const struct fy_plan *plan = run->plan;
    size_t depth = DEVICE_DEPTH;
    bool copies[FY_DIRECTIONS] = {false, false};
    for (size_t s = 0; s < plan->stage_count; s++)
        depth += !plan->stages[s].on_device;
    for (size_t i = 0; i < plan->array_count; i++) {
        const struct fy_placement *placement = &run->placements[i];
        bool is_copied = placement->place == FY_IN_SLOTS && placement->data;
        copies[FY_TO_DEVICE] |= is_copied && fy_is_loaded(&plan->arrays[i]) && !placement->loads_directly;
        copies[FY_TO_HOST] |= is_copied && fy_is_stored(&plan->arrays[i]) && !placement->stores_directly;
    }
    depth = plan->depth ? plan->depth : depth + copies[FY_TO_DEVICE] + copies[FY_TO_HOST];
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

static struct fy_placement first_placement(const struct fy_array *array) {
    if (!array->buffer || !array->on_device || !fy_is_banded(array))
        return (struct fy_placement){.data = array->data};
    char *side = fy_buffer_streaming_side(array->buffer, fy_is_loaded(array), fy_is_stored(array));
    return (struct fy_placement){.data = side, .is_streamed = side != NULL};
}

ferry_status fy_run_lay_out(ferry_device *dev, const struct fy_plan *plan, struct fy_unshared unshared,
                            struct fy_run *run, ferry_error *err) {
    *run = (struct fy_run){.dev = dev, .plan = plan, .unshared = unshared};
    for (size_t i = 0; i < plan->array_count; i++)
        run->placements[i] = first_placement(&plan->arrays[i]);
    for (size_t s = 0; s < plan->stage_count; s++)
        run->has_cpu_stage |= !plan->stages[s].on_device;
    run->strategy = plan->strategy;
    run->info.strategy = fy_strategy_name(FY_SHARED);
    run->info.band_rows = choose_band_rows(run, apply_tuning(run));
    run->info.bands = fy_divide_up(plan->rows, run->info.band_rows);

    struct fy_band_shape widest;
    fy_shape_widest_band(plan, run->info.band_rows, &widest);
    run->is_straight = run->info.bands == 1 && !plan->is_stream && !run->has_cpu_stage;
    for (size_t i = 0; i < plan->array_count; i++) {
        FY_TRY(place_array(run, i, &widest, err));
        run->is_straight &= run->placements[i].place < FY_IN_WINDOWS;
    }
    if (!run->info.reason)
        run->info.reason = "stages work on the caller's own memory and buffers";
    run->info.depth = choose_depth(run);
    return FERRY_OK;
}
