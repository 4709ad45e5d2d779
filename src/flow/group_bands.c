/* A call or a pipeline on several devices: shares it if that has been faster, and times it. */
#include "flow/pipeline.h"
#include "flow/share_history.h"

#include <stdlib.h>

/* Equal for the same stages, name and devices, on rows of one size, whose count is within a power of two. */
static uint64_t key_of(const struct fy_plan *plan) {
    uint64_t key = fy_mix(fy_mix(1, (uint64_t)fy_flow_row_bytes(plan)), (uint64_t)__builtin_clzll(plan->rows));
    for (size_t s = 0; s < plan->stage_count; s++)
        key = fy_mix(key, (uintptr_t)plan->stages[s].run);
    for (size_t d = 0; d < plan->device_count; d++)
        key = fy_mix(key, (uintptr_t)plan->devices[d]);
    for (const char *letter = plan->name; *letter; letter++)
        key = fy_mix(key, (unsigned char)*letter);
    return key;
}

struct choice {
    size_t device;   /* that runs the flow alone, or the count of devices to share it */
    uint32_t paused; /* a bit for each that then takes no part */
};

static struct choice choose(const struct fy_plan *plan, uint64_t key) {
    ferry_device *first = plan->devices[0];
    if (plan->band_rows || first->settings.ignores_load)
        return (struct choice){plan->device_count, 0};
    fy_mutex_lock(&first->lock);
    const struct fy_share_record *record = fy_share_record_of(first->share_history, key);
    struct choice choice = {fy_should_share(record, plan->rows) ? plan->device_count : record->device,
                            fy_paused_devices(record)};
    fy_mutex_unlock(&first->lock);
    return choice;
}

static void note_run(const struct fy_plan *plan, uint64_t key, bool was_shared, const struct fy_shared_run *run) {
    ferry_device *first = plan->devices[0];
    fy_mutex_lock(&first->lock);
    struct fy_share_record *record = fy_share_record_of(first->share_history, key);
    if (was_shared)
        fy_note_shared_run(record, run);
    else
        fy_note_run_alone(record, run->rows, run->seconds);
    fy_mutex_unlock(&first->lock);
}

static bool have_all_left(const struct fy_group *group) {
    return !group->working;
}

static ferry_status share(ferry_pipeline *pipeline, uint32_t paused, struct fy_shared_run *run, ferry_error *err) {
    FY_TRY(fy_group_start(&pipeline->plan, paused, &pipeline->group, err));
    struct fy_group *group = pipeline->group;
    fy_group_serve(group, have_all_left, true);
    for (size_t d = 0; d < pipeline->plan.device_count; d++) {
        const struct fy_pace *pace = &group->balance.paces[d];
        run->device_rows[d] = group->members[d].info.device_rows[d];
        run->only_band_seconds[d] = pace->bands == 1 && d != group->balance.leader ? pace->seconds : 0;
    }
    return fy_group_status(group, err);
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
    if (status != FERRY_OK)
        pipeline->run.info = fy_unstarted_info(&pipeline->plan);
    else if ((status = fy_run_bands(lone->devices[0], lone, &pipeline->run, err)) != FERRY_OK &&
             !pipeline->run.has_cpu_stage_failed)
        fy_on_device(&pipeline->plan, device, status, err);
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
    struct choice choice = choose(plan, key);
    bool shares = choice.device == plan->device_count;
    struct fy_shared_run run = {.rows = plan->rows};
    double began = fy_seconds();
    ferry_status status = shares ? share(pipeline, choice.paused, &run, err) : run_alone(pipeline, choice.device, err);
    fy_several_end(pipeline);
    run.seconds = fy_seconds() - began;
    if (status == FERRY_OK && !plan->band_rows)
        note_run(plan, key, shares, &run);
    return status;
}
