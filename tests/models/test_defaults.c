/* What goes by the driver's name on discrete GPUs: staging, blocking writes and flushes. */
#include "support/buffers.h"

#define SIZE (4 * MiB)

static bool is_model(const char *name) {
    const char *model = getenv("STRICT_MODEL");
    return model && !strcmp(model, name);
}

static bool gains_from_staging(void) {
    return is_model("nvidia") || is_model("discrete");
}

/* As a probe does that has measured a gain. */
static void allow_staging(void) {
    dev->profile.stage_min_bytes[FY_TO_DEVICE] = dev->profile.stage_min_bytes[FY_TO_HOST] = 1 * MiB;
}

/* Of a write and a read, without the pin cache, which may know the addresses. Releases the buffer. */
static uint64_t staged_bytes_of_round_trip(cl_mem mem) {
    dev->engine->pins.limit_bytes = 0;
    uint8_t *source = random_bytes(SIZE);
    uint8_t *found = random_bytes(SIZE);
    uint64_t before = device_info().staged_bytes;
    OK(ferry_write(dev, mem, 0, SIZE, source, &err));
    OK(ferry_read(dev, mem, 0, SIZE, found, &err));
    SAME(found, source, SIZE);
    CL(clReleaseMemObject(mem));
    free(source), free(found);
    return device_info().staged_bytes - before;
}

TEST(amd_intel_and_rusticl_stage_only_if_the_profile_says_so) {
    assert_int_equal(staged_bytes_of_round_trip(new_buffer(0, SIZE, NULL)), gains_from_staging() ? 2 * SIZE : 0);
    assert_int_equal(device_info().ring_bytes != 0, gains_from_staging());
    allow_staging();
    assert_int_equal(staged_bytes_of_round_trip(new_buffer(0, SIZE, NULL)), 2 * SIZE);
}

static int change(void *user, const struct ferry_band *band) {
    (void)user;
    const struct ferry_view *view = band->views[0];
    enqueue_affine(view->mem, view->offset, view->rows * view->pitch, 3, 1);
    return 0;
}

static uint64_t host_copied_bytes_of_call(size_t bytes, size_t band_rows) {
    dev->engine->pins.limit_bytes = 0;
    uint8_t *data = random_bytes(bytes);
    uint8_t *model = copy_of(data, bytes);
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = KiB, .role = FERRY_IN_OUT}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    OK(ferry_call(dev,
                  ferry_call_params(.enqueue = change, .rows = bytes / KiB, .band_rows = band_rows,
                                    FERRY_ARRAYS(arrays), .info = &info),
                  &err));
    apply_affine(model, bytes, 3, 1);
    SAME(data, model, bytes);
    free(data), free(model);
    return info.host_copied_bytes;
}

TEST(their_flows_copy_through_pinned_memory_only_if_the_profile_says_so) {
    assert_int_equal(host_copied_bytes_of_call(SIZE, 1024) != 0, gains_from_staging());
    assert_int_equal(host_copied_bytes_of_call(256 * KiB, 256) != 0, gains_from_staging());
    allow_staging();
    assert_int_equal(host_copied_bytes_of_call(SIZE, 1024), 2 * SIZE);
}

static void require_staged_unless(bool is_host_resident, cl_mem mem) {
    assert_int_equal(staged_bytes_of_round_trip(mem), is_host_resident ? 0 : 2 * SIZE);
}

TEST(a_buffer_in_host_memory_is_never_staged) {
    allow_staging();
    uint8_t *lent = random_bytes(SIZE);
    require_staged_unless(is_model("amd-discrete"), new_buffer(CL_MEM_ALLOC_HOST_PTR, SIZE, NULL));
    require_staged_unless(is_model("amd-discrete") || is_rusticl(), new_buffer(CL_MEM_USE_HOST_PTR, SIZE, lent));
    if (is_model("intel-arc"))
        require_staged_unless(true, new_buffer(FY_MEM_FORCE_HOST_MEMORY_INTEL, SIZE, NULL));

    cl_mem parent = new_buffer(CL_MEM_ALLOC_HOST_PTR, 2 * SIZE, NULL);
    const cl_buffer_region half = {SIZE, SIZE};
    require_staged_unless(is_model("amd-discrete"),
                          clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, NULL));
    CL(clReleaseMemObject(parent));
    free(lent);
}

/* The driver's waits and flushes during one hand-over to the device. */
static struct strict_counts counts_of_upload(size_t bytes, const char *strategy, enum ferry_use use) {
    uint8_t *model = random_bytes(bytes);
    ferry_buffer *buf = CREATE(.bytes = bytes, .strategy = strategy, .use = use);
    memcpy(on_host(buf, FERRY_OVERWRITE), model, bytes);
    CL(clFinish(queue));
    struct strict_counts before = strict->counts();
    on_device(buf, FERRY_READ);
    struct strict_counts after = strict->counts();
    run_kernel(buf, model);
    SAME(on_host(buf, FERRY_READ), model, bytes);
    ferry_buffer_destroy(&buf);
    free(model);
    return (struct strict_counts){.waits = after.waits - before.waits, .flushes = after.flushes - before.flushes};
}

TEST(only_on_nvidia_does_a_pageable_upload_above_64_kib_block) {
    assert_int_equal(counts_of_upload(64 * KiB, "staged", FERRY_USE_REUSED).waits, 0);
    assert_int_equal(counts_of_upload(65 * KiB, "staged", FERRY_USE_REUSED).waits != 0, is_model("nvidia"));
}

TEST(on_amd_an_upload_is_flushed_only_if_the_host_will_refill_its_memory) {
    assert_int_equal(counts_of_upload(SIZE, "pinned", FERRY_USE_REUSED).flushes, !is_model("amd-discrete"));
    assert_int_equal(counts_of_upload(SIZE, "pinned", FERRY_USE_STREAM_IN).flushes, 1);
}

TEST(an_upload_that_was_not_flushed_ends_before_the_host_has_its_memory_back) {
    uint8_t *model = random_bytes(SIZE);
    uint8_t *found = random_bytes(SIZE);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = "pinned");
    memcpy(on_host(buf, FERRY_OVERWRITE), model, SIZE);
    cl_mem mem = on_device(buf, FERRY_READ);
    memset(on_host(buf, FERRY_OVERWRITE), 0, SIZE);
    plain_read(mem, SIZE, found);
    SAME(found, model, SIZE);
    ferry_buffer_destroy(&buf);
    free(model), free(found);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(amd_intel_and_rusticl_stage_only_if_the_profile_says_so),
        WITH_DEVICE(their_flows_copy_through_pinned_memory_only_if_the_profile_says_so),
        WITH_DEVICE(a_buffer_in_host_memory_is_never_staged),
        WITH_DEVICE(only_on_nvidia_does_a_pageable_upload_above_64_kib_block),
        WITH_DEVICE(on_amd_an_upload_is_flushed_only_if_the_host_will_refill_its_memory),
        WITH_DEVICE(an_upload_that_was_not_flushed_ends_before_the_host_has_its_memory_back),
    };
    return RUN_WITH_CONTEXT(tests);
}
