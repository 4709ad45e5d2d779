/* The scenarios call, call-alloc, call-adopted and pipeline. */
#include "bench/bench.h"
#include "measure/random_data.h"
#include "measure/trip.h"

#include <stdio.h>
#include <stdlib.h>

#define ROW_BYTES FY_SIZE_STEP

struct workshop {
    struct fy_kernels *kernels;
    size_t bytes;
    struct fy_trip plain;
    struct fy_trip pinned; /* for the bus alone */
    cl_command_queue second_queue;
    void *memory[2];
    char *in, *out;                /* where the host finds the flow's arrays */
    ferry_buffer *source, *result; /* that have adopted them, or NULL */
    struct ferry_flow_info info;
};

static int enqueue_add_one(struct workshop *shop, const struct ferry_band *band, size_t in, size_t out) {
    return (int)fy_kernels_launch(shop->kernels, FY_ADD_ONE, (struct fy_operand){.mem = band->views[in]->mem},
                                  (struct fy_operand){.mem = band->views[out]->mem}, 0, band->rows * ROW_BYTES, NULL);
}

static struct ferry_array rows_of(const void *data, enum ferry_role role) {
    return (struct ferry_array){.data = data, .row_bytes = ROW_BYTES, .role = role, .type_bytes = sizeof(cl_uint4)};
}

static int call_stage(void *shop, const struct ferry_band *band) {
    return enqueue_add_one(shop, band, 0, 1);
}

static ferry_status run_call(struct workshop *shop, ferry_error *err) {
    struct ferry_array arrays[] = {rows_of(shop->source ? NULL : shop->in, FERRY_IN),
                                   rows_of(shop->result ? NULL : shop->out, FERRY_OUT)};
    arrays[0].buffer = shop->source;
    arrays[1].buffer = shop->result;
    FY_TRY(ferry_call(shop->kernels->dev,
                      ferry_call_params(.enqueue = call_stage, .user = shop, .rows = shop->bytes / ROW_BYTES,
                                        FERRY_ARRAYS(arrays), .info = &shop->info),
                      err));
    if (!shop->source)
        return FERRY_OK;
    /* The trip ends with the host able to read the results and to write the next input. */
    const struct ferry_turn items[] = {
        {.buffer = shop->source, .side = FERRY_HOST, .access = FERRY_OVERWRITE, .pointer = (void **)&shop->in},
        {.buffer = shop->result, .side = FERRY_HOST, .access = FERRY_READ, .pointer = (void **)&shop->out},
    };
    return ferry_handover(ferry_handover_params(FERRY_ITEMS(items)), err);
}

static ferry_status checked_lap(struct workshop *shop, ferry_status (*run)(struct workshop *, ferry_error *),
                                uint32_t added, double *seconds, ferry_error *err) {
    uint32_t seed = ++shop->kernels->seed;
    fy_random_data_fill(shop->in, shop->bytes, seed);
    double began = fy_seconds();
    FY_TRY(run(shop, err));
    *seconds = fy_seconds() - began;
    return fy_random_data_check(shop->out, shop->bytes, seed, added, "the flow", err);
}

static ferry_status call_lap(void *shop, double *seconds, ferry_error *err) {
    return checked_lap(shop, run_call, 1, seconds, err);
}

/* Pinned transfers both ways at once. What went up in one lap comes down in the next. */
static ferry_status duplex_lap(void *subject, double *seconds, ferry_error *err) {
    struct workshop *shop = subject;
    struct fy_trip *trip = &shop->pinned;
    cl_mem mems[2] = {trip->in.operand.mem, trip->out.operand.mem};
    const cl_icd_dispatch *cl = shop->kernels->dev->cl;
    cl_command_queue queue = shop->kernels->dev->queue;
    uint32_t lap = (uint32_t)trip->laps++;
    fy_random_data_fill(trip->in.host, shop->bytes, lap);
    double began = fy_seconds();
    cl_int code =
        cl->clEnqueueWriteBuffer(queue, mems[lap % 2], CL_FALSE, 0, shop->bytes, trip->in.host, 0, NULL, NULL);
    if (code == CL_SUCCESS)
        code = cl->clFlush(queue);
    if (code == CL_SUCCESS)
        code = cl->clEnqueueReadBuffer(shop->second_queue, mems[(lap + 1) % 2], CL_TRUE, 0, shop->bytes, trip->out.host,
                                       0, NULL, NULL);
    FY_TRY(fy_cl(code, "transfer", err));
    FY_TRY(fy_queue_finish(shop->kernels->dev, err));
    *seconds = fy_seconds() - began;
    return lap ? fy_random_data_check(trip->out.host, shop->bytes, lap - 1, 0, "a pinned transfer", err) : FERRY_OK;
}

/* ---- The pipeline: the CPU, the device and the CPU again each add one ---- */

static void add_one_on_cpu(void *to, const void *from, size_t bytes) {
    typedef uint32_t words __attribute__((vector_size(16), aligned(4), may_alias));
    for (size_t i = 0; i < bytes / sizeof(words); i++)
        ((words *)to)[i] = ((const words *)from)[i] + 1;
}

static int first_stage(void *shop, const struct ferry_band *band) {
    (void)shop;
    add_one_on_cpu(band->views[1]->data, band->views[0]->data, band->rows * ROW_BYTES);
    return 0;
}

static int second_stage(void *shop, const struct ferry_band *band) {
    return enqueue_add_one(shop, band, 1, 2);
}

static int third_stage(void *shop, const struct ferry_band *band) {
    (void)shop;
    add_one_on_cpu(band->views[3]->data, band->views[2]->data, band->rows * ROW_BYTES);
    return 0;
}

static ferry_status run_pipeline(struct workshop *shop, ferry_error *err) {
    const struct ferry_array arrays[] = {rows_of(shop->in, FERRY_IN), rows_of(NULL, FERRY_SCRATCH),
                                         rows_of(NULL, FERRY_SCRATCH), rows_of(shop->out, FERRY_OUT)};
    const struct ferry_stage stages[] = {
        {.run = first_stage, .side = FERRY_HOST, .reads = FERRY_BIT(0), .writes = FERRY_BIT(1)},
        {.run = second_stage, .user = shop, .side = FERRY_DEVICE, .reads = FERRY_BIT(1), .writes = FERRY_BIT(2)},
        {.run = third_stage, .side = FERRY_HOST, .reads = FERRY_BIT(2), .writes = FERRY_BIT(3)},
    };
    ferry_pipeline *pipeline;
    FY_TRY(ferry_pipeline_create(
        shop->kernels->dev,
        ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = shop->bytes / ROW_BYTES), &pipeline,
        err));
    ferry_status status = ferry_pipeline_run(pipeline, err);
    ferry_pipeline_query(pipeline, &shop->info, NULL);
    ferry_pipeline_destroy(&pipeline);
    return status;
}

static ferry_status run_one_by_one(struct workshop *shop, ferry_error *err) {
    struct fy_end *in = &shop->plain.in;
    struct fy_end *out = &shop->plain.out;
    add_one_on_cpu(in->host, shop->in, shop->bytes);
    FY_TRY(fy_end_to_device(in, FERRY_READ, err));
    FY_TRY(fy_kernels_launch(shop->kernels, FY_ADD_ONE, in->operand, out->operand, 0, shop->bytes, err));
    FY_TRY(fy_end_to_host(out, FERRY_READ, err));
    add_one_on_cpu(shop->out, out->host, shop->bytes);
    return FERRY_OK;
}

/* Both CPU stages and nothing else, in pieces that stay in cache between them. */
static ferry_status run_cpu_alone(struct workshop *shop, ferry_error *err) {
    (void)err;
    for (size_t at = 0; at < shop->bytes; at += MiB) {
        size_t bytes = fy_min(MiB, shop->bytes - at);
        add_one_on_cpu(shop->plain.in.host + at, shop->in + at, bytes);
        add_one_on_cpu(shop->out + at, shop->plain.in.host + at, bytes);
    }
    return FERRY_OK;
}

static ferry_status pipeline_lap(void *shop, double *seconds, ferry_error *err) {
    return checked_lap(shop, run_pipeline, 3, seconds, err);
}

static ferry_status one_by_one_lap(void *shop, double *seconds, ferry_error *err) {
    return checked_lap(shop, run_one_by_one, 3, seconds, err);
}

static ferry_status cpu_lap(void *shop, double *seconds, ferry_error *err) {
    return checked_lap(shop, run_cpu_alone, 2, seconds, err);
}

static ferry_status kernel_lap(void *subject, double *seconds, ferry_error *err) {
    struct workshop *shop = subject;
    double began = fy_seconds();
    FY_TRY(fy_kernels_launch(shop->kernels, FY_ADD_ONE, shop->plain.in.operand, shop->plain.out.operand, 0, shop->bytes,
                             err));
    FY_TRY(fy_queue_finish(shop->kernels->dev, err));
    *seconds = fy_seconds() - began;
    return FERRY_OK;
}

/* ---- Races ---- */

enum memory { MALLOC, FERRY_ALLOC, ADOPTED };

/* Adopted memory gets pinned once it has moved often enough, and the race is about what follows. */
enum { CALLS_TO_SETTLE = 5 };

static ferry_status adopt(struct workshop *shop, void *memory, enum ferry_use use, ferry_buffer **buffer,
                          ferry_error *err) {
    return ferry_buffer_create(
        shop->kernels->dev,
        ferry_buffer_params(.bytes = shop->bytes, .adopt = memory, .use = use, .type_bytes = sizeof(cl_uint4)), buffer,
        err);
}

static ferry_status adopt_arrays(struct workshop *shop, ferry_error *err) {
    FY_TRY(adopt(shop, shop->in, FERRY_USE_STREAM_IN, &shop->source, err));
    FY_TRY(adopt(shop, shop->out, FERRY_USE_STREAM_OUT, &shop->result, err));
    for (int call = 0; call < CALLS_TO_SETTLE; call++)
        FY_TRY(run_call(shop, err));
    return FERRY_OK;
}

static ferry_status open_shop(struct workshop *shop, enum memory memory, ferry_error *err) {
    ferry_device *dev = shop->kernels->dev;
    const struct fy_path *plain = &fy_paths[FY_RW_MISALIGNED];
    FY_TRY(fy_trip_open(shop->kernels, plain, plain, shop->bytes, &shop->plain, err));
    FY_TRY(
        fy_trip_open(shop->kernels, &fy_paths[FY_RW_PINNED], &fy_paths[FY_RW_PINNED], shop->bytes, &shop->pinned, err));
    FY_TRY(fy_private_queue(dev, FY_QUEUE_SERVICE, &shop->second_queue, err));
    for (size_t i = 0; i < FY_COUNT(shop->memory); i++)
        shop->memory[i] = memory == FERRY_ALLOC ? ferry_alloc(dev, shop->bytes, NULL) : malloc(shop->bytes);
    shop->in = shop->memory[0];
    shop->out = shop->memory[1];
    if (!shop->in || !shop->out)
        return fy_no_host_memory(shop->bytes, err);
    fy_random_data_fill(shop->in, shop->bytes, 0);
    return memory == ADOPTED ? adopt_arrays(shop, err) : FERRY_OK;
}

static void close_shop(struct workshop *shop, enum memory memory) {
    fy_trip_close(&shop->plain);
    fy_trip_close(&shop->pinned);
    ferry_buffer_destroy(&shop->source);
    ferry_buffer_destroy(&shop->result);
    for (size_t i = 0; i < FY_COUNT(shop->memory); i++)
        if (memory == FERRY_ALLOC)
            ferry_free(shop->memory[i], NULL);
        else
            free(shop->memory[i]);
}

static ferry_status race(const struct fy_contest *contest, enum memory memory, bool is_pipeline, ferry_error *err) {
    static const char *const resources[] = {"the kernel alone", "pinned transfers both ways", "the CPU stages alone"};
    struct fy_row *row = contest->row;
    struct workshop shop = {.kernels = contest->kernels, .bytes = row->bytes, .info = FERRY_INIT(ferry_flow_info)};
    struct fy_runner runners[] = {
        {is_pipeline ? one_by_one_lap : fy_trip_lap, is_pipeline ? (void *)&shop : &shop.plain, 0},
        {is_pipeline ? pipeline_lap : call_lap, &shop, 0},
        {kernel_lap, &shop, 0},
        {duplex_lap, &shop, 0},
        {cpu_lap, &shop, 0},
    };
    ferry_status status = open_shop(&shop, memory, err);
    if (status == FERRY_OK)
        status = fy_race(runners, FY_COUNT(runners) - !is_pipeline, contest->limits, err);
    close_shop(&shop, memory);
    FY_TRY(status);

    /* The limit is the slowest resource that the flow cannot do without. */
    if (contest->kernels->dev->profile.zero_copy)
        runners[FY_LIMIT + 1].median_seconds = 0;
    for (size_t i = 0; i < FY_COUNT(resources); i++)
        if (runners[FY_LIMIT + i].median_seconds > row->results[FY_LIMIT].seconds)
            fy_result_set(&row->results[FY_LIMIT], runners[FY_LIMIT + i].median_seconds, resources[i]);
    char how[sizeof row->results->how];
    snprintf(how, sizeof how, "%s, %zu band%s", shop.info.strategy, shop.info.bands, shop.info.bands == 1 ? "" : "s");
    fy_result_set(&row->results[FY_PLAIN], runners[FY_PLAIN].median_seconds, "blocking, malloc memory");
    fy_result_set(&row->results[FY_CLFERRY], runners[FY_CLFERRY].median_seconds, how);
    row->counts_copies = true;
    row->copied_bytes = shop.info.copied_bytes;
    row->device_bytes = shop.info.device_bytes;
    return FERRY_OK;
}

ferry_status fy_bench_call(const struct fy_contest *contest, ferry_error *err) {
    return race(contest, MALLOC, false, err);
}

ferry_status fy_bench_call_alloc(const struct fy_contest *contest, ferry_error *err) {
    return race(contest, FERRY_ALLOC, false, err);
}

ferry_status fy_bench_call_adopted(const struct fy_contest *contest, ferry_error *err) {
    return race(contest, ADOPTED, false, err);
}

ferry_status fy_bench_pipeline(const struct fy_contest *contest, ferry_error *err) {
    return race(contest, MALLOC, true, err);
}
