/* Correct, and built with each sanitizer. Its transfers are ragged and repeated, so that the copy threads call memcpy.
 * With an argument it then makes a mistake for the sanitizer to report. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { BYTES = 6000001, TURNS = 5 };

/* MemorySanitizer goes on taking this part of the stack as undefined. */
__attribute__((noinline)) static void use_stack(void) {
    char unused[65536];
    __asm__ volatile("" : : "r"(unused) : "memory");
}

static cl_device_id device;
static cl_context context;

/* Returns NULL if the bytes came back. */
static void *make_round_trips(void *failure) {
    use_stack();
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem buffer = clCreateBuffer(context, 0, BYTES, NULL, NULL);
    int wrong = 0;
    for (int turn = 1; turn <= TURNS; turn++) {
        char *source = malloc(BYTES + TURNS);
        char *result = malloc(BYTES + TURNS);
        memset(source + turn, turn, BYTES);
        use_stack();
        clEnqueueWriteBuffer(queue, buffer, turn < TURNS, 0, BYTES, source + turn, 0, NULL, NULL);
        clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, BYTES, result + turn, 0, NULL, NULL);
        wrong |= memcmp(source + turn, result + turn, BYTES) != 0;
        free(source);
        free(result);
    }
    use_stack();
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    return wrong ? failure : NULL;
}

int main(int count, char **words) {
    cl_platform_id platform = NULL;
    use_stack();
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    use_stack();
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    pthread_t other;
    void *failures[2] = {words};
    if (make_round_trips(words) || pthread_create(&other, NULL, make_round_trips, words) != 0)
        return 1;
    failures[1] = make_round_trips(words);
    pthread_join(other, failures);
    clReleaseContext(context);
    if (count > 1) {
        void *volatile twice = malloc(1);
        free(twice);
        free(twice); /* NOLINT(clang-analyzer-unix.Malloc) */
    }
    return failures[0] || failures[1];
}
