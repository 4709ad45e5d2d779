#include "measure/trip.h"

#include "measure/random_data.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define LARGEST_REPEATED_BYTES (8 * MiB)

ferry_status fy_trip_open(struct fy_kernels *kernels, const struct fy_path *in, const struct fy_path *out, size_t bytes,
                          struct fy_trip *trip, ferry_error *err) {
    *trip = (struct fy_trip){0};
    FY_TRY(fy_end_open(kernels, in, bytes, FERRY_USE_STREAM_IN, &trip->in, err));
    return fy_end_open(kernels, out, bytes, FERRY_USE_STREAM_OUT, &trip->out, err);
}

void fy_trip_close(struct fy_trip *trip) {
    fy_end_close(&trip->in);
    fy_end_close(&trip->out);
}

ferry_status fy_trip_lap(void *subject, double *seconds, ferry_error *err) {
    struct fy_trip *trip = subject;
    struct fy_end *in = &trip->in;
    struct fy_end *out = &trip->out;
    uint32_t seed = ++in->kernels->seed;
    trip->laps++;
    fy_end_forget_pages(out);

    double began = fy_seconds();
    FY_TRY(fy_end_to_host(in, FERRY_OVERWRITE, err));
    *seconds = fy_seconds() - began;
    fy_random_data_fill(in->host, in->bytes, seed);

    began = fy_seconds();
    FY_TRY(fy_end_to_device(in, FERRY_READ, err));
    FY_TRY(fy_end_to_device(out, FERRY_OVERWRITE, err));
    FY_TRY(fy_kernels_launch(in->kernels, FY_ADD_ONE, in->operand, out->operand, 0, in->bytes, err));
    FY_TRY(fy_end_to_host(out, FERRY_READ, err));
    *seconds += fy_seconds() - began;
    return fy_random_data_check(out->host, out->bytes, seed, 1, out->path->name, err);
}

ferry_status fy_trip_handover_lap(void *subject, double *seconds, ferry_error *err) {
    struct fy_trip *trip = subject;
    struct fy_end *in = &trip->in;
    /* Only the first page is renewed and checked: going through it all would leave the driver's code cold, and the time
     * would then grow with the size even where nothing is copied. */
    uint32_t seed = ++in->kernels->seed;
    if (trip->laps++ == 0) {
        FY_TRY(fy_end_to_host(in, FERRY_OVERWRITE, err));
        fy_random_data_fill(in->host, in->bytes, seed);
    }
    fy_random_data_fill(in->host, FY_SIZE_STEP, seed);
    double began = fy_seconds();
    FY_TRY(fy_end_to_device(in, FERRY_READ_WRITE, err));
    FY_TRY(fy_end_to_host(in, FERRY_READ_WRITE, err));
    *seconds = fy_seconds() - began;
    return fy_random_data_check(in->host, FY_SIZE_STEP, seed, 0, in->path->name, err);
}

static void describe_buffers(const struct fy_trip *trip, struct fy_entry *entry) {
    struct ferry_buffer_info in = FERRY_INIT(ferry_buffer_info);
    struct ferry_buffer_info out = in;
    if (ferry_buffer_query(trip->in.buffer, &in, NULL) != FERRY_OK ||
        ferry_buffer_query(trip->out.buffer, &out, NULL) != FERRY_OK)
        return;
    uint64_t copied = in.copied_bytes + out.copied_bytes + trip->in.copied_bytes + trip->out.copied_bytes;
    entry->copied_bytes = (copied + trip->laps - 1) / trip->laps;
    snprintf(entry->strategies, sizeof entry->strategies, strcmp(in.strategy, out.strategy) ? "%s in, %s out" : "%s",
             in.strategy, out.strategy);
}

ferry_status fy_trips_race(struct fy_kernels *kernels, struct fy_entry *entries, size_t count, size_t bytes,
                           fy_lap_fn *lap, struct fy_race_limits limits, ferry_error *err) {
    struct fy_trip trips[FY_MOST_ENTRIES] = {0};
    struct fy_runner runners[FY_MOST_ENTRIES];
    size_t running = 0;
    ferry_status status = FERRY_OK;
    for (size_t i = 0; i < count && status == FERRY_OK; i++) {
        entries[i].seconds = INFINITY;
        status = fy_trip_open(kernels, entries[i].in, entries[i].out, bytes, &trips[i], err);
        if (status == FERRY_OK)
            runners[running++] = (struct fy_runner){.lap = lap, .subject = &trips[i]};
        else if (status == FERRY_UNSUPPORTED)
            status = FERRY_OK;
    }
    if (status == FERRY_OK && running)
        status = fy_race(runners, running, limits, err);
    for (size_t i = 0; i < running && status == FERRY_OK; i++) {
        struct fy_trip *trip = runners[i].subject;
        entries[trip - trips].seconds = runners[i].median_seconds;
        describe_buffers(trip, &entries[trip - trips]);
    }
    for (size_t i = 0; i < count; i++)
        fy_trip_close(&trips[i]);
    return status;
}

ferry_status fy_trips_race_in_heats(struct fy_kernels *kernels, struct fy_entry *entries, size_t count, size_t bytes,
                                    fy_lap_fn *lap, struct fy_race_limits limits, ferry_error *err) {
    size_t heats = bytes <= LARGEST_REPEATED_BYTES ? FY_HEATS : 1;
    limits.seconds /= (double)heats;
    double seconds[FY_MOST_ENTRIES][FY_HEATS];
    for (size_t heat = 0; heat < heats; heat++) {
        ferry_trim(kernels->dev);
        FY_TRY(fy_trips_race(kernels, entries, count, bytes, lap, limits, err));
        for (size_t i = 0; i < count; i++)
            seconds[i][heat] = entries[i].seconds;
    }
    for (size_t i = 0; i < count; i++)
        entries[i].seconds = fy_median(seconds[i], heats);
    return FERRY_OK;
}
