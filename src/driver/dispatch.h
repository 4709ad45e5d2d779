/* Every OpenCL call goes through a table, so the same code runs in a program and inside a loader layer. */
#pragma once

#include "os/os.h"

#include <clferry.h>

#include <CL/cl_icd.h>

/* clang-format off */
/* The calls that a table holds: those that every version from OpenCL 1.1 on has, and those that a library may lack. */
#define FY_REQUIRED_CALLS(X) \
    X(clGetPlatformIDs) \
    X(clGetPlatformInfo) \
    X(clGetDeviceIDs) \
    X(clGetDeviceInfo) \
    X(clCreateContext) \
    X(clRetainContext) \
    X(clReleaseContext) \
    X(clGetContextInfo) \
    X(clCreateCommandQueue) \
    X(clRetainCommandQueue) \
    X(clReleaseCommandQueue) \
    X(clGetCommandQueueInfo) \
    X(clFlush) \
    X(clFinish) \
    X(clCreateBuffer) \
    X(clCreateSubBuffer) \
    X(clRetainMemObject) \
    X(clReleaseMemObject) \
    X(clGetMemObjectInfo) \
    X(clGetImageInfo) \
    X(clSetMemObjectDestructorCallback) \
    X(clWaitForEvents) \
    X(clGetEventInfo) \
    X(clCreateUserEvent) \
    X(clSetUserEventStatus) \
    X(clRetainEvent) \
    X(clReleaseEvent) \
    X(clEnqueueReadBuffer) \
    X(clEnqueueWriteBuffer) \
    X(clEnqueueReadBufferRect) \
    X(clEnqueueWriteBufferRect) \
    X(clEnqueueReadImage) \
    X(clEnqueueWriteImage) \
    X(clEnqueueCopyBuffer) \
    X(clEnqueueCopyImageToBuffer) \
    X(clEnqueueMapBuffer) \
    X(clEnqueueUnmapMemObject) \
    X(clCreateProgramWithSource) \
    X(clBuildProgram) \
    X(clReleaseProgram) \
    X(clCreateKernel) \
    X(clReleaseKernel) \
    X(clGetKernelWorkGroupInfo) \
    X(clSetKernelArg) \
    X(clEnqueueNDRangeKernel)

#define FY_OPTIONAL_CALLS(X) FY_OPTIONAL_CALLS_TO_12(X) FY_CALLS_AFTER_12(X)
#define FY_OPTIONAL_CALLS_TO_12(X) \
    X(clGetExtensionFunctionAddress) \
    X(clCreateImage2D) \
    X(clEnqueueMarker) \
    X(clEnqueueBarrier) \
    X(clEnqueueWaitForEvents) \
    X(clGetExtensionFunctionAddressForPlatform) \
    X(clCreateImage) \
    X(clEnqueueMarkerWithWaitList) \
    X(clEnqueueBarrierWithWaitList)
#define FY_CALLS_AFTER_12(X) \
    X(clCreateBufferWithProperties) \
    X(clSVMAlloc) \
    X(clSVMFree) \
    X(clEnqueueSVMMap) \
    X(clEnqueueSVMUnmap) \
    X(clSetKernelArgSVMPointer)
/* clang-format on */

/* The table of the OpenCL library that this one is linked to. Optional calls are NULL where it lacks them. */
const cl_icd_dispatch *fy_loader_dispatch(void);
