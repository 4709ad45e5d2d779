/* The OpenCL calls that a layer of ours may wrap. Each list takes a macro X(result, name, parameter types...). */
#pragma once

#include "driver/dispatch.h"

typedef void CL_CALLBACK fy_context_notice(const char *, const void *, size_t, void *);
typedef void CL_CALLBACK fy_event_callback(cl_event, cl_int, void *);
typedef void CL_CALLBACK fy_build_notice(cl_program, void *);
typedef void CL_CALLBACK fy_destructor(cl_mem, void *);
typedef void CL_CALLBACK fy_context_destructor(cl_context, void *);
typedef void CL_CALLBACK fy_native_kernel(void *);
typedef void CL_CALLBACK fy_svm_freer(cl_command_queue, cl_uint, void **, void *);
typedef const size_t *fy_sizes;

#define FY_WAITS cl_uint, const cl_event *, cl_event *

/* Commands that the accelerator only has to keep in order. */
#define FY_PLAIN_COMMANDS(X)                                                                                           \
    X(cl_int, clEnqueueCopyBuffer, cl_command_queue, cl_mem, cl_mem, size_t, size_t, size_t, FY_WAITS)                 \
    X(cl_int, clEnqueueCopyBufferRect, cl_command_queue, cl_mem, cl_mem, fy_sizes, fy_sizes, fy_sizes, size_t, size_t, \
      size_t, size_t, FY_WAITS)                                                                                        \
    X(cl_int, clEnqueueCopyImage, cl_command_queue, cl_mem, cl_mem, fy_sizes, fy_sizes, fy_sizes, FY_WAITS)            \
    X(cl_int, clEnqueueCopyImageToBuffer, cl_command_queue, cl_mem, cl_mem, fy_sizes, fy_sizes, size_t, FY_WAITS)      \
    X(cl_int, clEnqueueCopyBufferToImage, cl_command_queue, cl_mem, cl_mem, size_t, fy_sizes, fy_sizes, FY_WAITS)      \
    X(cl_int, clEnqueueFillBuffer, cl_command_queue, cl_mem, const void *, size_t, size_t, size_t, FY_WAITS)           \
    X(cl_int, clEnqueueFillImage, cl_command_queue, cl_mem, const void *, fy_sizes, fy_sizes, FY_WAITS)                \
    X(cl_int, clEnqueueMigrateMemObjects, cl_command_queue, cl_uint, const cl_mem *, cl_mem_migration_flags, FY_WAITS) \
    X(cl_int, clEnqueueNDRangeKernel, cl_command_queue, cl_kernel, cl_uint, fy_sizes, fy_sizes, fy_sizes, FY_WAITS)    \
    X(cl_int, clEnqueueTask, cl_command_queue, cl_kernel, FY_WAITS)                                                    \
    X(cl_int, clEnqueueMarker, cl_command_queue, cl_event *)                                                           \
    X(cl_int, clEnqueueBarrier, cl_command_queue)                                                                      \
    X(cl_int, clEnqueueWaitForEvents, cl_command_queue, cl_uint, const cl_event *)                                     \
    X(cl_int, clEnqueueMarkerWithWaitList, cl_command_queue, FY_WAITS)                                                 \
    X(cl_int, clEnqueueBarrierWithWaitList, cl_command_queue, FY_WAITS)                                                \
    X(cl_int, clEnqueueAcquireGLObjects, cl_command_queue, cl_uint, const cl_mem *, FY_WAITS)                          \
    X(cl_int, clEnqueueReleaseGLObjects, cl_command_queue, cl_uint, const cl_mem *, FY_WAITS)                          \
    X(cl_int, clEnqueueAcquireEGLObjectsKHR, cl_command_queue, cl_uint, const cl_mem *, FY_WAITS)                      \
    X(cl_int, clEnqueueReleaseEGLObjectsKHR, cl_command_queue, cl_uint, const cl_mem *, FY_WAITS)                      \
    X(cl_int, clEnqueueSVMMemcpy, cl_command_queue, cl_bool, void *, const void *, size_t, FY_WAITS)                   \
    X(cl_int, clEnqueueSVMMemFill, cl_command_queue, void *, const void *, size_t, size_t, FY_WAITS)                   \
    X(cl_int, clEnqueueSVMMap, cl_command_queue, cl_bool, cl_map_flags, void *, size_t, FY_WAITS)                      \
    X(cl_int, clEnqueueSVMUnmap, cl_command_queue, void *, FY_WAITS)                                                   \
    X(cl_int, clEnqueueSVMMigrateMem, cl_command_queue, cl_uint, const void **, fy_sizes, cl_mem_migration_flags,      \
      FY_WAITS)

#define FY_CALLS_ON_PLATFORM(X)                                                                                        \
    X(cl_context, clCreateContext, const cl_context_properties *, cl_uint, const cl_device_id *, fy_context_notice *,  \
      void *, cl_int *)                                                                                                \
    X(cl_context, clCreateContextFromType, const cl_context_properties *, cl_device_type, fy_context_notice *, void *, \
      cl_int *)                                                                                                        \
    X(void *, clGetExtensionFunctionAddressForPlatform, cl_platform_id, const char *)

/* Calls that name a platform or none, which only the OpenCL library that listed the platform can answer. */
#define FY_PLATFORM_CALLS(X) FY_CALLS_ON_PLATFORM(X) X(void *, clGetExtensionFunctionAddress, const char *)

/* Creators whose objects the recorder only notes. */
#define FY_OTHER_CREATORS(X)                                                                                           \
    X(cl_mem, clCreateFromGLBuffer, cl_context, cl_mem_flags, cl_uint, cl_int *)                                       \
    X(cl_mem, clCreateFromGLRenderbuffer, cl_context, cl_mem_flags, cl_uint, cl_int *)                                 \
    X(cl_mem, clCreateFromGLTexture, cl_context, cl_mem_flags, cl_uint, cl_int, cl_uint, cl_int *)                     \
    X(cl_mem, clCreateFromGLTexture2D, cl_context, cl_mem_flags, cl_uint, cl_int, cl_uint, cl_int *)                   \
    X(cl_mem, clCreateFromGLTexture3D, cl_context, cl_mem_flags, cl_uint, cl_int, cl_uint, cl_int *)                   \
    X(cl_mem, clCreateFromEGLImageKHR, cl_context, void *, void *, cl_mem_flags, const intptr_t *, cl_int *)           \
    X(cl_mem, clCreatePipe, cl_context, cl_mem_flags, cl_uint, cl_uint, const intptr_t *, cl_int *)                    \
    X(cl_event, clCreateEventFromGLsyncKHR, cl_context, cl_GLsync, cl_int *)                                           \
    X(cl_event, clCreateEventFromEGLSyncKHR, cl_context, void *, void *, cl_int *)                                     \
    X(cl_program, clCreateProgramWithBuiltInKernels, cl_context, cl_uint, const cl_device_id *, const char *,          \
      cl_int *)                                                                                                        \
    X(cl_program, clLinkProgram, cl_context, cl_uint, const cl_device_id *, const char *, cl_uint, const cl_program *, \
      fy_build_notice *, void *, cl_int *)

/* Calls on an object, which any loader can route. */
#define FY_OBJECT_CALLS(X)                                                                                             \
    FY_PLAIN_COMMANDS(X)                                                                                               \
    FY_OTHER_CREATORS(X)                                                                                               \
    X(cl_int, clEnqueueReadBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t, void *, FY_WAITS)                \
    X(cl_int, clEnqueueWriteBuffer, cl_command_queue, cl_mem, cl_bool, size_t, size_t, const void *, FY_WAITS)         \
    X(cl_int, clEnqueueReadBufferRect, cl_command_queue, cl_mem, cl_bool, fy_sizes, fy_sizes, fy_sizes, size_t,        \
      size_t, size_t, size_t, void *, FY_WAITS)                                                                        \
    X(cl_int, clEnqueueWriteBufferRect, cl_command_queue, cl_mem, cl_bool, fy_sizes, fy_sizes, fy_sizes, size_t,       \
      size_t, size_t, size_t, const void *, FY_WAITS)                                                                  \
    X(cl_int, clEnqueueReadImage, cl_command_queue, cl_mem, cl_bool, fy_sizes, fy_sizes, size_t, size_t, void *,       \
      FY_WAITS)                                                                                                        \
    X(cl_int, clEnqueueWriteImage, cl_command_queue, cl_mem, cl_bool, fy_sizes, fy_sizes, size_t, size_t,              \
      const void *, FY_WAITS)                                                                                          \
    X(void *, clEnqueueMapBuffer, cl_command_queue, cl_mem, cl_bool, cl_map_flags, size_t, size_t, FY_WAITS, cl_int *) \
    X(void *, clEnqueueMapImage, cl_command_queue, cl_mem, cl_bool, cl_map_flags, fy_sizes, fy_sizes, size_t *,        \
      size_t *, FY_WAITS, cl_int *)                                                                                    \
    X(cl_int, clEnqueueUnmapMemObject, cl_command_queue, cl_mem, void *, FY_WAITS)                                     \
    X(cl_int, clEnqueueNativeKernel, cl_command_queue, fy_native_kernel *, void *, size_t, cl_uint, const cl_mem *,    \
      const void **, FY_WAITS)                                                                                         \
    X(cl_int, clEnqueueSVMFree, cl_command_queue, cl_uint, void **, fy_svm_freer *, void *, FY_WAITS)                  \
    X(cl_int, clFlush, cl_command_queue)                                                                               \
    X(cl_int, clFinish, cl_command_queue)                                                                              \
    X(cl_int, clWaitForEvents, cl_uint, const cl_event *)                                                              \
    X(cl_int, clGetCommandQueueInfo, cl_command_queue, cl_command_queue_info, size_t, void *, size_t *)                \
    X(cl_program, clCreateProgramWithSource, cl_context, cl_uint, const char **, fy_sizes, cl_int *)                   \
    X(cl_program, clCreateProgramWithBinary, cl_context, cl_uint, const cl_device_id *, fy_sizes,                      \
      const unsigned char **, cl_int *, cl_int *)                                                                      \
    X(cl_program, clCreateProgramWithIL, cl_context, const void *, size_t, cl_int *)                                   \
    X(cl_int, clRetainProgram, cl_program)                                                                             \
    X(cl_int, clReleaseProgram, cl_program)                                                                            \
    X(cl_int, clBuildProgram, cl_program, cl_uint, const cl_device_id *, const char *, fy_build_notice *, void *)      \
    X(cl_int, clCompileProgram, cl_program, cl_uint, const cl_device_id *, const char *, cl_uint, const cl_program *,  \
      const char **, fy_build_notice *, void *)                                                                        \
    X(cl_int, clGetProgramBuildInfo, cl_program, cl_device_id, cl_program_build_info, size_t, void *, size_t *)        \
    X(cl_kernel, clCreateKernel, cl_program, const char *, cl_int *)                                                   \
    X(cl_int, clCreateKernelsInProgram, cl_program, cl_uint, cl_kernel *, cl_uint *)                                   \
    X(cl_kernel, clCloneKernel, cl_kernel, cl_int *)                                                                   \
    X(cl_int, clRetainKernel, cl_kernel)                                                                               \
    X(cl_int, clReleaseKernel, cl_kernel)                                                                              \
    X(cl_int, clSetKernelArg, cl_kernel, cl_uint, size_t, const void *)                                                \
    X(cl_int, clSetKernelArgSVMPointer, cl_kernel, cl_uint, const void *)                                              \
    X(cl_int, clSetKernelExecInfo, cl_kernel, cl_kernel_exec_info, size_t, const void *)                               \
    X(cl_int, clRetainContext, cl_context)                                                                             \
    X(cl_int, clReleaseContext, cl_context)                                                                            \
    X(cl_int, clSetContextDestructorCallback, cl_context, fy_context_destructor *, void *)                             \
    X(cl_int, clGetContextInfo, cl_context, cl_context_info, size_t, void *, size_t *)                                 \
    X(cl_command_queue, clCreateCommandQueue, cl_context, cl_device_id, cl_command_queue_properties, cl_int *)         \
    X(cl_command_queue, clCreateCommandQueueWithProperties, cl_context, cl_device_id, const cl_queue_properties *,     \
      cl_int *)                                                                                                        \
    X(cl_int, clRetainCommandQueue, cl_command_queue)                                                                  \
    X(cl_int, clReleaseCommandQueue, cl_command_queue)                                                                 \
    X(cl_mem, clCreateBuffer, cl_context, cl_mem_flags, size_t, void *, cl_int *)                                      \
    X(cl_mem, clCreateBufferWithProperties, cl_context, const cl_mem_properties *, cl_mem_flags, size_t, void *,       \
      cl_int *)                                                                                                        \
    X(cl_mem, clCreateSubBuffer, cl_mem, cl_mem_flags, cl_buffer_create_type, const void *, cl_int *)                  \
    X(cl_mem, clCreateImage, cl_context, cl_mem_flags, const cl_image_format *, const cl_image_desc *, void *,         \
      cl_int *)                                                                                                        \
    X(cl_mem, clCreateImageWithProperties, cl_context, const cl_mem_properties *, cl_mem_flags,                        \
      const cl_image_format *, const cl_image_desc *, void *, cl_int *)                                                \
    X(cl_mem, clCreateImage2D, cl_context, cl_mem_flags, const cl_image_format *, size_t, size_t, size_t, void *,      \
      cl_int *)                                                                                                        \
    X(cl_mem, clCreateImage3D, cl_context, cl_mem_flags, const cl_image_format *, size_t, size_t, size_t, size_t,      \
      size_t, void *, cl_int *)                                                                                        \
    X(cl_int, clRetainMemObject, cl_mem)                                                                               \
    X(cl_int, clReleaseMemObject, cl_mem)                                                                              \
    X(cl_int, clGetMemObjectInfo, cl_mem, cl_mem_info, size_t, void *, size_t *)                                       \
    X(cl_int, clSetMemObjectDestructorCallback, cl_mem, fy_destructor *, void *)                                       \
    X(void *, clSVMAlloc, cl_context, cl_svm_mem_flags, size_t, cl_uint)                                               \
    X(void, clSVMFree, cl_context, void *)                                                                             \
    X(cl_event, clCreateUserEvent, cl_context, cl_int *)                                                               \
    X(cl_int, clSetUserEventStatus, cl_event, cl_int)                                                                  \
    X(cl_int, clSetEventCallback, cl_event, cl_int, fy_event_callback *, void *)                                       \
    X(cl_int, clRetainEvent, cl_event)                                                                                 \
    X(cl_int, clReleaseEvent, cl_event)                                                                                \
    X(cl_int, clGetEventInfo, cl_event, cl_event_info, size_t, void *, size_t *)                                       \
    X(cl_int, clGetEventProfilingInfo, cl_event, cl_profiling_info, size_t, void *, size_t *)

#define FY_WRAPPED_CALLS(X) FY_PLATFORM_CALLS(X) FY_OBJECT_CALLS(X)

#define FY_NUMBER_FUNCTION(result, name, ...) FY_FUNCTION_##name,
enum fy_function { FY_WRAPPED_CALLS(FY_NUMBER_FUNCTION) FY_FUNCTIONS };

static inline const char *fy_function_name(enum fy_function function) {
#define FY_NAME_FUNCTION(result, name, ...) #name,
    static const char *const names[] = {FY_WRAPPED_CALLS(FY_NAME_FUNCTION)};
    return names[function];
}

/* Calls that the layers make but never wrap; names only. */
#define FY_UNWRAPPED_CALLS(X) \
    X(clGetPlatformIDs)       \
    X(clGetPlatformInfo)      \
    X(clGetDeviceInfo) X(clGetProgramInfo) X(clGetKernelInfo) X(clGetKernelArgInfo) X(clGetImageInfo)

/* From a list of types, the parameters of a function and the arguments that pass them on. The first is `first`. */
#define FY_PARAMETERS(...) FY_EACH(FY_DECLARE, __VA_ARGS__)
#define FY_ARGUMENTS(...) FY_EACH(FY_MENTION, __VA_ARGS__)

#define FY_DECLARE(type, name) type name
#define FY_MENTION(type, name) name
#define FY_EACH(F, type, ...)                                                                                      \
    F(type, first)                                                                                                 \
    FY_PICK(type, ##__VA_ARGS__, FY_13, FY_12, FY_11, FY_10, FY_9, FY_8, FY_7, FY_6, FY_5, FY_4, FY_3, FY_2, FY_1, \
            FY_0)                                                                                                  \
    (F, __VA_ARGS__)
#define FY_PICK(a, b, c, d, e, f, g, h, i, j, k, l, m, n, picked, ...) picked
#define FY_0(F, ...)
#define FY_1(F, type) , F(type, p1)
#define FY_2(F, type, ...) , F(type, p2) FY_1(F, __VA_ARGS__)
#define FY_3(F, type, ...) , F(type, p3) FY_2(F, __VA_ARGS__)
#define FY_4(F, type, ...) , F(type, p4) FY_3(F, __VA_ARGS__)
#define FY_5(F, type, ...) , F(type, p5) FY_4(F, __VA_ARGS__)
#define FY_6(F, type, ...) , F(type, p6) FY_5(F, __VA_ARGS__)
#define FY_7(F, type, ...) , F(type, p7) FY_6(F, __VA_ARGS__)
#define FY_8(F, type, ...) , F(type, p8) FY_7(F, __VA_ARGS__)
#define FY_9(F, type, ...) , F(type, p9) FY_8(F, __VA_ARGS__)
#define FY_10(F, type, ...) , F(type, p10) FY_9(F, __VA_ARGS__)
#define FY_11(F, type, ...) , F(type, p11) FY_10(F, __VA_ARGS__)
#define FY_12(F, type, ...) , F(type, p12) FY_11(F, __VA_ARGS__)
#define FY_13(F, type, ...) , F(type, p13) FY_12(F, __VA_ARGS__)
