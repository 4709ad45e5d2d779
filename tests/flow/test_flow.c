/* The contracts of calls, pipelines, streams and tuning. */
#include "support/flows.h"

#include <stdio.h>
#include <sys/mman.h>

TEST(a_threaded_stage_runs_on_another_thread) {
    struct script script = {0};
    struct ferry_stage stage = IN_PLACE(FERRY_HOST, &script);
    stage.flags = FERRY_THREADED;
    uint8_t *data = random_bytes(SIZE);
    run_and_check(&stage, 1, data, ROWS, 10);
    assert_false(pthread_equal(script.thread, pthread_self()));
    free(data);
}

TEST(a_failing_stage_is_named_with_its_band_and_the_pipeline_can_run_again) {
    uint8_t *data = random_bytes(SIZE);
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    for (size_t failing = 0; failing < 3; failing++) {
        struct script scripts[3] = {{0}};
        struct ferry_stage stages[] = {IN_PLACE(FERRY_HOST, &scripts[0]), IN_PLACE(FERRY_DEVICE, &scripts[1]),
                                       IN_PLACE(FERRY_HOST, &scripts[2])};
        stages[2].flags = FERRY_THREADED;
        scripts[failing].failing_band = 4;
        ferry_pipeline *pipeline;
        OK(ferry_pipeline_create(
            dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = ROWS, .band_rows = 8),
            &pipeline, &err));
        char expected[80];
        snprintf(expected, sizeof expected, "stage %zu (\"change\") returned -1234 on band 3 (rows 24 to 31)", failing);
        REFUSED(ferry_pipeline_run(pipeline, &err), FERRY_FAILED, expected);
        assert_int_equal(err.cl_code, FAILURE);
        assert_int_equal(scripts[failing].latest_band, 3);
        scripts[failing].failing_band = 0;
        OK(ferry_pipeline_run(pipeline, &err));
        ferry_pipeline_destroy(&pipeline);
    }
    free(data);
}

TEST(a_failing_driver_gives_an_error_or_the_right_result) {
    struct script script = {0};
    const struct ferry_stage stages[] = {IN_PLACE(FERRY_HOST, &script), IN_PLACE(FERRY_DEVICE, &script)};
    size_t naming_a_band = 0;
    for (size_t after = 0; after < 60; after++) {
        uint8_t *data = random_bytes(SIZE);
        uint8_t *model = copy_of(data, SIZE);
        const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT}};
        ferry_pipeline *pipeline;
        OK(ferry_pipeline_create(
            dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = ROWS, .band_rows = 16),
            &pipeline, &err));
        if (strict)
            strict->inject((struct strict_faults){.call = "", .after = after, .times = 1, .code = CL_OUT_OF_RESOURCES});
        apply_affine(model, SIZE, 9, 4);
        if (ferry_pipeline_run(pipeline, &err) == FERRY_OK)
            SAME(data, model, SIZE);
        else
            naming_a_band +=
                strstr(err.text, "band ") && strstr(err.text, "stage ") && err.cl_code == CL_OUT_OF_RESOURCES;
        free(data), free(model);
        ferry_pipeline_destroy(&pipeline);
    }
    assert_true(strict ? naming_a_band > 10 : naming_a_band == 0);
}

TEST(a_stream_keeps_order_and_pushes_back) {
    enum { ITEMS = 12, DEPTH = 3 };
    struct script script = {0};
    const struct ferry_stage stages[] = {IN_PLACE(FERRY_DEVICE, &script), IN_PLACE(FERRY_HOST, &script),
                                         IN_PLACE(FERRY_DEVICE, &script)};
    const struct ferry_array arrays[] = {{.row_bytes = ROW, .role = FERRY_IN_OUT}};
    uint8_t *inputs = random_bytes((size_t)ITEMS * SIZE);
    uint8_t *expected = copy_of(inputs, (size_t)ITEMS * SIZE);
    apply_affine(expected, (size_t)ITEMS * SIZE, 27, 13);
    FOR_EACH_STRATEGY (strategy) {
        ferry_pipeline *stream;
        const struct ferry_band *item;
        OK(ferry_pipeline_create(dev,
                                 ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = ROWS,
                                                       .depth = DEPTH, .strategy = strategy),
                                 &stream, &err));
        REFUSED(ferry_pipeline_run(stream, &err), FERRY_INVALID, "is a stream");
        REFUSED(ferry_pipeline_submit(stream, &err), FERRY_INVALID, "acquired");
        for (size_t submitted = 0, collected = 0; collected < ITEMS;) {
            ferry_status status = submitted < ITEMS ? ferry_pipeline_acquire(stream, &item, &err) : FERRY_ENDED;
            if (status == FERRY_OK) {
                memcpy(item->views[0]->data, inputs + submitted++ * SIZE, SIZE);
                OK(ferry_pipeline_submit(stream, &err));
                continue;
            }
            assert_true(status == FERRY_ENDED || (status == FERRY_BUSY && submitted - collected == DEPTH));
            while ((status = ferry_pipeline_collect(stream, collected % 2 ? FERRY_TRY : 0, &item, &err)) == FERRY_BUSY)
                continue;
            OK(status);
            assert_int_equal(item->index, collected);
            SAME(item->views[0]->data, expected + collected++ * SIZE, SIZE);
        }
        REFUSED(ferry_pipeline_collect(stream, 0, &item, &err), FERRY_ENDED, "no item");

        /* Destroyed with an item in flight. */
        OK(ferry_pipeline_acquire(stream, &item, &err));
        memset(item->views[0]->data, 0, SIZE);
        OK(ferry_pipeline_submit(stream, &err));
        ferry_pipeline_destroy(&stream);
    }
    free(inputs), free(expected);
}

#define BAD_CALL(cause, ...)                                                                                 \
    do {                                                                                                     \
        const struct ferry_array given[] = {__VA_ARGS__};                                                    \
        REFUSED(ferry_call(dev, ferry_call_params(.enqueue = change, .rows = 4, FERRY_ARRAYS(given)), &err), \
                FERRY_INVALID, cause);                                                                       \
    } while (0)

#define BAD_PIPELINE(cause, ...)                                                                                   \
    do {                                                                                                           \
        const struct ferry_stage given[] = {__VA_ARGS__};                                                          \
        REFUSED(ferry_pipeline_create(dev,                                                                         \
                                      ferry_pipeline_params(FERRY_STAGES(given), FERRY_ARRAYS(arrays), .rows = 4), \
                                      &pipeline, &err),                                                            \
                FERRY_INVALID, cause);                                                                             \
    } while (0)

/* The stage would crash on its NULL script, so none of these runs it. */
TEST(geometries_that_cannot_work_are_refused_before_anything_runs) {
    uint8_t a[256] = {0};
    uint8_t b[256] = {0};
    BAD_CALL("array 0 (\"luma\") is changed in place and has a halo",
             {.data = a, .name = "luma", .row_bytes = 8, .role = FERRY_IN_OUT, .halo = 1});
    BAD_CALL("array 1 overlaps array 0", {.data = a, .row_bytes = 8, .role = FERRY_IN},
             {.data = a + 31, .row_bytes = 8, .role = FERRY_OUT});
    BAD_CALL("pitch of 4", {.data = a, .row_bytes = 8, .pitch = 4, .role = FERRY_IN});
    BAD_CALL("0 bytes", {.data = a, .role = FERRY_IN});
    BAD_CALL("no known role", {.data = a, .row_bytes = 8});
    BAD_CALL("array 0: the flags 0x10 do not apply",
             {.data = a, .row_bytes = 8, .role = FERRY_IN, .flags = FERRY_THREADED});
    BAD_CALL("array 1 has neither", {.data = a, .row_bytes = 8, .role = FERRY_IN}, {.row_bytes = 8, .role = FERRY_OUT});
    BAD_CALL("no halo", {.data = a, .row_bytes = 8, .role = FERRY_TABLE, .halo = 1});

    ferry_pipeline *pipeline;
    const struct ferry_array arrays[] = {{.data = a, .row_bytes = 8, .role = FERRY_IN},
                                         {.row_bytes = 8, .role = FERRY_SCRATCH, .halo = 1},
                                         {.data = b, .row_bytes = 8, .role = FERRY_ACCUMULATOR}};
#define STAGE(from, to) {.run = change, .side = FERRY_DEVICE, .reads = (from), .writes = (to)}
    BAD_PIPELINE("reads array 1 before", STAGE(7, 4));
    BAD_PIPELINE("writes array 0, which is an input", STAGE(0, 7));
    BAD_PIPELINE("array 2 is used by no stage", STAGE(1, 2), STAGE(2, 0));
    BAD_PIPELINE("count twice", STAGE(5, 6), STAGE(2, 0));
    BAD_PIPELINE("only one stage", STAGE(1, 2), STAGE(6, 4), {.run = change, .side = FERRY_HOST, .reads = 4});
    BAD_PIPELINE("does not have", STAGE(8, 0));
    BAD_PIPELINE("no function", {.side = FERRY_HOST});
    assert_null(pipeline);

    const struct ferry_array huge[] = {{.data = a, .row_bytes = SIZE_MAX / 2, .role = FERRY_IN}};
    REFUSED(ferry_call(dev, ferry_call_params(.enqueue = change, .rows = 4, FERRY_ARRAYS(huge)), &err),
            FERRY_OUT_OF_RANGE, "overflows");
    REFUSED(ferry_call(dev, ferry_call_params(.enqueue = change, FERRY_ARRAYS(huge)), &err), FERRY_INVALID,
            "rows, not 0");
    REFUSED(ferry_call(dev, ferry_call_params(.rows = 1, .arrays = huge, .array_count = 33), &err), FERRY_OUT_OF_RANGE,
            "32 arrays");
    const struct ferry_array newer[] = {{.data = a, .row_bytes = 8, .role = FERRY_IN, .flags = 2 * FERRY_RECYCLE}};
    REFUSED(ferry_call(dev, ferry_call_params(.rows = 1, FERRY_ARRAYS(newer)), &err), FERRY_UNSUPPORTED, "newer than");
    REFUSED(ferry_call(NULL, ferry_call_params(.rows = 1), &err), FERRY_INVALID, "device is NULL");
}

static int copy_rows(void *user, const struct ferry_band *band) {
    (void)user;
    const struct ferry_view *from = band->views[0];
    const struct ferry_view *to = band->views[1];
    cl_int code = CL_SUCCESS;
    for (size_t y = 0; y < band->rows; y++)
        code |= clEnqueueCopyBuffer(queue, from->mem, to->mem, y * from->pitch, y * to->pitch, ROW / 2, 0, NULL, NULL);
    return code;
}

TEST(two_halves_of_one_image_are_different_arrays) {
    uint8_t *image = random_bytes(SIZE);
    const struct ferry_array arrays[] = {
        {.data = image, .row_bytes = ROW / 2, .pitch = ROW, .role = FERRY_IN},
        {.data = image + ROW / 2, .row_bytes = ROW / 2, .pitch = ROW, .role = FERRY_OUT}};
    OK(ferry_call(dev, ferry_call_params(.enqueue = copy_rows, .rows = ROWS, FERRY_ARRAYS(arrays), .band_rows = 9),
                  &err));
    for (size_t y = 0; y < ROWS; y++)
        SAME(image + y * ROW + ROW / 2, image + y * ROW, ROW / 2);
    free(image);
}

static int copy_band(void *user, const struct ferry_band *band) {
    (void)user;
    return clEnqueueCopyBuffer(queue, band->views[0]->mem, band->views[1]->mem, 0, 0, band->rows * ROW, 0, NULL, NULL);
}

TEST(an_input_may_be_read_only_and_adopted_elsewhere) {
    uint8_t *input = random_bytes(SIZE);
    uint8_t *output = random_bytes(SIZE);
    const struct ferry_array arrays[] = {{.data = input, .row_bytes = ROW, .role = FERRY_IN},
                                         {.data = output, .row_bytes = ROW, .role = FERRY_OUT}};
    assert_int_equal(mprotect(input, SIZE, PROT_READ), 0);
    for (size_t i = 0; i < 4 * FY_COUNT(strategies); i++) {
        ferry_buffer *other = i % 2 ? CREATE(.bytes = ROW, .adopt = input + SIZE / 2, .strategy = "staged") : NULL;
        memset(output, 0, SIZE);
        OK(ferry_call(dev,
                      ferry_call_params(.enqueue = copy_band, .rows = ROWS, FERRY_ARRAYS(arrays),
                                        .band_rows = i & 2 ? 8 : 0, .strategy = strategies[i / 4]),
                      &err));
        SAME(output, input, SIZE);
        ferry_buffer_destroy(&other);
    }
    assert_int_equal(mprotect(input, SIZE, PROT_READ | PROT_WRITE), 0);
    free(input), free(output);
}

TEST(a_buffer_that_has_shrunk_since_planning_is_refused) {
    struct script script = {0};
    uint8_t small[ROW] = {0};
    ferry_buffer *buf = CREATE(.bytes = SIZE);
    const struct ferry_array arrays[] = {{.buffer = buf, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    const struct ferry_stage stages[] = {IN_PLACE(FERRY_HOST, &script)};
    ferry_pipeline *pipeline;
    OK(ferry_pipeline_create(dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = ROWS),
                             &pipeline, &err));
    OK(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = small, .bytes = ROW), &err));
    REFUSED(ferry_pipeline_run(pipeline, &err), FERRY_OUT_OF_RANGE, "its buffer has 4096");
    ferry_pipeline_destroy(&pipeline);
    ferry_buffer_destroy(&buf);
}

TEST(a_stream_that_runs_empty_keeps_counting_and_hands_its_accumulator_back) {
    struct script script = {.array = 1};
    _Alignas(128) uint8_t sum[128] = {0};
    const struct ferry_array arrays[] = {{.row_bytes = ROW, .role = FERRY_IN},
                                         {.data = sum, .row_bytes = sizeof sum, .role = FERRY_ACCUMULATOR}};
    const struct ferry_stage stages[] = {{change, &script, NULL, FERRY_DEVICE, 3, 2, 0}};
    ferry_pipeline *stream;
    const struct ferry_band *item;
    OK(ferry_pipeline_create(dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = 1), &stream,
                             &err));
    for (uint8_t i = 0; i < 5; i++) {
        sum[0] = i;
        OK(ferry_pipeline_acquire(stream, &item, &err));
        memset(item->views[0]->data, 0, ROW);
        OK(ferry_pipeline_submit(stream, &err));
        OK(ferry_pipeline_collect(stream, 0, &item, &err));
        assert_int_equal(item->index, i);
        REFUSED(ferry_pipeline_collect(stream, 0, &item, &err), FERRY_ENDED, "no item");
        assert_int_equal(sum[0], 3 * i + 1);
    }
    ferry_pipeline_destroy(&stream);
}

static void reopen_on(const char *profile) {
    ferry_close(&dev);
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = profile), &dev, &err));
}

TEST(tuning_leaves_the_data_and_its_winner_is_remembered) {
    enum { MANY_ROWS = 600 };
    const size_t bytes = (size_t)MANY_ROWS * ROW;
    assert_int_equal(make_scratch(NULL), 0);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/profile", scratch);
    reopen_on(path);
    struct script script = {0};
    uint8_t *data = random_bytes(bytes);
    uint8_t *model = copy_of(data, bytes);
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    struct ferry_call_params call =
        *ferry_call_params(.enqueue = change, .user = &script, .rows = MANY_ROWS, FERRY_ARRAYS(arrays), .info = &info);
    REFUSED(ferry_tune(dev, ferry_tune_params(.call = &call), &err), FERRY_INVALID, "no name");

    call.name = "my work #1";
    script.failing_band = 2;
    REFUSED(ferry_tune(dev, ferry_tune_params(.call = &call), &err), FERRY_FAILED, "band 1");
    SAME(data, model, bytes);

    struct ferry_trial trials[32];
    size_t filled;
    script.failing_band = 0;
    OK(ferry_tune(dev, ferry_tune_params(.call = &call, FERRY_ITEMS(trials), .filled = &filled), &err));
    SAME(data, model, bytes);
    assert_true(filled >= (fy_has_host_atomics(&dev->caps) ? 6U : 4U));
    for (size_t i = 1; i < filled; i++)
        assert_true(trials[i - 1].seconds <= trials[i].seconds);

    reopen_on(path);
    assert_false(dev->profile.probed);
    assert_string_equal(fy_tuned_find(&dev->profile, call.name)->strategy, trials[0].strategy);
    OK(ferry_call(dev, &call, &err));
    assert_int_equal(info.band_rows, trials[0].band_rows);

    struct {
        struct ferry_trial known;
        uint64_t newer;
    } grown = {.newer = 1};
    call.band_rows = info.band_rows;
    call.strategy = info.strategy;
    OK(ferry_tune(dev, ferry_tune_params(.call = &call, .items = &grown.known, .count = 1, .stride = sizeof grown),
                  &err));
    assert_int_equal(grown.known.band_rows, call.band_rows);
    assert_int_equal(grown.newer, 0);
    assert_int_equal(remove_scratch(NULL), 0);
    free(data), free(model);
}

/* Timing picks the winner, so each trial is made the winner in turn. */
TEST(any_winner_runs_as_if_asked_for_and_credits_the_tuning_unless_it_meets_an_obstacle) {
    enum { MANY_ROWS = 600 };
    struct script script = {0};
    uint8_t *data = random_bytes((size_t)MANY_ROWS * ROW);
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    struct ferry_flow_info tuned = FERRY_INIT(ferry_flow_info), asked = tuned;
    const struct ferry_call_params call = *ferry_call_params(.enqueue = change, .user = &script, .rows = MANY_ROWS,
                                                             FERRY_ARRAYS(arrays), .name = "work", .info = &tuned);
    struct ferry_trial trials[32];
    size_t filled;
    OK(ferry_tune(dev, ferry_tune_params(.call = &call, FERRY_ITEMS(trials), .filled = &filled), &err));
    for (size_t i = 0; i < filled; i++) {
        struct ferry_call_params forced = call;
        forced.strategy = trials[i].strategy;
        forced.band_rows = trials[i].band_rows;
        forced.info = &asked;
        OK(ferry_tune(dev, ferry_tune_params(.call = &forced), &err));
        OK(ferry_call(dev, &forced, &err));
        OK(ferry_call(dev, &call, &err));
        assert_int_equal(tuned.band_rows, trials[i].band_rows);
        assert_string_equal(tuned.strategy, asked.strategy);
        if (!strcmp(forced.strategy, "staged") || strcmp(tuned.reason, asked.reason) != 0)
            CONTAINS(tuned.reason, "ferry_tune");
    }
    free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(a_threaded_stage_runs_on_another_thread),
        WITH_DEVICE(a_failing_stage_is_named_with_its_band_and_the_pipeline_can_run_again),
        WITH_DEVICE(a_failing_driver_gives_an_error_or_the_right_result),
        WITH_DEVICE(a_stream_keeps_order_and_pushes_back),
        WITH_DEVICE(geometries_that_cannot_work_are_refused_before_anything_runs),
        WITH_DEVICE(two_halves_of_one_image_are_different_arrays),
        WITH_DEVICE(an_input_may_be_read_only_and_adopted_elsewhere),
        WITH_DEVICE(a_buffer_that_has_shrunk_since_planning_is_refused),
        WITH_DEVICE(a_stream_that_runs_empty_keeps_counting_and_hands_its_accumulator_back),
        WITH_DEVICE(tuning_leaves_the_data_and_its_winner_is_remembered),
        WITH_DEVICE(any_winner_runs_as_if_asked_for_and_credits_the_tuning_unless_it_meets_an_obstacle),
    };
    return RUN_WITH_CONTEXT(tests);
}
