/* Swapped fields and snapshots. */
#include "support/buffers.h"

enum { SIZE = 100000, FIELDS = 2, STEPS = 40 };

static struct ferry_field fields[FIELDS];
static uint8_t *starts[FIELDS];
static ferry_snapshot *snapshot;

static void begin(const char *strategy) {
    for (size_t i = 0; i < FIELDS; i++) {
        starts[i] = random_bytes(SIZE);
        fields[i] = (struct ferry_field){.current = CREATE(.bytes = SIZE, .strategy = strategy),
                                         .spare = CREATE(.bytes = SIZE, .strategy = strategy)};
        memcpy(on_host(fields[i].current, FERRY_OVERWRITE), starts[i], SIZE);
    }
    OK(ferry_snapshot_create(dev, &snapshot, &err));
}

static void end(void) {
    ferry_snapshot_destroy(&snapshot);
    for (size_t i = 0; i < FIELDS; i++) {
        ferry_buffer_destroy(&fields[i].current), ferry_buffer_destroy(&fields[i].spare);
        free(starts[i]);
    }
}

/* Adds one to every byte of each field. */
static void step(void) {
    OK(ferry_swap(ferry_swap_params(FERRY_ITEMS(fields)), &err));
    for (size_t i = 0; i < FIELDS; i++) {
        CL(clEnqueueCopyBuffer(queue, fields[i].in, fields[i].out, 0, 0, SIZE, 0, NULL, NULL));
        enqueue_affine(fields[i].out, 0, SIZE, 1, 1);
    }
}

static ferry_status take(size_t steps, uint32_t flags) {
    ferry_buffer *const buffers[FIELDS] = {fields[0].current, fields[1].current};
    return ferry_snapshot_take(
        snapshot, ferry_snapshot_params(.buffers = buffers, .count = FIELDS, .step = steps, .flags = flags), &err);
}

static void check_field(const void *found, size_t field, size_t steps) {
    uint8_t *expected = copy_of(starts[field], SIZE);
    apply_affine(expected, SIZE, 1, (uint8_t)steps);
    SAME(found, expected, SIZE);
    free(expected);
}

static void check_and_release(const struct ferry_picture *picture, size_t steps) {
    assert_int_equal(picture->step, steps);
    for (size_t i = 0; i < picture->count; i++)
        check_field(picture->data[i], i, steps);
    ferry_snapshot_release(snapshot);
}

TEST(steps_move_no_byte_and_wait_for_nothing) {
    FOR_EACH_STRATEGY (strategy) {
        begin(strategy);
        step();
        struct strict_counts before = strict ? strict->counts() : (struct strict_counts){0};
        uint64_t copied = buffer_info(fields[0].current).copied_bytes + buffer_info(fields[0].spare).copied_bytes;
        for (size_t i = 1; i < STEPS; i++)
            step();
        assert_int_equal(buffer_info(fields[0].current).copied_bytes + buffer_info(fields[0].spare).copied_bytes,
                         copied);
        if (strict)
            assert_true(strict->counts().moved_bytes == before.moved_bytes && strict->counts().waits == before.waits);
        check_field(on_host(fields[1].current, FERRY_READ), 1, STEPS);
        end();
    }
}

TEST(a_picture_is_of_its_step_and_a_busy_one_is_skipped) {
    const struct ferry_picture *picture;
    begin("auto");
    step();
    OK(take(1, 0));
    OK(ferry_snapshot_view(snapshot, 0, &picture, &err));
    check_and_release(picture, 1);
    REFUSED(ferry_snapshot_view(snapshot, FERRY_TRY, &picture, &err), FERRY_BUSY, "no picture");

    cl_event gate = close_gate();
    step();
    OK(take(2, FERRY_TRY));
    step();
    REFUSED(take(3, FERRY_TRY), FERRY_BUSY, "not been released");
    REFUSED(take(3, 0), FERRY_INVALID, "wait for itself");
    REFUSED(ferry_snapshot_view(snapshot, FERRY_TRY, &picture, &err), FERRY_BUSY, "no picture");
    open_gate(gate);
    CL(clFinish(queue));
    while (ferry_snapshot_view(snapshot, FERRY_TRY, &picture, &err) == FERRY_BUSY)
        continue;
    REQUIRE(picture, "%s", err.text);
    check_and_release(picture, 2);
    OK(take(3, 0));
    end();
}

static void *view_all(void *seen) {
    const struct ferry_picture *picture;
    while (ferry_snapshot_view(snapshot, 0, &picture, &err) == FERRY_OK)
        check_and_release(picture, ++*(size_t *)seen);
    assert_int_equal(err.status, FERRY_ENDED);
    return NULL;
}

TEST(a_viewer_on_another_thread_gets_every_awaited_picture) {
    begin("auto");
    size_t seen = 0;
    pthread_t viewer;
    assert_int_equal(pthread_create(&viewer, NULL, view_all, &seen), 0);
    for (size_t i = 1; i <= STEPS; i++) {
        step();
        OK(take(i, 0));
    }
    ferry_snapshot_end(snapshot);
    assert_int_equal(pthread_join(viewer, NULL), 0);
    assert_int_equal(seen, STEPS);
    REFUSED(take(0, 0), FERRY_ENDED, "ended");
    end();
}

TEST(a_bad_field_leaves_all_fields_unswapped) {
    begin("auto");
    ferry_buffer *current = fields[0].current;
    ferry_buffer_destroy(&fields[1].spare);
    REFUSED(ferry_swap(ferry_swap_params(FERRY_ITEMS(fields)), &err), FERRY_INVALID, "field 1: it needs two");
    fields[1].spare = fields[0].spare;
    REFUSED(ferry_swap(ferry_swap_params(FERRY_ITEMS(fields)), &err), FERRY_INVALID, "an earlier field");
    fields[1].spare = CREATE(.bytes = 1);
    REFUSED(ferry_swap(ferry_swap_params(FERRY_ITEMS(fields)), &err), FERRY_INVALID, "100000 and 1 bytes");
    assert_ptr_equal(fields[0].current, current);
    REFUSED(ferry_snapshot_take(snapshot, ferry_snapshot_params(.count = 1), &err), FERRY_INVALID, "1 to 64 buffers");
    end();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(steps_move_no_byte_and_wait_for_nothing),
        WITH_DEVICE(a_picture_is_of_its_step_and_a_busy_one_is_skipped),
        WITH_DEVICE(a_viewer_on_another_thread_gets_every_awaited_picture),
        WITH_DEVICE(a_bad_field_leaves_all_fields_unswapped),
    };
    return RUN_WITH_CONTEXT(tests);
}
