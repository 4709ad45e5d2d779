/* Stages that do not return. */
#include "exceptions.h"
#include "support/flows.h"

#include <sys/mman.h>

enum way { THROW, LONGJMP, EXIT, CANCEL, WAYS };
enum { BAND_ROWS = 8, LEAVING_BAND = 4 };

static enum way way;
static bool leaves;
static jmp_buf target;

static uint8_t *data;
static struct script script;
static ferry_pipeline *pipeline;
static struct ferry_call_params call;

static void leave(void) {
    if (way == THROW)
        throw_exception();
    if (way == LONGJMP)
        longjmp(target, 1);
    if (way == EXIT)
        pthread_exit(PTHREAD_CANCELED);
    pthread_cancel(pthread_self());
    pthread_testcancel();
}

/* It leaves with its own kernel enqueued, and other bands under way. */
static int change_and_leave(void *user, const struct ferry_band *band) {
    int result = change(user, band);
    if (leaves && band->index == LEAVING_BAND)
        leave();
    return result;
}

static void *run_body(void *body) {
    (*(void (**)(void))body)();
    return NULL;
}

static void expect_to_leave(void (*body)(void)) {
    leaves = true;
    if (way == THROW) {
        assert_true(catches_exception(body));
    } else if (way == LONGJMP) {
        if (!setjmp(target)) {
            body();
            fail_msg("the stage did not jump");
        }
    } else {
        pthread_t thread;
        void *result;
        assert_int_equal(pthread_create(&thread, NULL, run_body, (void *)&body), 0);
        assert_int_equal(pthread_join(thread, &result), 0);
        assert_ptr_equal(result, PTHREAD_CANCELED);
    }
    leaves = false;
}

/* A late access crashes, and memory that is still adopted is refused. */
static void expect_data_to_be_free(void) {
    assert_int_equal(mprotect(data, SIZE, PROT_NONE), 0);
    CL(clFinish(queue));
    assert_int_equal(mprotect(data, SIZE, PROT_READ | PROT_WRITE), 0);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = data);
    ferry_buffer_destroy(&buf);
}

static void expect_one_more_run(void (*run)(void), size_t stages) {
    fill_random(data, SIZE);
    uint8_t *model = copy_of(data, SIZE);
    for (size_t s = 0; s < stages; s++)
        apply_affine(model, SIZE, 3, 1);
    run();
    SAME(data, model, SIZE);
    free(model);
}

static void make_call(void) {
    OK(ferry_call(dev, &call, &err));
}

static void run_pipeline(void) {
    OK(ferry_pipeline_run(pipeline, &err));
}

static void describe_call(struct ferry_array *array, const char *strategy) {
    *array = (struct ferry_array){.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT};
    call = *ferry_call_params(.enqueue = change_and_leave, .user = &script, .rows = ROWS, .arrays = array,
                              .array_count = 1, .array_stride = sizeof *array, .band_rows = BAND_ROWS,
                              .strategy = strategy);
}

TEST(a_call_is_drained_however_its_stage_ends) {
    struct ferry_array array;
    data = random_bytes(SIZE);
    FOR_EACH_STRATEGY (strategy) {
        describe_call(&array, strategy);
        for (way = 0; way < WAYS; way++) {
            expect_to_leave(make_call);
            expect_data_to_be_free();
        }
        expect_one_more_run(make_call, 1);
    }
    free(data);
}

static void create_pipeline(size_t leaving_stage) {
    static struct script scripts[3];
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    struct ferry_stage stages[] = {IN_PLACE(FERRY_HOST, &scripts[0]), IN_PLACE(FERRY_DEVICE, &scripts[1]),
                                   IN_PLACE(FERRY_HOST, &scripts[2])};
    stages[0].flags = FERRY_THREADED;
    stages[leaving_stage].run = change_and_leave;
    OK(ferry_pipeline_create(
        dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = ROWS, .band_rows = BAND_ROWS),
        &pipeline, &err));
}

TEST(a_pipeline_is_drained_and_can_run_again) {
    data = random_bytes(SIZE);
    for (size_t stage = 1; stage < 3; stage++) {
        create_pipeline(stage);
        for (way = 0; way < WAYS; way++) {
            expect_to_leave(run_pipeline);
            expect_data_to_be_free();
            expect_one_more_run(run_pipeline, 3);
        }
        ferry_pipeline_destroy(&pipeline);
        assert_null(pipeline);
    }
    free(data);
}

TEST(a_threaded_stage_that_throws_or_ends_its_thread_fails_the_flow) {
    data = random_bytes(SIZE);
    create_pipeline(0);
    for (way = 0; way < WAYS; way++) {
        if (way == LONGJMP) /* it cannot leave a thread */
            continue;
        leaves = true;
        REFUSED(ferry_pipeline_run(pipeline, &err), FERRY_FAILED,
                way == THROW ? "stage 0 (\"change\") threw an exception on band 4"
                             : "stage 0 (\"change\") ended its thread on band 4");
        leaves = false;
        assert_int_equal(live_exceptions(), 0);
        expect_data_to_be_free();
        expect_one_more_run(run_pipeline, 3);
    }
    ferry_pipeline_destroy(&pipeline);
    free(data);
}

static void pass_items(void) {
    const struct ferry_band *item;
    for (size_t i = 0; i <= LEAVING_BAND; i++) {
        OK(ferry_pipeline_acquire(pipeline, &item, &err));
        memset(item->views[0]->data, 0, ROW);
        OK(ferry_pipeline_submit(pipeline, &err));
        OK(ferry_pipeline_collect(pipeline, 0, &item, &err));
    }
}

TEST(a_stream_keeps_its_accumulator_and_starts_afresh) {
    uint8_t sum = 0;
    uint8_t model = 0;
    struct script on_sum = {.array = 1};
    const struct ferry_array arrays[] = {{.row_bytes = ROW, .role = FERRY_IN},
                                         {.data = &sum, .row_bytes = 1, .role = FERRY_ACCUMULATOR}};
    const struct ferry_stage stages[] = {{change_and_leave, &on_sum, NULL, FERRY_DEVICE, 3, 2, 0}};
    OK(ferry_pipeline_create(dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = 1),
                             &pipeline, &err));
    for (way = 0; way < WAYS; way++) {
        expect_to_leave(pass_items);
        for (size_t i = 0; i <= LEAVING_BAND; i++)
            apply_affine(&model, 1, 3, 1);
        assert_int_equal(sum, model);
    }
    ferry_pipeline_destroy(&pipeline);
    assert_int_equal(sum, model);
}

static void tune(void) {
    OK(ferry_tune(dev, ferry_tune_params(.call = &call), &err));
}

TEST(a_tuning_restores_the_arrays) {
    struct ferry_array array;
    data = random_bytes(SIZE);
    uint8_t *model = copy_of(data, SIZE);
    describe_call(&array, NULL);
    call.name = "leaves";
    call.depth = 2;
    for (way = 0; way < WAYS; way++) {
        expect_to_leave(tune);
        expect_data_to_be_free();
        SAME(data, model, SIZE);
    }
    free(data), free(model);
}

static int call_from_stage(void *catches, const struct ferry_band *band) {
    if (band->index == 1 && *(bool *)catches)
        expect_to_leave(make_call);
    else if (band->index == 1)
        make_call();
    return 0;
}

TEST(only_the_flows_that_are_left_are_drained) {
    struct ferry_array inner;
    bool catches;
    uint8_t *other = random_bytes(SIZE);
    data = random_bytes(SIZE);
    describe_call(&inner, NULL);
    const struct ferry_array arrays[] = {{.data = other, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    const struct ferry_stage stages[] = {{call_from_stage, &catches, NULL, FERRY_DEVICE, 1, 1, 0}};
    OK(ferry_pipeline_create(
        dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = ROWS, .band_rows = BAND_ROWS),
        &pipeline, &err));
    for (way = 0; way < WAYS; way++) {
        catches = false;
        expect_to_leave(run_pipeline);
        expect_data_to_be_free();
        catches = true;
        run_pipeline();
    }
    ferry_pipeline_destroy(&pipeline);
    free(data), free(other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(a_call_is_drained_however_its_stage_ends),
        WITH_DEVICE(a_pipeline_is_drained_and_can_run_again),
        WITH_DEVICE(a_threaded_stage_that_throws_or_ends_its_thread_fails_the_flow),
        WITH_DEVICE(a_stream_keeps_its_accumulator_and_starts_afresh),
        WITH_DEVICE(a_tuning_restores_the_arrays),
        WITH_DEVICE(only_the_flows_that_are_left_are_drained),
    };
    return RUN_WITH_CONTEXT(tests);
}
