/* What a flow moves, allocates and waits for. */
#include "support/flows.h"

static uint64_t driver_bytes(void) {
    return strict ? strict->counts().moved_bytes : 0;
}

TEST(data_crosses_only_where_the_side_changes_and_not_at_all_on_shared_memory) {
    struct script script = {0};
    const struct ferry_stage stages[] = {IN_PLACE(FERRY_DEVICE, &script), IN_PLACE(FERRY_DEVICE, &script),
                                         IN_PLACE(FERRY_HOST, &script), IN_PLACE(FERRY_HOST, &script),
                                         IN_PLACE(FERRY_DEVICE, &script)};
    const size_t crossings[] = {2, 2, 2, 2, 4};
    uint8_t *data = random_bytes(SIZE);
    run_and_check(stages, FY_COUNT(stages), data, ROWS, 10);
    for (size_t count = 1; count <= FY_COUNT(stages); count++) {
        uint64_t before = driver_bytes();
        struct ferry_flow_info info = run_and_check(stages, count, data, ROWS, 10);
        assert_int_equal(info.bands, 7);
        assert_int_equal(info.copied_bytes, dev->profile.zero_copy ? 0 : crossings[count - 1] * SIZE);
        /* Without a bus or a need for staging, a driver that copies does so straight from and to the array, for device
         * stages. */
        size_t direct =
            (dev->caps.claims_unified_memory || dev->caps.workarounds.needs_no_staging) && !dev->profile.zero_copy
                ? 1U + (stages[count - 1].side == FERRY_DEVICE)
                : 0;
        assert_int_equal(info.host_copied_bytes, adopts_in_place() ? 0 : (2 - direct) * SIZE);
        if (strict)
            assert_int_equal(driver_bytes() - before, info.copied_bytes);
    }
    assert_true(pthread_equal(script.thread, pthread_self()));
    free(data);

    data = ferry_alloc(dev, SIZE, &err);
    fill_random(data, SIZE);
    assert_int_equal(run_and_check(stages, 1, data, ROWS, 10).host_copied_bytes,
                     dev->profile.zero_copy && !adopts_in_place() ? 2 * SIZE : 0);
    OK(ferry_free(data, &err));
}

/* Three calls, with the host looking at each result. Returns the last one's description. */
static struct ferry_flow_info call_on_buffer(ferry_buffer *buf, uint8_t *model) {
    struct script script = {0};
    const struct ferry_array arrays[] = {{.buffer = buf, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    for (int call = 0; call < 3; call++) {
        OK(ferry_call(dev,
                      ferry_call_params(.enqueue = change, .user = &script, .rows = ROWS, .band_rows = 10,
                                        FERRY_ARRAYS(arrays), .info = &info),
                      &err));
        apply_affine(model, SIZE, 3, 1);
        SAME(on_host(buf, FERRY_READ), model, SIZE);
    }
    return info;
}

TEST(a_streamed_buffer_moves_in_bands_and_gets_pinned_when_that_pays) {
    dev->profile.zero_copy = false;
    dev->profile.import_min_bytes = dev->profile.host_min_bytes[FY_TO_DEVICE] = FY_NEVER;
    dev->profile.pins_in_place = true;
    uint8_t *data = random_bytes(SIZE);
    uint8_t *model = copy_of(data, SIZE);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = data, .use = FERRY_USE_STREAM_BOTH);
    struct ferry_flow_info info = call_on_buffer(buf, model);
    struct ferry_buffer_info buffer = FERRY_INIT(ferry_buffer_info);
    OK(ferry_buffer_query(buf, &buffer, &err));
    assert_int_equal(info.copied_bytes, 2 * SIZE);
    assert_int_equal(buffer.copied_bytes, 6 * SIZE);
    assert_string_equal(buffer.strategy, dev->profile.keeps_released_pages ? "pinned" : "staged");
    assert_int_equal(info.host_copied_bytes, dev->profile.keeps_released_pages ? 0 : 2 * SIZE);
    ferry_buffer_destroy(&buf);
    free(data);
    free(model);
}

TEST(a_small_array_crosses_the_bus_from_pinned_memory_and_keeps_its_gaps) {
    enum { ROW_BYTES = ROW - 24 };
    struct script script = {0};
    uint8_t *data = random_bytes(SIZE);
    uint8_t *model = copy_of(data, SIZE);
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW_BYTES, .pitch = ROW, .role = FERRY_IN_OUT}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    force_route(FY_ROUTE_STAGED);
    dev->profile.stage_min_bytes[FY_TO_DEVICE] = dev->profile.stage_min_bytes[FY_TO_HOST] = 1 * MiB;
    uint64_t pageable_before = strict ? strict->counts().pageable_bytes : 0;
    OK(ferry_call(dev,
                  ferry_call_params(.enqueue = change, .user = &script, .rows = ROWS, FERRY_ARRAYS(arrays),
                                    .strategy = "staged", .info = &info),
                  &err));
    for (size_t row = 0; row < ROWS; row++)
        apply_affine(model + row * ROW, ROW_BYTES, 3, 1);
    SAME(data, model, SIZE);
    assert_int_equal(info.host_copied_bytes, 2 * ROWS * ROW_BYTES);
    assert_true(engine_is_unused(dev));
    if (strict && !is_rusticl())
        assert_int_equal(strict->counts().pageable_bytes, pageable_before);
    free(data);
    free(model);
}

TEST(a_large_band_comes_down_from_the_first_cache_line_of_pinned_memory) {
    enum { BANDS = 2, BAND_ROWS = 4 * MiB / ROW, LINE = 64 };
    const size_t rows = (size_t)BANDS * BAND_ROWS;
    const size_t bytes = rows * ROW + LINE;
    if (dev->profile.zero_copy || is_simulated())
        skip();
    struct script script = {0};
    const struct ferry_stage stages[] = {IN_PLACE(FERRY_DEVICE, &script)};
    uint8_t *memory = ferry_alloc(dev, bytes, &err);
    uint8_t *model = random_bytes(bytes);
    memcpy(memory, model, bytes);
    const size_t leads[] = {0, 1, 16, 63};
    for (size_t i = 0; i < FY_COUNT(leads); i++) {
        uint64_t before = strict ? strict->counts().misaligned_bytes : 0;
        run_and_check(stages, 1, memory + leads[i], rows, BAND_ROWS);
        apply_affine(model + leads[i], rows * ROW, 3, 1);
        SAME(memory, model, bytes);
        if (strict)
            assert_int_equal(strict->counts().misaligned_bytes - before, BANDS * (-leads[i] % LINE));
    }
    OK(ferry_free(memory, &err));
    free(model);
}

TEST(device_memory_follows_depth_and_band_even_past_the_largest_buffer) {
    struct script script = {0};
    const struct ferry_stage stage = IN_PLACE(FERRY_DEVICE, &script);
    uint8_t *data = random_bytes(10 * (size_t)SIZE);
    dev->caps.largest_buffer_bytes = 2 * MiB;
    uint64_t small = run_and_check(&stage, 1, data, ROWS, 4).device_bytes;
    assert_int_equal(run_and_check(&stage, 1, data, (size_t)10 * ROWS, 4).device_bytes, small);
    assert_true(run_and_check(&stage, 1, data, (size_t)10 * ROWS, 0).bands > 1);
    free(data);
}

TEST(a_small_call_waits_once_and_starts_no_thread) {
    struct script script = {0};
    uint8_t *data = random_bytes(ROW);
    uint8_t *model = copy_of(data, ROW);
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    uint64_t waits = strict ? strict->counts().waits : 0;
    OK(ferry_call(dev, ferry_call_params(.enqueue = change, .user = &script, .rows = 1, FERRY_ARRAYS(arrays)), &err));
    if (strict)
        assert_int_equal(strict->counts().waits - waits, waits_per_blocking_call());
    assert_true(engine_is_unused(dev));
    apply_affine(model, ROW, 3, 1);
    SAME(data, model, ROW);
    free(data), free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(data_crosses_only_where_the_side_changes_and_not_at_all_on_shared_memory),
        WITH_DEVICE(a_streamed_buffer_moves_in_bands_and_gets_pinned_when_that_pays),
        WITH_DEVICE(a_small_array_crosses_the_bus_from_pinned_memory_and_keeps_its_gaps),
        WITH_DEVICE(a_large_band_comes_down_from_the_first_cache_line_of_pinned_memory),
        WITH_DEVICE(device_memory_follows_depth_and_band_even_past_the_largest_buffer),
        WITH_DEVICE(a_small_call_waits_once_and_starts_no_thread),
    };
    return RUN_WITH_CONTEXT(tests);
}
