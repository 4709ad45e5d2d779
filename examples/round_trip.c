/* Frames go to a kernel and back through two ferry_buffers, which pick the fastest memory for this device. */
#include "example.h"

enum { COUNT = 4 << 20, FRAMES = 8 };

static const char source[] = "kernel void triple(global const uint *restrict in, global uint *restrict out) {"
                             "    out[get_global_id(0)] = 3 * in[get_global_id(0)];"
                             "}";

static void describe(const char *role, const ferry_buffer *buf) {
    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    check(ferry_buffer_query(buf, &info, &err));
    printf("%s: %s, because %s; %llu bytes copied\n", role, info.strategy, info.reason,
           (unsigned long long)info.copied_bytes);
}

int main(void) {
    const size_t bytes = COUNT * sizeof(cl_uint);
    ferry_device *dev;
    ferry_buffer *in;
    ferry_buffer *out;
    check(ferry_open(NULL, &dev, &err));
    check(ferry_buffer_create(dev, ferry_buffer_params(.bytes = bytes, .use = FERRY_USE_STREAM_IN), &in, &err));
    check(ferry_buffer_create(dev, ferry_buffer_params(.bytes = bytes, .use = FERRY_USE_STREAM_OUT), &out, &err));
    cl_kernel kernel = build_kernel(dev, source, "triple");

    size_t wrong = 0;
    for (cl_uint frame = 0; frame < FRAMES; frame++) {
        void *pointer;
        check(ferry_buffer_host(in, FERRY_OVERWRITE, &pointer, &err));
        for (cl_uint i = 0, *input = pointer; i < COUNT; i++)
            input[i] = i + frame;

        cl_mem mems[2];
        check(ferry_buffer_device(in, FERRY_READ, &mems[0], &err));
        check(ferry_buffer_device(out, FERRY_OVERWRITE, &mems[1], &err));
        check_cl(clSetKernelArg(kernel, 0, sizeof(cl_mem), &mems[0]));
        check_cl(clSetKernelArg(kernel, 1, sizeof(cl_mem), &mems[1]));
        check_cl(clEnqueueNDRangeKernel(ferry_cl_queue(dev), kernel, 1, NULL, &(size_t){COUNT}, NULL, 0, NULL, NULL));

        check(ferry_buffer_host(out, FERRY_READ, &pointer, &err));
        for (cl_uint i = 0, *output = pointer; i < COUNT; i++)
            wrong += output[i] != 3 * (i + frame);
    }

    printf("%d frames of %zu MiB, %zu wrong values\n", FRAMES, bytes >> 20, wrong);
    describe("input", in);
    describe("output", out);
    clReleaseKernel(kernel);
    ferry_buffer_destroy(&in);
    ferry_buffer_destroy(&out);
    ferry_close(&dev);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
