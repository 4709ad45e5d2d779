/* Writes and reads of every shape, on every route. */
#include "support/support.h"

#include <dirent.h>
#include <stdio.h>

/* Blocking or with a ticket, at random. */
static void transfer(struct ferry_transfer_params params) {
    ferry_ticket *ticket = NULL;
    params.ticket = random_below(2) ? &ticket : NULL;
    OK(ferry_transfer(dev, &params, &err));
    OK(ferry_ticket_wait(&ticket, &err));
}

TEST(random_linear_transfers_match_a_plain_array) {
    const size_t size = 6 * MiB + 123;
    uint8_t *expected = random_bytes(size);
    uint8_t *host = random_bytes(size + 64);
    cl_mem mem = new_buffer(CL_MEM_COPY_HOST_PTR, size, expected);
    for (int round = 0; round < 90; round++) {
        force_route(nth_route((size_t)round));
        size_t bytes = round % 5 ? 1 + random_below(size >> random_below(16)) : size;
        size_t offset = random_below(size - bytes + 1);
        uint8_t *at = host + random_below(63);
        if (random_below(2)) {
            fill_random(at, bytes);
            memcpy(expected + offset, at, bytes);
            transfer(*ferry_transfer_params(.mem = mem, .offset = offset, .bytes = bytes, .from = at));
        } else {
            uint8_t after = at[bytes];
            transfer(*ferry_transfer_params(.mem = mem, .offset = offset, .bytes = bytes, .to = at));
            SAME(at, expected + offset, bytes);
            assert_int_equal(at[bytes], after);
        }
        /* Left running: the next transfer has to follow it. */
        size_t changed = fy_min(size - offset, 64 * KiB);
        enqueue_affine(mem, offset, changed, 3, 1);
        apply_affine(expected + offset, changed, 3, 1);
    }
    plain_read(mem, size, host);
    SAME(host, expected, size);
    struct ferry_device_info info = device_info();
    assert_true(info.direct_bytes && info.staged_bytes && info.mapped_bytes);
    assert_int_equal(info.fallbacks > 0, is_simulated()); /* Oclgrind refuses staged tickets. */
    CL(clReleaseMemObject(mem));
    free(expected), free(host);
}

struct box {
    uint8_t *start;
    size_t row_pitch, slice_pitch;
};

static void copy_box(struct box to, struct box from, const size_t region[3], size_t element_bytes) {
    for (size_t z = 0; z < region[2]; z++)
        for (size_t y = 0; y < region[1]; y++)
            memcpy(to.start + z * to.slice_pitch + y * to.row_pitch,
                   from.start + z * from.slice_pitch + y * from.row_pitch, region[0] * element_bytes);
}

/* Writes and reads random boxes of `mem`, whose packed contents `model` mirrors. */
static void exercise_boxes(cl_mem mem, bool is_image, const size_t size[3], size_t element_bytes, uint8_t *model) {
    for (int round = 0; round < 12; round++) {
        force_route(nth_route((size_t)round));
        struct ferry_transfer_params params = *ferry_transfer_params(.mem = mem);
        for (int axis = 0; axis < 3; axis++) {
            params.region[axis] = random_below(2) ? size[axis] : 1 + random_below(size[axis]);
            params.origin[axis] = random_below(size[axis] - params.region[axis] + 1);
        }
        struct box device = {model, size[0] * element_bytes, size[0] * size[1] * element_bytes};
        device.start += params.origin[2] * device.slice_pitch + params.origin[1] * device.row_pitch +
                        params.origin[0] * element_bytes;
        if (!is_image)
            params.row_pitch = device.row_pitch, params.slice_pitch = device.slice_pitch;

        struct box host = {.row_pitch = (params.region[0] + random_below(2) * random_below(50)) * element_bytes};
        host.slice_pitch = host.row_pitch * (params.region[1] + random_below(3));
        params.host_row_pitch = host.row_pitch, params.host_slice_pitch = host.slice_pitch;
        size_t host_bytes = host.slice_pitch * params.region[2];
        host.start = random_bytes(host_bytes);

        params.from = host.start;
        transfer(params);
        copy_box(device, host, params.region, element_bytes);

        /* The padding between rows must survive a read. */
        fill_random(host.start, host_bytes);
        struct box expected = {copy_of(host.start, host_bytes), host.row_pitch, host.slice_pitch};
        copy_box(expected, device, params.region, element_bytes);
        params.from = NULL, params.to = host.start;
        transfer(params);
        SAME(host.start, expected.start, host_bytes);
        free(host.start), free(expected.start);
    }
}

TEST(random_boxes_of_a_buffer_match_a_plain_array) {
    /* Chunks that end within a row, between rows and between slices. */
    static const size_t shapes[][3] = {{700001, 3, 2}, {4099, 700, 1}, {1001, 400, 5}, {37, 29, 1500}, {5, 4, 3}};
    for (size_t i = 0; i < FY_COUNT(shapes); i++) {
        size_t bytes = shapes[i][0] * shapes[i][1] * shapes[i][2];
        uint8_t *model = random_bytes(bytes);
        uint8_t *found = random_bytes(bytes);
        cl_mem mem = new_buffer(CL_MEM_COPY_HOST_PTR, bytes, model);
        exercise_boxes(mem, false, shapes[i], 1, model);
        plain_read(mem, bytes, found);
        SAME(found, model, bytes);
        CL(clReleaseMemObject(mem));
        free(model), free(found);
    }
}

static cl_mem new_image(cl_mem_object_type type, const size_t size[3], cl_channel_type channel) {
    cl_image_desc shape = {.image_type = type, .image_width = size[0], .image_height = size[1], .image_depth = size[2]};
    shape.image_array_size = type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? size[1] : size[2];
    cl_int code;
    cl_mem image = clCreateImage(context, 0, &(cl_image_format){CL_RGBA, channel}, &shape, NULL, &code);
    CL(code);
    return image;
}

TEST(random_boxes_of_every_image_type_match_a_plain_array) {
    if (dev->caps.workarounds.lacks_opencl_12)
        skip();
    static const struct {
        cl_mem_object_type type;
        size_t size[3];
    } images[] = {
        {CL_MEM_OBJECT_IMAGE1D, {5000, 1, 1}},  {CL_MEM_OBJECT_IMAGE1D_ARRAY, {2001, 90, 1}},
        {CL_MEM_OBJECT_IMAGE2D, {701, 333, 1}}, {CL_MEM_OBJECT_IMAGE2D_ARRAY, {301, 250, 3}},
        {CL_MEM_OBJECT_IMAGE3D, {33, 21, 200}},
    };
    for (size_t i = 0; i < 2 * FY_COUNT(images); i++) {
        const size_t *size = images[i / 2].size;
        size_t element_bytes = i % 2 ? 16 : 4;
        size_t bytes = size[0] * size[1] * size[2] * element_bytes;
        cl_mem image = new_image(images[i / 2].type, size, i % 2 ? CL_UNSIGNED_INT32 : CL_UNSIGNED_INT8);
        uint8_t *model = random_bytes(bytes);
        uint8_t *found = random_bytes(bytes);
        force_route(FY_ROUTE_STAGED);
        transfer(*ferry_transfer_params(.mem = image, .from = model));
        exercise_boxes(image, true, size, element_bytes, model);
        CL(clEnqueueReadImage(queue, image, CL_TRUE, (size_t[3]){0}, size, 0, 0, found, 0, NULL, NULL));
        SAME(found, model, bytes);
        CL(clReleaseMemObject(image));
        free(model), free(found);
    }
}

TEST(a_sub_buffer_is_written_within_its_parent_and_never_mapped) {
    uint8_t *expected = random_bytes(3 * MiB);
    uint8_t *found = random_bytes(3 * MiB);
    cl_mem parent = new_buffer(CL_MEM_COPY_HOST_PTR, 3 * MiB, expected);
    cl_mem part = clCreateSubBuffer(parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){MiB, MiB}, NULL);
    for (size_t n = 0; n < FORCED_ROUTES; n++) {
        enum fy_route route = nth_route(n);
        force_route(route);
        fill_random(expected + MiB, MiB);
        OK(ferry_write(dev, part, 0, MiB, expected + MiB, &err));
        plain_read(parent, 3 * MiB, found);
        SAME(found, expected, 3 * MiB);
    }
    assert_int_equal(device_info().mapped_bytes, 0);
    CL(clReleaseMemObject(part));
    CL(clReleaseMemObject(parent));
    free(expected), free(found);
}

TEST(small_and_pinned_transfers_go_straight_to_the_driver) {
    uint8_t *pageable = random_bytes(2 * MiB);
    cl_mem mem = new_buffer(0, 2 * MiB, NULL);
    OK(ferry_write(dev, mem, 0, 64 * KiB, pageable, &err));
    assert_true(engine_is_unused(dev));

    force_route(FY_ROUTE_STAGED);
    void *pinned;
    OK(fy_heap_alloc(dev, FY_BLOCK_PINNED, 2 * MiB, &pinned, &err));
    OK(ferry_read(dev, mem, 0, MiB, (char *)pinned + 100, &err));
    OK(ferry_transfer(
        dev, ferry_transfer_params(.mem = mem, .bytes = MiB, .from = pageable, .flags = FERRY_HOST_PINNED), &err));
    cl_mem lent = new_buffer(CL_MEM_USE_HOST_PTR, 2 * MiB, pageable);
    OK(ferry_read(dev, lent, 0, 2 * MiB, pageable, &err));
    assert_int_equal(device_info().direct_bytes, 64 * KiB + 4 * MiB);
    assert_int_equal(device_info().ring_bytes, 0);
    CL(clReleaseMemObject(lent));
    CL(clReleaseMemObject(mem));
    OK(ferry_free(pinned, &err));
    free(pageable);
}

TEST(a_large_read_into_pinned_memory_is_cut_at_a_cache_line) {
    const size_t bytes = FY_SMALLEST_ALIGNED_READ_BYTES;
    if (!strict || dev->profile.zero_copy)
        skip();
    uint8_t *model = random_bytes(bytes + 5);
    cl_mem mem = new_buffer(CL_MEM_COPY_HOST_PTR, bytes + 5, model);
    uint8_t *pinned = ferry_alloc(dev, bytes + 17, &err);
    pinned[15] = pinned[bytes + 16] = 7;
    uint64_t before = strict->counts().misaligned_bytes;
    OK(ferry_read(dev, mem, 5, bytes, pinned + 16, &err));
    assert_int_equal(strict->counts().misaligned_bytes - before, 48);
    SAME(pinned + 16, model + 5, bytes);
    assert_true(pinned[15] == 7 && pinned[bytes + 16] == 7);
    OK(ferry_free(pinned, &err));
    CL(clReleaseMemObject(mem));
    free(model);
}

TEST(the_ring_grows_with_use_up_to_a_bound) {
    const size_t bytes = 40 * MiB + 5;
    uint8_t *source = random_bytes(bytes);
    uint8_t *found = random_bytes(bytes);
    cl_mem mem = new_buffer(0, bytes, NULL);
    force_route(FY_ROUTE_STAGED);
    OK(ferry_write(dev, mem, 0, bytes, source, &err));
    assert_int_equal(device_info().ring_bytes, 4 * MiB);

    uint64_t pageable_before = strict ? strict->counts().pageable_bytes : 0;
    for (size_t round = 1; round <= 9; round++) {
        OK(ferry_write(dev, mem, 0, bytes - round, source + round, &err));
        OK(ferry_read(dev, mem, 0, bytes - round, found, &err));
        SAME(found, source + round, bytes - round);
    }
    assert_int_equal(device_info().ring_bytes, 64 * MiB);
    if (strict && !is_rusticl())
        assert_int_equal(strict->counts().pageable_bytes, pageable_before);
    CL(clReleaseMemObject(mem));
    free(source), free(found);
}

static void count_workers(size_t *all, size_t *running) {
    *all = *running = 0;
    DIR *threads = opendir("/proc/self/task");
    REQUIRE(threads, "there is no /proc");
    for (const struct dirent *entry; (entry = readdir(threads));) {
        char text[512] = "";
        snprintf(text, sizeof text, "/proc/self/task/%s/stat", entry->d_name);
        FILE *file = fopen(text, "r");
        if (file && fgets(text, sizeof text, file)) {
            *all += strstr(text, "(clferry-") != NULL;
            *running += strstr(text, "(clferry-copy) R") != NULL;
        }
        if (file)
            fclose(file);
    }
    closedir(threads);
}

/* Workers that never sleep or never end make this hang. */
TEST(workers_sleep_when_idle_and_end_with_the_device) {
    uint8_t *source = random_bytes(8 * MiB);
    cl_mem mem = new_buffer(0, 8 * MiB, NULL);
    force_route(FY_ROUTE_STAGED);
    OK(ferry_write(dev, mem, 0, 8 * MiB, source, &err));
    size_t all;
    size_t running;
    do
        count_workers(&all, &running);
    while (running);
    assert_int_equal(all, device_info().copy_threads - 1);
    ferry_close(&dev);
    while (all)
        count_workers(&all, &running);
    CL(clReleaseMemObject(mem));
    free(source);
}

TEST(a_ticket_waits_for_the_queue_without_blocking_the_caller) {
    for (size_t i = 0; i < 4; i++) {
        size_t bytes = i % 2 ? 3 * MiB : 100;
        force_route(i / 2 ? FY_ROUTE_STAGED : FY_ROUTE_DIRECT);
        uint8_t *expected = random_bytes(bytes);
        cl_mem mem = new_buffer(CL_MEM_COPY_HOST_PTR, bytes, expected);
        /* Pinned where it goes direct, since a driver may block on pageable memory. */
        void *found;
        OK(fy_heap_alloc(dev, i / 2 ? FY_BLOCK_PAGES : FY_BLOCK_PINNED, bytes, &found, &err));
        enqueue_affine(mem, 0, bytes, 1, 0);
        CL(clFinish(queue));

        cl_event gate = close_gate();
        enqueue_affine(mem, 0, bytes, 5, 7);
        apply_affine(expected, bytes, 5, 7);
        ferry_ticket *ticket;
        OK(ferry_transfer(dev, ferry_transfer_params(.mem = mem, .bytes = bytes, .to = found, .ticket = &ticket),
                          &err));
        assert_false(ferry_ticket_done(ticket));
        open_gate(gate);
        CL(clReleaseMemObject(mem));
        while (!ferry_ticket_done(ticket))
            continue;
        OK(ferry_ticket_wait(&ticket, &err));
        assert_null(ticket);
        SAME(found, expected, bytes);
        OK(ferry_free(found, &err));
        free(expected);
    }
}

TEST(an_unordered_ticket_follows_its_wait_list_and_passes_the_queue) {
    for (int staged = 0; staged < 2; staged++) {
        force_route(staged ? FY_ROUTE_STAGED : FY_ROUTE_DIRECT);
        uint8_t *source = random_bytes(MiB);
        uint8_t *found = random_bytes(MiB);
        cl_mem mem = new_buffer(0, MiB, NULL);
        OK(ferry_write(dev, mem, 0, MiB, found, &err));
        CL(clFinish(queue));

        cl_event gate = close_gate();
        cl_event ready = clCreateUserEvent(context, NULL);
        ferry_ticket *ticket;
        OK(ferry_transfer(dev,
                          ferry_transfer_params(.mem = mem, .bytes = MiB, .from = source, .wait_list = &ready,
                                                .wait_count = 1, .flags = FERRY_UNORDERED, .ticket = &ticket),
                          &err));
        assert_false(ferry_ticket_done(ticket));
        open_gate(ready);
        OK(ferry_ticket_wait(&ticket, &err));
        open_gate(gate);
        plain_read(mem, MiB, found);
        SAME(found, source, MiB);
        CL(clReleaseMemObject(mem));
        free(source), free(found);
    }
}

TEST(a_ticket_is_staged_except_on_oclgrind) {
    force_route(FY_ROUTE_STAGED);
    uint8_t *source = random_bytes(MiB);
    uint8_t *found = random_bytes(MiB);
    cl_mem mem = new_buffer(CL_MEM_COPY_HOST_PTR, MiB, found);
    ferry_ticket *ticket;
    OK(ferry_transfer(dev, ferry_transfer_params(.mem = mem, .bytes = MiB, .from = source, .ticket = &ticket), &err));
    OK(ferry_ticket_wait(&ticket, &err));
    assert_int_equal(device_info().staged_bytes, is_simulated() ? 0 : MiB);
    assert_int_equal(strstr(warnings, "one thread at a time") != NULL, is_simulated());
    plain_read(mem, MiB, found);
    SAME(found, source, MiB);
    CL(clReleaseMemObject(mem));
    free(source), free(found);
}

TEST(a_failed_wait_list_stops_the_transfer) {
    force_route(FY_ROUTE_STAGED);
    uint8_t *kept = random_bytes(MiB);
    uint8_t *other = random_bytes(MiB);
    cl_mem mem = new_buffer(CL_MEM_COPY_HOST_PTR, MiB, kept);
    cl_event failed = clCreateUserEvent(context, NULL);
    struct ferry_transfer_params params =
        *ferry_transfer_params(.mem = mem, .bytes = MiB, .from = other, .wait_list = &failed, .wait_count = 1);
    ferry_ticket *ticket;
    params.ticket = &ticket;
    OK(ferry_transfer(dev, &params, &err));
    CL(clSetUserEventStatus(failed, -1));
    REFUSED(ferry_ticket_wait(&ticket, &err), FERRY_FAILED, "waits for");
    REFUSED(ferry_transfer(dev, &params, &err), FERRY_FAILED, "wait list has failed");
    plain_read(mem, MiB, other);
    SAME(other, kept, MiB);
    CL(clReleaseEvent(failed));
    CL(clReleaseMemObject(mem));
    free(kept), free(other);
}

#define BAD(expected, cause, ...) \
    REFUSED(ferry_transfer(dev, ferry_transfer_params(__VA_ARGS__), &err), expected, cause)

TEST(bad_requests_name_their_cause_and_change_nothing) {
    enum { SIZE = 4096 };
    uint8_t *kept = random_bytes(SIZE);
    uint8_t *host = random_bytes(SIZE);
    cl_mem mem = new_buffer(CL_MEM_COPY_HOST_PTR, SIZE, kept);
    REFUSED(ferry_write(NULL, mem, 0, 1, host, &err), FERRY_INVALID, "write: the device is NULL");
    REFUSED(ferry_write(dev, NULL, 0, 1, host, &err), FERRY_INVALID, "cl_mem is NULL");
    REFUSED(ferry_read(dev, mem, 0, 1, NULL, &err), FERRY_INVALID, "read: the host pointer is NULL");
    REFUSED(ferry_write(dev, mem, 0, 0, host, &err), FERRY_INVALID, "size is 0");
    REFUSED(ferry_write(dev, mem, 1, SIZE, host, &err), FERRY_OUT_OF_RANGE, "offset 1 + 4096 bytes");
    REFUSED(ferry_write(dev, mem, SIZE_MAX, 2, host, &err), FERRY_OUT_OF_RANGE, "passes the end");
    REFUSED(ferry_write(dev, mem, 2, SIZE_MAX, host, &err), FERRY_OUT_OF_RANGE, "passes the end");
    assert_int_equal(ferry_write(dev, mem, 0, 0, host, NULL), FERRY_INVALID);
    REFUSED(ferry_transfer(dev, NULL, &err), FERRY_INVALID, "is NULL");

    BAD(FERRY_INVALID, "both `from` and `to`", .mem = mem, .bytes = 1, .from = host, .to = host);
    BAD(FERRY_INVALID, "both a linear range and a region", .mem = mem, .bytes = 1, .region = {1, 1, 1}, .from = host);
    BAD(FERRY_INVALID, "without a region", .mem = mem, .bytes = 1, .host_row_pitch = 8, .from = host);
    BAD(FERRY_INVALID, "is empty", .mem = mem, .region = {8, 8}, .from = host);
    BAD(FERRY_INVALID, "buffer row pitch 4", .mem = mem, .region = {8, 8, 1}, .row_pitch = 4, .from = host);
    BAD(FERRY_INVALID, "host slice pitch 8", .mem = mem, .region = {8, 8, 2}, .host_slice_pitch = 8, .from = host);
    BAD(FERRY_INVALID, "multiple", .mem = mem, .region = {8, 8, 2}, .slice_pitch = 65, .from = host);
    BAD(FERRY_OUT_OF_RANGE, "ends at byte 4097", .mem = mem, .origin = {1}, .region = {64, 64, 1}, .from = host);
    BAD(FERRY_OUT_OF_RANGE, "overflows", .mem = mem, .region = {SIZE_MAX / 2, 4, 1}, .from = host);
    BAD(FERRY_OUT_OF_RANGE, "overflows", .mem = mem, .origin = {0, SIZE_MAX}, .region = {8, 2, 1}, .from = host);
    BAD(FERRY_OUT_OF_RANGE, "host range", .mem = mem, .region = {8, 3, 1}, .host_row_pitch = SIZE_MAX / 2,
        .from = host);
    BAD(FERRY_INVALID, "flags", .mem = mem, .bytes = 1, .from = host, .flags = FERRY_TRY);
    BAD(FERRY_UNSUPPORTED, "flags", .mem = mem, .bytes = 1, .from = host, .flags = 128);
    BAD(FERRY_INVALID, "needs a ticket", .mem = mem, .bytes = 1, .from = host, .flags = FERRY_UNORDERED);
    BAD(FERRY_INVALID, "wait_list is NULL", .mem = mem, .bytes = 1, .from = host, .wait_count = 1);
    plain_read(mem, SIZE, host);
    SAME(host, kept, SIZE);
    CL(clReleaseMemObject(mem));
    free(kept), free(host);
}

TEST(objects_that_cannot_take_the_transfer_are_refused) {
    if (dev->caps.workarounds.lacks_opencl_12)
        skip();
    uint8_t host[1024] = {0};
    cl_mem image = new_image(CL_MEM_OBJECT_IMAGE2D, (size_t[]){8, 8, 1}, CL_UNSIGNED_INT8);
    REFUSED(ferry_write(dev, image, 0, 4, host, &err), FERRY_INVALID, "is an image");
    BAD(FERRY_OUT_OF_RANGE, "8 x 8 x 1 image", .mem = image, .origin = {1}, .region = {8, 8, 1}, .from = host);
    BAD(FERRY_OUT_OF_RANGE, "8 x 8 x 1 image", .mem = image, .region = {8, 8, 2}, .from = host);

    cl_mem sealed = new_buffer(CL_MEM_HOST_READ_ONLY, sizeof host, NULL);
    REFUSED(ferry_write(dev, sealed, 0, 4, host, &err), FERRY_INVALID, "CL_MEM_HOST_READ_ONLY");

    cl_context other = clCreateContext(NULL, 1, &device_id, NULL, NULL, NULL);
    cl_mem foreign = clCreateBuffer(other, 0, sizeof host, NULL, NULL);
    REFUSED(ferry_read(dev, foreign, 0, 4, host, &err), FERRY_INVALID, "another context");
    CL(clReleaseMemObject(foreign) | clReleaseContext(other) | clReleaseMemObject(sealed) | clReleaseMemObject(image));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(random_linear_transfers_match_a_plain_array),
        WITH_DEVICE(random_boxes_of_a_buffer_match_a_plain_array),
        WITH_DEVICE(random_boxes_of_every_image_type_match_a_plain_array),
        WITH_DEVICE(a_sub_buffer_is_written_within_its_parent_and_never_mapped),
        WITH_DEVICE(small_and_pinned_transfers_go_straight_to_the_driver),
        WITH_DEVICE(a_large_read_into_pinned_memory_is_cut_at_a_cache_line),
        WITH_DEVICE(the_ring_grows_with_use_up_to_a_bound),
        WITH_DEVICE(workers_sleep_when_idle_and_end_with_the_device),
        WITH_DEVICE(a_ticket_waits_for_the_queue_without_blocking_the_caller),
        WITH_DEVICE(an_unordered_ticket_follows_its_wait_list_and_passes_the_queue),
        WITH_DEVICE(a_ticket_is_staged_except_on_oclgrind),
        WITH_DEVICE(a_failed_wait_list_stops_the_transfer),
        WITH_DEVICE(bad_requests_name_their_cause_and_change_nothing),
        WITH_DEVICE(objects_that_cannot_take_the_transfer_are_refused),
    };
    return RUN_WITH_CONTEXT(tests);
}
