/* A kernel works on the program's own frame with no copy, in the way that every Mali with cl_arm_import_memory allows.
 * Other devices give the same result, and say what they did instead. */
#include "example.h"

enum { WIDTH = 1366, HEIGHT = 767, PIXELS = WIDTH * HEIGHT };

static const char source[] = "kernel void invert(global uchar *frame, uint width) {"
                             "    size_t i = get_global_id(1) * width + get_global_id(0);"
                             "    if (get_global_id(0) < width)"
                             "        frame[i] = ~frame[i];"
                             "}";

int main(void) {
    ferry_device *dev;
    check(ferry_open(NULL, &dev, &err));
    cl_kernel kernel = build_kernel(dev, source, "invert");
    uint8_t *original = allocate(PIXELS);

    const size_t bytes = (PIXELS + (size_t)4095) / 4096 * 4096; /* whole cache lines on any board */
    uint8_t *frame = ferry_alloc(dev, bytes, &err);             /* pages that hold nothing else */
    require(frame, err.text);
    memset(frame, 0, bytes);
    ferry_buffer *buf;
    check(ferry_buffer_create(dev, ferry_buffer_params(.bytes = bytes, .adopt = frame, .flags = FERRY_KERNELS_ONLY),
                              &buf, &err));

    for (int round = 0; round < 4; round++) {
        void *pixels;
        cl_mem mem;
        check(ferry_buffer_host(buf, FERRY_READ_WRITE, &pixels, &err));
        memcpy(pixels, fill_with_noise(original, PIXELS), PIXELS);
        check(ferry_buffer_device(buf, FERRY_READ_WRITE, &mem, &err));
        SET_ARG(kernel, 0, cl_mem, mem);
        SET_ARG(kernel, 1, cl_uint, WIDTH);
        check_cl(launch(ferry_cl_queue(dev), kernel, WIDTH, HEIGHT));
        check(ferry_buffer_host(buf, FERRY_READ, &pixels, &err)); /* `frame` has the result */
        for (size_t i = 0; i < PIXELS; i++)
            require(frame[i] == 255 - original[i], "wrong result");
    }

    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    check(ferry_buffer_query(buf, &info, &err));
    ferry_buffer_destroy(&buf);
    check(ferry_free(frame, &err));
    free(original);
    clReleaseKernel(kernel);
    ferry_close(&dev);
    printf("The frames are right. %s, because %s; %llu bytes copied\n", info.strategy, info.reason,
           (unsigned long long)info.copied_bytes);
}
