/* Pipelines and streams on several devices. */
#include "device_stages.h"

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

        size_t band_rows = random_below(2) ? 0 : 2 + random_below(14);
        ferry_pipeline *pipeline = create_chain(&chain, band_rows, random_below(4));
        devices[0]->settings.ignores_load = true;
        OK(ferry_pipeline_run(pipeline, &err));
        SAME(out, expected, bytes);
        check_cpu_stage(&chain);
        struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
        OK(ferry_pipeline_query(pipeline, &info, &err));
        assert_int_equal(info.bands, chain.next_band);
        assert_int_equal(info.device_rows[0] + info.device_rows[1] + info.device_rows[2], chain.rows);

        favour(seed % 2);
        chain.next_band = 0;
        in[0]++;
        chain_on_cpu(&chain, expected, in, pitch, chain.rows);
        OK(ferry_pipeline_run(pipeline, &err));
        SAME(out, expected, bytes);
        check_cpu_stage(&chain);
        OK(ferry_pipeline_query(pipeline, &info, &err));
        assert_true(band_rows || info.device_rows[seed % 2] == chain.rows);
        ferry_pipeline_destroy(&pipeline);
        free(in), free(out), free(expected);
    }
}

static ferry_pipeline *throwing;

static void run_throwing(void) {
    ferry_pipeline_run(throwing, &err);
}

TEST(the_failure_of_a_cpu_stage_blames_no_device) {
    uint8_t *in = random_bytes(SIZE);
    uint8_t *out = random_bytes(SIZE);
    for (int is_threaded = 0; is_threaded < 2; is_threaded++) {
        struct chain chain;
        begin_chain(&chain, ROWS, ROW);
        chain.arrays[IN].data = in;
        chain.arrays[OUT].data = out;
        chain.stages[1].flags = is_threaded ? FERRY_THREADED : 0;
        chain.failing_band = 0;
        ferry_pipeline *pipeline = create_chain(&chain, 0, 0);
        devices[0]->settings.ignores_load = false;
        for (int turn = 0; turn < 2; turn++) {
            REFUSED(ferry_pipeline_run(pipeline, &err), FERRY_FAILED, "pipeline: stage 1 returned -1234");
            favour(1);
        }
        ferry_pipeline_destroy(&pipeline);
    }
    free(in), free(out);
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
    chain.throws = true;
    throwing = create_chain(&chain, 0, 0);
    for (int is_alone = 0; is_alone < 2; is_alone++) {
        chain.failing_band = is_alone ? 0 : 5;
        assert_true(catches_exception(run_throwing));
        struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
        OK(ferry_pipeline_query(throwing, &info, &err));
        assert_true(info.bands > chain.failing_band);
        chain.failing_band = SIZE_MAX;
        OK(ferry_pipeline_run(throwing, &err));
        chain_on_cpu(&chain, expected, in, ROW, ROWS);
        SAME(out, expected, SIZE);
        favour(1);
    }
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

TEST(the_caller_may_use_the_devices_while_they_work_on_a_stream) {
    /* There a basic device cannot be made to take turns. */
    if (FY_IS_WINDOWS)
        skip();
    uint8_t *noise = random_bytes(ITEM_BYTES + 256);
    uint8_t seen[ITEM_BYTES];
    struct chain chain;
    begin_chain(&chain, ITEM_ROWS, ROW);
    ferry_pipeline *stream = create_chain(&chain, 0, 0);
    cl_mem mems[2];
    for (size_t d = 0; d < 2; d++)
        mems[d] = clCreateBuffer(devices[d]->context, 0, ITEM_BYTES, NULL, NULL);
    for (size_t i = 0; i < 256; i++) {
        const struct ferry_band *item;
        if (ferry_pipeline_acquire(stream, &item, &err) == FERRY_BUSY) {
            OK(ferry_pipeline_collect(stream, 0, &item, &err));
            OK(ferry_pipeline_acquire(stream, &item, &err));
        }
        memcpy(item->views[IN]->data, noise, ITEM_BYTES);
        OK(ferry_pipeline_submit(stream, &err));
        for (size_t d = 0; d < 2; d++) {
            OK(ferry_write(devices[d], mems[d], 0, ITEM_BYTES, noise + i, &err));
            cl_event read;
            CL(clEnqueueReadBuffer(devices[d]->queue, mems[d], CL_TRUE, 0, ITEM_BYTES, seen, 0, NULL, &read));
            CL(clWaitForEvents(1, &read));
            CL(clReleaseEvent(read));
            SAME(seen, noise + i, ITEM_BYTES);
        }
    }
    ferry_pipeline_destroy(&stream);
    CL(clReleaseMemObject(mems[0]) | clReleaseMemObject(mems[1]));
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

int main(void) {
    const struct CMUnitTest tests[] = {
        MEETING(random_pipelines_give_what_the_cpu_does),
        MEETING(the_failure_of_a_cpu_stage_blames_no_device),
        MEETING(an_exception_of_a_cpu_stage_reaches_the_caller),
        MEETING(results_of_a_stream_arrive_in_order),
        MEETING(a_stream_gives_the_items_before_a_failure_and_then_starts_afresh),
        MEETING(a_device_finishes_its_items_from_before_a_failed_one),
        MEETING(the_caller_may_use_the_devices_while_they_work_on_a_stream),
        MEETING(an_accumulators_buffer_may_change_sides_while_a_stream_is_empty),
    };
    return run_with_devices(tests, FY_COUNT(tests), source, "blur");
}
