/* ferry_copy. */
#include "support/devices.h"

/* More chunks than slots, and a last one that is short. */
#define LARGE ((FY_COPY_SLOTS + 2) * FY_COPY_CHUNK_MIN_BYTES + 12345)

static cl_mem filled_buffer(ferry_device *device, cl_mem_flags flags, size_t bytes, void *contents) {
    cl_int code;
    cl_mem mem = clCreateBuffer(ferry_cl_context(device), flags | CL_MEM_COPY_HOST_PTR, bytes, contents, &code);
    CL(code);
    return mem;
}

static void check_copy(ferry_device *from_device, ferry_device *to_device, size_t bytes) {
    size_t from_offset = random_below(100);
    size_t to_offset = random_below(100);
    size_t size = bytes + 200;
    uint8_t *source = random_bytes(size);
    uint8_t *expected = random_bytes(size);
    uint8_t *found = random_bytes(size);
    cl_mem from = filled_buffer(from_device, 0, size, found);
    cl_mem to = filled_buffer(to_device, 0, size, expected);
    /* The copy has to follow this, which nothing has flushed. */
    CL(clEnqueueWriteBuffer(ferry_cl_queue(from_device), from, CL_FALSE, 0, size, source, 0, NULL, NULL));
    OK(ferry_copy(ferry_copy_params(.from_device = from_device, .from = from, .from_offset = from_offset,
                                    .to_device = to_device, .to = to, .to_offset = to_offset, .bytes = bytes),
                  &err));
    memcpy(expected + to_offset, source + from_offset, bytes);
    CL(clEnqueueReadBuffer(ferry_cl_queue(to_device), to, CL_TRUE, 0, size, found, 0, NULL, NULL));
    SAME(found, expected, size);
    CL(clReleaseMemObject(from));
    CL(clReleaseMemObject(to));
    free(source), free(expected), free(found);
}

TEST(bytes_arrive_between_any_two_contexts) {
    const size_t sizes[] = {1, 4096, FY_COPY_CHUNK_MIN_BYTES, FY_COPY_CHUNK_MIN_BYTES + 1, LARGE};
    for (size_t i = 0; i < FY_COUNT(sizes); i++) {
        check_copy(devices[0], devices[1], sizes[i]);
        check_copy(devices[1], devices[0], sizes[i]);
    }
}

TEST(within_a_context_nothing_passes_through_the_host) {
    ferry_device *other;
    OK(ferry_open(ferry_open_params(.context = context, .profile = "none"), &other, &err));
    check_copy(dev, other, LARGE);
    check_copy(other, dev, 100);
    check_copy(dev, dev, 100);
    assert_int_equal(device_info().direct_bytes + device_info().staged_bytes + device_info().mapped_bytes, 0);
    ferry_close(&other);
}

TEST(between_gpus_both_sides_use_pinned_memory) {
    if (!strict || !dev->caps.workarounds.pins_at_creation ||
        devices[1]->caps.platform_id != devices[0]->caps.platform_id)
        skip();
    uint8_t *data = random_bytes(LARGE);
    cl_mem from = filled_buffer(devices[0], 0, LARGE, data);
    cl_mem to = filled_buffer(devices[1], 0, LARGE, data);
    struct strict_counts before = strict->counts();
    OK(ferry_copy(
        ferry_copy_params(.from_device = devices[0], .from = from, .to_device = devices[1], .to = to, .bytes = LARGE),
        &err));
    assert_int_equal(strict->counts().pageable_bytes, before.pageable_bytes);
    CL(clReleaseMemObject(from));
    CL(clReleaseMemObject(to));
    free(data);
}

TEST(a_failure_names_its_side) {
    if (!strict || devices[1]->caps.platform_id != devices[0]->caps.platform_id)
        skip();
    uint8_t *data = random_bytes(LARGE);
    struct ferry_copy_params *params =
        ferry_copy_params(.from_device = devices[0], .from = filled_buffer(devices[0], 0, LARGE, data),
                          .to_device = devices[1], .to = filled_buffer(devices[1], 0, LARGE, data), .bytes = LARGE);
    for (size_t after = 0; after < 5; after += 2) {
        strict->inject((struct strict_faults){"clEnqueueReadBuffer", after, SIZE_MAX, CL_OUT_OF_RESOURCES, false, 0});
        REFUSED(ferry_copy(params, &err), FERRY_FAILED, "the source, on Strict");
        strict->inject((struct strict_faults){"clEnqueueWriteBuffer", after, SIZE_MAX, CL_OUT_OF_RESOURCES, false, 0});
        REFUSED(ferry_copy(params, &err), FERRY_FAILED, "the destination, on Strict");
    }
    CL(clReleaseMemObject(params->from));
    CL(clReleaseMemObject(params->to));
    free(data);
}

TEST(bad_copies_name_their_cause) {
    uint8_t data[64] = {0};
    cl_mem own = filled_buffer(devices[0], 0, 64, data);
    cl_mem other = filled_buffer(devices[1], 0, 64, data);
    cl_mem hidden = filled_buffer(devices[1], CL_MEM_HOST_NO_ACCESS, 64, data);
#define COPY(...) ferry_copy(ferry_copy_params(.from_device = devices[0], .from = own, __VA_ARGS__), &err)
    REFUSED(COPY(.to = other, .bytes = 8), FERRY_INVALID, "the device of the destination is NULL");
    REFUSED(COPY(.to_device = devices[1], .bytes = 8), FERRY_INVALID, "the cl_mem is NULL");
    REFUSED(COPY(.to_device = devices[1], .to = own, .bytes = 8), FERRY_INVALID, "another context");
    REFUSED(COPY(.to_device = devices[1], .to = other), FERRY_INVALID, "the size is 0");
    REFUSED(COPY(.to_device = devices[1], .to = other, .to_offset = 60, .bytes = 8), FERRY_OUT_OF_RANGE,
            "the destination");
    REFUSED(COPY(.to_device = devices[1], .to = other, .from_offset = SIZE_MAX, .bytes = 8), FERRY_OUT_OF_RANGE,
            "the source");
    REFUSED(COPY(.to_device = devices[1], .to = hidden, .bytes = 8), FERRY_INVALID, "CL_MEM_HOST_NO_ACCESS");
    REFUSED(COPY(.to_device = devices[0], .to = own, .to_offset = 4, .bytes = 8), FERRY_INVALID, "overlap");
    REFUSED(ferry_copy(NULL, &err), FERRY_INVALID, "NULL");
    assert_int_equal(ferry_copy(NULL, NULL), FERRY_INVALID);
    CL(clReleaseMemObject(own));
    CL(clReleaseMemObject(other));
    CL(clReleaseMemObject(hidden));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICES(bytes_arrive_between_any_two_contexts),
        WITH_DEVICES(within_a_context_nothing_passes_through_the_host),
        WITH_DEVICES(between_gpus_both_sides_use_pinned_memory),
        WITH_DEVICES(a_failure_names_its_side),
        WITH_DEVICES(bad_copies_name_their_cause),
    };
    return run_with_devices(tests, FY_COUNT(tests), NULL, NULL);
}
