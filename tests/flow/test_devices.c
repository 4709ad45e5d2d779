/* Bands and streams on several devices. */
#include "exceptions.h"
#include "support/buffers.h"
#include "support/devices.h"

#include <stdatomic.h>

/* Each byte becomes the sum of those within `halo` rows of it, as far as there are any, and of a table's. */
static const char source[] =
    "kernel void blur(global const uchar *in, global uchar *out, global const uchar *table, uint8 at, uint4 shape) {\n"
    "    int y = get_global_id(0), rows = shape.x, halo = shape.y;\n"
    "    int first = max(y - halo, -(int)at.s4), end = min(y + halo + 1, rows + (int)at.s5);\n"
    "    for (int x = 0; x < shape.z; x++) {\n"
    "        uchar sum = table[x % 16];\n"
    "        for (int row = first; row < end; row++)\n"
    "            sum += in[(int)at.s0 + row * (int)at.s1 + x];\n"
    "        out[at.s2 + y * at.s3 + x] = sum;\n"
    "    }\n"
    "}\n";

enum { TABLE, IN, OUT, FIRST, SECOND, TABLE_BYTES = 16, FAILURE = -1234 };
static const uint8_t table[TABLE_BYTES] = {3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3};

static void blur_on_cpu(uint8_t *out, size_t out_pitch, const uint8_t *in, size_t in_pitch, size_t row_bytes,
                        size_t rows, size_t halo) {
    for (size_t y = 0; y < rows; y++)
        for (size_t x = 0; x < row_bytes; x++) {
            uint8_t sum = table[x % TABLE_BYTES];
            for (size_t row = y - fy_min(y, halo); row < fy_min(y + halo + 1, rows); row++)
                sum += in[row * in_pitch + x];
            out[y * out_pitch + x] = sum;
        }
}

struct blur {
    size_t from, to, halo, row_bytes;
    int (*before)(const struct ferry_band *band); /* may be NULL */
};

static int blur(void *user, const struct ferry_band *band) {
    const struct blur *blur = user;
    int result = blur->before ? blur->before(band) : 0;
    if (result)
        return result;
    const struct ferry_view *in = band->views[blur->from];
    const struct ferry_view *out = band->views[blur->to];
    cl_uint8 at = {{(cl_uint)in->offset, (cl_uint)in->pitch, (cl_uint)out->offset, (cl_uint)out->pitch,
                    (cl_uint)in->above, (cl_uint)in->below}};
    cl_uint4 shape = {{(cl_uint)band->rows, (cl_uint)blur->halo, (cl_uint)blur->row_bytes}};
    cl_kernel kernel = kernels[band->device];
    cl_int code = clSetKernelArg(kernel, 0, sizeof(cl_mem), &in->mem);
    code = code ? code : clSetKernelArg(kernel, 1, sizeof(cl_mem), &out->mem);
    code = code ? code : clSetKernelArg(kernel, 2, sizeof(cl_mem), &band->views[TABLE]->mem);
    code = code ? code : clSetKernelArg(kernel, 3, sizeof at, &at);
    code = code ? code : clSetKernelArg(kernel, 4, sizeof shape, &shape);
    return code ? code : clEnqueueNDRangeKernel(band->queue, kernel, 1, NULL, &band->rows, &(size_t){1}, 0, NULL, NULL);
}

/* ---- Stages that make the devices meet, however the threads are scheduled ---- */

static atomic_uint seen_devices;
static atomic_size_t launched_rows;

static bool soon(bool (*holds)(void)) {
    for (double until = fy_seconds() + 60; !holds() && fy_seconds() < until;)
        fy_nap();
    return holds();
}

static bool two_have_come(void) {
    return __builtin_popcount(seen_devices) >= 2;
}

static int meet(const struct ferry_band *band) {
    seen_devices |= 1U << band->device;
    return soon(two_have_come) ? 0 : FAILURE;
}

static int reset(void **state) {
    seen_devices = 0;
    launched_rows = 0;
    return open_devices(state);
}

/* ---- One stage over plain arrays ---- */

enum { ROW = 256, ROWS = 256, SIZE = ROW * ROWS };

struct job {
    uint8_t *in, *out, *expected;
    struct blur blur;
    struct ferry_array arrays[3];
    struct ferry_flow_info info;
    struct ferry_call_params params;
};

static void begin_job(struct job *job, size_t halo, int (*before)(const struct ferry_band *)) {
    *job = (struct job){random_bytes(SIZE),
                        random_bytes(SIZE),
                        random_bytes(SIZE),
                        {IN, OUT, halo, ROW, before},
                        .info = FERRY_INIT(ferry_flow_info)};
    job->arrays[TABLE] =
        (struct ferry_array){.data = table, .row_bytes = TABLE_BYTES, .role = FERRY_TABLE, .type_bytes = 1};
    job->arrays[IN] = (struct ferry_array){.data = job->in, .row_bytes = ROW, .role = FERRY_IN, .halo = (uint32_t)halo};
    job->arrays[OUT] = (struct ferry_array){.data = job->out, .row_bytes = ROW, .role = FERRY_OUT};
    job->params = *ferry_call_params(.enqueue = blur, .user = &job->blur, .rows = ROWS, FERRY_ARRAYS(job->arrays),
                                     .devices = devices, .device_count = 2, .band_rows = 16, .info = &job->info);
    blur_on_cpu(job->expected, ROW, job->in, ROW, ROW, ROWS, halo);
}

static void run_job(struct job *job) {
    OK(ferry_call(NULL, &job->params, &err));
    SAME(job->out, job->expected, SIZE);
    assert_int_equal(job->info.done_rows, ROWS);
}

static void end_job(struct job *job) {
    free(job->in), free(job->out), free(job->expected);
}

static bool all_but_a_band_are_launched(void) {
    return launched_rows == ROWS - 16;
}

static int block_the_second(const struct ferry_band *band) {
    if (meet(band))
        return FAILURE;
    if (band->device == 1)
        return soon(all_but_a_band_are_launched) ? 0 : FAILURE;
    launched_rows += band->rows;
    return 0;
}

TEST(a_device_that_blocks_holds_up_no_other) {
    struct job job;
    begin_job(&job, 2, block_the_second);
    run_job(&job);
    assert_int_equal(job.info.device_rows[0], ROWS - 16);
    assert_int_equal(job.info.device_rows[1], 16);
    assert_int_equal(job.info.bands, ROWS / 16);
    end_job(&job);
}

TEST(a_set_of_one_is_a_plain_flow) {
    struct job job;
    begin_job(&job, 20, NULL);
    job.params.device_count = 1;
    run_job(&job);
    assert_int_equal(job.info.device_rows[0], ROWS);
    end_job(&job);
}

TEST(buffers_of_any_of_the_devices_serve_as_arrays) {
    FOR_EACH_STRATEGY (strategy) {
        struct job job;
        begin_job(&job, 1, meet);
        seen_devices = 0;
        ferry_buffer *buffers[2];
        for (size_t d = 0; d < 2; d++) {
            OK(ferry_buffer_create(devices[d], ferry_buffer_params(.bytes = SIZE, .strategy = strategy), &buffers[d],
                                   &err));
            job.arrays[IN + d].data = NULL;
            job.arrays[IN + d].buffer = buffers[d];
        }
        OK(ferry_write(devices[0], on_device(buffers[0], FERRY_OVERWRITE), 0, SIZE, job.in, &err));
        OK(ferry_call(devices[1], &job.params, &err));
        OK(ferry_read(devices[1], on_device(buffers[1], FERRY_READ), 0, SIZE, job.out, &err));
        SAME(job.out, job.expected, SIZE);
        ferry_buffer_destroy(&buffers[0]), ferry_buffer_destroy(&buffers[1]);
        end_job(&job);
    }
}

/* ---- Failures ---- */

static enum { RETURNS, THROWS, ENDS_THREAD } manner;

static int fail_on_the_second(const struct ferry_band *band) {
    if (meet(band) || band->device != 1)
        return 0;
    if (manner == THROWS)
        throw_exception();
    if (manner == ENDS_THREAD)
        pthread_exit(NULL);
    return FAILURE;
}

TEST(a_failure_names_its_device_and_keeps_the_rows_before_it) {
    static const char *const sentences[] = {"returned -1234", "threw an exception", "ended its thread"};
    for (manner = RETURNS; manner <= ENDS_THREAD; manner++) {
        struct job job;
        begin_job(&job, 1, fail_on_the_second);
        seen_devices = 0;
        uint8_t *input = copy_of(job.in, SIZE);
        REFUSED(ferry_call(NULL, &job.params, &err), FERRY_FAILED, sentences[manner]);
        CONTAINS(err.text, "device 1 (");
        assert_int_equal(live_exceptions(), 0);
        assert_true(job.info.done_rows < ROWS);
        assert_int_equal(job.info.device_rows[1], 0);
        assert_true(job.info.device_rows[0] >= job.info.done_rows);
        SAME(job.out, job.expected, (size_t)job.info.done_rows * ROW);
        SAME(job.in, input, SIZE);
        job.blur.before = NULL;
        run_job(&job);
        free(input);
        end_job(&job);
    }
}

TEST(a_drivers_failure_anywhere_names_a_device_and_keeps_what_it_reports) {
    if (!strict)
        skip();
    struct job job;
    begin_job(&job, 1, NULL);
    job.params.device_count = DEVICES;
    job.params.band_rows = 32;
    size_t failures = 0;
    for (size_t after = 0; after < 150; after += 1 + after / 16) {
        memset(job.out, 0, SIZE);
        strict->inject((struct strict_faults){.call = "", .after = after, .times = 1, .code = CL_OUT_OF_RESOURCES});
        ferry_status status = ferry_call(NULL, &job.params, &err);
        strict->inject((struct strict_faults){0});
        REQUIRE(status == FERRY_OK ? job.info.done_rows == ROWS : !strncmp(err.text, "call: device ", 13), "%s",
                err.text);
        SAME(job.out, job.expected, (size_t)job.info.done_rows * ROW);
        failures += status != FERRY_OK;
    }
    assert_true(failures > 10);
    run_job(&job);
    end_job(&job);
}

static int use_the_first_kernel(void *unused, const struct ferry_band *band) {
    (void)unused;
    if (meet(band))
        return FAILURE;
    return band->device ? clEnqueueNDRangeKernel(band->queue, kernels[2], 1, NULL, &band->rows, NULL, 0, NULL, NULL)
                        : 0;
}

TEST(bad_sets_name_their_cause) {
    struct job job;
    begin_job(&job, 17, NULL);
    struct ferry_call_params *params = &job.params;
    REFUSED(ferry_call(NULL, params, &err), FERRY_INVALID, "halo of 17 rows, wider than a band's 16");
    job.arrays[IN].halo = 0;
    REFUSED(ferry_call(dev, params, &err), FERRY_INVALID, "not among");
    params->name = "blur";
    REFUSED(ferry_tune(NULL, ferry_tune_params(.call = params), &err), FERRY_INVALID, "each device alone");
    params->device_count = 0;
    REFUSED(ferry_call(dev, params, &err), FERRY_INVALID, "from 1 to 16 devices");
    params->device_count = FERRY_MOST_DEVICES + 1;
    REFUSED(ferry_call(NULL, params, &err), FERRY_OUT_OF_RANGE, "from 1 to 16 devices");
    params->device_count = 2;
    params->devices = (ferry_device *[]){devices[0], NULL};
    REFUSED(ferry_call(NULL, params, &err), FERRY_INVALID, "device 1 is NULL");
    params->devices = (ferry_device *[]){devices[0], devices[0]};
    REFUSED(ferry_call(NULL, params, &err), FERRY_INVALID, "twice");
    params->devices = devices;
    job.arrays[TABLE] = (struct ferry_array){.data = job.expected, .row_bytes = TABLE_BYTES, .role = FERRY_ACCUMULATOR};
    REFUSED(ferry_call(NULL, params, &err), FERRY_INVALID, "several devices cannot share");

    job.arrays[TABLE].role = FERRY_TABLE;
    params->enqueue = use_the_first_kernel;
    /* Not every driver looks whose kernel it is given. */
    if (devices[1]->caps.platform_id == devices[2]->caps.platform_id) {
        REFUSED(ferry_call(NULL, params, &err), FERRY_FAILED, "another context");
        CONTAINS(err.text, "device 1 (");
    }
    end_job(&job);
}

/* ---- Pipelines: blur, add one on the CPU, blur ---- */

struct chain {
    size_t rows, row_bytes, halos[2];
    struct blur blurs[2];
    struct ferry_array arrays[5];
    struct ferry_stage stages[3];
    /* Of the CPU stage. */
    size_t next_band, failing_band;
    bool is_out_of_order, has_left_caller, throws;
    pthread_t caller;
};

static int add_one(void *user, const struct ferry_band *band) {
    struct chain *chain = user;
    chain->is_out_of_order |= band->index != chain->next_band++;
    chain->has_left_caller |= !pthread_equal(pthread_self(), chain->caller);
    if (band->index == chain->failing_band && chain->throws)
        throw_exception();
    const struct ferry_view *from = band->views[FIRST];
    const struct ferry_view *to = band->views[SECOND];
    for (size_t y = 0; y < to->rows; y++)
        for (size_t x = 0; x < chain->row_bytes; x++)
            ((uint8_t *)to->data)[y * to->pitch + x] = ((const uint8_t *)from->data)[y * from->pitch + x] + 1;
    return band->index == chain->failing_band ? FAILURE : 0;
}

static void begin_chain(struct chain *chain, size_t rows, size_t row_bytes) {
    *chain = (struct chain){
        rows, row_bytes, {random_below(3), random_below(3)}, .failing_band = SIZE_MAX, .caller = pthread_self()};
    chain->blurs[0] = (struct blur){IN, FIRST, chain->halos[0], row_bytes, NULL};
    chain->blurs[1] = (struct blur){SECOND, OUT, chain->halos[1], row_bytes, NULL};
    static const uint32_t roles[] = {FERRY_TABLE, FERRY_IN, FERRY_OUT, FERRY_SCRATCH, FERRY_SCRATCH};
    for (size_t i = 0; i < FY_COUNT(roles); i++)
        chain->arrays[i] = (struct ferry_array){.row_bytes = row_bytes, .role = roles[i], .type_bytes = 1};
    chain->arrays[TABLE].data = table;
    chain->arrays[TABLE].row_bytes = TABLE_BYTES;
    chain->arrays[IN].halo = (uint32_t)chain->halos[0];
    chain->arrays[SECOND].halo = (uint32_t)chain->halos[1];
    chain->stages[0] = (struct ferry_stage){
        blur, chain->blurs, NULL, FERRY_DEVICE, FERRY_BIT(TABLE) | FERRY_BIT(IN), FERRY_BIT(FIRST), 0};
    chain->stages[1] = (struct ferry_stage){
        add_one, chain, NULL, FERRY_HOST, FERRY_BIT(FIRST), FERRY_BIT(SECOND), random_below(2) ? FERRY_THREADED : 0};
    chain->stages[2] = (struct ferry_stage){
        blur, chain->blurs + 1, NULL, FERRY_DEVICE, FERRY_BIT(TABLE) | FERRY_BIT(SECOND), FERRY_BIT(OUT), 0};
}

static void chain_on_cpu(const struct chain *chain, uint8_t *out, const uint8_t *in, size_t pitch, size_t rows) {
    uint8_t *between = random_bytes(rows * chain->row_bytes);
    blur_on_cpu(between, chain->row_bytes, in, pitch, chain->row_bytes, rows, chain->halos[0]);
    apply_affine(between, rows * chain->row_bytes, 1, 1);
    blur_on_cpu(out, pitch, between, chain->row_bytes, chain->row_bytes, rows, chain->halos[1]);
    free(between);
}

static ferry_pipeline *create_chain(struct chain *chain, size_t band_rows, size_t depth) {
    ferry_pipeline *pipeline;
    OK(ferry_pipeline_create(NULL,
                             ferry_pipeline_params(FERRY_STAGES(chain->stages), FERRY_ARRAYS(chain->arrays),
                                                   .rows = chain->rows, .band_rows = band_rows, .depth = depth,
                                                   .devices = devices, .device_count = 2 + random_below(DEVICES - 1),
                                                   .strategy = strategies[random_below(FY_COUNT(strategies))]),
                             &pipeline, &err));
    return pipeline;
}

static void check_cpu_stage(const struct chain *chain) {
    assert_false(chain->is_out_of_order);
    assert_int_equal(chain->has_left_caller, chain->stages[1].flags != 0);
}

TEST(random_pipelines_give_what_the_cpu_does) {
    for (uint64_t seed = 1; seed <= 24; seed++) {
        seed_random(seed);
        struct chain chain;
        begin_chain(&chain, 64 + random_below(200),
                    random_below(2) ? 4 * KiB >> random_below(5) : 1 + random_below(300));
        size_t pitch = chain.row_bytes + (random_below(3) ? 0 : 64 * random_below(3) + random_below(2));
        size_t bytes = chain.rows * pitch;
        uint8_t *in = random_bytes(bytes);
        uint8_t *out = random_bytes(bytes);
        uint8_t *expected = copy_of(out, bytes);
        chain_on_cpu(&chain, expected, in, pitch, chain.rows);
        chain.arrays[IN].data = in;
        chain.arrays[OUT].data = out;
        chain.arrays[IN].pitch = chain.arrays[OUT].pitch = pitch;
        chain.blurs[0].before = meet;
        seen_devices = 0;

        ferry_pipeline *pipeline = create_chain(&chain, random_below(2) ? 0 : 2 + random_below(14), random_below(4));
        OK(ferry_pipeline_run(pipeline, &err));
        SAME(out, expected, bytes);
        check_cpu_stage(&chain);
        struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
        OK(ferry_pipeline_query(pipeline, &info, &err));
        assert_int_equal(info.bands, chain.next_band);
        assert_int_equal(info.device_rows[0] + info.device_rows[1] + info.device_rows[2], chain.rows);
        ferry_pipeline_destroy(&pipeline);
        free(in), free(out), free(expected);
    }
}

static ferry_pipeline *throwing;

static void run_throwing(void) {
    ferry_pipeline_run(throwing, &err);
}

TEST(an_exception_of_a_cpu_stage_reaches_the_caller) {
    struct chain chain;
    begin_chain(&chain, ROWS, ROW);
    uint8_t *in = random_bytes(SIZE);
    uint8_t *out = random_bytes(SIZE);
    uint8_t *expected = random_bytes(SIZE);
    chain.arrays[IN].data = in;
    chain.arrays[OUT].data = out;
    chain.stages[1].flags = 0;
    chain.failing_band = 5;
    chain.throws = true;
    throwing = create_chain(&chain, 8, 0);
    assert_true(catches_exception(run_throwing));
    chain.failing_band = SIZE_MAX;
    OK(ferry_pipeline_run(throwing, &err));
    chain_on_cpu(&chain, expected, in, ROW, ROWS);
    SAME(out, expected, SIZE);
    ferry_pipeline_destroy(&throwing);
    free(in), free(out), free(expected);
}

/* ---- Streams ---- */

enum { ITEMS = 20, ITEM_ROWS = 32, ITEM_BYTES = ITEM_ROWS * ROW };

/* Item n is `noise` from byte n on. Returns the first failure, with the items collected until then in `*collected`. */
static ferry_status pass_items(ferry_pipeline *stream, const struct chain *chain, const uint8_t *noise,
                               size_t *collected) {
    size_t rows[ITEMS];
    uint8_t expected[ITEM_BYTES];
    *collected = 0;
    for (size_t submitted = 0; *collected < ITEMS;) {
        const struct ferry_band *item;
        ferry_status status = submitted < ITEMS ? ferry_pipeline_acquire(stream, &item, &err) : FERRY_BUSY;
        if (status != FERRY_BUSY) {
            FY_TRY(status);
            assert_int_equal(item->index, submitted);
            rows[submitted] = random_below(2) ? ITEM_ROWS : 1 + random_below(ITEM_ROWS);
            memcpy(item->views[IN]->data, noise + submitted, ITEM_BYTES);
            FY_TRY(ferry_pipeline_submit_part(stream, ferry_submit_params(.rows = rows[submitted++]), &err));
            continue;
        }
        if ((status = ferry_pipeline_collect(stream, random_below(2) ? FERRY_TRY : 0, &item, &err)) == FERRY_BUSY)
            continue;
        FY_TRY(status);
        REQUIRE(*collected < submitted && item->index == *collected, "item %zu came out of turn", item->index);
        assert_int_equal(item->views[OUT]->bytes, rows[*collected] * ROW);
        chain_on_cpu(chain, expected, noise + *collected, ROW, rows[*collected]);
        SAME(item->views[OUT]->data, expected, rows[(*collected)++] * ROW);
    }
    return FERRY_OK;
}

TEST(results_of_a_stream_arrive_in_order) {
    uint8_t *noise = random_bytes(ITEM_BYTES + ITEMS);
    for (uint64_t seed = 1; seed <= 10; seed++) {
        seed_random(seed);
        struct chain chain;
        begin_chain(&chain, ITEM_ROWS, ROW);
        chain.blurs[0].before = meet;
        seen_devices = 0;
        ferry_pipeline *stream = create_chain(&chain, 0, random_below(2) ? 0 : 2 + random_below(8));
        size_t collected;
        OK(pass_items(stream, &chain, noise, &collected));
        const struct ferry_band *item;
        REFUSED(ferry_pipeline_collect(stream, 0, &item, &err), FERRY_ENDED, "no item");
        struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
        OK(ferry_pipeline_query(stream, &info, &err));
        assert_int_equal(info.bands, ITEMS);
        assert_int_equal(info.done_rows, info.device_rows[0] + info.device_rows[1] + info.device_rows[2]);

        /* Destroying it finishes what is in flight. */
        OK(ferry_pipeline_acquire(stream, &item, &err));
        OK(ferry_pipeline_submit(stream, &err));
        ferry_pipeline_destroy(&stream);
        assert_int_equal(chain.next_band, ITEMS + 1);
        check_cpu_stage(&chain);
    }
    free(noise);
}

TEST(a_stream_gives_the_items_before_a_failure_and_then_starts_afresh) {
    uint8_t *noise = random_bytes(ITEM_BYTES + ITEMS);
    for (size_t failing = 0; failing < ITEMS; failing += 6) {
        struct chain chain;
        begin_chain(&chain, ITEM_ROWS, ROW);
        chain.failing_band = failing;
        ferry_pipeline *stream = create_chain(&chain, 0, 0);
        size_t collected;
        REFUSED(pass_items(stream, &chain, noise, &collected), FERRY_FAILED, "returned -1234");
        assert_int_equal(collected, failing);
        chain.failing_band = SIZE_MAX;
        OK(pass_items(stream, &chain, noise, &collected));

        const struct ferry_band *item;
        OK(ferry_pipeline_acquire(stream, &item, &err));
        OK(ferry_pipeline_submit(stream, &err));
        ferry_pipeline_discard(&stream);
    }
    free(noise);
}

/* Holds each device's first item until all have been submitted, so that a device has several in flight. */
static atomic_bool are_all_submitted;
static size_t failing_item;

static bool all_are_submitted(void) {
    return are_all_submitted;
}

static int fail_at_one_item(const struct ferry_band *band) {
    return !soon(all_are_submitted) || band->index == failing_item ? FAILURE : 0;
}

TEST(a_device_finishes_its_items_from_before_a_failed_one) {
    uint8_t *noise = random_bytes(ITEM_BYTES);
    uint8_t expected[ITEM_BYTES];
    for (failing_item = 1; failing_item < ITEMS; failing_item += 3) {
        struct chain chain;
        begin_chain(&chain, ITEM_ROWS, ROW);
        chain.blurs[0].before = fail_at_one_item;
        chain_on_cpu(&chain, expected, noise, ROW, ITEM_ROWS);
        ferry_pipeline *stream = create_chain(&chain, 0, ITEMS);
        const struct ferry_band *item;
        are_all_submitted = false;
        for (size_t i = 0; i < ITEMS; i++) {
            OK(ferry_pipeline_acquire(stream, &item, &err));
            memcpy(item->views[IN]->data, noise, ITEM_BYTES);
            OK(ferry_pipeline_submit(stream, &err));
        }
        are_all_submitted = true;
        for (size_t i = 0; i < failing_item; i++) {
            OK(ferry_pipeline_collect(stream, 0, &item, &err));
            SAME(item->views[OUT]->data, expected, ITEM_BYTES);
        }
        REFUSED(ferry_pipeline_collect(stream, 0, &item, &err), FERRY_FAILED, "returned -1234");
        ferry_pipeline_destroy(&stream);
    }
    free(noise);
}

static int count_item(void *unused, const struct ferry_band *band) {
    (void)unused;
    ++*(uint8_t *)band->views[0]->data;
    return 0;
}

TEST(an_accumulators_buffer_may_change_sides_while_a_stream_is_empty) {
    FOR_EACH_STRATEGY (strategy) {
        ferry_buffer *count;
        OK(ferry_buffer_create(devices[0], ferry_buffer_params(.bytes = 1, .strategy = strategy), &count, &err));
        *on_host(count, FERRY_OVERWRITE) = 0;
        const struct ferry_array arrays[] = {{.buffer = count, .row_bytes = 1, .role = FERRY_ACCUMULATOR},
                                             {.row_bytes = ROW, .role = FERRY_IN}};
        const struct ferry_stage stages[] = {{.run = count_item, .side = FERRY_HOST, .reads = 3, .writes = 1}};
        ferry_pipeline *stream;
        OK(ferry_pipeline_create(NULL,
                                 ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = 1,
                                                       .devices = devices, .device_count = DEVICES),
                                 &stream, &err));
        for (uint8_t value = 0; value < 60; value += 10) {
            const struct ferry_band *item;
            OK(ferry_pipeline_acquire(stream, &item, &err));
            OK(ferry_pipeline_submit(stream, &err));
            OK(ferry_pipeline_collect(stream, 0, &item, &err));
            REFUSED(ferry_pipeline_collect(stream, 0, &item, &err), FERRY_ENDED, "no item");
            assert_int_equal(*on_host(count, FERRY_READ), value + 1);
            OK(ferry_write(devices[0], on_device(count, FERRY_OVERWRITE), 0, 1, &(uint8_t){value + 10}, &err));
        }
        ferry_pipeline_destroy(&stream);
        ferry_buffer_destroy(&count);
    }
}

#define MEETING(test) cmocka_unit_test_setup_teardown(test, reset, close_devices)

int main(void) {
    const struct CMUnitTest tests[] = {
        MEETING(a_device_that_blocks_holds_up_no_other),
        MEETING(a_set_of_one_is_a_plain_flow),
        MEETING(buffers_of_any_of_the_devices_serve_as_arrays),
        MEETING(a_failure_names_its_device_and_keeps_the_rows_before_it),
        MEETING(a_drivers_failure_anywhere_names_a_device_and_keeps_what_it_reports),
        MEETING(bad_sets_name_their_cause),
        MEETING(random_pipelines_give_what_the_cpu_does),
        MEETING(an_exception_of_a_cpu_stage_reaches_the_caller),
        MEETING(results_of_a_stream_arrive_in_order),
        MEETING(a_stream_gives_the_items_before_a_failure_and_then_starts_afresh),
        MEETING(a_device_finishes_its_items_from_before_a_failed_one),
        MEETING(an_accumulators_buffer_may_change_sides_while_a_stream_is_empty),
    };
    return run_with_devices(tests, FY_COUNT(tests), source, "blur");
}
