/* Calls on several devices. */
#include "device/discover.h"
#include "device_stages.h"
#include "driver/serial_commands.h"

/* ---- One stage over plain arrays ---- */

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

static atomic_size_t launched_rows;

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

TEST(a_call_that_was_faster_on_one_device_runs_there) {
    struct job job;
    begin_job(&job, 1, NULL);
    job.params.band_rows = 0;
    run_job(&job);
    favour(1);

    /* Its input is a buffer of the other device, whose queue has yet to fill it. */
    ferry_buffer *input;
    OK(ferry_buffer_create(devices[0], ferry_buffer_params(.bytes = SIZE), &input, &err));
    CL(clEnqueueWriteBuffer(devices[0]->queue, on_device(input, FERRY_OVERWRITE), CL_FALSE, 0, SIZE, job.in, 0, NULL,
                            NULL));
    job.arrays[IN].data = NULL;
    job.arrays[IN].buffer = input;
    memset(job.out, 0, SIZE);
    run_job(&job);
    assert_true(job.info.device_rows[0] == 0 && job.info.device_rows[1] == ROWS && job.info.bands == 1);

    seen_devices = 3;
    job.blur.before = fail_on_the_second;
    for (manner = RETURNS; manner <= THROWS; manner++) {
        REFUSED(ferry_call(NULL, &job.params, &err), FERRY_FAILED, "device 1 (");
        assert_true(live_exceptions() == 0 && job.info.done_rows == 0);
        assert_true(FY_IS_WINDOWS || uncaught_exceptions() == 0);
    }

    /* Another name is another flow, and a band size asks for sharing. */
    job.blur.before = meet;
    for (int has_name = 0; has_name < 2; has_name++) {
        seen_devices = 0;
        job.params.name = has_name ? "another" : NULL;
        job.params.band_rows = has_name ? 0 : 16;
        run_job(&job);
    }
    ferry_buffer_destroy(&input);
    end_job(&job);
}

static int meet_without_the_second(const struct ferry_band *band) {
    return band->device == 1 ? FAILURE : meet(band);
}

TEST(a_paused_device_takes_no_part) {
    struct job job;
    begin_job(&job, 1, NULL);
    job.params.band_rows = 0;
    job.params.device_count = DEVICES;
    /* The best-ranked device always takes part. */
    if (fy_is_better_device(&devices[1]->caps, &devices[0]->caps)) {
        end_job(&job);
        skip();
    }
    run_job(&job);
    devices[0]->settings.ignores_load = false;
    devices[0]->share_history->records[0].pauses[1] = 1e6;
    job.blur.before = meet_without_the_second;
    run_job(&job);
    assert_int_equal(job.info.device_rows[0] + job.info.device_rows[2], ROWS);
    end_job(&job);
}

TEST(a_call_on_one_of_several_devices_sees_what_any_queue_has_yet_to_write) {
    struct job job;
    begin_job(&job, 1, NULL);
    job.params.band_rows = 0;
    run_job(&job);
    for (size_t d = 0; d < 2; d++) {
        /* PoCL's basic device does not wait for a command that is held back. */
        if (fy_needs_serial_commands(devices[d]->caps.platform, devices[d]->caps.name))
            continue;
        favour(1);
        cl_mem input = clCreateBuffer(devices[d]->context, CL_MEM_COPY_HOST_PTR, SIZE, job.in, NULL);
        cl_event gate = clCreateUserEvent(devices[d]->context, NULL);
        memset(job.in, 0, SIZE);
        CL(clEnqueueReadBuffer(devices[d]->queue, input, CL_FALSE, 0, SIZE, job.in, 1, &gate, NULL));
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, open_later, gate), 0);
        run_job(&job);
        assert_int_equal(job.info.device_rows[1], ROWS);
        pthread_join(thread, NULL);
        CL(clReleaseEvent(gate) | clReleaseMemObject(input));
    }
    end_job(&job);
}

static int run_another_and_throw(void *job, const struct ferry_band *band) {
    (void)band;
    run_job(job);
    throw_exception();
    return 0;
}

TEST(a_stage_may_run_a_call_on_one_of_several_devices_and_then_throw) {
    struct job inner, outer;
    begin_job(&inner, 1, NULL);
    begin_job(&outer, 1, NULL);
    inner.params.band_rows = 0;
    run_job(&inner);
    favour(1);
    outer.params.enqueue = run_another_and_throw;
    outer.params.user = &inner;
    outer.params.band_rows = ROWS;
    REFUSED(ferry_call(NULL, &outer.params, &err), FERRY_FAILED, "threw an exception");
    end_job(&inner), end_job(&outer);
}

static int require_no_cancellation(const struct ferry_band *band) {
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    return band->device == 1 && state == PTHREAD_CANCEL_DISABLE ? 0 : FAILURE;
}

TEST(a_device_stage_on_the_callers_thread_cannot_be_cancelled) {
    if (FY_IS_WINDOWS)
        skip();
    struct job job;
    begin_job(&job, 1, NULL);
    job.params.band_rows = 0;
    run_job(&job);
    favour(1);
    job.blur.before = require_no_cancellation;
    run_job(&job);
    end_job(&job);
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
    struct ferry_array kept[] = {job.arrays[TABLE], job.arrays[IN]};
    ferry_buffer *both;
    OK(ferry_buffer_create(devices[0], ferry_buffer_params(.bytes = SIZE), &both, &err));
    for (size_t i = TABLE; i <= IN; i++) {
        job.arrays[i].data = NULL;
        job.arrays[i].buffer = both;
    }
    REFUSED(ferry_call(NULL, params, &err), FERRY_INVALID, "is the same buffer as array 0");
    ferry_buffer_destroy(&both);
    memcpy(job.arrays, kept, sizeof kept);

    params->enqueue = use_the_first_kernel;
    /* Not every driver looks whose kernel it is given. */
    if (devices[1]->caps.platform_id == devices[2]->caps.platform_id) {
        REFUSED(ferry_call(NULL, params, &err), FERRY_FAILED, "another context");
        CONTAINS(err.text, "device 1 (");
    }
    end_job(&job);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        MEETING(a_device_that_blocks_holds_up_no_other),
        MEETING(a_set_of_one_is_a_plain_flow),
        MEETING(buffers_of_any_of_the_devices_serve_as_arrays),
        MEETING(a_failure_names_its_device_and_keeps_the_rows_before_it),
        MEETING(a_call_that_was_faster_on_one_device_runs_there),
        MEETING(a_call_on_one_of_several_devices_sees_what_any_queue_has_yet_to_write),
        MEETING(a_paused_device_takes_no_part),
        MEETING(a_stage_may_run_a_call_on_one_of_several_devices_and_then_throw),
        MEETING(a_device_stage_on_the_callers_thread_cannot_be_cancelled),
        MEETING(a_drivers_failure_anywhere_names_a_device_and_keeps_what_it_reports),
        MEETING(bad_sets_name_their_cause),
    };
    return run_with_devices(tests, FY_COUNT(tests), source, "blur");
}
