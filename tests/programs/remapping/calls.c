/* Each way in which OpenCL takes a host pointer, as the first to meet new pages. */
#include "remapping.h"

#include <semaphore.h>

#define ROW_BYTES (4 * KiB)
#define ROWS (case_bytes / ROW_BYTES)

static const size_t corner[3];

/* Used memory whose pages have been replaced by ones filled from the seed. */
static char *replaced_pages(uint32_t seed) {
    return fill(map_over(used_pages(), case_bytes), case_bytes, seed);
}

static void download_comes_first(void) {
    char *host = map_over(used_pages(), case_bytes);
    expect_download(host, case_bytes);
    check_and_unmap(host);
}

/* Too small to be worth pinning, but a driver may find the pin all the same. */
static void small_transfers_come_first(void) {
    char *host = fresh_pages(case_bytes);
    const size_t sizes[] = {4, 4 * KiB, 16 * KiB, 16 * KiB + 4, 64 * KiB, 256 * KiB};
    for (size_t i = 0; i < COUNT(sizes); i++)
        round_trip(map_over(use_often(host, case_bytes), case_bytes) + PAGE, sizes[i]);
    check_and_unmap(host);
}

static void non_blocking_calls_come_first(void) {
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, case_bytes, NULL);
    char *from = used_pages();
    char *to = used_pages();
    for (int i = 0; i < OFTEN; i++) {
        uint32_t seed = new_seed();
        if (i % 4 == 0)
            map_over(from, case_bytes), map_over(to, case_bytes);
        OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, case_bytes, fill(from, case_bytes, seed), 0, NULL, NULL));
        launch(queue, buffer, buffer, case_bytes);
        OK(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, case_bytes, to, 0, NULL, NULL));
        OK(clFinish(queue));
        EXPECT(holds(to, case_bytes, seed, 1));
    }
    release(buffer, NULL);
    check_and_unmap(from);
    check_and_unmap(to);
}

/* The pointer itself lies before the pages that change: only the host's origin leads there. */
static void rectangles_come_first(void) {
    size_t half = case_bytes / 2;
    const size_t origin[3] = {0, ROWS / 2, 0};
    const size_t region[3] = {ROW_BYTES, ROWS / 2, 1};
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, half, NULL);
    char *host = fresh_pages(case_bytes);
    char *rows = host + half;
    uint32_t seed = new_seed();
    fill(map_over(use_often(rows, half), half), half, seed);
    OK(clEnqueueWriteBufferRect(queue, buffer, CL_TRUE, corner, origin, region, 0, 0, 0, 0, host, 0, NULL, NULL));
    expect_on_device(buffer, rows, half);
    map_over(use_often(rows, half), half);
    OK(clEnqueueReadBufferRect(queue, buffer, CL_TRUE, corner, origin, region, 0, 0, 0, 0, host, 0, NULL, NULL));
    EXPECT(holds(rows, half, seed, 0));
    release(buffer, NULL);
    check_and_unmap(host);
}

/* Reads the image into the memory once its pages have been replaced, and releases both. */
static void expect_in_image(cl_mem image, char *host, uint32_t seed) {
    map_over(use_often(host, case_bytes), case_bytes);
    OK(clEnqueueReadImage(queue, image, CL_TRUE, corner, (size_t[]){ROW_BYTES / 4, ROWS, 1}, 0, 0, host, 0, NULL,
                          NULL));
    EXPECT(holds(host, case_bytes, seed, 0));
    release(image, NULL);
    check_and_unmap(host);
}

static void images_come_first(void) {
    SKIP_UNLESS(has_images(), "no images");
    uint32_t seed = new_seed();
    cl_mem image = new_rgba_image(CL_MEM_READ_WRITE, ROW_BYTES / 4, ROWS, NULL);
    char *host = replaced_pages(seed);
    OK(clEnqueueWriteImage(queue, image, CL_TRUE, corner, (size_t[]){ROW_BYTES / 4, ROWS, 1}, 0, 0, host, 0, NULL,
                           NULL));
    expect_in_image(image, host, seed);
}

static void image_created_as_a_copy(void) {
    SKIP_UNLESS(has_images(), "no images");
    uint32_t seed = new_seed();
    char *host = replaced_pages(seed);
    expect_in_image(new_rgba_image(CL_MEM_COPY_HOST_PTR, ROW_BYTES / 4, ROWS, host), host, seed);
}

static void create_from_new_pages(cl_mem_flags flags) {
    char *host = replaced_pages(new_seed());
    cl_mem buffer = new_buffer(flags, case_bytes, host);
    expect_on_device(buffer, host, case_bytes);
    release(buffer, NULL);
    check_and_unmap(host);
}

/* An extension's function is in no dispatch table. */
static void buffer_created_as_a_copy_by_an_extension(void) {
    cl_mem (*create)(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *) =
        clGetExtensionFunctionAddressForPlatform(platform, "clCreateBufferNV");
    char *host = replaced_pages(new_seed());
    cl_mem buffer = create ? create(context, CL_MEM_COPY_HOST_PTR, 0, case_bytes, host, NULL)
                           : new_buffer(CL_MEM_COPY_HOST_PTR, case_bytes, host);
    expect_on_device(buffer, host, case_bytes);
    release(buffer, NULL);
    check_and_unmap(host);
}

static void buffer_created_as_a_copy(void) {
    create_from_new_pages(CL_MEM_COPY_HOST_PTR);
}

static void host_buffer_created_as_a_copy(void) {
    create_from_new_pages(CL_MEM_COPY_HOST_PTR | CL_MEM_ALLOC_HOST_PTR);
}

static void lend(char *host) {
    uint32_t seed = new_seed();
    cl_mem lent = new_buffer(CL_MEM_USE_HOST_PTR, case_bytes, fill(host, case_bytes, seed));
    launch(queue, lent, lent, case_bytes);
    EXPECT(map(lent, CL_MAP_READ, case_bytes) == host && holds(host, case_bytes, seed, 1));
    unmap(lent, host);
    release(lent, NULL);
    check_and_unmap(host);
}

static void program_lends_it_later(void) {
    lend(used_pages());
}

static void program_lends_it_after_a_remap(void) {
    lend(replaced_pages(new_seed()));
}

/* No pointer of the program's is involved: the driver's own new memory may get the addresses that were given up. */
static void driver_allocates_where_memory_was(void) {
    const cl_mem_flags kinds[] = {CL_MEM_READ_WRITE, CL_MEM_ALLOC_HOST_PTR};
    char *source = host_array(case_bytes, 0);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        uint32_t seed = new_seed();
        EXPECT(munmap(used_pages(), case_bytes) == 0);
        cl_mem buffer = new_buffer(kinds[i], case_bytes, NULL);
        unmap(buffer, fill(map(buffer, CL_MAP_WRITE, case_bytes), case_bytes, seed));
        expect_on_device(buffer, fill(source, case_bytes, seed), case_bytes);
        launch(queue, buffer, buffer, case_bytes);
        char *mapped = map(buffer, CL_MAP_READ, case_bytes);
        EXPECT(holds(mapped, case_bytes, seed, 1));
        unmap(buffer, mapped);
        release(buffer, NULL);
    }
}

/* The driver finds the pins of every context. */
static void another_context_comes_first(void) {
    cl_int code;
    uint32_t seed = new_seed();
    cl_context other = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    OK(code);
    cl_command_queue other_queue = clCreateCommandQueue(other, device, 0, &code);
    OK(code);
    cl_mem buffer = clCreateBuffer(other, CL_MEM_READ_WRITE, case_bytes, NULL, &code);
    OK(code);
    char *host = replaced_pages(seed);
    for (int i = 0; i < OFTEN; i++) {
        upload(other_queue, buffer, host, case_bytes);
        download(other_queue, buffer, memset(host, 0, case_bytes), case_bytes);
        EXPECT(holds(host, case_bytes, seed, 0));
    }
    expect_transfers(map_over(host, case_bytes), case_bytes);
    OK(clReleaseMemObject(buffer));
    OK(clReleaseCommandQueue(other_queue));
    OK(clReleaseContext(other));
    check_and_unmap(map_over(host, case_bytes));
}

/* A stale pin has to go although a waiting transfer still uses its other half. */
static void half_remapped_while_the_other_half_is_in_flight(void) {
    size_t half = case_bytes / 2;
    uint32_t seed = new_seed();
    cl_command_queue other_queue = new_queue(0);
    cl_mem buffer = new_buffer(CL_MEM_COPY_HOST_PTR, half, host_array(half, seed));
    cl_mem second = new_buffer(CL_MEM_READ_WRITE, half, NULL);
    char *host = used_pages();
    char *found = host_array(half, 0);
    cl_event gate = new_gate();
    OK(clEnqueueReadBuffer(other_queue, buffer, CL_FALSE, 0, half, host, 1, &gate, NULL));
    OK(clFlush(other_queue));
    upload(queue, second, fill(map_over(host + half, half), half, seed), half);
    download(queue, second, found, half);
    open_and_release(gate);
    OK(clFinish(other_queue));
    EXPECT(holds(host, half, seed, 0) && holds(found, half, seed, 0));
    OK(clReleaseCommandQueue(other_queue));
    release(buffer, second);
    check_and_unmap(host);
}

static sem_t has_remapped;

static void CL_CALLBACK remap_source(cl_event event, cl_int status, void *host) {
    (void)event, (void)status;
    map_over(host, case_bytes);
    sem_post(&has_remapped);
}

/* The driver's thread waits in mmap, perhaps with a lock that releasing a pin needs. */
static void remapped_in_the_transfers_callback(void) {
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, case_bytes, NULL);
    char *host = used_pages();
    cl_event written;
    EXPECT(sem_init(&has_remapped, 0, 0) == 0);
    OK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, case_bytes, host, 0, NULL, &written));
    OK(clSetEventCallback(written, CL_COMPLETE, remap_source, host));
    OK(clWaitForEvents(1, &written));
    EXPECT(sem_wait(&has_remapped) == 0);
    OK(clReleaseEvent(written));
    release(buffer, NULL);
    check_and_unmap(host);
}

const struct test_case call_cases[] = {
    CASE(download_comes_first),
    CASE(small_transfers_come_first),
    CASE(non_blocking_calls_come_first),
    CASE(rectangles_come_first),
    CASE(images_come_first),
    CASE(image_created_as_a_copy),
    CASE(buffer_created_as_a_copy),
    CASE(buffer_created_as_a_copy_by_an_extension),
    CASE(host_buffer_created_as_a_copy),
    CASE(program_lends_it_later),
    CASE(program_lends_it_after_a_remap),
    CASE(driver_allocates_where_memory_was),
    CASE(another_context_comes_first),
    CASE(half_remapped_while_the_other_half_is_in_flight),
    CASE(remapped_in_the_transfers_callback),
    {0},
};
