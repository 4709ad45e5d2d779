#include "probe/sample.h"

#include "measure/random_data.h"
#include "memory/experiment.h"

#include <stdlib.h>
#include <string.h>

#define SECONDS_EACH 0.012
enum { MOST_LAPS = 31 };

enum step { MAP, CPU_WRITE, UNMAP, KERNEL_READ, KERNEL_WRITE, MAP_READ, CPU_READ, STEPS };

/* A trip taken apart, with a wait after each step. */
struct dissection {
    struct fy_trip *trip;
    uint32_t *scratch;
    size_t lap;
    double began;
    double seconds[STEPS][MOST_LAPS];
};

static void start(struct dissection *dissection) {
    dissection->began = fy_seconds();
}

static void stop(struct dissection *dissection, enum step step) {
    double now = fy_seconds();
    dissection->seconds[step][dissection->lap] = now - dissection->began;
    dissection->began = now;
}

static ferry_status stop_when_finished(struct dissection *dissection, enum step step, ferry_error *err) {
    FY_TRY(fy_queue_finish(dissection->trip->in.kernels->dev, err));
    stop(dissection, step);
    return FERRY_OK;
}

static ferry_status wrong_data(const struct fy_end *end, ferry_error *err) {
    return fy_fail(err, FERRY_FAILED, "%s returned wrong data at a size of %zu bytes", end->path->name, end->bytes);
}

static ferry_status dissect_input(struct dissection *dissection, ferry_error *err) {
    struct fy_end *in = &dissection->trip->in;
    fy_random_data_fill(dissection->scratch, in->bytes, ++in->kernels->seed);
    uint32_t wanted = dissection->scratch[(in->bytes - sizeof(cl_uint4)) / sizeof wanted];
    uint32_t found;

    start(dissection);
    FY_TRY(fy_end_to_host(in, FERRY_OVERWRITE, err));
    stop(dissection, MAP);
    memcpy(in->host, dissection->scratch, in->bytes);
    stop(dissection, CPU_WRITE);
    FY_TRY(fy_end_to_device(in, FERRY_READ, err));
    FY_TRY(stop_when_finished(dissection, UNMAP, err));
    FY_TRY(fy_kernels_launch(in->kernels, FY_SEARCH, in->operand, (struct fy_operand){.mem = in->kernels->witness},
                             wanted, in->bytes, err));
    FY_TRY(stop_when_finished(dissection, KERNEL_READ, err));
    FY_TRY(fy_kernels_read_witness(in->kernels, &found, sizeof found, err));
    return found == wanted ? FERRY_OK : wrong_data(in, err);
}

static ferry_status dissect_output(struct dissection *dissection, ferry_error *err) {
    struct fy_end *out = &dissection->trip->out;
    uint32_t number = ++out->kernels->seed;
    fy_end_forget_pages(out);
    FY_TRY(fy_end_to_device(out, FERRY_OVERWRITE, err));
    FY_TRY(fy_queue_finish(out->kernels->dev, err));

    start(dissection);
    FY_TRY(fy_kernels_launch(out->kernels, FY_STAMP, out->operand, (struct fy_operand){.mem = out->kernels->witness},
                             number, out->bytes, err));
    FY_TRY(stop_when_finished(dissection, KERNEL_WRITE, err));
    FY_TRY(fy_end_to_host(out, FERRY_READ, err));
    stop(dissection, MAP_READ);
    memcpy(dissection->scratch, out->host, out->bytes);
    stop(dissection, CPU_READ);

    uint32_t wrong = 0;
    for (size_t vector = 0; vector < out->bytes / sizeof(cl_uint4); vector++)
        for (size_t word = 0; word < 4; word++)
            wrong |= dissection->scratch[vector * 4 + word] ^ fy_stamp_of(vector, number);
    return wrong ? wrong_data(out, err) : FERRY_OK;
}

static ferry_status measure(struct fy_trip *trip, void *scratch, size_t laps, struct fy_sample *sample,
                            ferry_error *err) {
    struct fy_runner runner = {.lap = fy_trip_lap, .subject = trip};
    FY_TRY(fy_race(&runner, 1, (struct fy_race_limits){SECONDS_EACH, laps, MOST_LAPS}, err));
    sample->round_trip = runner.median_seconds;

    struct dissection dissection = {.trip = trip, .scratch = scratch};
    for (double until = fy_seconds() + SECONDS_EACH;
         dissection.lap < laps || (dissection.lap < MOST_LAPS && fy_seconds() < until); dissection.lap++) {
        FY_TRY(dissect_input(&dissection, err));
        FY_TRY(dissect_output(&dissection, err));
    }
    double *medians[STEPS] = {&sample->map,          &sample->cpu_write, &sample->unmap,   &sample->kernel_read,
                              &sample->kernel_write, &sample->map_read,  &sample->cpu_read};
    for (size_t step = 0; step < STEPS; step++)
        *medians[step] = fy_median(dissection.seconds[step], dissection.lap);
    /* The laps are sorted now. */
    sample->least_handover =
        dissection.seconds[MAP][0] + dissection.seconds[UNMAP][0] + dissection.seconds[MAP_READ][0];
    sample->least_kernels = dissection.seconds[KERNEL_READ][0] + dissection.seconds[KERNEL_WRITE][0];
    return FERRY_OK;
}

ferry_status fy_sample_path(struct fy_kernels *kernels, const struct fy_path *path, void *scratch, size_t laps,
                            struct fy_sample *sample, ferry_error *err) {
    struct fy_trip trip;
    ferry_status status = fy_trip_open(kernels, path, path, sample->bytes, &trip, err);
    if (status == FERRY_OK)
        status = measure(&trip, scratch, laps, sample, err);
    fy_trip_close(&trip);
    return status;
}

static ferry_status look_behind_the_driver(struct fy_end *end, bool *aliases, ferry_error *err) {
    struct fy_operand witness = {.mem = end->kernels->witness};
    /* An ordinary use first, in which a lazy driver makes its device copy. */
    FY_TRY(fy_end_to_host(end, FERRY_OVERWRITE, err));
    fy_random_data_fill(end->host, end->bytes, ++end->kernels->seed);
    FY_TRY(fy_end_to_device(end, FERRY_READ, err));
    FY_TRY(fy_kernels_launch(end->kernels, FY_ADD_ONE, end->operand, witness, 0, FY_SIZE_STEP, err));
    FY_TRY(fy_queue_finish(end->kernels->dev, err));

    /* A kernel may read what is mapped for reading, and the driver has no cause to copy it. */
    FY_TRY(fy_end_to_host(end, FERRY_READ, err));
    uint32_t stored[4];
    uint32_t seen[4];
    if (end->path->creates_each || !fy_scribble(end->host, sizeof stored))
        return FERRY_OK;
    memcpy(stored, end->host, sizeof stored);
    FY_TRY(fy_kernels_launch(end->kernels, FY_ADD_ONE, end->operand, witness, 0, FY_SIZE_STEP, err));
    FY_TRY(fy_kernels_read_witness(end->kernels, seen, sizeof seen, err));
    *aliases = true;
    for (size_t i = 0; i < FY_COUNT(seen); i++)
        *aliases &= seen[i] == stored[i] + 1;
    return FERRY_OK;
}

ferry_status fy_path_aliases(struct fy_kernels *kernels, const struct fy_path *path, size_t bytes, bool *aliases,
                             ferry_error *err) {
    struct fy_end end;
    *aliases = false;
    ferry_status status = fy_end_open(kernels, path, bytes, FERRY_USE_STREAM_IN, &end, err);
    if (status == FERRY_OK)
        status = look_behind_the_driver(&end, aliases, err);
    fy_end_close(&end);
    return status;
}

struct host_copy {
    struct fy_kernels *kernels;
    void *from, *to;
    size_t bytes;
};

static ferry_status memcpy_lap(void *subject, double *seconds, ferry_error *err) {
    const struct host_copy *copy = subject;
    uint32_t seed = ++copy->kernels->seed;
    fy_random_data_fill(copy->from, copy->bytes, seed);
    double began = fy_seconds();
    memcpy(copy->to, copy->from, copy->bytes);
    *seconds = fy_seconds() - began;
    return fy_random_data_check(copy->to, copy->bytes, seed, 0, "memcpy", err);
}

ferry_status fy_sample_memcpy(struct fy_kernels *kernels, void *scratch, size_t bytes, double *seconds,
                              ferry_error *err) {
    struct host_copy copy = {kernels, scratch, malloc(bytes), bytes};
    if (!copy.to)
        return fy_no_host_memory(bytes, err);
    struct fy_runner runner = {.lap = memcpy_lap, .subject = &copy};
    ferry_status status = fy_race(&runner, 1, (struct fy_race_limits){SECONDS_EACH, FY_USUAL_LAPS, MOST_LAPS}, err);
    *seconds = runner.median_seconds;
    free(copy.to);
    return status;
}
