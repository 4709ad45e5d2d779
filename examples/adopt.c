/* Memory that exists already: adopt it, rebind to other memory, detach, and see what was copied and why. */
#include "example.h"

enum { WIDTH = 4096, HEIGHT = 2048, BYTES = WIDTH * HEIGHT };

static const char source[] = "kernel void invert(global uchar *data) {"
                             "    size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);"
                             "    data[i] = ~data[i];"
                             "}";

static ferry_device *dev;
static cl_kernel kernel;
static cl_mem plain;
static uint8_t *frames[2];
static uint32_t type_bytes;
static char account[512];

static void invert(cl_mem mem) {
    SET_ARG(kernel, 0, cl_mem, mem);
    check_cl(launch(ferry_cl_queue(dev), kernel, WIDTH, HEIGHT));
}

static void invert_frames_plainly(void) {
    for (int i = 0; i < 2; i++) {
        plain_write(dev, plain, BYTES, frames[i]);
        invert(plain);
        plain_read(dev, plain, BYTES, frames[i]);
    }
    snprintf(account, sizeof account, "%d bytes copied", 4 * BYTES);
}

static void invert_frames(void) {
    ferry_buffer *buf;
    cl_mem mem;
    check(ferry_buffer_create(dev, ferry_buffer_params(.bytes = BYTES, .adopt = frames[0], .type_bytes = type_bytes),
                              &buf, &err));
    check(ferry_buffer_device(buf, FERRY_READ_WRITE, &mem, &err));
    invert(mem);

    check(ferry_buffer_rebind(buf, ferry_rebind_params(.adopt = frames[1]), &err)); /* frames[0] has its result */
    check(ferry_buffer_device(buf, FERRY_READ_WRITE, &mem, &err));
    invert(mem);
    check(ferry_buffer_detach(buf, &err)); /* and now frames[1] has */

    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    check(ferry_buffer_query(buf, &info, &err));
    snprintf(account, sizeof account, "%llu bytes copied; %s, because %s", (unsigned long long)info.copied_bytes,
             info.strategy, info.reason);
    ferry_buffer_destroy(&buf);
}

static void show(const char *title, void (*run)(void)) {
    double took = time_of(run);
    uint8_t *original = fill_with_noise(allocate(BYTES), BYTES);
    for (int i = 0; i < 2; i++)
        memcpy(frames[i], original, BYTES);
    run();
    for (size_t i = 0; i < BYTES; i++)
        require(frames[0][i] == 255 - original[i] && frames[1][i] == frames[0][i], "wrong result");
    printf("%-32s %6.1f ms\n    %s\n", title, took, account);
    free(original);
}

int main(void) {
    check(ferry_open(NULL, &dev, &err));
    kernel = build_kernel(dev, source, "invert");
    plain = plain_buffer(dev, BYTES);
    for (int i = 0; i < 2; i++)
        frames[i] = fill_with_noise(allocate(BYTES), BYTES);
    show("plain OpenCL", invert_frames_plainly);
    show("malloc, for any kernel", invert_frames);
    type_bytes = sizeof(cl_uchar);
    show("malloc, for a kernel on uchar", invert_frames);

    type_bytes = 0;
    for (int i = 0; i < 2; i++) {
        free(frames[i]);
        frames[i] = ferry_alloc(dev, BYTES, &err);
        require(frames[i], err.text);
        fill_with_noise(frames[i], BYTES);
    }
    show("ferry_alloc, for any kernel", invert_frames);

    for (int i = 0; i < 2; i++)
        check(ferry_free(frames[i], &err));
    clReleaseMemObject(plain);
    clReleaseKernel(kernel);
    ferry_close(&dev);
}
