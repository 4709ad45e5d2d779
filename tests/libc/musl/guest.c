/* Plain OpenCL for the layers: transfers on small stacks, and a mistake that only the hook on free can see. */
#include "../cases.h"

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdbool.h>

enum { BYTES = 4 << 20 };

static cl_context context;
static cl_command_queue queue;
static cl_mem buffer;

static void create(void) {
    cl_device_id device;
    clGetDeviceIDs(NULL, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    buffer = clCreateBuffer(context, 0, BYTES, NULL, NULL);
}

static void release(void) {
    clFinish(queue);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
}

/* With fresh arrays in each round, whose pages a layer may keep. */
static void *round_trips(void *unused) {
    create();
    for (int round = 1; round <= 4; round++) {
        char *source = malloc(BYTES);
        char *result = calloc(1, BYTES);
        EXPECT(source && result && !result[0] && !memcmp(result, result + 1, BYTES - 1));
        clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, BYTES, memset(source, round, BYTES), 0, NULL, NULL);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES, result, 0, NULL, NULL);
        EXPECT(!memcmp(source, result, BYTES));
        free(source);
        free(result);
    }
    release();
    return unused;
}

static void default_stack(void) {
    on_thread(0, round_trips);
}

static void tiny_stack(void) {
    on_thread(16 << 10, round_trips);
}

static bool is_for_the_destructor;

__attribute__((destructor)) static void retain_at_the_end(void) {
    for (int i = 0; is_for_the_destructor && i < 100; i++)
        EXPECT(clRetainContext(context) == CL_SUCCESS);
}

/* After a thread, since musl takes no lock before the first. */
static void calls_from_a_destructor(void) {
    default_stack();
    create();
    is_for_the_destructor = true;
}

static void frees_early(void) {
    create();
    void *source = calloc(1, 4096);
    clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 4096, source, 0, NULL, NULL);
    free(source);
    release();
}

int main(int count, char **words) {
    static const struct test_case cases[] = {
        CASE(default_stack), CASE(tiny_stack), CASE(calls_from_a_destructor), CASE(frees_early), {0}};
    return run_case(cases, count, words);
}
