/* Uses the library rightly in many ways. With an argument, it also makes mistakes of its own, at the marked lines. */
#include "../../examples/example.h"

enum { BYTES = 2 << 20, SMALL_BYTES = 4096, ROUNDS = 20 };

static ferry_device *dev;
static cl_kernel kernel;
static bool errs;

static int bump(cl_command_queue queue, cl_mem mem, size_t rows) {
    SET_ARG(kernel, 0, cl_mem, mem);
    return launch(queue, kernel, 64, rows);
}

/* Arrays that come and go at several addresses, each used often enough to be pinned. */
static void transfer(cl_mem mem) {
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t bytes = BYTES - round * SMALL_BYTES;
        char *array = memset(allocate(bytes), 1, bytes);
        for (int repeat = 0; repeat < 3; repeat++) {
            check(ferry_write(dev, mem, 0, bytes, array, &err));
            check(ferry_read(dev, mem, 0, bytes, array, &err));
        }
        free(array);
    }
}

static void transfer_from_its_memory(cl_mem mem) {
    char *array = ferry_alloc(dev, BYTES, &err);
    require(array, err.text);
    for (int round = 0; round < 4; round++)
        plain_write(dev, mem, BYTES, fill_with_noise(array, BYTES));
    check(ferry_free(array, &err));
}

static void hand_over(const struct ferry_buffer_params *params) {
    ferry_buffer *buf;
    check(ferry_buffer_create(dev, params, &buf, &err));
    for (int round = 0; round < 4; round++) {
        void *host;
        cl_mem mem;
        check(ferry_buffer_host(buf, FERRY_READ_WRITE, &host, &err));
        memset(host, round, params->bytes);
        check(ferry_buffer_device(buf, FERRY_READ_WRITE, &mem, &err));
        check_cl(bump(ferry_cl_queue(dev), mem, 1));
    }
    ferry_buffer_destroy(&buf);
}

static int bump_band(void *user, const struct ferry_band *band) {
    cl_event done;
    if (errs)
        check_cl(clEnqueueMarkerWithWaitList(band->queue, 0, NULL, &done)); /* leak */
    (void)user;
    return bump(band->queue, band->views[0]->mem, band->rows);
}

int main(int argc, char **argv) {
    (void)argv;
    errs = argc > 1;
    check(ferry_open(NULL, &dev, &err));
    kernel = build_kernel(
        dev, "kernel void bump(global uchar *data) { data[get_global_id(1) * 64 + get_global_id(0)]++; }", "bump");
    cl_mem mem = plain_buffer(dev, BYTES);
    char *array = memset(allocate(BYTES), 1, BYTES);
    transfer(mem);
    transfer_from_its_memory(mem);
    for (int round = 0; round < 6; round++) {
        hand_over(ferry_buffer_params(.bytes = SMALL_BYTES, .use = FERRY_USE_STREAM_BOTH));
        hand_over(ferry_buffer_params(.bytes = BYTES, .use = FERRY_USE_STREAM_BOTH));
        hand_over(ferry_buffer_params(.bytes = BYTES - 4, .adopt = array, .type_bytes = 1));
    }
    const struct ferry_array arrays[] = {{.data = array, .role = FERRY_IN_OUT, .row_bytes = 64, .type_bytes = 1}};
    for (int round = 0; round < 8 * ROUNDS; round++)
        check(ferry_call(dev, ferry_call_params(.enqueue = bump_band, .rows = 64, FERRY_ARRAYS(arrays)), &err));
    cl_command_queue queue = ferry_cl_queue(dev);
    for (int round = 0; errs && round < 8; round++)
        check_cl(clEnqueueWriteBuffer(queue, mem, CL_TRUE, 0, 65536, array, 0, NULL, NULL)); /* redundant-upload */
    free(array);
    clReleaseMemObject(mem);
    clReleaseKernel(kernel);
    ferry_close(&dev);
}
