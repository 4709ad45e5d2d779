/* The only file that names the OpenCL library's symbols. */
#include "core/device.h"
#include "core/dispatch.h"

#include <dlfcn.h>
#include <pthread.h>

#define LINKED(name) .name = (name)

static cl_icd_dispatch loader = {
    LINKED(clGetPlatformIDs),
    LINKED(clGetPlatformInfo),
    LINKED(clGetDeviceIDs),
    LINKED(clGetDeviceInfo),
    LINKED(clGetExtensionFunctionAddressForPlatform),
    LINKED(clCreateContext),
    LINKED(clRetainContext),
    LINKED(clReleaseContext),
    LINKED(clGetContextInfo),
    LINKED(clCreateCommandQueue),
    LINKED(clRetainCommandQueue),
    LINKED(clReleaseCommandQueue),
    LINKED(clGetCommandQueueInfo),
    LINKED(clFlush),
    LINKED(clFinish),
    LINKED(clCreateBuffer),
    LINKED(clRetainMemObject),
    LINKED(clReleaseMemObject),
    LINKED(clGetMemObjectInfo),
    LINKED(clGetImageInfo),
    LINKED(clSetMemObjectDestructorCallback),
    LINKED(clWaitForEvents),
    LINKED(clGetEventInfo),
    LINKED(clRetainEvent),
    LINKED(clReleaseEvent),
    LINKED(clEnqueueReadBuffer),
    LINKED(clEnqueueWriteBuffer),
    LINKED(clEnqueueReadBufferRect),
    LINKED(clEnqueueWriteBufferRect),
    LINKED(clEnqueueReadImage),
    LINKED(clEnqueueWriteImage),
    LINKED(clEnqueueCopyBuffer),
    LINKED(clEnqueueMapBuffer),
    LINKED(clEnqueueUnmapMemObject),
    LINKED(clEnqueueMarkerWithWaitList),
    LINKED(clEnqueueBarrierWithWaitList),
};

#define FIND(name) loader.name = (__typeof__(loader.name))dlsym(RTLD_DEFAULT, #name)

static void find_newer_calls(void) {
    FIND(clSVMAlloc);
    FIND(clSVMFree);
    FIND(clEnqueueSVMMap);
    FIND(clEnqueueSVMUnmap);
    FIND(clSetKernelArgSVMPointer);
}

const cl_icd_dispatch *fy_loader_dispatch(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_newer_calls);
    return &loader;
}

ferry_status ferry_open(const struct ferry_open_params *params, ferry_device **dev, ferry_error *err) {
    return fy_device_open(fy_loader_dispatch(), params, dev, err);
}
