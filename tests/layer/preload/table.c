/* A library's table of OpenCL functions, of which a program gets a copy. */
#include "driver/dispatch.h"

#define TAKE(name) .name = (name)
cl_icd_dispatch table = {TAKE(clGetPlatformIDs),     TAKE(clGetDeviceIDs),     TAKE(clCreateContext),
                         TAKE(clCreateCommandQueue), TAKE(clCreateBuffer),     TAKE(clEnqueueWriteBuffer),
                         TAKE(clEnqueueReadBuffer),  TAKE(clReleaseMemObject), TAKE(clReleaseCommandQueue),
                         TAKE(clReleaseContext)};
