/* many_calls CALLS [events|profiled|transfers]: a stream of short calls, for the cost of recording and analysing them.
 * It prints the nanoseconds that one took. Each step sets three arguments and launches. With `events` it also releases
 * the launch's event, and `profiled` does that on a queue with profiling. `transfers` only writes and reads. */
#include "harness.h"

enum { STEPS_A_WAIT = 100 };

static void transfer(size_t calls) {
    static cl_uint sources[STEPS_A_WAIT];
    static cl_uint results[STEPS_A_WAIT];
    cl_mem data = new_buffer(0, sizeof sources, NULL);
    size_t done = 0;
    double began = now();
    for (; done < calls; done += 2 * COUNT(sources)) {
        fill(sources, sizeof sources, (uint32_t)done);
        for (size_t i = 0; i < COUNT(sources); i++) {
            OK(clEnqueueWriteBuffer(queue, data, CL_FALSE, 4 * i, 4, &sources[i], 0, NULL, NULL));
            OK(clEnqueueReadBuffer(queue, data, CL_FALSE, 4 * i, 4, &results[i], 0, NULL, NULL));
        }
        OK(clFinish(queue));
        EXPECT(!memcmp(sources, results, sizeof sources));
    }
    printf("%.1f\n", (now() - began) * 1e9 / (double)done);
    release(data, NULL);
}

static void launch_many(size_t calls, const char *manner) {
    static const char source[] =
        "kernel void advance(global const uint *restrict in, global uint *restrict out, uint n) { *out = *in + n; }";
    bool has_events = *manner;
    size_t calls_a_step = 4 + has_events;
    size_t steps = calls / calls_a_step;
    cl_uint sum = 0;
    if (!strcmp(manner, "profiled")) {
        OK(clReleaseCommandQueue(queue));
        queue = new_queue(CL_QUEUE_PROFILING_ENABLE);
    }
    cl_kernel kernel = new_kernel(source, "advance");
    cl_mem pair[2] = {new_buffer(CL_MEM_COPY_HOST_PTR, sizeof sum, &sum), new_buffer(0, sizeof sum, NULL)};
    double began = now();
    for (size_t step = 0; step < steps; step++) {
        cl_event done;
        OK(clSetKernelArg(kernel, 0, sizeof(cl_mem), &pair[step % 2]));
        OK(clSetKernelArg(kernel, 1, sizeof(cl_mem), &pair[1 - step % 2]));
        OK(clSetKernelArg(kernel, 2, sizeof(cl_uint), &(cl_uint){3}));
        OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, (size_t[]){1}, NULL, 0, NULL, has_events ? &done : NULL));
        if (has_events)
            OK(clReleaseEvent(done));
        if (step % STEPS_A_WAIT == 0)
            OK(clFinish(queue));
    }
    download(queue, pair[steps % 2], &sum, sizeof sum);
    printf("%.1f\n", (now() - began) * 1e9 / (double)(steps * calls_a_step));
    EXPECT(sum == (cl_uint)(3 * steps));
    release(pair[0], pair[1]);
    OK(clReleaseKernel(kernel));
}

int main(int argc, char **argv) {
    EXPECT(argc == 2 || argc == 3);
    size_t calls = strtoul(argv[1], NULL, 10);
    const char *manner = argc == 3 ? argv[2] : "";
    open_device();
    if (!strcmp(manner, "transfers"))
        transfer(calls);
    else
        launch_many(calls, manner);
    close_device();
    return 0;
}
