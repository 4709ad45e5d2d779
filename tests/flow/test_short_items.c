/* Items that are shorter than their slots, and slots that are given back. Each test runs on one device and on two. */
#include "support/buffers.h"

enum { CAPACITY = 96 * 1024 };

static ferry_device *pair[2];

static ferry_pipeline *create_stream(struct ferry_pipeline_params *params, size_t device_count) {
    pair[0] = dev;
    if (device_count > 1)
        OK(ferry_open(ferry_open_params(.queue = queue, .profile = "none"), &pair[1], &err));
    params->devices = pair;
    params->device_count = device_count;
    ferry_pipeline *stream;
    OK(ferry_pipeline_create(dev, params, &stream, &err));
    ferry_close(&pair[1]);
    return stream;
}

static size_t most_devices(void) {
    return is_simulated() ? 1 : 2;
}

static int change_on_device(void *unused, const struct ferry_band *band) {
    (void)unused;
    enqueue_affine(band->views[0]->mem, 0, band->views[0]->bytes, 3, 1);
    return 0;
}

static int copy_on_host(void *unused, const struct ferry_band *band) {
    (void)unused;
    memset(band->views[1]->data, 0, band->views[1]->bytes);
    memcpy(band->views[1]->data, band->views[0]->data, band->views[0]->bytes);
    return 0;
}

static const struct ferry_stage stages[] = {
    {.run = change_on_device, .side = FERRY_DEVICE, .reads = FERRY_BIT(0), .writes = FERRY_BIT(0)},
    {.run = copy_on_host, .side = FERRY_HOST, .reads = FERRY_BIT(0), .writes = FERRY_BIT(1)}};

/* As rows of one byte, all arrays are shorter. As bytes of one row, only the first is. */
static void pass_blocks(const char *strategy, size_t device_count, bool counts_rows) {
    size_t row_bytes = counts_rows ? 1 : CAPACITY;
    const struct ferry_array arrays[] = {{.row_bytes = row_bytes, .role = FERRY_IN_OUT},
                                         {.row_bytes = row_bytes, .role = FERRY_OUT}};
    ferry_pipeline *stream = create_stream(ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .depth = 2,
                                                                 .rows = CAPACITY / row_bytes, .strategy = strategy),
                                           device_count);
    const size_t sizes[] = {1, CAPACITY, 777, 1 + random_below(CAPACITY), CAPACITY - 1};
    uint64_t total = 0;
    for (size_t i = 0; i < FY_COUNT(sizes); i++) {
        const struct ferry_band *item;
        OK(ferry_pipeline_acquire(stream, &item, &err));
        assert_int_equal(item->views[0]->bytes, CAPACITY);
        fill_random(item->views[0]->data, sizes[i]);
        uint8_t *expected = copy_of(item->views[0]->data, sizes[i]);
        apply_affine(expected, sizes[i], 3, 1);
        const size_t bytes[] = {sizes[i], 0};
        OK(ferry_pipeline_submit_part(
            stream, counts_rows ? ferry_submit_params(.rows = sizes[i]) : ferry_submit_params(.bytes = bytes), &err));
        OK(ferry_pipeline_collect(stream, 0, &item, &err));
        assert_int_equal(item->rows, counts_rows ? sizes[i] : 1);
        assert_int_equal(item->views[0]->bytes, sizes[i]);
        assert_int_equal(item->views[1]->bytes, counts_rows ? sizes[i] : CAPACITY);
        SAME(item->views[0]->data, expected, sizes[i]);
        SAME(item->views[1]->data, expected, sizes[i]);
        total += sizes[i];
        free(expected);
    }
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    OK(ferry_pipeline_query(stream, &info, &err));
    if (!strcmp(strategy, "staged") || !strcmp(strategy, "pinned"))
        assert_int_equal(info.copied_bytes, 2 * total);
    ferry_pipeline_destroy(&stream);
}

TEST(only_the_bytes_of_a_short_item_move) {
    for (size_t count = 1; count <= most_devices(); count++)
        FOR_EACH_STRATEGY (strategy) {
            pass_blocks(strategy, count, true);
            pass_blocks(strategy, count, false);
        }
}

TEST(a_slot_can_be_given_back) {
    const struct ferry_array arrays[] = {{.row_bytes = 64, .role = FERRY_IN_OUT}, {.row_bytes = 64, .role = FERRY_OUT}};
    for (size_t count = 1; count <= most_devices(); count++) {
        ferry_pipeline *stream = create_stream(
            ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = 4, .depth = 1), count);
        const struct ferry_band *item;
        for (int round = 0; round < 3; round++) {
            OK(ferry_pipeline_acquire(stream, &item, &err));
            OK(ferry_pipeline_submit_part(stream, ferry_submit_params(.flags = FERRY_DISCARD), &err));
            REFUSED(ferry_pipeline_submit(stream, &err), FERRY_INVALID, "no item has been acquired");
            REFUSED(ferry_pipeline_collect(stream, 0, &item, &err), FERRY_ENDED, "no item");
        }
        OK(ferry_pipeline_acquire(stream, &item, &err));
        assert_int_equal(item->index, 0);
        memset(item->views[0]->data, 2, item->views[0]->bytes);
        OK(ferry_pipeline_submit(stream, &err));
        OK(ferry_pipeline_collect(stream, 0, &item, &err));
        assert_int_equal(((const uint8_t *)item->views[1]->data)[255], 7);
        ferry_pipeline_destroy(&stream);
    }
}

TEST(an_item_that_is_too_long_is_refused_and_stays_acquired) {
    const struct ferry_array arrays[] = {{.row_bytes = 64, .role = FERRY_IN_OUT}, {.row_bytes = 64, .role = FERRY_OUT}};
    ferry_pipeline *stream =
        create_stream(ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = 4), 1);
    const struct ferry_band *item;
    OK(ferry_pipeline_acquire(stream, &item, &err));
    REFUSED(ferry_pipeline_submit_part(stream, ferry_submit_params(.rows = 5), &err), FERRY_OUT_OF_RANGE,
            "a slot only 4");
    REFUSED(ferry_pipeline_submit_part(stream, ferry_submit_params(.rows = 2, .bytes = (const size_t[]){129, 0}), &err),
            FERRY_OUT_OF_RANGE, "array 0 has 128 bytes");
    REFUSED(ferry_pipeline_submit_part(stream, ferry_submit_params(.flags = FERRY_TRY), &err), FERRY_INVALID, "flag");
    REFUSED(ferry_pipeline_submit_part(stream, NULL, &err), FERRY_INVALID, "NULL");
    OK(ferry_pipeline_submit(stream, &err));
    ferry_pipeline_destroy(&stream);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(only_the_bytes_of_a_short_item_move),
        WITH_DEVICE(a_slot_can_be_given_back),
        WITH_DEVICE(an_item_that_is_too_long_is_refused_and_stays_acquired),
    };
    return RUN_WITH_CONTEXT(tests);
}
