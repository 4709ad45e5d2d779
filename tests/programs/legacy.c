/* The yardstick for speed: synchronous round trips, as old programs write them. Each case checks every round's result
 * and prints one line in microseconds: its median, and then each round of its warm-up, if it has one. `refused_call`
 * prints nanoseconds. */
#include "harness.h"

#include <sys/mman.h>

#define ROW_BYTES (32 * KiB)

enum { WARM_UP = 4, FEW_ROUNDS = 9, MANY_ROUNDS = 201 };

static const size_t origin[3];
static cl_kernel add_one;
static cl_mem in, out;
static void *source, *result;

static int ascending(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

static double median(double *values, size_t count) {
    qsort(values, count, sizeof *values, ascending);
    return values[count / 2];
}

static void use_malloc_memory(void) {
    source = host_array(case_bytes, 0);
    result = host_array(case_bytes, 0);
}

/* `prepare`, which may be NULL, runs before each round and is not timed. */
static void measure(void (*prepare)(void), void (*round_trip)(void), uint32_t added) {
    double seconds[WARM_UP + MANY_ROUNDS];
    size_t rounds = case_bytes > 4 * MiB ? FEW_ROUNDS : MANY_ROUNDS;
    add_one = new_kernel("kernel void add_one(global const uint4 *restrict in, global uint4 *restrict out) {\n"
                         "    out[get_global_id(0)] = in[get_global_id(0)] + 1;\n"
                         "}\n",
                         "add_one");
    for (uint32_t round = 0; round < WARM_UP + rounds; round++) {
        fill(source, case_bytes, round + 1);
        if (prepare)
            prepare();
        double began = now();
        round_trip();
        seconds[round] = now() - began;
        EXPECT(holds(result, case_bytes, round + 1, added));
    }
    printf("%.1f", median(seconds + WARM_UP, rounds) * 1e6);
    for (size_t round = 0; round < WARM_UP; round++)
        printf(" %.1f", seconds[round] * 1e6);
    putchar('\n');
    OK(clReleaseKernel(add_one));
}

static void measure_with_buffers(void (*round_trip)(void)) {
    in = new_buffer(CL_MEM_READ_ONLY, case_bytes, NULL);
    out = new_buffer(CL_MEM_WRITE_ONLY, case_bytes, NULL);
    measure(NULL, round_trip, 1);
    release(in, out);
}

static void compute(void) {
    size_t items = case_bytes / sizeof(cl_uint4);
    OK(clSetKernelArg(add_one, 0, sizeof(cl_mem), &in));
    OK(clSetKernelArg(add_one, 1, sizeof(cl_mem), &out));
    OK(clEnqueueNDRangeKernel(queue, add_one, 1, NULL, &items, NULL, 0, NULL, NULL));
}

static void blocking_trip(void) {
    upload(queue, in, source, case_bytes);
    compute();
    download(queue, out, result, case_bytes);
}

static void blocking(void) {
    use_malloc_memory();
    measure_with_buffers(blocking_trip);
}

/* As with NumPy and std::vector: the result lands in a new array, and the last one is freed. */
static void fresh_result_trip(void) {
    free(result);
    result = malloc(case_bytes);
    EXPECT(result);
    blocking_trip();
}

static void fresh_result(void) {
    source = host_array(case_bytes, 0);
    result = NULL;
    measure_with_buffers(fresh_result_trip);
    free(result);
}

static void non_blocking_trip(void) {
    OK(clEnqueueWriteBuffer(queue, in, CL_FALSE, 0, case_bytes, source, 0, NULL, NULL));
    compute();
    OK(clEnqueueReadBuffer(queue, out, CL_FALSE, 0, case_bytes, result, 0, NULL, NULL));
    OK(clFinish(queue));
}

static void non_blocking(void) {
    use_malloc_memory();
    measure_with_buffers(non_blocking_trip);
}

static void create_each_trip(void) {
    in = new_buffer(CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, case_bytes, source);
    out = new_buffer(CL_MEM_WRITE_ONLY, case_bytes, NULL);
    compute();
    download(queue, out, result, case_bytes);
    release(in, out);
}

static void create_each(void) {
    use_malloc_memory();
    measure(NULL, create_each_trip, 1);
}

static void rectangle_trip(void) {
    size_t region[3] = {ROW_BYTES, case_bytes / ROW_BYTES, 1};
    OK(clEnqueueWriteBufferRect(queue, in, CL_TRUE, origin, origin, region, 0, 0, 0, 0, source, 0, NULL, NULL));
    compute();
    OK(clEnqueueReadBufferRect(queue, out, CL_TRUE, origin, origin, region, 0, 0, 0, 0, result, 0, NULL, NULL));
}

static void rectangle(void) {
    SKIP_UNLESS(case_bytes % ROW_BYTES == 0, "the size is not whole rows");
    use_malloc_memory();
    measure_with_buffers(rectangle_trip);
}

static void image_trip(void) {
    size_t region[3] = {ROW_BYTES / 4, case_bytes / ROW_BYTES, 1};
    OK(clEnqueueWriteImage(queue, in, CL_TRUE, origin, region, 0, 0, source, 0, NULL, NULL));
    OK(clEnqueueReadImage(queue, in, CL_TRUE, origin, region, 0, 0, result, 0, NULL, NULL));
}

static void image(void) {
    SKIP_UNLESS(has_images(), "no images");
    SKIP_UNLESS(case_bytes % ROW_BYTES == 0, "the size is not whole rows");
    use_malloc_memory();
    in = new_rgba_image(0, ROW_BYTES / 4, case_bytes / ROW_BYTES, NULL);
    measure(NULL, image_trip, 0);
    release(in, NULL);
}

static void pinned(void) {
    cl_mem source_owner = new_buffer(CL_MEM_ALLOC_HOST_PTR, case_bytes, NULL);
    cl_mem result_owner = new_buffer(CL_MEM_ALLOC_HOST_PTR, case_bytes, NULL);
    source = map(source_owner, CL_MAP_READ | CL_MAP_WRITE, case_bytes);
    result = map(result_owner, CL_MAP_READ | CL_MAP_WRITE, case_bytes);
    measure_with_buffers(blocking_trip);
    unmap(source_owner, source);
    unmap(result_owner, result);
    release(source_owner, result_owner);
}

/* Name it first, so that it pays for whatever a first transfer sets up. */
static void single_upload(void) {
    use_malloc_memory();
    in = new_buffer(CL_MEM_READ_ONLY, case_bytes, NULL);
    fill(source, case_bytes, 1);
    double began = now();
    upload(queue, in, source, case_bytes);
    OK(clFinish(queue));
    double seconds = now() - began;
    download(queue, in, result, case_bytes);
    EXPECT(holds(result, case_bytes, 1, 0));
    printf("%.1f\n", seconds * 1e6);
    release(in, NULL);
}

static void upload_and_renew_result(void) {
    upload(queue, in, source, case_bytes);
    OK(clFinish(queue));
    munmap(result, case_bytes);
    result = fresh_pages(case_bytes);
}

static void read_only_trip(void) {
    download(queue, in, result, case_bytes);
}

static void untouched(void) {
    source = host_array(case_bytes, 0);
    result = fresh_pages(case_bytes);
    in = new_buffer(0, case_bytes, NULL);
    measure(upload_and_renew_result, read_only_trip, 0);
    munmap(result, case_bytes);
    release(in, NULL);
}

/* The write lies beyond the buffer's end, so nearly all that is timed is the way to the driver and back. */
static void refused_call(void) {
    enum { CALLS = 5000 };
    const char small[64] = {0};
    double seconds[MANY_ROUNDS];
    in = new_buffer(0, 4 * KiB, NULL);
    for (size_t round = 0; round < COUNT(seconds); round++) {
        double began = now();
        for (int call = 0; call < CALLS; call++)
            EXPECT(clEnqueueWriteBuffer(queue, in, CL_TRUE, 8 * KiB, sizeof small, small, 0, NULL, NULL) ==
                   CL_INVALID_VALUE);
        seconds[round] = (now() - began) / CALLS;
    }
    printf("%.1f\n", median(seconds, COUNT(seconds)) * 1e9);
    release(in, NULL);
}

static const struct test_case cases[] = {
    CASE(single_upload),
    CASE(blocking),
    CASE(non_blocking),
    CASE(create_each),
    CASE(rectangle),
    CASE(image),
    CASE(pinned),
    CASE(untouched),
    CASE(refused_call),
    CASE(fresh_result),
    {0},
};

int main(int argc, char **argv) {
    choose_size(256 * MiB, 4 * KiB);
    return run_cases((const struct test_case *[]){cases, NULL}, argc, argv);
}
