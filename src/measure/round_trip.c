#include "measure/round_trip.h"

#include "base/tuning.h"
#include "measure/random_data.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

ferry_status fy_round_trip_open(struct fy_kernels *kernels, const struct fy_data_path *in,
                                const struct fy_data_path *out, size_t bytes, struct fy_round_trip *trip,
                                ferry_error *err) {
    *trip = (struct fy_round_trip){0};
    FY_TRY(fy_path_buffer_open(kernels, in, bytes, FERRY_USE_STREAM_IN, &trip->in, err));
    return fy_path_buffer_open(kernels, out, bytes, FERRY_USE_STREAM_OUT, &trip->out, err);
}

void fy_round_trip_close(struct fy_round_trip *trip) {
    fy_path_buffer_close(&trip->in);
    fy_path_buffer_close(&trip->out);
}

ferry_status fy_round_trip_run(void *context, double *seconds, ferry_error *err) {
    struct fy_round_trip *trip = context;
    struct fy_path_buffer *in = &trip->in;
    struct fy_path_buffer *out = &trip->out;
    uint32_t seed = ++in->kernels->seed;
    trip->runs++;
    fy_path_buffer_renew_pages(out);

    double began = fy_seconds();
    FY_TRY(fy_path_buffer_to_host(in, FERRY_OVERWRITE, err));
    *seconds = fy_seconds() - began;
    fy_random_data_fill(in->host, in->bytes, seed);

    began = fy_seconds();
    FY_TRY(fy_path_buffer_to_device(in, FERRY_READ, err));
    FY_TRY(fy_path_buffer_to_device(out, FERRY_OVERWRITE, err));
    FY_TRY(fy_kernels_launch(in->kernels, FY_ADD_ONE, in->arg, out->arg, 0, in->bytes, err));
    FY_TRY(fy_path_buffer_to_host(out, FERRY_READ, err));
    *seconds += fy_seconds() - began;
    return fy_random_data_check(out->host, out->bytes, seed, 1, out->path->name, err);
}

ferry_status fy_round_trip_run_handover(void *context, double *seconds, ferry_error *err) {
    struct fy_round_trip *trip = context;
    struct fy_path_buffer *in = &trip->in;
    /* Only the first page is renewed and checked: going through it all would leave the driver's code cold, and the time
     * would then grow with the size even where nothing is copied. */
    uint32_t seed = ++in->kernels->seed;
    if (trip->runs++ == 0) {
        FY_TRY(fy_path_buffer_to_host(in, FERRY_OVERWRITE, err));
        fy_random_data_fill(in->host, in->bytes, seed);
    }
    fy_random_data_fill(in->host, FY_SIZE_STEP, seed);
    double began = fy_seconds();
    FY_TRY(fy_path_buffer_to_device(in, FERRY_READ_WRITE, err));
    FY_TRY(fy_path_buffer_to_host(in, FERRY_READ_WRITE, err));
    *seconds = fy_seconds() - began;
    return fy_random_data_check(in->host, FY_SIZE_STEP, seed, 0, in->path->name, err);
}

static void describe_buffers(const struct fy_round_trip *trip, struct fy_round_trip_case *result) {
    struct ferry_buffer_info in = FERRY_INIT(ferry_buffer_info);
    struct ferry_buffer_info out = in;
    if (ferry_buffer_query(trip->in.ferry, &in, NULL) != FERRY_OK ||
        ferry_buffer_query(trip->out.ferry, &out, NULL) != FERRY_OK)
        return;
    uint64_t copied = in.copied_bytes + out.copied_bytes + trip->in.copied_bytes + trip->out.copied_bytes;
    result->copied_bytes = (copied + trip->runs - 1) / trip->runs;
    snprintf(result->strategies, sizeof result->strategies, strcmp(in.strategy, out.strategy) ? "%s in, %s out" : "%s",
             in.strategy, out.strategy);
}

ferry_status fy_time_round_trips(struct fy_kernels *kernels, struct fy_round_trip_case *cases, size_t count,
                                 size_t bytes, fy_timed_fn *run, struct fy_repeats repeats, ferry_error *err) {
    struct fy_round_trip trips[FY_MOST_CASES] = {0};
    struct fy_case timed[FY_MOST_CASES];
    size_t available = 0;
    ferry_status status = FERRY_OK;
    for (size_t i = 0; i < count && status == FERRY_OK; i++) {
        cases[i].seconds = INFINITY;
        status = fy_round_trip_open(kernels, cases[i].in, cases[i].out, bytes, &trips[i], err);
        if (status == FERRY_OK)
            timed[available++] = (struct fy_case){.run = run, .context = &trips[i]};
        else if (status == FERRY_UNSUPPORTED)
            status = FERRY_OK;
    }
    if (status == FERRY_OK && available)
        status = fy_time_cases(timed, available, repeats, err);
    for (size_t i = 0; i < available && status == FERRY_OK; i++) {
        struct fy_round_trip *trip = timed[i].context;
        cases[trip - trips].seconds = timed[i].median_seconds;
        describe_buffers(trip, &cases[trip - trips]);
    }
    for (size_t i = 0; i < count; i++)
        fy_round_trip_close(&trips[i]);
    return status;
}

ferry_status fy_time_round_trips_precisely(struct fy_kernels *kernels, struct fy_round_trip_case *cases, size_t count,
                                           size_t bytes, fy_timed_fn *run, struct fy_repeats repeats,
                                           ferry_error *err) {
    size_t allocations = bytes <= FY_PLACEMENT_MATTERS_BYTES ? FY_TIMED_ALLOCATIONS : 1;
    repeats.seconds /= (double)allocations;
    double seconds[FY_MOST_CASES][FY_TIMED_ALLOCATIONS];
    for (size_t allocation = 0; allocation < allocations; allocation++) {
        ferry_trim(kernels->dev);
        FY_TRY(fy_time_round_trips(kernels, cases, count, bytes, run, repeats, err));
        for (size_t i = 0; i < count; i++)
            seconds[i][allocation] = cases[i].seconds;
    }
    for (size_t i = 0; i < count; i++)
        cases[i].seconds = fy_median(seconds[i], allocations);
    return FERRY_OK;
}
