/* The scenario simulation: steps that add one. Each run takes_snapshot at the state after its first step. */
#include "bench/scenario.h"

#include "base/tuning.h"
#include "measure/random_data.h"

struct simulation {
    struct fy_kernels *kernels;
    size_t bytes;
    uint32_t steps, seed;
    struct fy_round_trip plain;
    struct ferry_field fields[1];
    ferry_snapshot *snapshot;
    uint32_t plain_age, age; /* steps since the state was the seed's data */
};

static ferry_status plain_step(struct simulation *sim, ferry_error *err) {
    const ferry_device *dev = sim->kernels->dev;
    cl_mem in = sim->plain.in.arg.mem;
    cl_mem out = sim->plain.out.arg.mem;
    sim->plain_age++;
    FY_TRY(fy_launch_add_one(sim->kernels, in, out, sim->bytes, err));
    return fy_cl(dev->cl->clEnqueueCopyBuffer(dev->queue, out, in, 0, 0, sim->bytes, 0, NULL, NULL), "copy a buffer",
                 err);
}

static ferry_status time_plain(void *context, double *seconds, ferry_error *err) {
    struct simulation *sim = context;
    uint32_t age_when_read = sim->plain_age + 1;
    double began = fy_seconds();
    for (uint32_t step = 0; step < sim->steps; step++) {
        FY_TRY(plain_step(sim, err));
        if (!step)
            FY_TRY(fy_path_buffer_to_host(&sim->plain.in, FERRY_READ, err));
    }
    FY_TRY(fy_queue_finish(sim->kernels->dev, err));
    *seconds = fy_seconds() - began;
    return fy_random_data_check(sim->plain.in.host, sim->bytes, sim->seed, age_when_read, "the plain simulation", err);
}

static ferry_status run_steps(struct simulation *sim, bool takes_snapshot, ferry_error *err) {
    const struct ferry_field *field = sim->fields;
    for (uint32_t step = 0; step < sim->steps; step++) {
        FY_TRY(ferry_swap(ferry_swap_params(FERRY_ITEMS(sim->fields)), err));
        FY_TRY(fy_launch_add_one(sim->kernels, field->in, field->out, sim->bytes, err));
        sim->age++;
        if (takes_snapshot && !step)
            FY_TRY(ferry_snapshot_take(
                sim->snapshot, ferry_snapshot_params(.buffers = &field->current, .count = 1, .step = sim->age), err));
    }
    return fy_queue_finish(sim->kernels->dev, err);
}

static ferry_status time_with_snapshot(void *context, double *seconds, ferry_error *err) {
    struct simulation *sim = context;
    const struct ferry_picture *picture;
    double began = fy_seconds();
    FY_TRY(run_steps(sim, true, err));
    FY_TRY(ferry_snapshot_view(sim->snapshot, 0, &picture, err));
    *seconds = fy_seconds() - began;
    ferry_status status =
        fy_random_data_check(picture->data[0], sim->bytes, sim->seed, (uint32_t)picture->step, "a snapshot", err);
    ferry_snapshot_release(sim->snapshot);
    return status;
}

/* The next snapshot checks these steps too. */
static ferry_status time_without_snapshot(void *sim, double *seconds, ferry_error *err) {
    double began = fy_seconds();
    FY_TRY(run_steps(sim, false, err));
    *seconds = fy_seconds() - began;
    return FERRY_OK;
}

static ferry_status set_up(struct simulation *sim, ferry_error *err) {
    ferry_device *dev = sim->kernels->dev;
    struct ferry_field *field = sim->fields;
    const struct fy_data_path *plain = &fy_data_paths[FY_RW_MISALIGNED];
    double trip_seconds;
    void *start;
    FY_TRY(fy_round_trip_open(sim->kernels, plain, plain, sim->bytes, &sim->plain, err));
    FY_TRY(fy_round_trip_run(&sim->plain, &trip_seconds, err));
    sim->seed = sim->kernels->seed;
    double began = fy_seconds();
    FY_TRY(plain_step(sim, err));
    FY_TRY(fy_queue_finish(dev, err));
    sim->steps = (fy_seconds() - began) * FY_SIMULATION_STEPS > FY_SIMULATION_LONGEST_SECONDS ? FY_SIMULATION_STEPS / 10
                                                                                              : FY_SIMULATION_STEPS;

    FY_TRY(ferry_buffer_create(dev, ferry_buffer_params(.bytes = sim->bytes, .use = FERRY_USE_RESIDENT),
                               &field->current, err));
    FY_TRY(ferry_buffer_create(dev, ferry_buffer_params(.bytes = sim->bytes, .use = FERRY_USE_RESIDENT), &field->spare,
                               err));
    FY_TRY(ferry_buffer_host(field->current, FERRY_OVERWRITE, &start, err));
    fy_random_data_fill(start, sim->bytes, sim->seed);
    FY_TRY(ferry_buffer_device(field->current, FERRY_READ, NULL, err));
    return ferry_snapshot_create(dev, &sim->snapshot, err);
}

static uint64_t copied_by_fields(const struct simulation *sim) {
    struct ferry_buffer_info current = FERRY_INIT(ferry_buffer_info);
    struct ferry_buffer_info spare = current;
    ferry_buffer_query(sim->fields->current, &current, NULL);
    ferry_buffer_query(sim->fields->spare, &spare, NULL);
    return current.copied_bytes + spare.copied_bytes;
}

ferry_status fy_bench_simulation(const struct fy_scenario_run *run, ferry_error *err) {
    struct fy_bench_row *row = run->row;
    struct simulation sim = {.kernels = run->kernels, .bytes = row->bytes};
    struct fy_case cases[FY_VARIANTS] = {
        {time_plain, &sim, 0}, {time_with_snapshot, &sim, 0}, {time_without_snapshot, &sim, 0}};
    ferry_status status = set_up(&sim, err);
    uint64_t copied_at_start = copied_by_fields(&sim);
    if (status == FERRY_OK)
        status = fy_time_cases(cases, FY_VARIANTS, run->repeats, err);
    row->counts_copies = true;
    row->copied_bytes = copied_by_fields(&sim) - copied_at_start;
    ferry_snapshot_destroy(&sim.snapshot);
    ferry_buffer_destroy(&sim.fields->current);
    ferry_buffer_destroy(&sim.fields->spare);
    fy_round_trip_close(&sim.plain);

    FY_SET_RESULT(row, FY_PLAIN, cases[FY_PLAIN].median_seconds, "copies back, reads blocking");
    FY_SET_RESULT(row, FY_CLFERRY, cases[FY_CLFERRY].median_seconds, "%u steps and a snapshot", sim.steps);
    FY_SET_RESULT(row, FY_LIMIT, cases[FY_LIMIT].median_seconds, "no snapshot");
    return status;
}
