/* What a stream's stages keep between items reaches the caller. */
#include "support/flows.h"

/* One size moves directly, and the other through pinned memory where that pays. */
static const size_t sizes[] = {128, 64 * KiB};

enum keeper { KERNEL, KERNEL_AFTER_CPU, CPU, CPU_THREAD, KEEPERS };

static ferry_pipeline *stream;
static struct script scripts[2];
static uint8_t *sum, *model;
static size_t bytes;

static void create(enum keeper keeper, const char *strategy, ferry_buffer *buffer) {
    scripts[0] = (struct script){0};
    scripts[1] = (struct script){.array = 1};
    const struct ferry_array arrays[] = {
        {.row_bytes = ROW, .role = FERRY_IN_OUT},
        {.data = buffer ? NULL : sum, .buffer = buffer, .row_bytes = bytes, .role = FERRY_ACCUMULATOR}};
    struct ferry_stage stages[] = {IN_PLACE(keeper == KERNEL_AFTER_CPU ? FERRY_HOST : FERRY_DEVICE, &scripts[0]),
                                   {change, &scripts[1], NULL, keeper < CPU ? FERRY_DEVICE : FERRY_HOST, 3, 2, 0}};
    stages[0].flags = keeper == KERNEL_AFTER_CPU ? FERRY_THREADED : 0;
    stages[1].flags = keeper == CPU_THREAD ? FERRY_THREADED : 0;
    OK(ferry_pipeline_create(
        dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = 1, .strategy = strategy),
        &stream, &err));
}

static void acquire(void) {
    const struct ferry_band *item;
    OK(ferry_pipeline_acquire(stream, &item, &err));
    memset(item->views[0]->data, 0, ROW);
}

static void submit(void) {
    OK(ferry_pipeline_submit(stream, &err));
    apply_affine(model, bytes, 3, 1);
}

static void send(size_t count) {
    for (size_t i = 0; i < count; i++)
        acquire(), submit();
}

static void drain(void) {
    const struct ferry_band *item;
    while (ferry_pipeline_collect(stream, 0, &item, &err) == FERRY_OK)
        continue;
    REQUIRE(err.status == FERRY_ENDED, "%s", err.text);
}

static void begin(size_t size) {
    bytes = size;
    sum = random_bytes(bytes);
    model = copy_of(sum, bytes);
}

static void end(void) {
    ferry_pipeline_destroy(&stream);
    SAME(sum, model, bytes);
    free(sum), free(model);
}

static void for_each_kind(void (*scenario)(void)) {
    FOR_EACH_STRATEGY (strategy) {
        for (size_t i = 0; i < KEEPERS * FY_COUNT(sizes); i++) {
            begin(sizes[i / KEEPERS]);
            create((enum keeper)(i % KEEPERS), strategy, NULL);
            scenario();
            end();
        }
    }
}

static void drain_with_an_item_acquired(void) {
    send(2);
    acquire();
    drain();
    SAME(sum, model, bytes);
    sum[0] = model[0] = 7;
    submit();
    drain();
    SAME(sum, model, bytes);

    /* No stage runs after this, so destroying must leave the caller's value. */
    acquire();
    sum[0] = model[0] = 9;
}

TEST(an_acquired_item_does_not_hold_the_accumulator_back) {
    for_each_kind(drain_with_an_item_acquired);
}

static void leave_items_in_flight(void) {
    send(1);
    drain();
    send(3);
    acquire();
}

TEST(destroying_finishes_the_submitted_items) {
    for_each_kind(leave_items_in_flight);
}

TEST(discarding_leaves_the_callers_memory_alone) {
    begin(sizes[0]);
    create(KERNEL, NULL, NULL);
    send(2);
    memcpy(model, sum, bytes);
    ferry_pipeline_discard(&stream);
    assert_null(stream);
    ferry_pipeline_discard(&stream);
    ferry_pipeline_discard(NULL);
    end();
}

TEST(a_failing_stage_does_not_lose_the_earlier_items) {
    const struct ferry_band *item;
    begin(sizes[0]);
    create(KERNEL, NULL, NULL);
    scripts[1].failing_band = 3;
    send(2);
    acquire();
    ferry_status status = ferry_pipeline_submit(stream, &err);
    while (status == FERRY_OK)
        status = ferry_pipeline_collect(stream, 0, &item, &err);
    assert_int_equal(status, FERRY_FAILED);
    SAME(sum, model, bytes);
    send(1);
    end();
}

TEST(a_failure_while_destroying_is_logged) {
    begin(sizes[0]);
    create(CPU_THREAD, NULL, NULL);
    scripts[1].failing_band = 1;
    acquire();
    /* Whether the thread fails before submit returns is a race, and either call has to tell. */
    ferry_status status = ferry_pipeline_submit(stream, &err);
    end();
    CONTAINS(status == FERRY_OK ? warnings : err.text, "stage 1 returned -1234 on band 0");
}

TEST(the_host_may_look_at_an_accumulators_buffer_between_items) {
    const struct ferry_band *item;
    FOR_EACH_STRATEGY (strategy) {
        begin(sizes[0]);
        ferry_buffer *buffer = CREATE(.bytes = bytes, .adopt = sum, .strategy = strategy);
        create(KERNEL, NULL, buffer);
        for (size_t i = 0; i < 3; i++) {
            send(1);
            OK(ferry_pipeline_collect(stream, 0, &item, &err));
            SAME(on_host(buffer, FERRY_READ), model, bytes);
        }
        send(2);
        ferry_pipeline_destroy(&stream);
        OK(ferry_buffer_detach(buffer, &err));
        ferry_buffer_destroy(&buffer);
        end();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(an_acquired_item_does_not_hold_the_accumulator_back),
        WITH_DEVICE(destroying_finishes_the_submitted_items),
        WITH_DEVICE(discarding_leaves_the_callers_memory_alone),
        WITH_DEVICE(a_failing_stage_does_not_lose_the_earlier_items),
        WITH_DEVICE(a_failure_while_destroying_is_logged),
        WITH_DEVICE(the_host_may_look_at_an_accumulators_buffer_between_items),
    };
    return RUN_WITH_CONTEXT(tests);
}
