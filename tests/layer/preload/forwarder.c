/* A library that exports OpenCL's functions and forwards them to the real library, as many frameworks have. */
#include "driver/calls.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static int transfers;

static void *find(const char *name) {
    transfers += !strcmp(name, "clEnqueueReadBuffer") || !strcmp(name, "clEnqueueWriteBuffer");
    return dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name);
}

__attribute__((destructor)) static void report(void) {
    printf("forwarded %d transfers\n", transfers);
}

#define FORWARD(result, name, ...)                                            \
    result name(FY_PARAMETERS(__VA_ARGS__)) {                                 \
        return ((__typeof__(&(name)))find(#name))(FY_ARGUMENTS(__VA_ARGS__)); \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): generated */
FY_WRAPPED_CALLS(FORWARD)
FORWARD(cl_int, clGetPlatformIDs, cl_uint, cl_platform_id *, cl_uint *)
FORWARD(cl_int, clGetDeviceIDs, cl_platform_id, cl_device_type, cl_uint, cl_device_id *, cl_uint *)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
