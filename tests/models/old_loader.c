/* A loader of OpenCL 1.1 for the strict driver. old_loader.map hides the later calls. */
#include "driver/calls.h"

#include <dlfcn.h>

static const cl_icd_dispatch *driver;

cl_int clGetPlatformIDs(cl_uint num_entries, cl_platform_id *platforms, cl_uint *num_platforms) {
    void *(*find)(const char *) =
        (void *(*)(const char *))dlsym(dlopen(STRICT_LIBRARY, RTLD_NOW), "clGetExtensionFunctionAddress");
    clIcdGetPlatformIDsKHR_fn list = (clIcdGetPlatformIDsKHR_fn)find("clIcdGetPlatformIDsKHR");
    cl_platform_id platform;
    list(1, &platform, NULL);
    driver = *(const cl_icd_dispatch **)platform;
    return list(num_entries, platforms, num_platforms);
}

void *clGetExtensionFunctionAddress(const char *func_name) {
    (void)func_name;
    return NULL;
}

#define FORWARD(result, name, ...)                      \
    result name(FY_PARAMETERS(__VA_ARGS__)) {           \
        return driver->name(FY_ARGUMENTS(__VA_ARGS__)); \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): generated */
FY_OBJECT_CALLS(FORWARD)
FY_CALLS_ON_PLATFORM(FORWARD)
FY_QUERY(FORWARD, clGetPlatformInfo, cl_platform_id)
FY_QUERY(FORWARD, clGetDeviceInfo, cl_device_id)
FORWARD(cl_int, clGetDeviceIDs, cl_platform_id, cl_device_type, cl_uint, cl_device_id *, cl_uint *)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
