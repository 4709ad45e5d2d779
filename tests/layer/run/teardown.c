/* A layer that clInitLayerWithProperties has started may not use atexit, and ends in clDeinitLayer. */
#include "faults/layers/attach.h"

#include "layer/common/protocol.h"

#include <unistd.h>

#define BYTES (1 * MiB)

cl_int CL_API_CALL clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch *next, cl_uint *our_count,
                                             const cl_icd_dispatch **ours, const cl_properties *properties);
cl_int CL_API_CALL clDeinitLayer(void);

static atomic_int exit_handlers;

int real_atexit(void (*handler)(void)) __asm__("__real_atexit");
int count_exit_handler(void (*handler)(void)) __asm__("__wrap_atexit");
int count_exit_handler(void (*handler)(void)) {
    exit_handlers++;
    return real_atexit(handler);
}

int main(void) {
    static char source[BYTES];
    setenv("CLFERRY_FORCE", "1", true);
    setenv("CLFERRY_SUMMARY", "1", true);
    cl_platform_id platform;
    CL(clGetPlatformIDs(1, &platform, NULL));
    CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    exit_handlers = 0; /* a sanitizer has its own */
    cl_uint count;
    const cl_icd_dispatch *layer;
    CL(clInitLayerWithProperties(FY_TABLE_SLOTS, *(const cl_icd_dispatch **)platform, &count, &layer, NULL));
    cl_context context = layer->clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    for (int round = 0; round < 3; round++)
        CL(layer->clReleaseMemObject(layer->clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BYTES, source, NULL)));
    CL(layer->clReleaseContext(context));
    REQUIRE(exit_handlers == 0, "the layer has used atexit");

    int ends[2];
    char said[256] = "";
    int standard_error = dup(STDERR_FILENO);
    REQUIRE(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0, "there is no pipe");
    cl_int code = clDeinitLayer();
    dup2(standard_error, STDERR_FILENO);
    close(ends[1]);
    CL(code);
    REQUIRE(read(ends[0], said, sizeof said - 1) > 0 && strstr(said, "accelerated 3 calls"), "it says \"%s\"", said);
    return 0;
}
