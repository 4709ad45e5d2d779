/* The scenarios call, call-alloc, call-adopted and pipeline. */
#include "bench/scenario.h"

#include "base/tuning.h"
#include "measure/random_data.h"

#include <stdlib.h>

#define ROW_BYTES FY_SIZE_STEP

struct flow {
    struct fy_checked_work work;   /* clferry's variant; its `user` is this struct */
    struct fy_round_trip plain;    /* for the plain variant, and the kernel alone */
    struct fy_round_trip pinned;   /* for the bus alone */
    cl_command_queue read_queue;   /* the same */
    ferry_buffer *source, *result; /* that have adopted the arrays, or NULL */
    struct ferry_flow_info info;
};

static struct ferry_array array_of(const void *data, ferry_buffer *buffer, enum ferry_role role) {
    return (struct ferry_array){.data = buffer ? NULL : data,
                                .buffer = buffer,
                                .row_bytes = ROW_BYTES,
                                .role = role,
                                .type_bytes = sizeof(cl_uint4)};
}

/* ---- The call ---- */

static int call_stage(void *kernels, const struct ferry_band *band) {
    return (int)fy_launch_add_one(kernels, band->views[0]->mem, band->views[1]->mem, band->rows * ROW_BYTES, NULL);
}

static ferry_status run_call(const struct fy_checked_work *work, ferry_error *err) {
    struct flow *flow = work->user;
    const struct ferry_array arrays[] = {array_of(work->in, flow->source, FERRY_IN),
                                         array_of(work->out, flow->result, FERRY_OUT)};
    FY_TRY(ferry_call(work->kernels->dev,
                      ferry_call_params(.enqueue = call_stage, .user = work->kernels, .rows = work->bytes / ROW_BYTES,
                                        FERRY_ARRAYS(arrays), .info = &flow->info),
                      err));
    if (!flow->source)
        return FERRY_OK;
    /* A run ends with the host able to read the results and to write the next input. */
    const struct ferry_turn items[] = {
        {.buffer = flow->source, .side = FERRY_HOST, .access = FERRY_OVERWRITE, .pointer = (void **)&flow->work.in},
        {.buffer = flow->result, .side = FERRY_HOST, .access = FERRY_READ, .pointer = (void **)&flow->work.out},
    };
    return ferry_handover(ferry_handover_params(FERRY_ITEMS(items)), err);
}

/* ---- The pipeline: the CPU, the device and the CPU again each add one ---- */

static void add_one_on_cpu(void *to, const void *from, size_t bytes) {
    typedef uint32_t words __attribute__((vector_size(16), aligned(4), may_alias));
    for (size_t i = 0; i < bytes / sizeof(words); i++)
        ((words *)to)[i] = ((const words *)from)[i] + 1;
}

static int first_stage(void *unused, const struct ferry_band *band) {
    (void)unused;
    add_one_on_cpu(band->views[1]->data, band->views[0]->data, band->rows * ROW_BYTES);
    return 0;
}

static int second_stage(void *kernels, const struct ferry_band *band) {
    return (int)fy_launch_add_one(kernels, band->views[1]->mem, band->views[2]->mem, band->rows * ROW_BYTES, NULL);
}

static int third_stage(void *unused, const struct ferry_band *band) {
    (void)unused;
    add_one_on_cpu(band->views[3]->data, band->views[2]->data, band->rows * ROW_BYTES);
    return 0;
}

static ferry_status run_pipeline(const struct fy_checked_work *work, ferry_error *err) {
    struct flow *flow = work->user;
    const struct ferry_array arrays[] = {array_of(work->in, NULL, FERRY_IN), array_of(NULL, NULL, FERRY_SCRATCH),
                                         array_of(NULL, NULL, FERRY_SCRATCH), array_of(work->out, NULL, FERRY_OUT)};
    const struct ferry_stage stages[] = {
        {.run = first_stage, .side = FERRY_HOST, .reads = FERRY_BIT(0), .writes = FERRY_BIT(1)},
        {.run = second_stage,
         .user = work->kernels,
         .side = FERRY_DEVICE,
         .reads = FERRY_BIT(1),
         .writes = FERRY_BIT(2)},
        {.run = third_stage, .side = FERRY_HOST, .reads = FERRY_BIT(2), .writes = FERRY_BIT(3)},
    };
    ferry_pipeline *pipeline;
    FY_TRY(ferry_pipeline_create(
        work->kernels->dev,
        ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = work->bytes / ROW_BYTES), &pipeline,
        err));
    ferry_status status = ferry_pipeline_run(pipeline, err);
    ferry_pipeline_query(pipeline, &flow->info, NULL);
    ferry_pipeline_destroy(&pipeline);
    return status;
}

static ferry_status run_stages_plainly(const struct fy_checked_work *work, ferry_error *err) {
    struct fy_round_trip *plain = &((struct flow *)work->user)->plain;
    add_one_on_cpu(plain->in.host, work->in, work->bytes);
    FY_TRY(fy_path_buffer_to_device(&plain->in, FERRY_READ, err));
    FY_TRY(fy_launch_add_one(work->kernels, plain->in.arg.mem, plain->out.arg.mem, work->bytes, err));
    FY_TRY(fy_path_buffer_to_host(&plain->out, FERRY_READ, err));
    add_one_on_cpu(work->out, plain->out.host, work->bytes);
    return FERRY_OK;
}

/* ---- The limits: each resource alone ---- */

/* In pieces that stay in cache between the two stages. */
static ferry_status run_cpu_stages(const struct fy_checked_work *work, ferry_error *err) {
    (void)err;
    char *between = ((struct flow *)work->user)->plain.in.host;
    for (size_t at = 0; at < work->bytes; at += MiB) {
        size_t bytes = fy_min(MiB, work->bytes - at);
        add_one_on_cpu(between + at, work->in + at, bytes);
        add_one_on_cpu(work->out + at, between + at, bytes);
    }
    return FERRY_OK;
}

static ferry_status time_kernel(void *context, double *seconds, ferry_error *err) {
    struct fy_round_trip *trip = context;
    double began = fy_seconds();
    FY_TRY(fy_launch_add_one(trip->in.kernels, trip->in.arg.mem, trip->out.arg.mem, trip->in.bytes, err));
    FY_TRY(fy_queue_finish(trip->in.dev, err));
    *seconds = fy_seconds() - began;
    return FERRY_OK;
}

/* Pinned transfers both ways at once. What goes up in one run comes down in the next. */
static ferry_status time_duplex(void *context, double *seconds, ferry_error *err) {
    struct flow *flow = context;
    struct fy_round_trip *trip = &flow->pinned;
    ferry_device *dev = trip->in.dev;
    size_t bytes = trip->in.bytes;
    cl_mem mems[2] = {trip->in.arg.mem, trip->out.arg.mem};
    uint32_t run = (uint32_t)trip->runs++;
    fy_random_data_fill(trip->in.host, bytes, run);
    double began = fy_seconds();
    FY_TRY(fy_plain_write(dev, mems[run % 2], trip->in.host, bytes, false, err));
    FY_TRY(fy_cl(dev->cl->clFlush(dev->queue), "transfer", err));
    FY_TRY(fy_cl(dev->cl->clEnqueueReadBuffer(flow->read_queue, mems[(run + 1) % 2], CL_TRUE, 0, bytes, trip->out.host,
                                              0, NULL, NULL),
                 "transfer", err));
    FY_TRY(fy_queue_finish(dev, err));
    *seconds = fy_seconds() - began;
    return run ? fy_random_data_check(trip->out.host, bytes, run - 1, 0, "a pinned transfer", err) : FERRY_OK;
}

/* ---- The scenario ---- */

static ferry_status adopt(const struct fy_checked_work *work, void *memory, enum ferry_use use, ferry_buffer **buffer,
                          ferry_error *err) {
    return ferry_buffer_create(
        work->kernels->dev,
        ferry_buffer_params(.bytes = work->bytes, .adopt = memory, .use = use, .type_bytes = sizeof(cl_uint4)), buffer,
        err);
}

static ferry_status set_up(struct flow *flow, bool adopts, ferry_error *err) {
    const struct fy_checked_work *work = &flow->work;
    const struct fy_data_path *plain = &fy_data_paths[FY_RW_MISALIGNED];
    const struct fy_data_path *pinned = &fy_data_paths[FY_RW_PINNED];
    if (!work->in || !work->out)
        return fy_no_host_memory(work->bytes, err);
    FY_TRY(fy_round_trip_open(work->kernels, plain, plain, work->bytes, &flow->plain, err));
    FY_TRY(fy_round_trip_open(work->kernels, pinned, pinned, work->bytes, &flow->pinned, err));
    FY_TRY(fy_private_queue(work->kernels->dev, FY_QUEUE_SERVICE, &flow->read_queue, err));
    fy_random_data_fill(work->in, work->bytes, 0);
    if (adopts) {
        FY_TRY(adopt(work, work->in, FERRY_USE_STREAM_IN, &flow->source, err));
        FY_TRY(adopt(work, work->out, FERRY_USE_STREAM_OUT, &flow->result, err));
    }
    for (size_t untimed = adopts ? FY_BENCH_CALLS_TO_PIN : fy_runs_until_pinned(work->bytes); untimed--;)
        FY_TRY(work->run(work, err));
    return FERRY_OK;
}

static ferry_status measure(struct flow *flow, const struct fy_scenario_run *run, ferry_error *err) {
    enum { KERNEL = FY_LIMIT, BUS, CPU, CASES };
    static const char *const limits[CASES] = {
        [KERNEL] = "the kernel alone", [BUS] = "pinned transfers both ways", [CPU] = "the CPU stages alone"};
    struct fy_checked_work plain = flow->work;
    plain.run = run_stages_plainly;
    struct fy_checked_work cpu = flow->work;
    cpu.run = run_cpu_stages;
    cpu.added = 2;
    struct fy_case cases[CASES] = {
        [FY_PLAIN] = {fy_round_trip_run, &flow->plain, 0},
        [FY_CLFERRY] = {fy_run_checked, &flow->work, 0},
        [KERNEL] = {time_kernel, &flow->plain, 0},
        [BUS] = {time_duplex, flow, 0},
        [CPU] = {fy_run_checked, &cpu, 0},
    };
    if (run->options.is_pipeline)
        cases[FY_PLAIN] = (struct fy_case){fy_run_checked, &plain, 0};
    FY_TRY(fy_time_cases(cases, run->options.is_pipeline ? CASES : CPU, run->repeats, err));

    /* The limit is the slowest resource that the flow cannot do without. */
    struct fy_bench_row *row = run->row;
    if (run->kernels->dev->profile.zero_copy)
        cases[BUS].median_seconds = 0;
    for (size_t i = FY_LIMIT; i < CASES; i++)
        if (cases[i].median_seconds > row->results[FY_LIMIT].seconds)
            FY_SET_RESULT(row, FY_LIMIT, cases[i].median_seconds, "%s", limits[i]);
    FY_SET_RESULT(row, FY_PLAIN, cases[FY_PLAIN].median_seconds, "blocking, malloc memory");
    FY_SET_RESULT(row, FY_CLFERRY, cases[FY_CLFERRY].median_seconds, "%s, %zu band%s", flow->info.strategy,
                  flow->info.bands, flow->info.bands == 1 ? "" : "s");
    row->counts_copies = true;
    row->copied_bytes = flow->info.copied_bytes;
    row->device_bytes = flow->info.device_bytes;
    return FERRY_OK;
}

ferry_status fy_bench_flow(const struct fy_scenario_run *run, ferry_error *err) {
    bool is_pipeline = run->options.is_pipeline;
    bool uses_malloc = run->options.memory != FY_FLOW_FERRY_ALLOC;
    size_t bytes = run->row->bytes;
    void *arrays[2];
    for (size_t i = 0; i < FY_COUNT(arrays); i++)
        arrays[i] = uses_malloc ? malloc(bytes) : ferry_alloc(run->kernels->dev, bytes, NULL);
    struct flow flow = {.work = {"the flow", is_pipeline ? run_pipeline : run_call, &flow, run->kernels, arrays[0],
                                 arrays[1], bytes, .added = is_pipeline ? 3 : 1},
                        .info = FERRY_INIT(ferry_flow_info)};
    ferry_status status = set_up(&flow, run->options.memory == FY_FLOW_ADOPTED, err);
    if (status == FERRY_OK)
        status = measure(&flow, run, err);
    fy_round_trip_close(&flow.plain);
    fy_round_trip_close(&flow.pinned);
    ferry_buffer_destroy(&flow.source);
    ferry_buffer_destroy(&flow.result);
    for (size_t i = 0; i < FY_COUNT(arrays); i++)
        if (uses_malloc)
            free(arrays[i]);
        else
            ferry_free(arrays[i], NULL);
    return status;
}
