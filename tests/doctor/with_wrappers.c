/* Makes its mistakes through wrappers of its own, and in functions that only resemble wrappers. A comment that holds an
 * id marks the line where that finding belongs. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define OK(call) ((call) == CL_SUCCESS ? (void)0 : exit(1))

enum { BYTES = 4096, ROUNDS = 300 };

static cl_context context;
static cl_command_queue queue;
static char host[BYTES];

static void open_context(void) {
    context = clCreateContextFromType(NULL, CL_DEVICE_TYPE_ALL, NULL, NULL, NULL);
    OK(!context);
}

static void upload(cl_mem to, const void *from, size_t bytes) {
    OK(clEnqueueWriteBuffer(queue, to, CL_TRUE, 0, bytes, from, 0, NULL, NULL));
}

static cl_program build_with(const char *source, const char *options) {
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, options, NULL, NULL));
    return program;
}

static cl_program build(const char *source) {
    return build_with(source, "");
}

static void has_one_caller(cl_mem data) {
    cl_event lost;
    OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, 4, host, 0, NULL, &lost)); /* leak */
}

static void has_two_commands(cl_mem data) {
    cl_event lost;
    OK(clEnqueueFillBuffer(queue, data, host, 4, 0, 4, 0, NULL, NULL));
    OK(clEnqueueReadBuffer(queue, data, CL_TRUE, 0, 4, host, 0, NULL, &lost)); /* leak */
}

static void takes_no_object(void) {
    cl_event lost;
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &lost)); /* leak */
}

int main(void) {
    static const char *const source = "kernel void nothing(void) {}";
    cl_device_id device;
    open_context();
    OK(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(cl_device_id), &device, NULL));
    queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem data = clCreateBuffer(context, 0, BYTES, NULL, NULL);

    char *half = calloc(1, BYTES / 2);
    char *neighbour = calloc(2, BYTES);
    upload(data, neighbour, BYTES);
    upload(data, half, BYTES); /* host-overrun */
    free(half);
    free(neighbour);

    OK(clReleaseProgram(build(source)));
    for (int round = 0; round < 4; round++)
        OK(clReleaseProgram(build(source))); /* program-rebuilt */

    has_two_commands(data);
    takes_no_object();
    for (int round = 0; round < ROUNDS; round++) {
        has_one_caller(data);
        has_two_commands(data);
        takes_no_object();
    }
    OK(clFinish(queue));

    if (!fork()) {
        alarm(2);
        open_context(); /* used-after-fork */
        _exit(0);
    }
    return wait(NULL) < 0;
}
