/* Buffers on the caller's memory, and ferry_alloc. */
#include "support/buffers.h"

#define SIZE (256 * KiB)

TEST(detach_leaves_the_results_in_the_adopted_memory) {
    static const size_t offsets[] = {0, 16, 1};
    FOR_EACH_STRATEGY (strategy) {
        for (size_t i = 0; i < FY_COUNT(offsets); i++) {
            uint8_t *memory = random_bytes(SIZE + 64);
            uint8_t *model = copy_of(memory, SIZE + 64);
            ferry_buffer *buf =
                CREATE(.bytes = SIZE, .adopt = memory + offsets[i], .strategy = strategy, .type_bytes = 1);
            run_kernel(buf, model + offsets[i]);
            assert_ptr_equal(host_range(buf, FERRY_READ_WRITE, 10, 10), memory + offsets[i] + 10);
            memory[offsets[i] + 15] = model[offsets[i] + 15] = 99;
            OK(ferry_buffer_detach(buf, &err));
            SAME(memory, model, SIZE + 64);

            /* The memory is the caller's again, and nothing may touch it. */
            fill_random(memory, SIZE + 64);
            memcpy(model, memory, SIZE + 64);
            REFUSED(ferry_buffer_device(buf, FERRY_READ, NULL, &err), FERRY_INVALID, "detached");
            ferry_buffer_destroy(&buf);
            CL(clFinish(queue));
            SAME(memory, model, SIZE + 64);
            free(memory), free(model);
        }
    }
    assert_null(strstr(warnings, "still holds"));
}

TEST(rebind_finishes_the_old_memory_and_starts_from_the_new) {
    FOR_EACH_STRATEGY (strategy) {
        uint8_t *memory = random_bytes(4 * SIZE);
        uint8_t *model = copy_of(memory, 4 * SIZE);
        ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = strategy);
        void *own;
        OK(ferry_buffer_host(buf, FERRY_OVERWRITE, &own, &err));
        memset(own, 0, SIZE);
        REFUSED(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = own), &err), FERRY_INVALID, "buffer's own");
        /* Bands that overlap their predecessor, and a longer last one. */
        for (size_t offset = 0; offset <= 2 * SIZE; offset += SIZE / 2) {
            size_t bytes = offset == 2 * SIZE ? 2 * SIZE : 0;
            OK(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = memory + offset, .bytes = bytes), &err));
            run_kernel(buf, model + offset);
        }
        OK(ferry_buffer_detach(buf, &err));
        SAME(memory, model, 4 * SIZE);
        ferry_buffer_destroy(&buf);
        free(memory), free(model);
    }
}

TEST(a_discarding_rebind_downloads_nothing) {
    uint8_t *memory = random_bytes(2 * SIZE);
    uint8_t *model = copy_of(memory, 2 * SIZE);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = memory, .strategy = "staged");
    run_kernel(buf, model);
    OK(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = memory + SIZE, .flags = FERRY_DISCARD), &err));
    assert_int_equal(buffer_info(buf).copied_bytes, SIZE);
    run_kernel(buf, model + SIZE);
    SAME(on_host(buf, FERRY_READ), model + SIZE, SIZE);
    ferry_buffer_destroy(&buf);
    free(memory), free(model);
}

TEST(adopted_memory_may_be_freed_right_after_destroy) {
    FOR_EACH_STRATEGY (strategy) {
        uint8_t *memory = random_bytes(SIZE);
        uint8_t *model = copy_of(memory, SIZE);
        ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = memory, .strategy = strategy);
        run_kernel(buf, model);
        ferry_buffer_destroy(&buf);
        memcpy(memory, model, SIZE);
        CL(clFinish(queue));
        SAME(memory, model, SIZE);
        free(memory), free(model);
    }
}

TEST(adopted_memory_is_shared_where_that_is_fast_and_aligned_for_the_kernels) {
    uint8_t *memory = random_bytes(SIZE + 16);
    uint8_t *model = random_bytes(SIZE);
    bool takes_any_address = dev->profile.shares_use_alignment <= 16 || (dev->caps.import_host && dev->caps.fine_svm);
    const struct ferry_buffer_params cases[] = {
        *ferry_buffer_params(.bytes = SIZE, .adopt = memory),
        *ferry_buffer_params(.bytes = SIZE, .adopt = memory + 16, .type_bytes = 16),
        *ferry_buffer_params(.bytes = SIZE, .adopt = memory + 16),
    };
    for (size_t i = 0; i < FY_COUNT(cases); i++) {
        ferry_buffer *buf = create_buffer(&cases[i]);
        run_kernel(buf, model);
        on_host(buf, FERRY_READ);
        bool is_in_place = adopts_in_place() && (i == 0 || (i == 1 && takes_any_address));
        assert_int_equal(buffer_info(buf).copied_bytes, is_in_place ? 0 : 2 * SIZE);
        if (adopts_in_place() && takes_any_address && i == 2)
            CONTAINS(buffer_info(buf).reason, "type_bytes");
        ferry_buffer_destroy(&buf);
    }
    free(memory), free(model);
}

TEST(memory_that_keeps_crossing_the_bus_gets_pinned_where_it_lies) {
    dev->profile.zero_copy = false;
    dev->profile.import_min_bytes = FY_NEVER;
    dev->profile.pins_in_place = true;
    uint8_t *memory = random_bytes(SIZE);
    uint8_t *model = copy_of(memory, SIZE);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = memory);
    assert_true(has_strategy(buf, "staged"));
    uint64_t pageable = 0;
    for (int round = 0; round < 5; round++) {
        pageable = strict ? strict->counts().pageable_bytes : 0;
        run_kernel(buf, model);
        SAME(on_host(buf, FERRY_READ_WRITE), model, SIZE);
    }
    assert_int_equal(has_strategy(buf, "pinned"), dev->profile.keeps_released_pages);
    if (strict)
        assert_int_equal(strict->counts().pageable_bytes - pageable,
                         dev->profile.keeps_released_pages && !is_rusticl() ? 0 : 2 * SIZE);
    run_kernel(buf, model);
    OK(ferry_buffer_detach(buf, &err));
    SAME(memory, model, SIZE);
    ferry_buffer_destroy(&buf);
    free(memory), free(model);
}

TEST(the_experiments_find_what_the_driver_does_with_lent_memory) {
    bool is_pocl = !strcmp(dev->caps.platform, "Portable Computing Language");
    assert_int_equal(dev->profile.keeps_released_pages, !strstr(dev->caps.name, "Bare"));
    /* tests/models has the answers for the strict driver. */
    if (is_pocl)
        assert_true(dev->profile.zero_copy && dev->profile.shares_plain && dev->profile.shares_use_alignment == 1);
}

TEST(two_buffers_cannot_adopt_the_same_byte) {
    uint8_t *memory = random_bytes(3 * SIZE);
    uint8_t *model = copy_of(memory, SIZE);
    ferry_buffer *first = CREATE(.bytes = SIZE, .adopt = memory);
    ferry_buffer *second = CREATE(.bytes = SIZE, .adopt = memory + SIZE);
    ferry_buffer *third;
    run_kernel(first, model);
    REFUSED(ferry_buffer_create(dev, ferry_buffer_params(.bytes = 2, .adopt = memory + 2 * SIZE - 1), &third, &err),
            FERRY_INVALID, "overlap");
    REFUSED(ferry_buffer_rebind(first, ferry_rebind_params(.adopt = memory + 1), &err), FERRY_INVALID, "overlap");
    REFUSED(ferry_buffer_rebind(second, ferry_rebind_params(.adopt = memory + SIZE - 1), &err), FERRY_INVALID,
            "overlap");
    REFUSED(ferry_buffer_rebind(first, ferry_rebind_params(.bytes = 1), &err), FERRY_INVALID, "is NULL");
    SAME(on_host(first, FERRY_READ), model, SIZE);

    third = CREATE(.bytes = SIZE);
    REFUSED(ferry_buffer_detach(third, &err), FERRY_INVALID, "no adopted memory");
    ferry_buffer_destroy(&first), ferry_buffer_destroy(&second), ferry_buffer_destroy(&third);
    free(memory), free(model);
}

TEST(allocated_memory_needs_no_staging_and_no_extra_copy) {
    const size_t bytes = 3 * MiB;
    uint8_t *model = random_bytes(bytes);
    uint8_t *memory = ferry_alloc(dev, bytes, &err);
    REQUIRE(memory, "%s", err.text);
    memcpy(memory, model, bytes);
    uint64_t pageable = strict ? strict->counts().pageable_bytes : 0;

    cl_mem mem = new_buffer(0, bytes, NULL);
    OK(ferry_write(dev, mem, 0, bytes, memory, &err));
    ferry_buffer *buf = CREATE(.bytes = bytes, .adopt = memory);
    run_kernel(buf, model);
    REFUSED(ferry_free(memory, &err), FERRY_INVALID, "adopted");
    OK(ferry_buffer_detach(buf, &err));
    SAME(memory, model, bytes);
    assert_int_equal(buffer_info(buf).copied_bytes, adopts_in_place() ? 0 : 2 * bytes);
    assert_int_equal(device_info().staged_bytes, 0);
    if (strict && !dev->profile.zero_copy && !is_rusticl())
        assert_int_equal(strict->counts().pageable_bytes, pageable);

    ferry_buffer_destroy(&buf);
    OK(ferry_free(memory, &err));
    assert_ptr_equal(ferry_alloc(dev, bytes - 100, &err), memory);
    OK(ferry_free(memory, &err));
    CL(clReleaseMemObject(mem));
    free(model);
}

TEST(random_allocations_are_aligned_and_never_overlap) {
    enum { SLOTS = 300 };
    uint8_t *memory[SLOTS] = {NULL};
    size_t sizes[SLOTS] = {0};
    for (size_t round = 0; round < 4000 + SLOTS; round++) {
        size_t slot = round < 4000 ? random_below(SLOTS) : round - 4000;
        if (memory[slot])
            assert_true(memory[slot][0] == (uint8_t)slot && !memcmp(memory[slot], memory[slot] + 1, sizes[slot] - 1));
        OK(ferry_free(memory[slot], &err));
        if (round >= 4000)
            continue;
        sizes[slot] = 1 + random_below((size_t)1 << random_below(20));
        memory[slot] = ferry_alloc(dev, sizes[slot], &err);
        REQUIRE(memory[slot], "%s", err.text);
        assert_int_equal((uintptr_t)memory[slot] % 128, 0);
        memset(memory[slot], (uint8_t)slot, sizes[slot]);
    }
}

TEST(bad_allocations_and_frees_are_refused) {
    assert_null(ferry_alloc(dev, 0, &err));
    CONTAINS(err.text, "size is 0");
    assert_null(ferry_alloc(NULL, 1, &err));
    CONTAINS(err.text, "device is NULL");
    assert_null(ferry_alloc(dev, SIZE_MAX, &err));
    assert_int_equal(err.status, FERRY_OUT_OF_RANGE);

    char *kept = ferry_alloc(dev, 100, &err);
    char *freed = ferry_alloc(dev, 100, &err);
    OK(ferry_free(freed, &err));
    REFUSED(ferry_free(freed, &err), FERRY_INVALID, "freed already");
    REFUSED(ferry_free(kept + 1, &err), FERRY_INVALID, "did not come from ferry_alloc");
    REFUSED(ferry_free(&kept, &err), FERRY_INVALID, "did not come from ferry_alloc");
    OK(ferry_free(kept, &err));

    ferry_buffer *buf = CREATE(.bytes = 100, .strategy = "pinned");
    REFUSED(ferry_free(on_host(buf, FERRY_OVERWRITE), &err), FERRY_INVALID, "a buffer");
    ferry_buffer_destroy(&buf);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(detach_leaves_the_results_in_the_adopted_memory),
        WITH_DEVICE(rebind_finishes_the_old_memory_and_starts_from_the_new),
        WITH_DEVICE(a_discarding_rebind_downloads_nothing),
        WITH_DEVICE(adopted_memory_may_be_freed_right_after_destroy),
        WITH_DEVICE(adopted_memory_is_shared_where_that_is_fast_and_aligned_for_the_kernels),
        WITH_DEVICE(memory_that_keeps_crossing_the_bus_gets_pinned_where_it_lies),
        WITH_DEVICE(the_experiments_find_what_the_driver_does_with_lent_memory),
        WITH_DEVICE(two_buffers_cannot_adopt_the_same_byte),
        WITH_DEVICE(allocated_memory_needs_no_staging_and_no_extra_copy),
        WITH_DEVICE(random_allocations_are_aligned_and_never_overlap),
        WITH_DEVICE(bad_allocations_and_frees_are_refused),
    };
    return RUN_WITH_CONTEXT(tests);
}
