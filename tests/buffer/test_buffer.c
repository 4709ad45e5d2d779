/* The contracts of hand-over, for every strategy. */
#include "support/buffers.h"

#define SIZE (256 * KiB)

static ferry_buffer *filled(const char *strategy, const uint8_t *contents) {
    ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = strategy);
    memcpy(on_host(buf, FERRY_OVERWRITE), contents, SIZE);
    return buf;
}

TEST(a_forced_strategy_is_used_or_gives_way_with_a_reason) {
    FOR_EACH_STRATEGY (strategy) {
        bool is_missing =
            (!strcmp(strategy, "svm") && !dev->caps.fine_svm) ||
            (!strcmp(strategy, "host") && !fy_has_vendor_host(&dev->caps) && !dev->profile.shares_alloc) ||
            (!strcmp(strategy, "import") && !(dev->caps.import_host && dev->caps.imports_are_ordinary));
        uint64_t fallbacks = device_info().fallbacks;
        ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = strategy);
        assert_int_equal(has_strategy(buf, strategy), !is_missing && strcmp(strategy, "auto") != 0);
        assert_int_equal(device_info().fallbacks - fallbacks, is_missing);
        assert_true(strlen(buffer_info(buf).reason) > 10);
        if (is_missing)
            CONTAINS(warnings, buffer_info(buf).reason);
        ferry_buffer_destroy(&buf);
        assert_null(buf);
    }
}

TEST(a_kernel_argument_that_was_set_once_stays_good) {
    uint8_t *model = random_bytes(SIZE);
    FOR_EACH_STRATEGY (strategy) {
        ferry_buffer *buf = filled(strategy, model);
        cl_mem mem = on_device(buf, FERRY_READ);
        size_t bytes;
        CL(clGetMemObjectInfo(mem, CL_MEM_SIZE, sizeof bytes, &bytes, NULL));
        assert_int_equal(bytes, SIZE);
        for (int round = 0; round < 3; round++) {
            run_kernel(buf, model);
            SAME(on_host(buf, FERRY_READ_WRITE), model, SIZE);
            assert_ptr_equal(on_device(buf, FERRY_READ), mem);
        }
        ferry_buffer_destroy(&buf);
    }
    free(model);
}

TEST(only_stale_bytes_move_and_the_count_is_the_drivers) {
    uint8_t *model = random_bytes(SIZE);
    FOR_EACH_STRATEGY (strategy) {
        ferry_buffer *buf = filled(strategy, model);
        uint64_t moved_before = strict ? strict->counts().moved_bytes : 0;
        /* OpenCL 1.1 cannot map without fetching. */
        uint64_t fetched = buffer_info(buf).copied_bytes;
        assert_true(!fetched || dev->caps.workarounds.lacks_opencl_12);
        on_device(buf, FERRY_READ);
        on_device(buf, FERRY_READ);
        on_host(buf, FERRY_READ);
        enqueue_affine(device_range(buf, FERRY_READ_WRITE, 1000, 500), 1000, 500, 1, 1);
        host_range(buf, FERRY_READ, 0, 1200);
        memset(host_range(buf, FERRY_OVERWRITE, 1400, 600), 0, 600);
        on_device(buf, FERRY_READ);

        uint64_t copied = buffer_info(buf).copied_bytes - fetched;
        if (has_strategy(buf, "pinned") || has_strategy(buf, "staged"))
            assert_int_equal(copied, SIZE + 200 + 600);
        else if (dev->profile.zero_copy || !has_strategy(buf, "shared"))
            assert_int_equal(copied, 0);
        if (strict)
            assert_int_equal(strict->counts().moved_bytes - moved_before, copied);
        ferry_buffer_destroy(&buf);
    }
    free(model);
}

TEST(overwriting_discards_only_its_range) {
    uint8_t *model = random_bytes(SIZE);
    FOR_EACH_STRATEGY (strategy) {
        ferry_buffer *buf = filled(strategy, model);
        run_kernel(buf, model);
        fill_random(model + 100, 5000);
        memcpy(host_range(buf, FERRY_OVERWRITE, 100, 5000), model + 100, 5000);
        enqueue_affine(device_range(buf, FERRY_OVERWRITE, 4000, 3000), 4000, 3000, 0, 42);
        memset(model + 4000, 42, 3000);
        run_kernel(buf, model);
        SAME(on_host(buf, FERRY_READ), model, SIZE);
        ferry_buffer_destroy(&buf);
    }
    free(model);
}

TEST(the_host_may_overwrite_as_soon_as_it_is_handed_the_buffer) {
    for (size_t bytes = 4 * KiB; bytes <= MiB; bytes *= 256) {
        uint8_t *first = random_bytes(bytes);
        uint8_t *found = random_bytes(bytes);
        cl_mem witness = new_buffer(0, bytes, NULL);
        FOR_EACH_STRATEGY (strategy) {
            ferry_buffer *buf = CREATE(.bytes = bytes, .strategy = strategy);
            memcpy(on_host(buf, FERRY_OVERWRITE), first, bytes);
            CL(clEnqueueCopyBuffer(queue, on_device(buf, FERRY_READ), witness, 0, 0, bytes, 0, NULL, NULL));
            memset(on_host(buf, FERRY_OVERWRITE), 0, bytes);
            plain_read(witness, bytes, found);
            SAME(found, first, bytes);
            ferry_buffer_destroy(&buf);
        }
        CL(clReleaseMemObject(witness));
        free(first), free(found);
    }
}

struct batch {
    ferry_buffer *buffers[FY_COUNT(strategies)];
    uint8_t *models[FY_COUNT(strategies)];
    void *pointers[FY_COUNT(strategies)];
    struct ferry_turn items[FY_COUNT(strategies)];
};

/* One buffer of each strategy, with a kernel pending, and the items that bring them to the host. */
static void prepare(struct batch *batch) {
    for (size_t i = 0; i < FY_COUNT(strategies); i++) {
        batch->models[i] = random_bytes(SIZE);
        batch->buffers[i] = filled(strategies[i], batch->models[i]);
        run_kernel(batch->buffers[i], batch->models[i]);
        batch->items[i] =
            (struct ferry_turn){batch->buffers[i], FERRY_HOST, FERRY_READ, i, 0, &batch->pointers[i], NULL};
    }
}

static void check_and_destroy(struct batch *batch) {
    for (size_t i = 0; i < FY_COUNT(strategies); i++)
        SAME(batch->pointers[i], batch->models[i] + i, SIZE - i);
    for (size_t i = 0; i < FY_COUNT(strategies); i++) {
        ferry_buffer_destroy(&batch->buffers[i]);
        free(batch->models[i]);
    }
}

TEST(a_batch_waits_once) {
    struct batch batch;
    prepare(&batch);
    uint64_t waits = strict ? strict->counts().waits : 0;
    OK(ferry_handover(ferry_handover_params(FERRY_ITEMS(batch.items)), &err));
    if (strict)
        assert_int_equal(strict->counts().waits - waits, waits_per_blocking_call());
    check_and_destroy(&batch);
}

TEST(a_batch_with_a_ticket_returns_before_its_wait_list_ends) {
    struct batch batch;
    force_route(FY_ROUTE_STAGED);
    prepare(&batch);
    cl_event ready = clCreateUserEvent(context, NULL);
    ferry_ticket *ticket;
    OK(ferry_handover(
        ferry_handover_params(FERRY_ITEMS(batch.items), .wait_list = &ready, .wait_count = 1, .ticket = &ticket),
        &err));
    assert_false(ferry_ticket_done(ticket));
    open_gate(ready);
    OK(ferry_ticket_wait(&ticket, &err));
    check_and_destroy(&batch);
}

TEST(a_wait_list_orders_work_from_another_queue) {
    cl_command_queue other = clCreateCommandQueue(context, device_id, 0, NULL);
    uint8_t *model = random_bytes(SIZE);
    FOR_EACH_STRATEGY (strategy) {
        ferry_buffer *buf = filled(strategy, model);
        cl_mem mem = on_device(buf, FERRY_READ_WRITE);
        CL(clFinish(queue));
        cl_event written;
        fill_random(model, SIZE);
        CL(clEnqueueWriteBuffer(other, mem, CL_FALSE, 0, SIZE, model, 0, NULL, &written));
        CL(clFlush(other));
        void *pointer;
        struct ferry_turn items[] = {{.buffer = buf, .side = FERRY_HOST, .access = FERRY_READ, .pointer = &pointer}};
        OK(ferry_handover(ferry_handover_params(FERRY_ITEMS(items), .wait_list = &written, .wait_count = 1), &err));
        SAME(pointer, model, SIZE);
        CL(clReleaseEvent(written));
        ferry_buffer_destroy(&buf);
    }
    CL(clReleaseCommandQueue(other));
    free(model);
}

TEST(a_recycled_buffer_is_safe_from_its_last_owners_kernels) {
    uint8_t *model = random_bytes(SIZE);
    FOR_EACH_STRATEGY (strategy) {
        uint64_t created = 0;
        for (int round = 0; round < 4; round++) {
            if (strict && round == 1)
                created = strict->counts().created_buffers - strict->counts().pins;
            fill_random(model, SIZE);
            ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = strategy, .flags = FERRY_RECYCLE);
            memcpy(on_host(buf, FERRY_OVERWRITE), model, SIZE);
            run_kernel(buf, model);
            SAME(on_host(buf, FERRY_READ_WRITE), model, SIZE);
            run_kernel(buf, model);
            ferry_buffer_destroy(&buf);
        }
        if (strict)
            assert_int_equal(strict->counts().created_buffers - strict->counts().pins, created);
    }
    free(model);
}

TEST(the_pool_stays_within_its_bound) {
    ferry_close(&dev);
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = "none", .pool_bytes = 3 * MiB), &dev, &err));
    for (size_t round = 0; round < 300; round++) {
        ferry_buffer *buf = CREATE(.bytes = round < 20 ? SIZE * (round + 1) : round,
                                   .strategy = strategies[round % (FY_COUNT(strategies) - 1)], .flags = FERRY_RECYCLE);
        on_device(buf, FERRY_OVERWRITE);
        ferry_buffer_destroy(&buf);
        assert_in_range(device_info().pooled_bytes, 1, 3 * MiB);
    }
    ferry_trim(dev);
    assert_int_equal(device_info().pooled_bytes, 0);
}

TEST(children_keep_the_device_alive) {
    uint8_t *model = random_bytes(SIZE);
    ferry_buffer *buf = filled("staged", model);
    uint8_t *memory = ferry_alloc(dev, SIZE, &err);
    ferry_ticket *ticket;
    force_route(FY_ROUTE_STAGED);
    run_kernel(buf, model);
    OK(ferry_transfer(
        dev, ferry_transfer_params(.mem = on_device(buf, FERRY_READ), .bytes = SIZE, .to = memory, .ticket = &ticket),
        &err));
    ferry_close(&dev);
    SAME(on_host(buf, FERRY_READ), model, SIZE);
    OK(ferry_ticket_wait(&ticket, &err));
    ferry_buffer_destroy(&buf);
    SAME(memory, model, SIZE);
    OK(ferry_free(memory, &err));
    free(model);
}

#define BAD_CREATION(expected, cause, ...) \
    REFUSED(ferry_buffer_create(dev, ferry_buffer_params(__VA_ARGS__), &buf, &err), expected, cause)

TEST(bad_creations_name_their_cause) {
    ferry_buffer *buf;
    BAD_CREATION(FERRY_INVALID, "buffer \"frame\": the size is 0", .name = "frame");
    BAD_CREATION(FERRY_OUT_OF_RANGE, "largest buffer", .bytes = SIZE_MAX);
    BAD_CREATION(FERRY_INVALID, "\"turbo\" is no strategy", .bytes = 1, .strategy = "turbo");
    BAD_CREATION(FERRY_INVALID, "no ferry_use", .bytes = 1, .use = 9);
    BAD_CREATION(FERRY_INVALID, "type_bytes is 12", .bytes = 1, .type_bytes = 12);
    assert_null(buf);
    REFUSED(ferry_buffer_create(NULL, ferry_buffer_params(.bytes = 1), &buf, &err), FERRY_INVALID, "device is NULL");
    REFUSED(ferry_buffer_create(dev, NULL, &buf, &err), FERRY_INVALID, "is NULL");
    REFUSED(ferry_buffer_create(dev, ferry_buffer_params(.bytes = 1), NULL, &err), FERRY_INVALID, "is NULL");
    ferry_buffer_destroy(&buf);
    ferry_buffer_destroy(NULL);
}

#define BAD_SECOND_ITEM(expected, cause, ...)                                                                     \
    REFUSED(ferry_handover(ferry_handover_params(.items = (struct ferry_turn[]){good, {__VA_ARGS__}}, .count = 2, \
                                                 .stride = sizeof good),                                          \
                           &err),                                                                                 \
            expected, cause)

TEST(a_bad_item_stops_its_whole_batch) {
    uint8_t *model = random_bytes(SIZE);
    ferry_buffer *kept = filled("pinned", model);
    ferry_buffer *buf = CREATE(.bytes = 100);
    ferry_device *other;
    ferry_buffer *foreign;
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = "none"), &other, &err));
    OK(ferry_buffer_create(other, ferry_buffer_params(.bytes = 100), &foreign, &err));
    void *pointer;

    const struct ferry_turn good = {.buffer = kept, .side = FERRY_DEVICE, .access = FERRY_OVERWRITE};
    BAD_SECOND_ITEM(FERRY_INVALID, "buffer is NULL", .side = FERRY_DEVICE);
    BAD_SECOND_ITEM(FERRY_INVALID, "twice", .buffer = kept, .side = FERRY_DEVICE);
    BAD_SECOND_ITEM(FERRY_INVALID, "another device", .buffer = foreign, .side = FERRY_DEVICE);
    BAD_SECOND_ITEM(FERRY_INVALID, "the side 0", .buffer = buf);
    BAD_SECOND_ITEM(FERRY_INVALID, "the access 7", .buffer = buf, .side = FERRY_DEVICE, .access = 7);
    BAD_SECOND_ITEM(FERRY_INVALID, "host pointer is NULL", .buffer = buf, .side = FERRY_HOST);
    BAD_SECOND_ITEM(FERRY_INVALID, "only a cl_mem", .buffer = buf, .side = FERRY_DEVICE, .pointer = &pointer);
    BAD_SECOND_ITEM(FERRY_OUT_OF_RANGE, "its 100 bytes", .buffer = buf, .side = FERRY_DEVICE, .offset = 100);
    BAD_SECOND_ITEM(FERRY_OUT_OF_RANGE, "its 100 bytes", .buffer = buf, .side = FERRY_DEVICE, .offset = 2,
                    .bytes = SIZE_MAX);
    REFUSED(ferry_handover(ferry_handover_params(.items = &good, .count = 1), &err), FERRY_INVALID, "macros");
    REFUSED(ferry_handover(ferry_handover_params(.items = &good), &err), FERRY_INVALID, "empty");
    REFUSED(ferry_buffer_host(NULL, FERRY_READ, &pointer, &err), FERRY_INVALID, "buffer is NULL");

    SAME(on_host(kept, FERRY_READ), model, SIZE);
    ferry_buffer_destroy(&kept), ferry_buffer_destroy(&buf), ferry_buffer_destroy(&foreign);
    ferry_close(&other);
    free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(a_forced_strategy_is_used_or_gives_way_with_a_reason),
        WITH_DEVICE(a_kernel_argument_that_was_set_once_stays_good),
        WITH_DEVICE(only_stale_bytes_move_and_the_count_is_the_drivers),
        WITH_DEVICE(overwriting_discards_only_its_range),
        WITH_DEVICE(the_host_may_overwrite_as_soon_as_it_is_handed_the_buffer),
        WITH_DEVICE(a_batch_waits_once),
        WITH_DEVICE(a_batch_with_a_ticket_returns_before_its_wait_list_ends),
        WITH_DEVICE(a_wait_list_orders_work_from_another_queue),
        WITH_DEVICE(a_recycled_buffer_is_safe_from_its_last_owners_kernels),
        WITH_DEVICE(the_pool_stays_within_its_bound),
        WITH_DEVICE(children_keep_the_device_alive),
        WITH_DEVICE(bad_creations_name_their_cause),
        WITH_DEVICE(a_bad_item_stops_its_whole_batch),
    };
    return RUN_WITH_CONTEXT(tests);
}
