/* Jobs on flows. A flow that fails leaves its inputs intact, so it is simply run again. */
#include "job.h"

enum { IN, OUT, FIRST_SCRATCH, SECOND_SCRATCH, ARRAYS };

struct link {
    struct job *job;
    size_t from, to;
};

struct flow {
    size_t rows, row_bytes, bytes, band_rows, depth;
    const char *strategy;
    const uint8_t *noise;
    uint8_t *in, *out;
    struct ferry_array arrays[ARRAYS];
    struct link links[3];
    struct ferry_stage stages[3];
};

static pthread_mutex_t kernel_lock = PTHREAD_MUTEX_INITIALIZER;

static int add_on_device(void *user, const struct ferry_band *band) {
    const struct link *link = user;
    const struct ferry_view *from = band->views[link->from];
    const struct ferry_view *to = band->views[link->to];
    /* Several devices share the job's kernel. */
    if (link->job->things.own_device)
        pthread_mutex_lock(&kernel_lock);
    add_one(link->job, from->mem, from->offset, to->mem, to->offset, to->rows * to->pitch);
    if (link->job->things.own_device)
        pthread_mutex_unlock(&kernel_lock);
    return 0;
}

static int copy_on_host(void *user, const struct ferry_band *band) {
    const struct link *link = user;
    const struct ferry_view *to = band->views[link->to];
    memcpy(to->data, band->views[link->from]->data, to->rows * to->pitch);
    return 0;
}

/* Three stages, on the host and the device in turn. Returns how much they add. */
static size_t choose_stages(struct job *job, struct flow *flow) {
    static const size_t chain[] = {IN, FIRST_SCRATCH, SECOND_SCRATCH, OUT};
    size_t first_is_on_device = below(job, 2);
    for (size_t i = 0; i < FY_COUNT(flow->stages); i++) {
        bool on_device = (i + first_is_on_device) % 2;
        flow->links[i] = (struct link){job, chain[i], chain[i + 1]};
        flow->stages[i] = (struct ferry_stage){.run = on_device ? add_on_device : copy_on_host,
                                               .user = &flow->links[i],
                                               .side = on_device ? FERRY_DEVICE : FERRY_HOST,
                                               .reads = FERRY_BIT(chain[i]) | (below(job, 4) ? 0 : FERRY_BIT(IN)),
                                               .writes = FERRY_BIT(chain[i + 1]),
                                               .flags = !on_device && below(job, 2) ? FERRY_THREADED : 0};
    }
    return 1 + first_is_on_device;
}

static void choose_shape(struct job *job, struct flow *flow) {
    size_t bytes = any_size(job);
    *flow = (struct flow){.rows = 1 + below(job, fy_min(bytes, 16))};
    flow->row_bytes = bytes / flow->rows;
    if (flow->row_bytes > fy_page_bytes() && below(job, 2))
        flow->row_bytes -= flow->row_bytes % fy_page_bytes();
    flow->bytes = flow->rows * flow->row_bytes;
    flow->band_rows = below(job, 3) ? fy_divide_up(flow->rows, 2 + below(job, 3)) : 0;
    flow->depth = below(job, 4);
    flow->strategy = any_strategy(job);
    flow->noise = any_noise(job);
    static const uint32_t roles[ARRAYS] = {FERRY_IN, FERRY_OUT, FERRY_SCRATCH, FERRY_SCRATCH};
    for (size_t i = 0; i < ARRAYS; i++)
        flow->arrays[i] = (struct ferry_array){.role = roles[i], .row_bytes = flow->row_bytes, .type_bytes = 1};
}

static ferry_status give_memory(struct job *job, struct flow *flow) {
    if (!flow->in)
        FY_TRY(new_input(job, flow->bytes, flow->noise, &flow->in));
    FY_TRY(new_array(job, flow->bytes, NULL, &flow->out));
    flow->arrays[IN].data = flow->in;
    flow->arrays[OUT].data = flow->out;
    return FERRY_OK;
}

static struct ferry_call_params call_of(struct job *job, struct flow *flow) {
    flow->links[0] = (struct link){job, IN, OUT};
    return *ferry_call_params(.enqueue = add_on_device, .user = flow->links, .rows = flow->rows, .arrays = flow->arrays,
                              .array_count = OUT + 1, .array_stride = sizeof *flow->arrays,
                              .band_rows = flow->band_rows, .depth = flow->depth, .strategy = flow->strategy);
}

static ferry_status new_pipeline(struct job *job, const struct flow *flow) {
    ferry_device *pair[] = {job->dev, job->things.own_device};
    return ferry_pipeline_create(
        job->dev,
        ferry_pipeline_params(FERRY_STAGES(flow->stages), FERRY_ARRAYS(flow->arrays), .rows = flow->rows,
                              .band_rows = flow->band_rows, .depth = flow->depth, .strategy = flow->strategy,
                              .devices = pair, .device_count = pair[1] && pair[1] != pair[0] ? 2 : 1),
        &job->things.pipeline, &err);
}

void call(struct job *job) {
    struct flow flow;
    choose_shape(job, &flow);
    STEP(give_memory(job, &flow));
    struct ferry_call_params params = call_of(job, &flow);
    STEP(ferry_call(job->dev, &params, &err));
    SAME(flow.out, plus(flow.noise, 1), flow.bytes);
}

/* The arrays end up as they were, also after a failure, so both count as inputs. */
void tune(struct job *job) {
    struct flow flow;
    choose_shape(job, &flow);
    const uint8_t *other = any_noise(job);
    STEP(new_input(job, flow.bytes, flow.noise, &flow.in));
    job->origin = FROM_ANYWHERE;
    STEP(new_input(job, flow.bytes, other, &flow.out));
    flow.arrays[IN].data = flow.in;
    flow.arrays[OUT].data = flow.out;
    struct ferry_call_params params = call_of(job, &flow);
    params.name = "add one";
    params.strategy = below(job, 2) ? "staged" : "pinned";
    params.band_rows = fy_divide_up(flow.rows, 2);
    size_t filled = 0;
    struct ferry_trial trials[1];
    STEP(ferry_tune(job->dev, ferry_tune_params(.call = &params, FERRY_ITEMS(trials), .filled = &filled), &err));
    REQUIRE(filled == 1 && !strcmp(trials->strategy, params.strategy), "the tuning has no result");
}

void run_pipeline(struct job *job) {
    struct flow flow;
    choose_shape(job, &flow);
    size_t added = choose_stages(job, &flow);
    STEP(give_memory(job, &flow));
    STEP(new_pipeline(job, &flow));
    STEP(ferry_pipeline_run(job->things.pipeline, &err));
    SAME(flow.out, plus(flow.noise, added), flow.bytes);

    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    STEP(ferry_pipeline_query(job->things.pipeline, &info, &err));
    REQUIRE(info.done_rows == flow.rows &&
                (info.bands == fy_divide_up(flow.rows, info.band_rows) || job->things.own_device),
            "the pipeline describes itself wrongly");
}

/* Item n is the noise from byte n on. After a failure the stream starts afresh, and so does this. */
static ferry_status pass_items(ferry_pipeline *pipeline, const struct flow *flow, size_t count, size_t left_in_flight,
                               size_t added) {
    for (size_t submitted = 0, collected = 0; collected < count - left_in_flight;) {
        const struct ferry_band *item;
        ferry_status status = submitted < count ? ferry_pipeline_acquire(pipeline, &item, &err) : FERRY_BUSY;
        if (status == FERRY_BUSY) {
            FY_TRY(ferry_pipeline_collect(pipeline, 0, &item, &err));
            SAME(item->views[OUT]->data, plus(flow->noise, added) + collected++, flow->bytes);
            continue;
        }
        FY_TRY(status);
        memcpy(item->views[IN]->data, flow->noise + submitted++, flow->bytes);
        FY_TRY(submitted % 2 ? ferry_pipeline_submit(pipeline, &err)
                             : ferry_pipeline_submit_part(pipeline, ferry_submit_params(.rows = flow->rows), &err));
    }
    return FERRY_OK;
}

static void drive_stream(struct job *job, struct flow *flow) {
    choose_shape(job, flow);
    flow->band_rows = 0;
    size_t added = choose_stages(job, flow);
    STEP(new_pipeline(job, flow));
    size_t left_in_flight = below(job, 2);
    STEP(pass_items(job->things.pipeline, flow, 3, left_in_flight, added));
}

/* The pipeline ends here, since its stages may still be using `flow`. */
void stream(struct job *job) {
    struct flow flow;
    drive_stream(job, &flow);
    (below(job, 2) ? ferry_pipeline_destroy : ferry_pipeline_discard)(&job->things.pipeline);
}

/* A pipeline or a stream, with a second device on the same queue. */
void share_flow(struct job *job) {
    STEP(open_second_device(job, *ferry_open_params(.queue = ferry_cl_queue(job->dev))));
    (below(job, 2) ? run_pipeline : stream)(job);
}
