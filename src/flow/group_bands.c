/* A call or a pipeline on several devices: shares it if that has been faster, and times it. */
#include "flow/pipeline.h"
#include "flow/share_history.h"

#include <stdlib.h>

static uint64_t mix(uint64_t key, uint64_t value) {
    key = (key ^ value) * 0x9E3779B97F4A7C15U;
    return key ^ key >> 32;
}

/* Equal for the same stages, name and devices, on rows of one size, whose count is within a power of two. */
static uint64_t key_of(const struct fy_plan *plan) {
    uint64_t key = mix(mix(1, (uint64_t)fy_flow_row_bytes(plan)), (uint64_t)__builtin_clzll(plan->rows));
    for (size_t s = 0; s < plan->stage_count; s++)
        key = mix(key, (uintptr_t)plan->stages[s].run);
    for (size_t d = 0; d < plan->device_count; d++)
        key = mix(key, (uintptr_t)plan->devices[d]);
    for (const char *letter = plan->name; *letter; letter++)
        key = mix(key, (unsigned char)*letter);
    return key;
}

/* The device that runs the flow alone, or the count of devices to share it. */
static size_t choose_device(const struct fy_plan *plan, uint64_t key) {
    ferry_device *first = plan->devices[0];
    if (plan->band_rows || first->settings.ignores_load)
        return plan->device_count;
    fy_mutex_lock(&first->lock);
    const struct fy_share_record *record = fy_share_record_of(first->share_history, key);
    size_t device = fy_should_share(record, plan->rows) ? plan->device_count : record->device;
    fy_mutex_unlock(&first->lock);
    return device;
}

static void note_run(const struct fy_plan *plan, uint64_t key, bool was_shared, const struct ferry_flow_info *info,
                     double seconds) {
    ferry_device *first = plan->devices[0];
    size_t busiest = 0;
    for (size_t d = 1; d < plan->device_count; d++)
        if (info->device_rows[d] > info->device_rows[busiest])
            busiest = d;
    fy_mutex_lock(&first->lock);
    struct fy_share_record *record = fy_share_record_of(first->share_history, key);
    if (was_shared)
        fy_note_shared_run(record, plan->rows, seconds, busiest, info->device_rows[busiest]);
    else
        fy_note_run_alone(record, plan->rows, seconds);
    fy_mutex_unlock(&first->lock);
}

static bool have_all_left(const struct fy_group *group) {
    return !group->working;
}

static ferry_status share(ferry_pipeline *pipeline, ferry_error *err) {
    FY_TRY(fy_group_start(&pipeline->plan, &pipeline->group, err));
    fy_group_serve(pipeline->group, have_all_left, true);
    return fy_group_status(pipeline->group, err);
}

/* The run orders itself after the commands on its own queue, as on one device. */
static ferry_status plan_alone(const struct fy_plan *plan, size_t device, struct fy_plan *lone, ferry_error *err) {
    FY_TRY(fy_finish_queues(plan, device, err));
    *lone = *plan;
    for (size_t i = 0; i < lone->array_count; i++)
        if (lone->arrays[i].buffer)
            FY_TRY(fy_use_host_side(lone, i, err));
    lone->devices[0] = plan->devices[device];
    lone->device_count = 1;
    lone->share.device = device;
    lone->share.is_one_of_several = true;
    return FERRY_OK;
}

static ferry_status run_alone(ferry_pipeline *pipeline, size_t device, ferry_error *err) {
    struct fy_plan *lone = pipeline->lone_plan = malloc(sizeof *lone);
    ferry_status status = lone ? plan_alone(&pipeline->plan, device, lone, err) : fy_no_host_memory(sizeof *lone, err);
    if (status == FERRY_OK)
        status = fy_on_device(&pipeline->plan, device, fy_run_bands(lone->devices[0], lone, &pipeline->run, err), err);
    else
        pipeline->run.info = fy_unstarted_info(&pipeline->plan);
    free(lone);
    pipeline->lone_plan = NULL;
    return status;
}

void fy_several_end(ferry_pipeline *pipeline) {
    fy_group_end(&pipeline->group, &pipeline->run.info);
    if (pipeline->lone_plan)
        fy_run_end(&pipeline->run, false);
    free(pipeline->lone_plan);
    pipeline->lone_plan = NULL;
}

ferry_status fy_several_run_bands(ferry_pipeline *pipeline, ferry_error *err) {
    const struct fy_plan *plan = &pipeline->plan;
    uint64_t key = key_of(plan);
    size_t device = choose_device(plan, key);
    bool shares = device == plan->device_count;
    double began = fy_seconds();
    ferry_status status = shares ? share(pipeline, err) : run_alone(pipeline, device, err);
    fy_several_end(pipeline);
    if (status == FERRY_OK && !plan->band_rows)
        note_run(plan, key, shares, &pipeline->run.info, fy_seconds() - began);
    return status;
}
