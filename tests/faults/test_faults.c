/* A driver that refuses or fails. Needs the strict driver. */
#include "support/buffers.h"

#include <stdio.h>
#include <unistd.h>

#define SIZE (3 * MiB)

static void fail_calls(const char *call, size_t after, size_t times) {
    strict->inject((struct strict_faults){.call = call, .after = after, .times = times, .code = CL_OUT_OF_RESOURCES});
}

static void stop_failing(void) {
    strict->inject((struct strict_faults){0});
}

TEST(without_pinned_memory_everything_works_and_says_why_it_is_slower) {
    uint8_t *model = random_bytes(SIZE);
    force_route(FY_ROUTE_STAGED);
    strict->inject((struct strict_faults){.refuses_pinning = true});
    for (size_t i = 0; i < 2 * FY_COUNT(strategies); i++) {
        uint8_t *adopted = i % 2 ? copy_of(model, SIZE) : NULL;
        ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = strategies[i / 2], .adopt = adopted);
        memcpy(on_host(buf, FERRY_OVERWRITE), model, SIZE);
        run_kernel(buf, model);
        SAME(on_host(buf, FERRY_READ), model, SIZE);
        assert_true(has_strategy(buf, "staged"));
        if (i / 2 < 4)
            CONTAINS(buffer_info(buf).reason, "was not possible");
        ferry_buffer_destroy(&buf);
        free(adopted);
    }
    CONTAINS(warnings, "transfers are not staged: out of memory");
    assert_int_equal(device_info().staged_bytes, 0);

    void *memory = ferry_alloc(dev, SIZE, &err);
    assert_non_null(memory);
    if (fy_adoption_alignment(&dev->caps, &dev->profile) == FY_NEVER)
        CONTAINS(device_info().last_fallback, "not pinned");
    OK(ferry_free(memory, &err));
    free(model);
}

TEST(staging_resumes_once_pinning_works_again) {
    uint8_t *source = random_bytes(SIZE);
    cl_mem mem = new_buffer(0, SIZE, NULL);
    force_route(FY_ROUTE_STAGED);
    strict->inject((struct strict_faults){.refuses_pinning = true});
    OK(ferry_write(dev, mem, 0, SIZE, source, &err));
    stop_failing();
    for (int round = 0; round < 40; round++)
        OK(ferry_write(dev, mem, 0, SIZE, source, &err));
    assert_true(device_info().staged_bytes > 0);
    assert_int_equal(device_info().fallbacks, 1);
    CL(clReleaseMemObject(mem));
    free(source);
}

TEST(the_pool_makes_room_before_memory_is_said_to_be_out) {
    strict->inject((struct strict_faults){.memory_limit = 5 * MiB});
    ferry_buffer *buf = CREATE(.bytes = SIZE);
    ferry_buffer *second;
    REFUSED(ferry_buffer_create(dev, ferry_buffer_params(.bytes = SIZE), &second, &err), FERRY_NO_MEMORY,
            "out of memory");
    assert_int_equal(err.cl_code, CL_MEM_OBJECT_ALLOCATION_FAILURE);
    ferry_buffer_destroy(&buf);
    buf = CREATE(.bytes = SIZE + 1);
    ferry_buffer_destroy(&buf);
}

TEST(a_rebind_without_memory_keeps_the_contents) {
    uint8_t *model = random_bytes(2 * SIZE);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = "staged");
    memcpy(on_host(buf, FERRY_OVERWRITE), model, SIZE);
    strict->inject((struct strict_faults){.memory_limit = 5 * MiB});
    REFUSED(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = model, .bytes = 2 * SIZE), &err), FERRY_NO_MEMORY,
            "rebind");
    SAME(on_host(buf, FERRY_READ), model, buffer_info(buf).bytes);
    ferry_buffer_destroy(&buf);
    free(model);
}

TEST(a_rebind_whose_loan_is_refused_has_kept_device_memory_in_reserve) {
    dev->pool->limit_bytes = 1;
    uint8_t *memory = random_bytes(SIZE);
    uint8_t *model = copy_of(memory, SIZE);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = "shared");
    fail_calls("clCreateBuffer", 1, SIZE_MAX);
    OK(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = memory), &err));
    stop_failing();
    run_kernel(buf, model);
    OK(ferry_buffer_detach(buf, &err));
    SAME(memory, model, SIZE);
    ferry_buffer_destroy(&buf);
    free(memory), free(model);
}

enum { ROW = 1024, PITCH = 4096, ROWS = 64, NEIGHBOURS = 0x5A };

/* Changes the rows, and as another thread might, the bytes between them. */
static int change_beside_a_neighbour(void *image, const struct ferry_band *band) {
    const struct ferry_view *view = band->views[0];
    for (size_t row = 0; row < view->rows; row++)
        enqueue_affine(view->mem, view->offset + row * view->pitch, ROW, 3, 1);
    CL(clFinish(queue));
    for (size_t row = view->first_row; image && row < view->first_row + view->rows; row++)
        memset((char *)image + row * PITCH + ROW, NEIGHBOURS, PITCH - ROW);
    return 0;
}

TEST(a_flow_whose_loans_are_refused_says_so_and_leaves_the_gaps_alone) {
    const size_t bytes = (size_t)ROWS * PITCH;
    const struct { size_t band_rows, granted; } cases[] = {{0, 0}, {8, 0}, {8, 6}};
    for (size_t i = 0; i < FY_COUNT(cases); i++) {
        uint8_t *image = random_bytes(bytes);
        uint8_t *model = copy_of(image, bytes);
        const struct ferry_array arrays[] = {{.data = image, .row_bytes = ROW, .pitch = PITCH, .role = FERRY_IN_OUT}};
        struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
        uint64_t failures = strict->counts().failures;
        ferry_trim(dev);
        bool lends = dev->profile.zero_copy && fy_shares_lent_pages(&dev->profile);
        fail_calls("clCreateBuffer", cases[i].granted, lends);
        OK(ferry_call(dev,
                      ferry_call_params(.enqueue = change_beside_a_neighbour, .user = image, .rows = ROWS,
                                        FERRY_ARRAYS(arrays), .band_rows = cases[i].band_rows, .info = &info),
                      &err));
        stop_failing();
        for (size_t row = 0; row < ROWS; row++) {
            apply_affine(model + row * PITCH, ROW, 3, 1);
            memset(model + row * PITCH + ROW, NEIGHBOURS, PITCH - ROW);
        }
        SAME(image, model, bytes);
        assert_int_equal(strict->counts().failures - failures, lends);
        if (lends)
            CONTAINS(info.reason, "refused");
        free(image), free(model);
    }
}

TEST(small_calls_do_not_ask_for_pinned_memory_each_time_that_it_is_refused) {
    uint8_t *image = random_bytes((size_t)ROWS * ROW);
    const struct ferry_array arrays[] = {{.data = image, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    force_route(FY_ROUTE_STAGED);
    dev->profile.stage_min_bytes[FY_TO_DEVICE] = dev->profile.stage_min_bytes[FY_TO_HOST] = MiB;
    strict->inject((struct strict_faults){.refuses_pinning = true});
    for (int call = 0; call < 5; call++)
        OK(ferry_call(dev,
                      ferry_call_params(.enqueue = change_beside_a_neighbour, .rows = ROWS, FERRY_ARRAYS(arrays),
                                        .strategy = "staged"),
                      &err));
    assert_int_equal(device_info().fallbacks, 1);
    free(image);
}

TEST(tuning_saves_no_profile_that_rests_on_failed_experiments) {
    assert_int_equal(make_scratch(NULL), 0);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/profile", scratch);
    ferry_close(&dev);
    fail_calls("clCreateBuffer", 0, SIZE_MAX);
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = path), &dev, &err));
    stop_failing();
    _Alignas(128) uint8_t row[ROW] = {0};
    const struct ferry_array arrays[] = {{.data = row, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    const struct ferry_call_params *call = ferry_call_params(.enqueue = change_beside_a_neighbour, .rows = 1,
                                                             FERRY_ARRAYS(arrays), .name = "row", .strategy = "staged");
    OK(ferry_tune(dev, ferry_tune_params(.call = call), &err));
    CONTAINS(device_info().last_fallback, "could not be tested when it was opened");
    assert_int_equal(access(path, F_OK), -1);
    assert_int_equal(remove_scratch(NULL), 0);
}

TEST(a_batch_that_fails_late_keeps_what_it_was_to_overwrite) {
    uint8_t *model = random_bytes(KiB);
    void *pointers[2];
    struct ferry_turn items[2];
    for (size_t i = 0; i < 2; i++) {
        items[i] = (struct ferry_turn){
            CREATE(.bytes = KiB, .strategy = "shared"), FERRY_HOST, FERRY_OVERWRITE, 0, 0, &pointers[i], NULL};
        plain_write(on_device(items[i].buffer, FERRY_OVERWRITE), KiB, model);
    }
    fail_calls("clEnqueueMapBuffer", 1, 1);
    REFUSED(ferry_handover(ferry_handover_params(FERRY_ITEMS(items)), &err), FERRY_FAILED, "map");
    for (size_t i = 0; i < 2; i++) {
        assert_null(pointers[i]);
        SAME(on_host(items[i].buffer, FERRY_READ), model, KiB);
        ferry_buffer_destroy(&items[i].buffer);
    }
    free(model);
}

/* Runs `attempt` with the first driver call failing, then the second, and so on until none is left to fail. */
static void fail_each_call_in_turn(void (*attempt)(const char *variant, size_t after), const char *variant) {
    size_t after = 0;
    for (uint64_t failures = UINT64_MAX; failures != strict->counts().failures; after++) {
        failures = strict->counts().failures;
        attempt(variant, after);
    }
    assert_true(after > 1);
}

static void check_reported(ferry_status status) {
    if (status != FERRY_OK)
        CONTAINS(err.text, "CL_OUT_OF_RESOURCES");
}

static void attempt_transfers(const char *with_ticket, size_t after) {
    uint8_t *source = random_bytes(MiB);
    uint8_t *found = random_bytes(MiB);
    cl_mem mem = new_buffer(0, MiB, NULL);
    ferry_ticket *ticket = NULL;
    struct ferry_transfer_params params =
        *ferry_transfer_params(.mem = mem, .bytes = MiB, .ticket = with_ticket ? &ticket : NULL);

    fail_calls("", after, 1);
    ferry_status status = FERRY_OK;
    for (int reads = 0; reads < 2 && status == FERRY_OK; reads++) {
        params.from = reads ? NULL : source, params.to = reads ? found : NULL;
        status = ferry_transfer(dev, &params, &err);
        if (status == FERRY_OK)
            status = ferry_ticket_wait(&ticket, &err);
    }
    stop_failing();
    check_reported(status);
    assert_null(ticket);
    if (status == FERRY_OK)
        SAME(found, source, MiB);
    /* Nothing may still be in flight: the sanitizers watch this memory. */
    free(source), free(found);
    CL(clReleaseMemObject(mem));
}

TEST(a_transfer_fails_cleanly_or_succeeds_whichever_call_fails) {
    for (size_t n = 0; n < FORCED_ROUTES; n++) {
        enum fy_route route = nth_route(n);
        force_route(route);
        fail_each_call_in_turn(attempt_transfers, NULL);
        fail_each_call_in_turn(attempt_transfers, "with a ticket");
    }
}

/* Repeats a hand-over that failed, which must have lost nothing. */
static void hand_over_or_retry(ferry_buffer *buf, enum ferry_side side, bool with_ticket, void **pointer) {
    ferry_ticket *ticket = NULL;
    struct ferry_turn items[] = {{.buffer = buf, .side = side, .pointer = side == FERRY_HOST ? pointer : NULL}};
    ferry_status status =
        ferry_handover(ferry_handover_params(FERRY_ITEMS(items), .ticket = with_ticket ? &ticket : NULL), &err);
    if (status == FERRY_OK)
        status = ferry_ticket_wait(&ticket, &err);
    check_reported(status);
    if (status != FERRY_OK)
        OK(ferry_handover(ferry_handover_params(FERRY_ITEMS(items)), &err));
}

static void attempt_handovers(const char *strategy, size_t after) {
    const size_t bytes = 600 * KiB;
    uint8_t *model = random_bytes(bytes);
    ferry_buffer *buf = CREATE(.bytes = bytes, .strategy = strategy);
    cl_mem mem = on_device(buf, FERRY_OVERWRITE);
    plain_write(mem, bytes, model);
    fail_calls("", after, 1);
    for (int with_ticket = 0; with_ticket < 2; with_ticket++) {
        void *pointer = NULL;
        hand_over_or_retry(buf, FERRY_HOST, with_ticket, &pointer);
        SAME(pointer, model, bytes);
        fill_random(model, bytes);
        memcpy(pointer, model, bytes);
        hand_over_or_retry(buf, FERRY_DEVICE, with_ticket, NULL);
        enqueue_affine(mem, 0, bytes, 3, 1);
        apply_affine(model, bytes, 3, 1);
    }
    stop_failing();
    SAME(on_host(buf, FERRY_READ), model, bytes);
    ferry_buffer_destroy(&buf);
    free(model);
}

TEST(a_hand_over_loses_nothing_whichever_call_fails) {
    force_route(FY_ROUTE_STAGED);
    FOR_EACH_STRATEGY (strategy) {
        fail_each_call_in_turn(attempt_handovers, strategy);
    }
}

static void attempt_opening(const char *unused, size_t after) {
    (void)unused;
    ferry_device *other;
    warnings[0] = '\0';
    fail_calls("", after, 1);
    ferry_status status = ferry_open(ferry_open_params(.profile = "none", .log = collect_warning), &other, &err);
    stop_failing();
    check_reported(status);
    assert_true(status == FERRY_OK ? other->profile.zero_copy <= dev->profile.zero_copy : !other);
    ferry_close(&other);
}

TEST(opening_leaks_nothing_and_assumes_no_sharing_whichever_call_fails) {
    fail_each_call_in_turn(attempt_opening, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(without_pinned_memory_everything_works_and_says_why_it_is_slower),
        WITH_DEVICE(staging_resumes_once_pinning_works_again),
        WITH_DEVICE(the_pool_makes_room_before_memory_is_said_to_be_out),
        WITH_DEVICE(a_rebind_without_memory_keeps_the_contents),
        WITH_DEVICE(a_rebind_whose_loan_is_refused_has_kept_device_memory_in_reserve),
        WITH_DEVICE(a_flow_whose_loans_are_refused_says_so_and_leaves_the_gaps_alone),
        WITH_DEVICE(small_calls_do_not_ask_for_pinned_memory_each_time_that_it_is_refused),
        WITH_DEVICE(tuning_saves_no_profile_that_rests_on_failed_experiments),
        WITH_DEVICE(a_batch_that_fails_late_keeps_what_it_was_to_overwrite),
        WITH_DEVICE(a_transfer_fails_cleanly_or_succeeds_whichever_call_fails),
        WITH_DEVICE(a_hand_over_loses_nothing_whichever_call_fails),
        WITH_DEVICE(opening_leaks_nothing_and_assumes_no_sharing_whichever_call_fails),
    };
    return RUN_WITH_CONTEXT(tests);
}
