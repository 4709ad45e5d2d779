/* The scenario simulation: steps that add one, with a look at the state after the first of each lap. */
#include "bench/bench.h"
#include "measure/random_data.h"
#include "measure/trip.h"

#include <stdio.h>

/* A device that would need longer for a lap takes a tenth of the steps. */
#define LONGEST_LAP_SECONDS 0.25
enum { STEPS = 100 };

struct simulation {
    struct fy_kernels *kernels;
    size_t bytes;
    uint32_t steps, seed;
    struct fy_trip plain;
    struct ferry_field fields[1];
    ferry_snapshot *snapshot;
    uint32_t plain_age, age; /* steps since the state was the seed's noise */
};

static ferry_status plain_step(struct simulation *sim, ferry_error *err) {
    struct fy_operand in = sim->plain.in.operand;
    struct fy_operand out = sim->plain.out.operand;
    sim->plain_age++;
    FY_TRY(fy_kernels_launch(sim->kernels, FY_ADD_ONE, in, out, 0, sim->bytes, err));
    return fy_cl(sim->kernels->dev->cl->clEnqueueCopyBuffer(sim->kernels->dev->queue, out.mem, in.mem, 0, 0, sim->bytes,
                                                            0, NULL, NULL),
                 "copy a buffer", err);
}

static ferry_status plain_lap(void *subject, double *seconds, ferry_error *err) {
    struct simulation *sim = subject;
    uint32_t pictured = sim->plain_age + 1;
    double began = fy_seconds();
    for (uint32_t step = 0; step < sim->steps; step++) {
        FY_TRY(plain_step(sim, err));
        if (!step)
            FY_TRY(fy_end_to_host(&sim->plain.in, FERRY_READ, err));
    }
    FY_TRY(fy_queue_finish(sim->kernels->dev, err));
    *seconds = fy_seconds() - began;
    return fy_random_data_check(sim->plain.in.host, sim->bytes, sim->seed, pictured, "the plain simulation", err);
}

static ferry_status run_steps(struct simulation *sim, bool looks, ferry_error *err) {
    const struct ferry_field *field = sim->fields;
    for (uint32_t step = 0; step < sim->steps; step++) {
        FY_TRY(ferry_swap(ferry_swap_params(FERRY_ITEMS(sim->fields)), err));
        FY_TRY(fy_kernels_launch(sim->kernels, FY_ADD_ONE, (struct fy_operand){.mem = field->in},
                                 (struct fy_operand){.mem = field->out}, 0, sim->bytes, err));
        sim->age++;
        if (looks && !step)
            FY_TRY(ferry_snapshot_take(
                sim->snapshot, ferry_snapshot_params(.buffers = &field->current, .count = 1, .step = sim->age), err));
    }
    return fy_queue_finish(sim->kernels->dev, err);
}

static ferry_status snapshot_lap(void *subject, double *seconds, ferry_error *err) {
    struct simulation *sim = subject;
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
static ferry_status blind_lap(void *sim, double *seconds, ferry_error *err) {
    double began = fy_seconds();
    FY_TRY(run_steps(sim, false, err));
    *seconds = fy_seconds() - began;
    return FERRY_OK;
}

static ferry_status set_up(struct simulation *sim, ferry_error *err) {
    ferry_device *dev = sim->kernels->dev;
    struct ferry_field *field = sim->fields;
    const struct fy_path *plain = &fy_paths[FY_RW_MISALIGNED];
    double trip_seconds;
    void *start;
    FY_TRY(fy_trip_open(sim->kernels, plain, plain, sim->bytes, &sim->plain, err));
    FY_TRY(fy_trip_lap(&sim->plain, &trip_seconds, err));
    sim->seed = sim->kernels->seed;
    double began = fy_seconds();
    FY_TRY(plain_step(sim, err));
    FY_TRY(fy_queue_finish(dev, err));
    sim->steps = (fy_seconds() - began) * STEPS > LONGEST_LAP_SECONDS ? STEPS / 10 : STEPS;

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

ferry_status fy_bench_simulation(const struct fy_contest *contest, ferry_error *err) {
    struct fy_row *row = contest->row;
    struct simulation sim = {.kernels = contest->kernels, .bytes = row->bytes};
    struct fy_runner runners[FY_VARIANTS] = {{plain_lap, &sim, 0}, {snapshot_lap, &sim, 0}, {blind_lap, &sim, 0}};
    ferry_status status = set_up(&sim, err);
    uint64_t copied_at_start = copied_by_fields(&sim);
    if (status == FERRY_OK)
        status = fy_race(runners, FY_VARIANTS, contest->limits, err);
    row->counts_copies = true;
    row->copied_bytes = copied_by_fields(&sim) - copied_at_start;
    ferry_snapshot_destroy(&sim.snapshot);
    ferry_buffer_destroy(&sim.fields->current);
    ferry_buffer_destroy(&sim.fields->spare);
    fy_trip_close(&sim.plain);

    char how[sizeof row->results->how];
    snprintf(how, sizeof how, "%u steps and a snapshot", sim.steps);
    fy_result_set(&row->results[FY_PLAIN], runners[FY_PLAIN].median_seconds, "copies back, reads blocking");
    fy_result_set(&row->results[FY_CLFERRY], runners[FY_CLFERRY].median_seconds, how);
    fy_result_set(&row->results[FY_LIMIT], runners[FY_LIMIT].median_seconds, "no snapshot");
    return status;
}
