#include "measure/random_data.h"
#include "memory/experiment.h"
#include "probe/steps.h"

#include <stdlib.h>
#include <string.h>

enum step { MAP, CPU_WRITE, UNMAP, KERNEL_READ, KERNEL_WRITE, MAP_READ, CPU_READ, STEPS };

/* Times each step of a round trip by itself, with a wait for the device after it. */
struct step_timer {
    struct fy_round_trip *trip;
    uint32_t *scratch;
    size_t run;
    double began;
    double seconds[STEPS][FY_SAMPLE_MOST_RUNS];
};

/* Also starts the next step. */
static void stop(struct step_timer *timer, enum step step) {
    double now = fy_seconds();
    timer->seconds[step][timer->run] = now - timer->began;
    timer->began = now;
}

static ferry_status stop_when_finished(struct step_timer *timer, enum step step, ferry_error *err) {
    FY_TRY(fy_queue_finish(timer->trip->in.dev, err));
    stop(timer, step);
    return FERRY_OK;
}

static ferry_status wrong_data(const struct fy_path_buffer *buf, ferry_error *err) {
    return fy_fail(err, FERRY_FAILED, "%s returned wrong data at a size of %zu bytes", buf->path->name, buf->bytes);
}

static ferry_status time_input_steps(struct step_timer *timer, ferry_error *err) {
    struct fy_path_buffer *in = &timer->trip->in;
    fy_random_data_fill(timer->scratch, in->bytes, ++in->kernels->seed);
    uint32_t wanted = timer->scratch[(in->bytes - sizeof(cl_uint4)) / sizeof wanted];
    uint32_t found;

    timer->began = fy_seconds();
    FY_TRY(fy_path_buffer_to_host(in, FERRY_OVERWRITE, err));
    stop(timer, MAP);
    memcpy(in->host, timer->scratch, in->bytes);
    stop(timer, CPU_WRITE);
    FY_TRY(fy_path_buffer_to_device(in, FERRY_READ, err));
    FY_TRY(stop_when_finished(timer, UNMAP, err));
    FY_TRY(fy_kernels_launch(in->kernels, FY_SEARCH, in->arg, in->kernels->result, wanted, in->bytes, err));
    FY_TRY(stop_when_finished(timer, KERNEL_READ, err));
    FY_TRY(fy_plain_read(in->dev, in->kernels->result.mem, &found, sizeof found, err));
    return found == wanted ? FERRY_OK : wrong_data(in, err);
}

static ferry_status time_output_steps(struct step_timer *timer, ferry_error *err) {
    struct fy_path_buffer *out = &timer->trip->out;
    uint32_t number = ++out->kernels->seed;
    fy_path_buffer_renew_pages(out);
    FY_TRY(fy_path_buffer_to_device(out, FERRY_OVERWRITE, err));
    FY_TRY(fy_queue_finish(out->dev, err));

    timer->began = fy_seconds();
    FY_TRY(fy_kernels_launch(out->kernels, FY_STAMP, out->arg, out->kernels->result, number, out->bytes, err));
    FY_TRY(stop_when_finished(timer, KERNEL_WRITE, err));
    FY_TRY(fy_path_buffer_to_host(out, FERRY_READ, err));
    stop(timer, MAP_READ);
    memcpy(timer->scratch, out->host, out->bytes);
    stop(timer, CPU_READ);

    uint32_t wrong = 0;
    for (size_t vector = 0; vector < out->bytes / sizeof(cl_uint4); vector++)
        for (size_t word = 0; word < 4; word++)
            wrong |= timer->scratch[vector * 4 + word] ^ fy_stamp_of(vector, number);
    return wrong ? wrong_data(out, err) : FERRY_OK;
}

static ferry_status measure(struct fy_round_trip *trip, void *scratch, size_t least_runs, struct fy_sample *sample,
                            ferry_error *err) {
    struct fy_case timed = {.run = fy_round_trip_run, .context = trip};
    FY_TRY(fy_time_cases(&timed, 1, (struct fy_repeats){FY_SAMPLE_SECONDS, least_runs, FY_SAMPLE_MOST_RUNS}, err));
    sample->round_trip = timed.median_seconds;

    struct step_timer timer = {.trip = trip, .scratch = scratch};
    for (double until = fy_seconds() + FY_SAMPLE_SECONDS;
         timer.run < least_runs || (timer.run < FY_SAMPLE_MOST_RUNS && fy_seconds() < until); timer.run++) {
        FY_TRY(time_input_steps(&timer, err));
        FY_TRY(time_output_steps(&timer, err));
    }
    double *medians[STEPS] = {&sample->map,          &sample->cpu_write, &sample->unmap,   &sample->kernel_read,
                              &sample->kernel_write, &sample->map_read,  &sample->cpu_read};
    for (size_t step = 0; step < STEPS; step++)
        *medians[step] = fy_median(timer.seconds[step], timer.run);
    /* fy_median has sorted the times. */
    sample->least_handover = timer.seconds[MAP][0] + timer.seconds[UNMAP][0] + timer.seconds[MAP_READ][0];
    sample->least_kernels = timer.seconds[KERNEL_READ][0] + timer.seconds[KERNEL_WRITE][0];
    return FERRY_OK;
}

ferry_status fy_sample_path(struct fy_kernels *kernels, const struct fy_data_path *path, void *scratch,
                            size_t least_runs, struct fy_sample *sample, ferry_error *err) {
    struct fy_round_trip trip;
    ferry_status status = fy_round_trip_open(kernels, path, path, sample->bytes, &trip, err);
    if (status == FERRY_OK)
        status = measure(&trip, scratch, least_runs, sample, err);
    fy_round_trip_close(&trip);
    return status;
}

static ferry_status test_aliasing(struct fy_path_buffer *buf, bool *aliases, ferry_error *err) {
    struct fy_kernel_arg result = buf->kernels->result;
    /* An ordinary use first, in which a lazy driver makes its device copy. */
    FY_TRY(fy_path_buffer_to_host(buf, FERRY_OVERWRITE, err));
    fy_random_data_fill(buf->host, buf->bytes, ++buf->kernels->seed);
    FY_TRY(fy_path_buffer_to_device(buf, FERRY_READ, err));
    FY_TRY(fy_kernels_launch(buf->kernels, FY_ADD_ONE, buf->arg, result, 0, FY_SIZE_STEP, err));
    FY_TRY(fy_queue_finish(buf->dev, err));

    /* A kernel may read what is mapped for reading, and the driver has no cause to copy it. */
    FY_TRY(fy_path_buffer_to_host(buf, FERRY_READ, err));
    uint32_t stored[4];
    uint32_t seen[4];
    if (buf->path->creates_each || !fy_store_random_for_device(buf->host, sizeof stored))
        return FERRY_OK;
    memcpy(stored, buf->host, sizeof stored);
    FY_TRY(fy_kernels_launch(buf->kernels, FY_ADD_ONE, buf->arg, result, 0, FY_SIZE_STEP, err));
    FY_TRY(fy_plain_read(buf->dev, result.mem, seen, sizeof seen, err));
    *aliases = true;
    for (size_t i = 0; i < FY_COUNT(seen); i++)
        *aliases &= seen[i] == stored[i] + 1;
    return FERRY_OK;
}

ferry_status fy_path_aliases(struct fy_kernels *kernels, const struct fy_data_path *path, size_t bytes, bool *aliases,
                             ferry_error *err) {
    struct fy_path_buffer buf;
    *aliases = false;
    ferry_status status = fy_path_buffer_open(kernels, path, bytes, FERRY_USE_STREAM_IN, &buf, err);
    if (status == FERRY_OK)
        status = test_aliasing(&buf, aliases, err);
    fy_path_buffer_close(&buf);
    return status;
}

static ferry_status run_memcpy(const struct fy_checked_work *work, ferry_error *err) {
    (void)err;
    memcpy(work->out, work->in, work->bytes);
    return FERRY_OK;
}

ferry_status fy_sample_memcpy(struct fy_kernels *kernels, void *scratch, size_t bytes, double *seconds,
                              ferry_error *err) {
    struct fy_checked_work work = {"memcpy",      run_memcpy,           .kernels = kernels,
                                   .in = scratch, .out = malloc(bytes), .bytes = bytes};
    if (!work.out)
        return fy_no_host_memory(bytes, err);
    struct fy_case timed = {.run = fy_run_checked, .context = &work};
    ferry_status status =
        fy_time_cases(&timed, 1, (struct fy_repeats){FY_SAMPLE_SECONDS, FY_SAMPLE_RUNS, FY_SAMPLE_MOST_RUNS}, err);
    *seconds = timed.median_seconds;
    free(work.out);
    return status;
}
