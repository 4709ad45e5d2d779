/* One write and one read. Built with LOADS_OPENCL, its arguments name libraries, each of which it opens twice in turn.
 * Otherwise its arguments are a shell command to run afterwards. STARTS_EARLY adds a round trip in a constructor. */
#include <clferry.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef LOADS_OPENCL
static void *library;
#define CALL(name) ((__typeof__(&(name)))dlsym(library, #name))
#elif defined(USES_TABLE)
#include <CL/cl_icd.h>
extern cl_icd_dispatch table;
#define CALL(name) table.name
#else
#define CALL(name) name
#endif

int round_trip(void) {
    static unsigned source[300000];
    static unsigned result[300000];
    cl_platform_id platform;
    cl_device_id device;
    if (CALL(clGetPlatformIDs)(1, &platform, NULL) != CL_SUCCESS ||
        CALL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS)
        return 3;
    for (unsigned i = 0; i < sizeof source / sizeof *source; i++)
        source[i] = source[i] * 3 + i;
    cl_context context = CALL(clCreateContext)(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = CALL(clCreateCommandQueue)(context, device, 0, NULL);
    cl_mem buffer = CALL(clCreateBuffer)(context, 0, sizeof source, NULL, NULL);
    CALL(clEnqueueWriteBuffer)(queue, buffer, CL_TRUE, 0, sizeof source, source, 0, NULL, NULL);
    CALL(clEnqueueReadBuffer)(queue, buffer, CL_TRUE, 0, sizeof result, result, 0, NULL, NULL);
    CALL(clReleaseMemObject)(buffer);
    CALL(clReleaseCommandQueue)(queue);
    CALL(clReleaseContext)(context);
    return memcmp(source, result, sizeof source) != 0;
}

#ifdef STARTS_EARLY
__attribute__((constructor)) static void start_early(void) {
    if (round_trip() != 0)
        abort();
}
#endif

#ifdef LOADS_OPENCL
int main(int count, char **words) {
    int status = count < 2;
    for (int turn = 0; turn < 2 * (count - 1) && !status; turn++) {
        library = dlopen(words[1 + turn / 2], RTLD_NOW);
        if (!library)
            return 2;
        status = round_trip();
        printf("%s SVM\n", CALL(clSVMAlloc) ? "has" : "lacks");
        dlclose(library);
    }
    return status;
}
#else
int main(int count, char **words) {
    int status = round_trip();
    return status ? status : count > 1 && system(words[1]) != 0;
}
#endif
