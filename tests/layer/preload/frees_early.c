/* Frees the source of a write that cannot have begun. */
#include "driver/dispatch.h"

#include <stdlib.h>
#include <unistd.h>

int free_early(void) {
    cl_platform_id platform;
    cl_device_id device;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_mem buffer = clCreateBuffer(context, 0, 4096, NULL, NULL);
    cl_event gate = clCreateUserEvent(context, NULL);
    void *source = calloc(1, 4096);
    clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, 4096, source, 1, &gate, NULL);
    free(source);
    _exit(0);
}

int main(void) {
    return free_early();
}
