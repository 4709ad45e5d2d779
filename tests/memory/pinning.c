/* The `nvidia` model pins as driver 580 does. Plain OpenCL, and the strict driver's counts. */
#include "harness.h"
#include "strict/strict.h"

#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#define BYTES (256 * KiB)

enum { OLD = 1, NEW = 2, DEVICE = 3, ROW_BYTES = 1024, ROWS = BYTES / ROW_BYTES };

static const size_t corner[3];

static const struct strict_controls *controls(void) {
    const char *path = getenv("STRICT_DRIVER");
    void *driver = path ? dlopen(path, RTLD_NOW | RTLD_NOLOAD) : NULL;
    EXPECT(driver);
    return dlsym(driver, "strict_controls");
}

static struct strict_counts counts(void) {
    return controls()->counts();
}

static cl_mem pin(void *host, size_t bytes) {
    return new_buffer(CL_MEM_USE_HOST_PTR, bytes, host);
}

static bool is_pageable(const char *host, size_t bytes) {
    cl_mem buffer = new_buffer(0, bytes, NULL);
    struct strict_counts before = counts();
    upload(queue, buffer, host, bytes);
    release(buffer, NULL);
    uint64_t pageable = counts().pageable_bytes - before.pageable_bytes;
    EXPECT(pageable == 0 || pageable == bytes);
    EXPECT(counts().pin_moved_bytes - before.pin_moved_bytes == bytes - pageable);
    return pageable;
}

static bool device_holds(cl_mem buffer, size_t bytes, uint32_t seed) {
    void *found = host_array(bytes, 0);
    download(queue, buffer, found, bytes);
    return holds(found, bytes, seed, 0);
}

/* ---- Stale pins ---- */

/* The pin holds the pages of OLD, which `held` still shows, while `host` has come to show those of NEW. */
struct stale {
    char *host, *held;
    cl_mem pin, buffer;
};

static struct stale make_stale(void) {
    uint64_t unheld = counts().unheld_pins;
    struct stale stale = {fill(fresh_pages(BYTES), BYTES, OLD), fresh_pages(BYTES), NULL,
                          new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, host_array(BYTES, DEVICE))};
    stale.pin = pin(stale.host, BYTES);
    if (counts().unheld_pins != unheld) {
        puts("skipped: holding pages needs io_uring, and room under RLIMIT_MEMLOCK");
        fflush(stdout);
        _Exit(SKIPPED);
    }
    EXPECT(mremap(stale.host, BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, stale.held) ==
           stale.held);
    fill(stale.host, BYTES, NEW);
    return stale;
}

static void end_stale(struct stale stale) {
    EXPECT(holds(stale.host, BYTES, NEW, 0));
    release(stale.buffer, stale.pin);
    EXPECT(munmap(stale.host, BYTES) == 0 && munmap(stale.held, BYTES) == 0);
}

static void a_stale_pin_gives_old_bytes_above_16_kib(void) {
    struct stale stale = make_stale();
    const size_t sizes[] = {4, 16 * KiB, 16 * KiB + 4, BYTES};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        OK(clEnqueueWriteBuffer(queue, stale.buffer, CL_FALSE, 0, sizes[i], stale.host, 0, NULL, NULL));
        EXPECT(device_holds(stale.buffer, sizes[i], sizes[i] > 16 * KiB || getenv("STRICT_PINS_SMALL") ? OLD : NEW));
    }
    end_stale(stale);
}

static void the_pages_outlive_their_last_mapping(void) {
    struct stale stale = make_stale();
    EXPECT(madvise(stale.held, BYTES, MADV_DONTNEED) == 0);
    upload(queue, stale.buffer, stale.host, BYTES);
    EXPECT(device_holds(stale.buffer, BYTES, OLD));
    end_stale(stale);
}

static void a_read_arrives_in_the_old_pages(void) {
    struct stale stale = make_stale();
    cl_event done;
    OK(clEnqueueReadBuffer(queue, stale.buffer, CL_TRUE, 0, BYTES, stale.host, 0, NULL, &done));
    QUERY(clGetEventInfo, done, CL_EVENT_COMMAND_TYPE, cl_command_type, type);
    EXPECT(type == CL_COMMAND_READ_BUFFER && holds(stale.held, BYTES, DEVICE, 0));
    OK(clReleaseEvent(done));
    end_stale(stale);
}

static void a_rectangle_moves_its_rows_of_the_old_pages_only(void) {
    struct stale stale = make_stale();
    const size_t origin[3] = {8, 2, 1};
    const size_t region[3] = {1000, 10, 2};
    const size_t slice = 16 * (size_t)ROW_BYTES;
    char *expected = host_array(BYTES, OLD);
    const char *source = host_array(BYTES, DEVICE);
    for (size_t row = 0; row < 20; row++)
        memcpy(expected + (1 + row / 10) * slice + (2 + row % 10) * ROW_BYTES + 8, source + 1000 * row, 1000);
    OK(clEnqueueReadBufferRect(queue, stale.buffer, CL_TRUE, corner, origin, region, 0, 0, ROW_BYTES, slice, stale.host,
                               0, NULL, NULL));
    EXPECT(!memcmp(stale.held, expected, BYTES));
    upload(queue, stale.buffer, host_array(BYTES, 0), BYTES);
    OK(clEnqueueWriteBufferRect(queue, stale.buffer, CL_TRUE, corner, origin, region, 0, 0, ROW_BYTES, slice,
                                stale.host, 0, NULL, NULL));
    EXPECT(device_holds(stale.buffer, 20000, DEVICE));
    end_stale(stale);
}

static void images_move_the_old_pages(void) {
    struct stale stale = make_stale();
    const size_t region[3] = {ROW_BYTES / 4, ROWS, 1};
    cl_mem image = new_rgba_image(CL_MEM_COPY_HOST_PTR, region[0], ROWS, stale.host);
    OK(clEnqueueCopyImageToBuffer(queue, image, stale.buffer, corner, region, 0, 0, NULL, NULL));
    EXPECT(device_holds(stale.buffer, BYTES, OLD));
    fill(stale.held, BYTES, DEVICE);
    OK(clEnqueueWriteImage(queue, image, CL_TRUE, corner, region, 0, 0, stale.host, 0, NULL, NULL));
    memset(stale.held, 0, BYTES);
    OK(clEnqueueReadImage(queue, image, CL_TRUE, corner, region, 0, 0, stale.host, 0, NULL, NULL));
    EXPECT(holds(stale.held, BYTES, DEVICE, 0));
    release(image, NULL);
    end_stale(stale);
}

static void new_buffers_start_as_the_old_pages(void) {
    struct stale stale = make_stale();
    cl_mem copy = new_buffer(CL_MEM_COPY_HOST_PTR, BYTES, stale.host);
    cl_mem lent = pin(stale.host, BYTES);
    EXPECT(device_holds(copy, BYTES, OLD) && device_holds(lent, BYTES, OLD));
    release(copy, lent);
    end_stale(stale);
}

static void another_context_finds_the_pin(void) {
    struct stale stale = make_stale();
    cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue other_queue = clCreateCommandQueue(other, device, 0, NULL);
    cl_mem buffer = clCreateBuffer(other, CL_MEM_COPY_HOST_PTR, BYTES, host_array(BYTES, DEVICE), NULL);
    download(other_queue, buffer, stale.host, BYTES);
    EXPECT(holds(stale.held, BYTES, DEVICE, 0));
    OK(clReleaseMemObject(buffer));
    OK(clReleaseCommandQueue(other_queue));
    OK(clReleaseContext(other));
    end_stale(stale);
}

static void a_command_that_has_not_started_goes_pageable_on_release(void) {
    struct stale stale = make_stale();
    uint64_t before = counts().pageable_bytes;
    OK(clEnqueueWriteBuffer(queue, stale.buffer, CL_FALSE, 0, BYTES, stale.host, 0, NULL, NULL));
    OK(clReleaseMemObject(stale.pin));
    stale.pin = NULL;
    OK(clFinish(queue));
    EXPECT(counts().pageable_bytes - before == BYTES && device_holds(stale.buffer, BYTES, NEW));
    end_stale(stale);
}

static void a_refused_transfer_moves_nothing(void) {
    struct stale stale = make_stale();
    EXPECT_CODE(clEnqueueWriteBuffer(queue, stale.buffer, CL_TRUE, 4, BYTES, stale.host, 0, NULL, NULL),
                CL_INVALID_VALUE);
    EXPECT_CODE(clEnqueueReadBuffer(queue, stale.buffer, CL_TRUE, 4, BYTES, stale.host, 0, NULL, NULL),
                CL_INVALID_VALUE);
    EXPECT(device_holds(stale.buffer, BYTES, DEVICE) && holds(stale.held, BYTES, OLD, 0));
    end_stale(stale);
}

/* ---- What gains, and what it costs ---- */

static void a_pin_covers_its_exact_bytes_and_may_share_a_page(void) {
    char *host = host_array(BYTES, OLD);
    cl_mem first = pin(host + 16, 5000);
    cl_mem second = pin(host + 5016, 5000);
    EXPECT(!is_pageable(host + 16, 5000) && !is_pageable(host + 5016, 5000) && !is_pageable(host + 100, 1));
    EXPECT(is_pageable(host + 15, 2) && is_pageable(host + 5016, 5001) && is_pageable(host + 5015, 2));
    release(first, second);
    EXPECT(is_pageable(host + 16, 5000));
}

static void an_overlapping_pin_never_gains(void) {
    char *host = host_array(BYTES, OLD);
    uint64_t useless = counts().useless_pins;
    cl_mem first = pin(host, BYTES / 2 + 1);
    cl_mem second = pin(host + BYTES / 2, BYTES / 2);
    EXPECT(is_pageable(host + BYTES / 2, BYTES / 2) && !is_pageable(host, BYTES / 2));
    release(first, NULL);
    EXPECT(is_pageable(host + BYTES / 2, BYTES / 2) && counts().useless_pins == useless + 1);
    release(second, NULL);
}

static void one_read_only_page_keeps_a_pin_from_gaining(void) {
    char *host = fresh_pages(BYTES);
    EXPECT(mprotect(host + BYTES / 2, 1, PROT_READ) == 0);
    cl_mem useless = pin(host, BYTES);
    EXPECT(is_pageable(host, 4) && counts().pinned_bytes == 0);
    release(useless, NULL);
    EXPECT(munmap(host, BYTES) == 0);
}

static void a_pin_takes_no_device_memory_and_copies_nothing_until_it_is_used(void) {
    struct strict_counts before = counts();
    controls()->inject((struct strict_faults){.memory_limit = BYTES});
    cl_mem lent = pin(host_array(2 * BYTES, OLD), 2 * BYTES);
    release(new_buffer(0, BYTES, NULL), NULL);
    controls()->inject((struct strict_faults){0});
    EXPECT(counts().moved_bytes == before.moved_bytes && counts().pins == before.pins + 1);
    EXPECT(counts().pinned_bytes == 2 * BYTES && device_holds(lent, 2 * BYTES, OLD));
    EXPECT(counts().moved_bytes == before.moved_bytes + 4 * BYTES);
    release(lent, NULL);
    EXPECT(counts().pinned_bytes == 0 && counts().peak_pinned_bytes == 2 * BYTES);
}

static cl_int refuse_flush(cl_command_queue on) {
    (void)on;
    return CL_OUT_OF_RESOURCES;
}

static void all_objects_share_one_writable_dispatch_table(void) {
    cl_mem buffer = new_buffer(0, BYTES, NULL);
    cl_event gate = new_gate();
    void *objects[] = {device, context, queue, buffer, gate};
    cl_icd_dispatch *table = *(cl_icd_dispatch **)platform;
    for (size_t i = 0; i < COUNT(objects); i++)
        EXPECT(*(cl_icd_dispatch **)objects[i] == table);
    const cl_icd_dispatch original = *table;
    table->clFlush = refuse_flush;
    EXPECT_CODE(clFlush(queue), CL_OUT_OF_RESOURCES);
    table->clFlush = original.clFlush;
    OK(clFlush(queue));
    open_and_release(gate);
    release(buffer, NULL);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(a_stale_pin_gives_old_bytes_above_16_kib),
        CASE(the_pages_outlive_their_last_mapping),
        CASE(a_read_arrives_in_the_old_pages),
        CASE(a_rectangle_moves_its_rows_of_the_old_pages_only),
        CASE(images_move_the_old_pages),
        CASE(new_buffers_start_as_the_old_pages),
        CASE(another_context_finds_the_pin),
        CASE(a_command_that_has_not_started_goes_pageable_on_release),
        CASE(a_refused_transfer_moves_nothing),
        CASE(a_pin_covers_its_exact_bytes_and_may_share_a_page),
        CASE(an_overlapping_pin_never_gains),
        CASE(one_read_only_page_keeps_a_pin_from_gaining),
        CASE(a_pin_takes_no_device_memory_and_copies_nothing_until_it_is_used),
        CASE(all_objects_share_one_writable_dispatch_table),
        {0},
    };
    return run_cases((const struct test_case *const[]){cases, NULL}, argc, argv);
}
