/* Whose memory it is: results come home, and nothing that the caller holds is overrun or given away. */
#include "support/buffers.h"

#define SIZE (256 * KiB)

TEST(destroy_brings_the_results_home) {
    FOR_EACH_STRATEGY (strategy) {
        uint8_t *memory = random_bytes(SIZE);
        uint8_t *model = copy_of(memory, SIZE);
        ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = memory, .strategy = strategy);
        run_kernel(buf, model);
        host_range(buf, FERRY_READ_WRITE, 10, 1)[0] = model[10] = 99;
        ferry_buffer_destroy(&buf);
        SAME(memory, model, SIZE);
        free(memory), free(model);
    }
}

TEST(discard_downloads_nothing) {
    uint8_t *memory = random_bytes(SIZE);
    uint8_t *before = copy_of(memory, SIZE);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = memory, .strategy = "staged");
    enqueue_affine(on_device(buf, FERRY_READ_WRITE), 0, SIZE, 3, 1);
    ferry_buffer_discard(&buf);
    assert_null(buf);
    assert_int_equal(device_info().direct_bytes, SIZE);
    SAME(memory, before, SIZE);
    ferry_buffer_discard(&buf);
    ferry_buffer_discard(NULL);
    free(memory), free(before);
}

TEST(two_devices_cannot_adopt_the_same_byte) {
    uint8_t *memory = random_bytes(2 * SIZE);
    ferry_device *other;
    ferry_buffer *second;
    OK(ferry_open(ferry_open_params(.profile = "none"), &other, &err));
    ferry_buffer *first = CREATE(.bytes = SIZE + 1, .adopt = memory);
    const struct ferry_buffer_params *params = ferry_buffer_params(.bytes = SIZE, .adopt = memory + SIZE);
    REFUSED(ferry_buffer_create(other, params, &second, &err), FERRY_INVALID, "overlap");
    ferry_buffer_destroy(&first);
    OK(ferry_buffer_create(other, params, &second, &err));
    ferry_buffer_destroy(&second);
    ferry_close(&other);
    free(memory);
}

static ferry_buffer *filled_on_device(const char *strategy, const uint8_t *contents, cl_mem *mem) {
    ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = strategy);
    memcpy(on_host(buf, FERRY_OVERWRITE), contents, SIZE);
    *mem = on_device(buf, FERRY_READ);
    return buf;
}

static void expect_to_keep(const char *strategy, bool is_sub_buffer) {
    uint8_t *mine = random_bytes(SIZE);
    uint8_t *found = random_bytes(SIZE);
    cl_mem kept;
    cl_mem next;
    ferry_buffer *buf = filled_on_device(strategy, mine, &kept);
    if (is_sub_buffer)
        kept = clCreateSubBuffer(kept, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, SIZE}, NULL);
    else
        CL(clRetainMemObject(kept));
    ferry_buffer_destroy(&buf);
    for (int round = 0; round < 2; round++) {
        CL(clFinish(queue));
        buf = filled_on_device(strategy, found, &next);
        ferry_buffer_destroy(&buf);
        ferry_trim(dev);
    }
    plain_read(kept, SIZE, found);
    SAME(found, mine, SIZE);
    CL(clReleaseMemObject(kept));
    free(mine), free(found);
}

TEST(a_retained_cl_mem_or_sub_buffer_keeps_its_contents) {
    FOR_EACH_STRATEGY (strategy) {
        expect_to_keep(strategy, false);
        expect_to_keep(strategy, true);
    }
}

TEST(a_cl_mem_that_nobody_holds_is_reused_where_that_can_be_known) {
    ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = "staged");
    on_device(buf, FERRY_OVERWRITE);
    ferry_buffer_destroy(&buf);
    assert_int_equal(device_info().pooled_bytes, fy_pool_sees_sub_buffers(dev) ? SIZE : 0);
    if (strict)
        assert_int_equal(fy_pool_sees_sub_buffers(dev),
                         !strstr(dev->caps.name, "NVIDIA") && !strstr(dev->caps.name, "Intel"));
    buf = CREATE(.bytes = SIZE, .strategy = "staged", .flags = FERRY_RECYCLE);
    assert_int_equal(device_info().pooled_bytes, 0);
    on_device(buf, FERRY_OVERWRITE);
    ferry_buffer_destroy(&buf);
    assert_int_equal(device_info().pooled_bytes, SIZE);
}

TEST(buffers_that_come_and_go_stop_pinning_host_memory_anew) {
    if (!strstr(dev->caps.name, "NVIDIA"))
        skip();
    for (int round = 0; round < 8; round++) {
        ferry_buffer *buf = CREATE(.bytes = SIZE, .use = FERRY_USE_STREAM_OUT, .flags = round == 7 ? FERRY_RECYCLE : 0);
        assert_string_equal(buffer_info(buf).strategy, round < 4 || round == 7 ? "host" : "pinned");
        on_device(buf, FERRY_OVERWRITE);
        ferry_buffer_destroy(&buf);
    }
}

TEST(pinning_adopted_memory_takes_no_device_memory) {
    uint8_t *memory = random_bytes(SIZE);
    uint8_t *model = copy_of(memory, SIZE);
    struct strict_counts before = strict ? strict->counts() : (struct strict_counts){0};
    ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = memory, .strategy = "pinned");
    bool is_pinned = has_strategy(buf, "pinned");
    assert_int_equal(is_pinned, !strstr(dev->caps.name, "Bare"));
    run_kernel(buf, model);
    ferry_buffer_destroy(&buf);
    SAME(memory, model, SIZE);
    if (strict && is_pinned) {
        assert_int_equal(strict->counts().lent_map_bytes, before.lent_map_bytes);
        assert_int_equal(strict->counts().pageable_bytes - before.pageable_bytes, is_rusticl() ? 2 * SIZE : 0);
    }
    free(memory), free(model);
}

static int do_nothing(void *user, const struct ferry_band *band) {
    (void)user, (void)band;
    return 0;
}

static void expect_overruns_to_be_refused(cl_mem mem, size_t bytes) {
    char *block = ferry_alloc(dev, bytes, &err);
    REQUIRE(block, "%s", err.text);
    memset(block, 1, bytes);
    OK(ferry_write(dev, mem, 0, bytes, block, &err));
    OK(ferry_read(dev, mem, 0, 1, block + bytes - 1, &err));
    REFUSED(ferry_read(dev, mem, 0, bytes + 1, block, &err), FERRY_OUT_OF_RANGE, "that clferry allocated");
    REFUSED(ferry_write(dev, mem, 0, 2, block + bytes - 1, &err), FERRY_OUT_OF_RANGE, "that clferry allocated");
    REFUSED(ferry_transfer(dev,
                           ferry_transfer_params(.mem = mem, .region = {1, 2, 1}, .host_row_pitch = bytes, .to = block),
                           &err),
            FERRY_OUT_OF_RANGE, "that clferry allocated");

    ferry_buffer *buf;
    REFUSED(ferry_buffer_create(dev, ferry_buffer_params(.bytes = bytes + 1, .adopt = block), &buf, &err),
            FERRY_OUT_OF_RANGE, "that clferry allocated");
    buf = CREATE(.bytes = bytes + 1);
    REFUSED(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = block), &err), FERRY_OUT_OF_RANGE,
            "that clferry allocated");
    ferry_buffer_destroy(&buf);

    const struct ferry_array arrays[] = {{.data = block, .role = FERRY_OUT, .row_bytes = 1, .name = "sums"}};
    REFUSED(ferry_call(dev, ferry_call_params(.enqueue = do_nothing, .rows = bytes + 1, FERRY_ARRAYS(arrays)), &err),
            FERRY_OUT_OF_RANGE, "sums");
    OK(ferry_free(block, &err));
}

TEST(nothing_runs_past_an_allocation) {
    cl_mem mem = new_buffer(0, 2 * MiB, NULL);
    static const size_t sizes[] = {1, 100, 4096, 256 * KiB, MiB + 1};
    for (size_t i = 0; i < FY_COUNT(sizes); i++)
        expect_overruns_to_be_refused(mem, sizes[i]);

    char *kept = ferry_alloc(dev, 100, &err);
    char *freed = ferry_alloc(dev, 100, &err);
    OK(ferry_free(freed, &err));
    REFUSED(ferry_read(dev, mem, 0, 1, freed, &err), FERRY_INVALID, "has been freed");
    OK(ferry_free(kept, &err));
    CL(clReleaseMemObject(mem));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(destroy_brings_the_results_home),
        WITH_DEVICE(discard_downloads_nothing),
        WITH_DEVICE(two_devices_cannot_adopt_the_same_byte),
        WITH_DEVICE(a_retained_cl_mem_or_sub_buffer_keeps_its_contents),
        WITH_DEVICE(a_cl_mem_that_nobody_holds_is_reused_where_that_can_be_known),
        WITH_DEVICE(buffers_that_come_and_go_stop_pinning_host_memory_anew),
        WITH_DEVICE(pinning_adopted_memory_takes_no_device_memory),
        WITH_DEVICE(nothing_runs_past_an_allocation),
    };
    return RUN_WITH_CONTEXT(tests);
}
