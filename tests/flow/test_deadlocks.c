/* Calls that nothing could ever let go on. */
#include "support/flows.h"

#include <unistd.h>

static ferry_pipeline *pipeline;
static atomic_size_t refusals;

static void count_refusal(ferry_status status) {
    refusals += status == FERRY_INVALID && strstr(err.text, "would wait for a stage");
}

static int use_own_pipeline(void *is_stream, const struct ferry_band *band) {
    (void)band;
    const struct ferry_band *item;
    if (is_stream) {
        count_refusal(ferry_pipeline_acquire(pipeline, &item, &err));
        count_refusal(ferry_pipeline_submit(pipeline, &err));
        count_refusal(ferry_pipeline_collect(pipeline, 0, &item, &err));
    } else {
        count_refusal(ferry_pipeline_run(pipeline, &err));
    }
    ferry_pipeline_destroy(&pipeline);
    ferry_pipeline_discard(&pipeline);
    return pipeline == NULL;
}

static void create(void *data, uint32_t flags) {
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    const struct ferry_stage stages[] = {{use_own_pipeline, data ? NULL : &pipeline, NULL, FERRY_HOST, 1, 1, flags}};
    refusals = 0;
    OK(ferry_pipeline_create(dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = 1),
                             &pipeline, &err));
}

TEST(a_stage_cannot_run_or_end_its_own_pipeline) {
    uint8_t data[ROW] = {0};
    for (uint32_t flags = 0; flags <= FERRY_THREADED; flags += FERRY_THREADED) {
        create(data, flags);
        OK(ferry_pipeline_run(pipeline, &err));
        assert_int_equal(refusals, 1);
        CONTAINS(warnings, "a pipeline was not destroyed");
        ferry_pipeline_destroy(&pipeline);
        assert_null(pipeline);
    }
}

TEST(a_stage_cannot_drive_or_end_its_own_stream) {
    const struct ferry_band *item;
    for (uint32_t flags = 0; flags <= FERRY_THREADED; flags += FERRY_THREADED) {
        create(NULL, flags);
        OK(ferry_pipeline_acquire(pipeline, &item, &err));
        OK(ferry_pipeline_submit(pipeline, &err));
        ferry_pipeline_destroy(&pipeline);
        assert_null(pipeline);
        assert_int_equal(refusals, 3);
        CONTAINS(warnings, "a pipeline was not destroyed");
    }
}

static ferry_snapshot *snapshot;
static ferry_buffer *buffer;

static void begin(void) {
    buffer = CREATE(.bytes = ROW);
    memset(on_host(buffer, FERRY_OVERWRITE), 1, ROW);
    OK(ferry_snapshot_create(dev, &snapshot, &err));
}

static void end(void) {
    ferry_snapshot_destroy(&snapshot);
    ferry_buffer_destroy(&buffer);
}

static ferry_status take(size_t step) {
    return ferry_snapshot_take(snapshot, ferry_snapshot_params(.buffers = &buffer, .count = 1, .step = step), &err);
}

TEST(a_take_with_nobody_to_view_says_so_and_keeps_the_picture) {
    const struct ferry_picture *picture;
    begin();
    OK(take(1));
    REFUSED(take(2), FERRY_BUSY, "waits for the previous picture to be viewed");
    OK(ferry_snapshot_view(snapshot, 0, &picture, &err));
    assert_int_equal(picture->step, 1);
    end();
}

static void *take_one(void *unused) {
    OK(take(1));
    return unused;
}

TEST(a_view_whose_taker_has_gone_says_so) {
    const struct ferry_picture *picture;
    pthread_t taker;
    begin();
    assert_int_equal(pthread_create(&taker, NULL, take_one, NULL), 0);
    OK(ferry_snapshot_view(snapshot, 0, &picture, &err));
    ferry_snapshot_release(snapshot);
    assert_int_equal(pthread_join(taker, NULL), 0);
    REFUSED(ferry_snapshot_view(snapshot, 0, &picture, &err), FERRY_BUSY, "waits for a picture to be taken");
    end();
}

static void *view_one(void *status) {
    const struct ferry_picture *picture;
    *(ferry_status *)status = ferry_snapshot_view(snapshot, 0, &picture, &err);
    return NULL;
}

TEST(a_viewer_waits_for_a_creator_that_is_idle_for_long) {
    ferry_status status;
    pthread_t viewer;
    begin();
    assert_int_equal(pthread_create(&viewer, NULL, view_one, &status), 0);
    sleep(4); /* longer than a call waits for an unknown thread */
    OK(take(1));
    assert_int_equal(pthread_join(viewer, NULL), 0);
    assert_int_equal(status, FERRY_OK);
    end();
}

static ferry_snapshot *other;

static void *view_one_of_each(void *status) {
    const struct ferry_picture *picture;
    OK(ferry_snapshot_view(snapshot, 0, &picture, &err));
    ferry_snapshot_release(snapshot);
    *(ferry_status *)status = ferry_snapshot_view(other, 0, &picture, &err);
    ferry_snapshot_end(snapshot);
    return NULL;
}

TEST(one_of_two_threads_that_wait_for_each_other_is_told) {
    ferry_status viewed;
    pthread_t viewer;
    begin();
    OK(ferry_snapshot_create(dev, &other, &err));
    assert_int_equal(pthread_create(&viewer, NULL, view_one_of_each, &viewed), 0);
    OK(take(1));
    OK(take(2));
    ferry_status taken = take(3);
    ferry_snapshot_end(other);
    assert_int_equal(pthread_join(viewer, NULL), 0);
    assert_true(taken == FERRY_BUSY || viewed == FERRY_BUSY);
    ferry_snapshot_destroy(&other);
    end();
}

TEST(a_cancelled_viewer_leaves_the_snapshot_usable) {
    ferry_status status;
    pthread_t viewer;
    void *result;
    begin();
    assert_int_equal(pthread_create(&viewer, NULL, view_one, &status), 0);
    assert_int_equal(pthread_cancel(viewer), 0);
    assert_int_equal(pthread_join(viewer, &result), 0);
    assert_ptr_equal(result, PTHREAD_CANCELED);
    OK(take(1));
    end();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(a_stage_cannot_run_or_end_its_own_pipeline),
        WITH_DEVICE(a_stage_cannot_drive_or_end_its_own_stream),
        WITH_DEVICE(a_take_with_nobody_to_view_says_so_and_keeps_the_picture),
        WITH_DEVICE(a_view_whose_taker_has_gone_says_so),
        WITH_DEVICE(a_viewer_waits_for_a_creator_that_is_idle_for_long),
        WITH_DEVICE(one_of_two_threads_that_wait_for_each_other_is_told),
        WITH_DEVICE(a_cancelled_viewer_leaves_the_snapshot_usable),
    };
    return RUN_WITH_CONTEXT(tests);
}
