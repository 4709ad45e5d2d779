/* Times the caller's own work under each strategy and band size. */
#include "base/params.h"
#include "base/tuning.h"
#include "flow/run.h"

#include <stdlib.h>
#include <string.h>

static const size_t band_sizes[] = {FY_TUNE_BAND_SIZES};

struct tuning {
    ferry_device *dev;
    ferry_error *err;
    ferry_status status; /* of the trials */
    struct fy_plan plan;
    struct fy_run run;
    char *saved[FY_MOST_ARRAYS]; /* what the work overwrites, packed */
    size_t count;
    struct ferry_trial trials[FY_STRATEGIES * FY_COUNT(band_sizes)];
};

/* Only the rows are touched: the bytes between them may be another thread's. */
static ferry_status save_or_restore(struct tuning *tuning, size_t index, bool restores, ferry_error *err) {
    const struct fy_array *array = &tuning->plan.arrays[index];
    void *data = array->data;
    if (array->buffer)
        FY_TRY(ferry_buffer_host(array->buffer, restores ? FERRY_READ_WRITE : FERRY_READ, &data, err));
    for (size_t row = 0; row < array->rows; row++) {
        char *theirs = (char *)data + row * array->pitch;
        char *ours = tuning->saved[index] + row * array->row_bytes;
        memcpy(restores ? theirs : ours, restores ? ours : theirs, array->row_bytes);
    }
    return FERRY_OK;
}

static ferry_status save(struct tuning *tuning, ferry_error *err) {
    for (size_t i = 0; i < tuning->plan.array_count; i++) {
        const struct fy_array *array = &tuning->plan.arrays[i];
        if (!fy_is_stored(array))
            continue;
        tuning->saved[i] = malloc(array->rows * array->row_bytes);
        if (!tuning->saved[i])
            return fy_no_host_memory(array->rows * array->row_bytes, err);
        FY_TRY(save_or_restore(tuning, i, false, err));
    }
    return FERRY_OK;
}

/* Between runs only what the work also reads matters. */
static ferry_status restore(struct tuning *tuning, bool only_inputs, ferry_error *err) {
    for (size_t i = 0; i < tuning->plan.array_count; i++)
        if (tuning->saved[i] && (!only_inputs || fy_is_loaded(&tuning->plan.arrays[i])))
            FY_TRY(save_or_restore(tuning, i, true, err));
    return FERRY_OK;
}

static int faster(const void *left, const void *right) {
    double a = ((const struct ferry_trial *)left)->seconds;
    double b = ((const struct ferry_trial *)right)->seconds;
    return (a > b) - (a < b);
}

/* False for a strategy that is not possible, a band that does not fit, and a repeat. */
static bool is_worth_trying(struct tuning *tuning, struct ferry_trial *trial) {
    struct fy_request request = {.bytes = 1, .forced = tuning->plan.strategy};
    for (size_t i = 0; i < tuning->plan.array_count; i++)
        request.is_for_kernels_only |= tuning->plan.arrays[i].is_for_kernels_only;
    if (fy_choose_strategy(tuning->dev, &request).obstacle ||
        fy_run_lay_out(tuning->dev, &tuning->plan, (struct fy_unshared){0}, &tuning->run, NULL) != FERRY_OK)
        return false;
    *trial =
        (struct ferry_trial){.strategy = fy_strategy_name(request.forced), .band_rows = tuning->run.info.band_rows};
    for (size_t i = 0; i < tuning->count; i++)
        if (tuning->trials[i].strategy == trial->strategy && tuning->trials[i].band_rows == trial->band_rows)
            return false;
    return true;
}

static ferry_status time_trial(struct tuning *tuning, struct ferry_trial trial, ferry_error *err) {
    struct ferry_trial runs[1 + FY_TUNE_RUNS];
    for (size_t i = 0; i < FY_COUNT(runs); i++) {
        FY_TRY(restore(tuning, true, err));
        double began = fy_seconds();
        FY_TRY(fy_run_bands(tuning->dev, &tuning->plan, &tuning->run, err));
        runs[i] = trial;
        runs[i].seconds = fy_seconds() - began;
    }
    /* The first run allocates. */
    qsort(runs + 1, FY_TUNE_RUNS, sizeof *runs, faster);
    tuning->trials[tuning->count++] = runs[1 + FY_TUNE_RUNS / 2];
    return FERRY_OK;
}

static ferry_status run_trials(struct tuning *tuning, ferry_error *err) {
    struct fy_plan *plan = &tuning->plan;
    enum fy_strategy forced = plan->strategy;
    size_t given_rows = plan->band_rows;
    for (plan->strategy = 0; plan->strategy < FY_STRATEGIES; plan->strategy++) {
        bool is_allowed =
            forced == FY_AUTO ? !fy_strategy_hazard(tuning->dev, plan->strategy) : forced == plan->strategy;
        for (size_t i = 0; i < FY_COUNT(band_sizes) && is_allowed; i++) {
            struct ferry_trial trial;
            plan->band_rows = given_rows || !band_sizes[i] ? given_rows : fy_band_rows_for(plan, band_sizes[i]);
            if (is_worth_trying(tuning, &trial))
                FY_TRY(time_trial(tuning, trial, err));
        }
    }
    if (!tuning->count)
        return fy_fail(err, FERRY_UNSUPPORTED, "the strategy or band size that the work asks for is not possible here");
    qsort(tuning->trials, tuning->count, sizeof *tuning->trials, faster);
    return FERRY_OK;
}

static ferry_status save_in_profile(const ferry_device *dev, const struct fy_tuned *tuned,
                                    const struct fy_profile *profile, ferry_error *err) {
    if (dev->settings.profile_is_off)
        return FERRY_OK;
    if (!*dev->settings.profile)
        return fy_fail(err, FERRY_FAILED, "%.200s", dev->profile_note);
    return fy_profile_save_tuned(dev->settings.profile, &dev->caps, dev->is_profile_guessed ? NULL : profile, tuned,
                                 err);
}

static void remember(const struct tuning *tuning, struct fy_tuned *tuned) {
    ferry_device *dev = tuning->dev;
    const struct ferry_trial *best = tuning->trials;
    tuned->strategy = best->strategy;
    tuned->band_bytes = (size_t)((double)best->band_rows * fy_flow_row_bytes(&tuning->plan)) + 1;

    fy_mutex_lock(&dev->lock);
    fy_tuned_add(&dev->profile, tuned);
    struct fy_profile profile = dev->profile;
    fy_mutex_unlock(&dev->lock);
    ferry_error cause;
    if (save_in_profile(dev, tuned, &profile, &cause) != FERRY_OK)
        fy_fallback(dev, "the tuning of \"%s\" lasts only until the device is closed: %s", tuned->name, cause.text);
}

static ferry_status read_work(struct tuning *tuning, const struct ferry_tune_params *params, struct fy_tuned *tuned,
                              ferry_error *err) {
    struct ferry_flow_info *unused;
    if (!params->call == !params->pipeline)
        return fy_fail(err, FERRY_INVALID, "give either a call or a pipeline");
    if (params->count && (!params->items || params->stride < FY_SIZE_THROUGH(ferry_trial, band_rows)))
        return fy_fail(err, FERRY_INVALID,
                       "the place for the trials is NULL or has no stride; set it with FERRY_ITEMS");
    FY_TRY(params->call ? fy_plan_call(tuning->dev, params->call, &tuning->plan, &unused, err)
                        : fy_plan_pipeline(tuning->dev, params->pipeline, &tuning->plan, err));
    if (fy_has_several_devices(&tuning->plan))
        return fy_fail(err, FERRY_INVALID, "tune the work on each device alone; together they use what each has found");
    tuning->dev = tuning->plan.devices[0];
    if (!*tuning->plan.name)
        return fy_fail(err, FERRY_INVALID, "the work has no name to be remembered under");
    if (tuning->plan.is_stream)
        return fy_fail(err, FERRY_INVALID,
                       "a stream has no data to run on; tune the same pipeline with one item's data");
    /* An earlier tuning must not steer this one. */
    memcpy(tuned->name, tuning->plan.name, sizeof tuned->name);
    tuning->plan.name[0] = '\0';
    return FERRY_OK;
}

static void free_saved(struct tuning *tuning) {
    for (size_t i = 0; i < FY_MOST_ARRAYS; i++)
        free(tuning->saved[i]);
}

static void run_guarded(void *argument) {
    struct tuning *tuning = argument;
    tuning->status = run_trials(tuning, tuning->err);
}

static void clean_up(void *argument) {
    struct tuning *tuning = argument;
    if (fy_is_forked)
        return;
    if (tuning->run.plan)
        fy_run_end(&tuning->run, false);
    restore(tuning, false, NULL);
    free_saved(tuning);
}

static ferry_status tune(struct tuning *tuning, const struct ferry_tune_params *params, ferry_error *err) {
    struct fy_tuned tuned = {0};
    FY_TRY(read_work(tuning, params, &tuned, err));
    FY_TRY(fy_check_outputs(&tuning->plan, err));
    FY_TRY(save(tuning, err));
    fy_with_cleanup(run_guarded, clean_up, tuning);
    ferry_status restored = restore(tuning, false, tuning->status == FERRY_OK ? err : NULL);
    FY_TRY(tuning->status);
    FY_TRY(restored);
    remember(tuning, &tuned);

    size_t filled = fy_min(params->count, tuning->count);
    for (size_t i = 0; i < filled; i++) {
        /* Fields of a later header read as 0. */
        void *item = memset((char *)params->items + i * params->stride, 0, params->stride);
        memcpy(item, &tuning->trials[i], fy_min(params->stride, sizeof *tuning->trials));
    }
    if (params->filled)
        *params->filled = filled;
    return FERRY_OK;
}

ferry_status ferry_tune(ferry_device *dev, const struct ferry_tune_params *params, ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    struct ferry_tune_params given;
    FY_TRY(fy_params_read(FY_LAYOUT(ferry_tune_params, filled), params, &given, err));
    struct tuning tuning = {.dev = dev, .err = err};
    ferry_status status = tune(&tuning, &given, err);
    free_saved(&tuning);
    return fy_prefixed("tune", status, err);
}
