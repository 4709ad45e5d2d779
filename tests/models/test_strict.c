/* The strict driver punishes the mistakes that PoCL forgives. Without that, the other suites would prove little. */
#include "support/support.h"

enum { SIZE = 4096 };

static uint8_t *map(cl_mem mem, cl_map_flags flags) {
    uint8_t *pointer = clEnqueueMapBuffer(queue, mem, CL_TRUE, flags, 0, SIZE, 0, NULL, NULL, NULL);
    REQUIRE(pointer, "the map failed");
    return pointer;
}

static void unmap(cl_mem mem, void *pointer) {
    CL(clEnqueueUnmapMemObject(queue, mem, pointer, 0, NULL, NULL));
    CL(clFinish(queue));
}

TEST(maps_copy_move_and_are_poisoned) {
    uint8_t data[SIZE] = {1};
    cl_mem mem = new_buffer(CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR, SIZE, data);
    uint64_t moved = strict->counts().moved_bytes;
    uint8_t *first = map(mem, CL_MAP_WRITE);
    assert_int_equal(first[0], 1);
    unmap(mem, first);
    assert_int_equal(first[0], STRICT_POISON);

    uint8_t *second = map(mem, CL_MAP_WRITE_INVALIDATE_REGION);
    assert_ptr_not_equal(first, second);
    assert_int_equal(second[0], STRICT_POISON);
    unmap(mem, second);
    assert_int_equal(strict->counts().moved_bytes - moved, 3 * SIZE);
    CL(clReleaseMemObject(mem));
}

TEST(lent_memory_shows_results_only_through_a_map) {
    uint8_t data[SIZE] = {1};
    cl_mem mem = new_buffer(CL_MEM_USE_HOST_PTR, SIZE, data);
    enqueue_affine(mem, 0, SIZE, 1, 1);
    CL(clFinish(queue));
    assert_int_equal(data[0], 1);
    assert_ptr_equal(map(mem, CL_MAP_READ), data);
    assert_int_equal(data[0], 2);
    unmap(mem, data);
    CL(clReleaseMemObject(mem));
}

TEST(nothing_runs_before_a_flush_and_a_wait) {
    uint8_t data[SIZE] = {1};
    uint8_t found[SIZE] = {0};
    cl_mem mem = new_buffer(CL_MEM_COPY_HOST_PTR, SIZE, data);
    cl_command_queue other = clCreateCommandQueue(context, device_id, 0, NULL);
    CL(clEnqueueReadBuffer(other, mem, CL_FALSE, 0, SIZE, found, 0, NULL, NULL));
    CL(clFinish(queue));
    assert_int_equal(found[0], 0);
    CL(clFlush(other));
    assert_int_equal(found[0], 0);
    CL(clFinish(other));
    assert_int_equal(found[0], 1);
    CL(clReleaseCommandQueue(other) | clReleaseMemObject(mem));
}

TEST(a_kernel_on_a_mapped_buffer_is_a_violation) {
    cl_mem mem = new_buffer(0, SIZE, NULL);
    uint64_t violations = strict->counts().violations;
    void *pointer = map(mem, CL_MAP_WRITE);
    enqueue_affine(mem, 0, SIZE, 0, 1);
    assert_int_equal(strict->counts().violations, violations + 1);
    unmap(mem, pointer);
    CL(clReleaseMemObject(mem));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(maps_copy_move_and_are_poisoned),
        cmocka_unit_test(lent_memory_shows_results_only_through_a_map),
        cmocka_unit_test(nothing_runs_before_a_flush_and_a_wait),
        cmocka_unit_test(a_kernel_on_a_mapped_buffer_is_a_violation),
    };
    return RUN_WITH_CONTEXT(tests);
}
