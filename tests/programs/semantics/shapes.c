/* Buffers: sizes, offsets, rectangles, and the kinds of host memory. */
#include "semantics.h"

#include <sys/mman.h>
#include <unistd.h>

static void odd_sizes_and_offsets(void) {
    char *source = host_array(case_bytes, 1);
    char *wanted = host_array(case_bytes, 2);
    char *result = host_array(case_bytes, 3);
    cl_mem data = new_filled(LINEAR, 0, 2);
    for (size_t bytes = 1, skew = 1; bytes < case_bytes - 8 * KiB; bytes = bytes * 3 + 2, skew += 7) {
        OK(clEnqueueWriteBuffer(queue, data, CL_TRUE, skew * 13, bytes, source + skew, 0, NULL, NULL));
        memcpy(wanted + skew * 13, source + skew, bytes);
        memset(result, 0x5a, bytes + 4);
        OK(clEnqueueReadBuffer(queue, data, CL_TRUE, skew, bytes, result + 3, 0, NULL, NULL));
        EXPECT(!memcmp(result + 3, wanted + skew, bytes) && result[2] == 0x5a && result[bytes + 3] == 0x5a);
    }
    download(queue, data, result, case_bytes);
    EXPECT(!memcmp(result, wanted, case_bytes));
    release(data, NULL);
}

struct side {
    size_t origin[3], row, slice;
};

struct box {
    size_t region[3];
    struct side device, host;
};

static size_t offset_of(struct side side, const size_t *region, size_t y, size_t z) {
    size_t row = side.row ? side.row : region[0];
    size_t slice = side.slice ? side.slice : row * region[1];
    return side.origin[0] + (side.origin[1] + y) * row + (side.origin[2] + z) * slice;
}

static void copy_box(char *to, struct side to_side, const char *from, struct side from_side, const size_t *region) {
    for (size_t z = 0; z < region[2]; z++)
        for (size_t y = 0; y < region[1]; y++)
            memcpy(to + offset_of(to_side, region, y, z), from + offset_of(from_side, region, y, z), region[0]);
}

/* Compares every byte on both sides, gaps included, after a read and after a write. */
static void check_box(struct box box) {
    char *host = host_array(case_bytes, 0);
    char *wanted = host_array(case_bytes, 0);
    char *model = host_array(case_bytes, 0);
    for (cl_bool blocks = 0; blocks < 2; blocks++) {
        cl_mem data = new_buffer(CL_MEM_COPY_HOST_PTR, case_bytes, fill(model, case_bytes, 1));
        OK(clEnqueueReadBufferRect(queue, data, blocks, box.device.origin, box.host.origin, box.region, box.device.row,
                                   box.device.slice, box.host.row, box.host.slice, fill(host, case_bytes, 2), 0, NULL,
                                   NULL));
        OK(clFinish(queue));
        copy_box(fill(wanted, case_bytes, 2), box.host, model, box.device, box.region);
        EXPECT(!memcmp(host, wanted, case_bytes));

        OK(clEnqueueWriteBufferRect(queue, data, blocks, box.device.origin, box.host.origin, box.region, box.device.row,
                                    box.device.slice, box.host.row, box.host.slice, fill(host, case_bytes, 3), 0, NULL,
                                    NULL));
        copy_box(model, box.device, host, box.host, box.region);
        download(queue, data, wanted, case_bytes);
        EXPECT(!memcmp(wanted, model, case_bytes));
        release(data, NULL);
    }
}

static void rectangle_leaves_gaps_alone(void) {
    check_box((struct box){{9001, case_bytes / 9216 - 4, 1}, {{5, 2, 0}, 9216, 0}, {{7, 3, 0}, 9100, 0}});
}

static void rectangle_with_slices_and_origins(void) {
    const size_t device_slice = (size_t)1031 * 41;
    const size_t host_slice = (size_t)1019 * 43;
    check_box((struct box){
        {1001, 37, case_bytes / host_slice - 3}, {{11, 2, 1}, 1031, device_slice}, {{3, 5, 2}, 1019, host_slice}});
}

static void rectangle_with_default_pitches_and_origins(void) {
    check_box((struct box){{999, 50, case_bytes / 50000 - 3}, {{4, 1, 1}, 0, 0}, {{9, 3, 2}, 0, 0}});
}

static void rectangle_of_few_long_rows(void) {
    size_t third = case_bytes / 3;
    check_box((struct box){{third - 77, 2, 1}, {{1, 1, 0}, third - 5, 0}, {{2, 0, 0}, third + 9, 0}});
}

static void rectangle_of_many_short_rows(void) {
    check_box((struct box){{3, case_bytes / 64 - 2, 1}, {{1, 1, 0}, 64, 0}, {{0, 0, 0}, 0, 0}});
}

static void rectangle_arguments_may_change_after_the_call(void) {
    size_t origin[3] = {0};
    size_t region[3] = {ROW_BYTES, case_bytes / ROW_BYTES, 1};
    void *host = host_array(case_bytes, 2);
    cl_mem data = new_filled(LINEAR, 0, 1);
    cl_event gate = new_gate();
    cl_event list = gate;
    OK(clEnqueueReadBufferRect(queue, data, CL_FALSE, origin, origin, region, 0, 0, 0, 0, host, 1, &list, NULL));
    memset(origin, 0xff, sizeof origin);
    memset(region, 0xff, sizeof region);
    memset(&list, 0xff, sizeof(cl_event));
    open_and_release(gate);
    release(data, NULL);
    EXPECT(holds(host, case_bytes, 1, 0));
}

/* Every second page is closed, so a copy that takes in the gaps, or touches them in advance, crashes. */
static void rectangle_gaps_may_be_inaccessible(void) {
    enum { ROWS = 100 };
    size_t page = (size_t)getpagesize();
    size_t zero[3] = {0};
    size_t region[3] = {page, ROWS, 1};
    char *host = fresh_pages(2 * page * ROWS);
    char *wanted = host_array(page * ROWS, 1);
    cl_mem data = new_buffer(CL_MEM_COPY_HOST_PTR, page * ROWS, wanted);
    for (size_t row = 0; row < ROWS; row++)
        EXPECT(mprotect(host + (2 * row + 1) * page, page, PROT_NONE) == 0);
    OK(clEnqueueReadBufferRect(queue, data, CL_TRUE, zero, zero, region, 0, 0, 2 * page, 0, host, 0, NULL, NULL));
    OK(clEnqueueWriteBufferRect(queue, data, CL_TRUE, zero, zero, region, 0, 0, 2 * page, 0, host, 0, NULL, NULL));
    for (size_t row = 0; row < ROWS; row++)
        EXPECT(!memcmp(host + 2 * row * page, wanted + row * page, page));
    release(data, NULL);
    munmap(host, 2 * page * ROWS);
}

static void host_memory_may_be_read_only_and_end_at_a_closed_page(void) {
    size_t page = (size_t)getpagesize();
    size_t bytes = case_bytes - 13;
    char *pages = fresh_pages(case_bytes + page);
    char *host = pages + 13;
    char *wanted = host_array(case_bytes, 1);
    cl_mem data = new_filled(LINEAR, 0, 1);
    EXPECT(mprotect(pages + case_bytes, page, PROT_NONE) == 0);
    download(queue, data, host, bytes);
    EXPECT(!memcmp(host, wanted, bytes) && !pages[12]);
    EXPECT(mprotect(pages, case_bytes, PROT_READ) == 0);
    upload(queue, data, host, bytes);
    EXPECT(object_holds(LINEAR, data, 1, 0));
    release(data, new_buffer(CL_MEM_COPY_HOST_PTR, bytes, host));
    munmap(pages, case_bytes + page);
}

static void sub_buffer_transfers_stay_inside(void) {
    const size_t origin = 8 * KiB;
    const size_t bytes = case_bytes - 3 * origin + 5;
    char *source = host_array(case_bytes, 2);
    char *wanted = host_array(case_bytes, 1);
    char *result = host_array(case_bytes, 9);
    cl_mem whole = new_filled(LINEAR, 0, 1);
    cl_mem part = new_sub_buffer(whole, 0, origin, bytes);
    download(queue, part, result, bytes);
    EXPECT(!memcmp(result, wanted + origin, bytes));
    OK(clEnqueueWriteBuffer(queue, part, CL_TRUE, 3, bytes - 3, source, 0, NULL, NULL));
    memcpy(wanted + origin + 3, source, bytes - 3);
    EXPECT_CODE(clEnqueueWriteBuffer(queue, part, CL_TRUE, 1, bytes, source, 0, NULL, NULL), CL_INVALID_VALUE);
    download(queue, whole, result, case_bytes);
    EXPECT(!memcmp(result, wanted, case_bytes));
    release(part, whole);
}

static void round_trips_through(void *memory) {
    cl_mem data = new_buffer(0, case_bytes, NULL);
    for (uint32_t round = 0; round < 4; round++) {
        OK(WRITE(.shape = round / 2, .mem = data, .host = fill(memory, case_bytes, round), .blocks = round % 2));
        launch(queue, data, data, case_bytes);
        OK(READ(.shape = round / 2, .mem = data, .host = memory, .blocks = round % 2));
        OK(clFinish(queue));
        EXPECT(holds(memory, case_bytes, round, 1));
    }
    cl_mem copy = new_buffer(CL_MEM_COPY_HOST_PTR, case_bytes, memory);
    EXPECT(object_holds(LINEAR, copy, 3, 1));
    release(data, copy);
}

static void transfers_from_a_live_mapping(void) {
    cl_mem staging = new_buffer(CL_MEM_ALLOC_HOST_PTR, case_bytes + KiB, NULL);
    char *mapped = map(staging, CL_MAP_READ | CL_MAP_WRITE, case_bytes + KiB);
    round_trips_through(mapped + KiB);
    unmap(staging, mapped);
    release(staging, NULL);
}

static void source_is_a_map_that_has_yet_to_complete(void) {
    cl_mem first = new_filled(LINEAR, 0, 1);
    cl_mem second = new_buffer(0, case_bytes, NULL);
    cl_int code;
    keep_busy(queue, 20, NULL);
    launch(queue, first, first, case_bytes);
    void *mapped = clEnqueueMapBuffer(queue, first, CL_FALSE, CL_MAP_READ, 0, case_bytes, 0, NULL, NULL, &code);
    OK(code);
    OK(WRITE(.mem = second, .host = mapped));
    unmap(first, mapped);
    EXPECT(object_holds(LINEAR, second, 1, 1));
    release(first, second);
}

static void transfers_from_svm(void) {
    cl_device_svm_capabilities offered = 0;
    clGetDeviceInfo(device, CL_DEVICE_SVM_CAPABILITIES, sizeof offered, &offered, NULL);
    SKIP_UNLESS(offered, "no SVM");
    void *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, case_bytes, 0);
    EXPECT(shared);
    OK(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, shared, case_bytes, 0, NULL, NULL));
    round_trips_through(shared);
    OK(clEnqueueSVMUnmap(queue, shared, 0, NULL, NULL));

    void *host = host_array(case_bytes, 5);
    cl_mem data = new_buffer(0, case_bytes, NULL);
    OK(clEnqueueSVMMemFill(queue, shared, &(cl_uint){0}, sizeof(cl_uint), case_bytes, 0, NULL, NULL));
    OK(clEnqueueSVMMemcpy(queue, CL_TRUE, shared, host, case_bytes, 0, NULL, NULL));
    OK(clEnqueueSVMMemcpy(queue, CL_FALSE, fill(host, case_bytes, 6), shared, case_bytes, 0, NULL, NULL));
    upload(queue, data, host, case_bytes);
    EXPECT(object_holds(LINEAR, data, 5, 0));
    release(data, NULL);
    clSVMFree(context, shared);
}

static void buffer_is_read_into_its_own_host_array(void) {
    void *host = host_array(case_bytes, 1);
    cl_mem data = new_buffer(CL_MEM_USE_HOST_PTR, case_bytes, host);
    launch(queue, data, data, case_bytes);
    OK(clFinish(queue));
    download(queue, data, host, case_bytes);
    EXPECT(holds(host, case_bytes, 1, 1));
    upload(queue, data, fill(host, case_bytes, 2), case_bytes);
    EXPECT(object_holds(LINEAR, data, 2, 0));
    release(data, NULL);
}

static void device_commands_order_with_transfers(void) {
    size_t zero[3] = {0};
    size_t region[3] = {ROW_BYTES, case_bytes / ROW_BYTES, 1};
    void *host = host_array(case_bytes, 1);
    cl_mem first = new_buffer(0, case_bytes, NULL);
    cl_mem second = new_buffer(0, case_bytes, NULL);
    OK(clEnqueueFillBuffer(queue, first, &(cl_uint){7}, sizeof(cl_uint), 0, case_bytes, 0, NULL, NULL));
    OK(WRITE(.mem = first, .host = host));
    OK(clEnqueueMigrateMemObjects(queue, 1, &first, 0, 0, NULL, NULL));
    OK(clEnqueueCopyBufferRect(queue, first, second, zero, zero, region, 0, 0, 0, 0, 0, NULL, NULL));
    EXPECT(object_holds(RECTANGLE, second, 1, 0));
    release(first, second);
}

const struct test_case shape_cases[] = {
    CASE(odd_sizes_and_offsets),
    CASE(rectangle_leaves_gaps_alone),
    CASE(rectangle_with_slices_and_origins),
    CASE(rectangle_with_default_pitches_and_origins),
    CASE(rectangle_of_few_long_rows),
    CASE(rectangle_of_many_short_rows),
    CASE(rectangle_arguments_may_change_after_the_call),
    CASE(rectangle_gaps_may_be_inaccessible),
    CASE(host_memory_may_be_read_only_and_end_at_a_closed_page),
    CASE(sub_buffer_transfers_stay_inside),
    CASE(transfers_from_a_live_mapping),
    CASE(source_is_a_map_that_has_yet_to_complete),
    CASE(transfers_from_svm),
    CASE(buffer_is_read_into_its_own_host_array),
    CASE(device_commands_order_with_transfers),
    {0},
};
