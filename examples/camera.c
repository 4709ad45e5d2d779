/* A kernel works on frames that another device fills and reads. A memfd stands in for the dma-buf that a camera's
 * driver exports (VIDIOC_EXPBUF), so that this runs anywhere; a driver imports only a real one, and clferry then says
 * so. Compile it with -D_GNU_SOURCE. */
#include "example.h"

#include <sys/mman.h>
#include <unistd.h>

enum { WIDTH = 1920, HEIGHT = 1080, BYTES = WIDTH * HEIGHT, FRAMES = 4 };

static const char source[] = "kernel void brighten(global uchar *frame) {"
                             "    size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);"
                             "    frame[i] = add_sat(frame[i], (uchar)32);"
                             "}";

static uint8_t captured[BYTES], shown[BYTES];

static void capture(int descriptor) {
    require(pwrite(descriptor, fill_with_noise(captured, BYTES), BYTES, 0) == BYTES, "cannot capture a frame");
}

static void show(int descriptor) {
    require(pread(descriptor, shown, BYTES, 0) == BYTES, "cannot show a frame");
    for (size_t i = 0; i < BYTES; i++)
        require(shown[i] == (captured[i] < 224 ? captured[i] + 32 : 255), "wrong result");
}

int main(void) {
    int descriptor = memfd_create("frame", 0);
    require(descriptor >= 0 && ftruncate(descriptor, BYTES) == 0, "cannot make a frame");
    ferry_device *dev;
    check(ferry_open(NULL, &dev, &err));
    cl_kernel kernel = build_kernel(dev, source, "brighten");

    ferry_buffer *frame;
    check(ferry_buffer_create(
        dev, ferry_buffer_params(.bytes = BYTES, .dma_buf = &descriptor, .flags = FERRY_KERNELS_ONLY), &frame, &err));
    for (int i = 0; i < FRAMES; i++) {
        capture(descriptor);
        cl_mem mem;
        check(ferry_buffer_device(frame, FERRY_READ_WRITE, &mem, &err));
        SET_ARG(kernel, 0, cl_mem, mem);
        check_cl(launch(ferry_cl_queue(dev), kernel, WIDTH, HEIGHT));
        check(ferry_buffer_external(frame, FERRY_READ_WRITE, &err));
        show(descriptor);
    }

    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    check(ferry_buffer_query(frame, &info, &err));
    printf("%d frames are right. %s, because %s; %llu bytes copied\n", FRAMES, info.strategy, info.reason,
           (unsigned long long)info.copied_bytes);
    ferry_buffer_destroy(&frame);
    clReleaseKernel(kernel);
    ferry_close(&dev);
    close(descriptor);
}
