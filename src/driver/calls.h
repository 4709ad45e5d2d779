/* The OpenCL calls that clferry may wrap. Each list takes a macro X(result, name, parameter types...). */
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

/* The last parameters of a wrapper for a command, and the first of one for a transfer. */
#define WAITS cl_uint wait_count, const cl_event *wait_list, cl_event *event
#define TARGET cl_command_queue queue, cl_mem mem, cl_bool blocks

#define FY_WAITS cl_uint, const cl_event *, cl_event *

/* The shapes that most calls share. Their rows leave the common parameters out. */
#define FY_COMMAND(X, name, ...) X(cl_int, name, cl_command_queue, __VA_ARGS__, FY_WAITS)
#define FY_TRANSFER(X, name, ...) FY_COMMAND(X, name, cl_mem, cl_bool, __VA_ARGS__)
#define FY_MAP(X, name, ...) \
    X(void *, name, cl_command_queue, cl_mem, cl_bool, cl_map_flags, __VA_ARGS__, FY_WAITS, cl_int *)
#define FY_CREATE(X, result, name, ...) X(result, name, cl_context, __VA_ARGS__, cl_int *)
#define FY_QUERY(X, name, ...) X(cl_int, name, __VA_ARGS__, cl_uint, size_t, void *, size_t *)
#define FY_RECTANGLES fy_sizes, fy_sizes, fy_sizes, size_t, size_t, size_t, size_t
#define FY_FLAGS_AND_FORMAT cl_mem_flags, const cl_image_format *

/* Commands that the accelerator only has to keep in order. */
#define FY_PLAIN_COMMANDS(X)                                                                \
    FY_COMMAND(X, clEnqueueCopyBuffer, cl_mem, cl_mem, size_t, size_t, size_t)              \
    FY_COMMAND(X, clEnqueueCopyBufferRect, cl_mem, cl_mem, FY_RECTANGLES)                   \
    FY_COMMAND(X, clEnqueueCopyImage, cl_mem, cl_mem, fy_sizes, fy_sizes, fy_sizes)         \
    FY_COMMAND(X, clEnqueueCopyImageToBuffer, cl_mem, cl_mem, fy_sizes, fy_sizes, size_t)   \
    FY_COMMAND(X, clEnqueueCopyBufferToImage, cl_mem, cl_mem, size_t, fy_sizes, fy_sizes)   \
    FY_COMMAND(X, clEnqueueFillBuffer, cl_mem, const void *, size_t, size_t, size_t)        \
    FY_COMMAND(X, clEnqueueFillImage, cl_mem, const void *, fy_sizes, fy_sizes)             \
    FY_COMMAND(X, clEnqueueMigrateMemObjects, cl_uint, const cl_mem *, cl_bitfield)         \
    FY_COMMAND(X, clEnqueueNDRangeKernel, cl_kernel, cl_uint, fy_sizes, fy_sizes, fy_sizes) \
    FY_COMMAND(X, clEnqueueTask, cl_kernel)                                                 \
    X(cl_int, clEnqueueMarker, cl_command_queue, cl_event *)                                \
    X(cl_int, clEnqueueBarrier, cl_command_queue)                                           \
    X(cl_int, clEnqueueWaitForEvents, cl_command_queue, cl_uint, const cl_event *)          \
    X(cl_int, clEnqueueMarkerWithWaitList, cl_command_queue, FY_WAITS)                      \
    X(cl_int, clEnqueueBarrierWithWaitList, cl_command_queue, FY_WAITS)                     \
    FY_COMMAND(X, clEnqueueAcquireGLObjects, cl_uint, const cl_mem *)                       \
    FY_COMMAND(X, clEnqueueReleaseGLObjects, cl_uint, const cl_mem *)                       \
    FY_COMMAND(X, clEnqueueAcquireEGLObjectsKHR, cl_uint, const cl_mem *)                   \
    FY_COMMAND(X, clEnqueueReleaseEGLObjectsKHR, cl_uint, const cl_mem *)                   \
    FY_COMMAND(X, clEnqueueSVMMemcpy, cl_bool, void *, const void *, size_t)                \
    FY_COMMAND(X, clEnqueueSVMMemFill, void *, const void *, size_t, size_t)                \
    FY_COMMAND(X, clEnqueueSVMMap, cl_bool, cl_map_flags, void *, size_t)                   \
    FY_COMMAND(X, clEnqueueSVMUnmap, void *)                                                \
    FY_COMMAND(X, clEnqueueSVMMigrateMem, cl_uint, const void **, fy_sizes, cl_bitfield)

/* Commands that it also has to look at. */
#define FY_NOTED_COMMANDS(X)                                                  \
    FY_COMMAND(X, clEnqueueUnmapMemObject, cl_mem, void *)                    \
    FY_COMMAND(X, clEnqueueSVMFree, cl_uint, void **, fy_svm_freer *, void *) \
    FY_COMMAND(X, clEnqueueNativeKernel, fy_native_kernel *, void *, size_t, cl_uint, const cl_mem *, const void **)

#define FY_READS_AND_WRITES(X)                                                     \
    FY_TRANSFER(X, clEnqueueReadBuffer, size_t, size_t, void *)                    \
    FY_TRANSFER(X, clEnqueueWriteBuffer, size_t, size_t, const void *)             \
    FY_TRANSFER(X, clEnqueueReadBufferRect, FY_RECTANGLES, void *)                 \
    FY_TRANSFER(X, clEnqueueWriteBufferRect, FY_RECTANGLES, const void *)          \
    FY_TRANSFER(X, clEnqueueReadImage, fy_sizes, fy_sizes, size_t, size_t, void *) \
    FY_TRANSFER(X, clEnqueueWriteImage, fy_sizes, fy_sizes, size_t, size_t, const void *)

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

#define FY_PROGRAM_CALLS(X)                                                                      \
    FY_CREATE(X, cl_program, clCreateProgramWithSource, cl_uint, const char **, fy_sizes)        \
    FY_CREATE(X, cl_program, clCreateProgramWithBinary, cl_uint, const cl_device_id *, fy_sizes, \
              const unsigned char **, cl_int *)                                                  \
    FY_CREATE(X, cl_program, clCreateProgramWithIL, const void *, size_t)                        \
    FY_QUERY(X, clGetProgramInfo, cl_program)                                                    \
    X(cl_int, clRetainProgram, cl_program)                                                       \
    X(cl_int, clReleaseProgram, cl_program)

/* Calls on an object, which any loader can route. */
#define FY_OBJECT_CALLS(X) \
    FY_COMMANDS(X)         \
    FY_QUEUE_CALLS(X) FY_PROGRAM_CALLS(X) FY_OTHER_CREATORS(X) FY_KERNEL_CALLS(X) FY_MEMORY_CALLS(X) FY_EVENT_CALLS(X)
#define FY_COMMANDS(X) FY_PLAIN_COMMANDS(X) FY_NOTED_COMMANDS(X) FY_READS_AND_WRITES(X)

#define FY_QUEUE_CALLS(X)                                                                                         \
    X(cl_int, clRetainContext, cl_context)                                                                        \
    X(cl_int, clReleaseContext, cl_context)                                                                       \
    X(cl_int, clSetContextDestructorCallback, cl_context, fy_context_destructor *, void *)                        \
    FY_QUERY(X, clGetContextInfo, cl_context)                                                                     \
    FY_CREATE(X, cl_command_queue, clCreateCommandQueue, cl_device_id, cl_bitfield)                               \
    FY_CREATE(X, cl_command_queue, clCreateCommandQueueWithProperties, cl_device_id, const cl_queue_properties *) \
    X(cl_int, clRetainCommandQueue, cl_command_queue)                                                             \
    X(cl_int, clReleaseCommandQueue, cl_command_queue)                                                            \
    FY_QUERY(X, clGetCommandQueueInfo, cl_command_queue)                                                          \
    X(cl_int, clFlush, cl_command_queue)                                                                          \
    X(cl_int, clFinish, cl_command_queue)

#define FY_BUILD cl_program, cl_uint, const cl_device_id *, const char *
#define FY_KERNEL_CALLS(X)                                                                                       \
    X(cl_int, clBuildProgram, FY_BUILD, fy_build_notice *, void *)                                               \
    X(cl_int, clCompileProgram, FY_BUILD, cl_uint, const cl_program *, const char **, fy_build_notice *, void *) \
    FY_QUERY(X, clGetProgramBuildInfo, cl_program, cl_device_id)                                                 \
    X(cl_kernel, clCreateKernel, cl_program, const char *, cl_int *)                                             \
    X(cl_int, clCreateKernelsInProgram, cl_program, cl_uint, cl_kernel *, cl_uint *)                             \
    X(cl_kernel, clCloneKernel, cl_kernel, cl_int *)                                                             \
    X(cl_int, clRetainKernel, cl_kernel)                                                                         \
    X(cl_int, clReleaseKernel, cl_kernel)                                                                        \
    FY_QUERY(X, clGetKernelInfo, cl_kernel)                                                                      \
    FY_QUERY(X, clGetKernelArgInfo, cl_kernel, cl_uint)                                                          \
    FY_QUERY(X, clGetKernelWorkGroupInfo, cl_kernel, cl_device_id)                                               \
    X(cl_int, clSetKernelArg, cl_kernel, cl_uint, size_t, const void *)                                          \
    X(cl_int, clSetKernelArgSVMPointer, cl_kernel, cl_uint, const void *)                                        \
    X(cl_int, clSetKernelExecInfo, cl_kernel, cl_kernel_exec_info, size_t, const void *)

#define FY_MEMORY_CALLS(X)                                                                                      \
    FY_CREATE(X, cl_mem, clCreateBuffer, cl_mem_flags, size_t, void *)                                          \
    FY_CREATE(X, cl_mem, clCreateBufferWithProperties, const cl_mem_properties *, cl_mem_flags, size_t, void *) \
    X(cl_mem, clCreateSubBuffer, cl_mem, cl_mem_flags, cl_buffer_create_type, const void *, cl_int *)           \
    FY_CREATE(X, cl_mem, clCreateImage, FY_FLAGS_AND_FORMAT, const cl_image_desc *, void *)                     \
    FY_CREATE(X, cl_mem, clCreateImageWithProperties, const cl_properties *, FY_FLAGS_AND_FORMAT,               \
              const cl_image_desc *, void *)                                                                    \
    FY_CREATE(X, cl_mem, clCreateImage2D, FY_FLAGS_AND_FORMAT, size_t, size_t, size_t, void *)                  \
    FY_CREATE(X, cl_mem, clCreateImage3D, FY_FLAGS_AND_FORMAT, size_t, size_t, size_t, size_t, size_t, void *)  \
    X(cl_int, clRetainMemObject, cl_mem)                                                                        \
    X(cl_int, clReleaseMemObject, cl_mem)                                                                       \
    FY_QUERY(X, clGetMemObjectInfo, cl_mem)                                                                     \
    FY_QUERY(X, clGetImageInfo, cl_mem)                                                                         \
    X(cl_int, clSetMemObjectDestructorCallback, cl_mem, fy_destructor *, void *)                                \
    FY_MAP(X, clEnqueueMapBuffer, size_t, size_t)                                                               \
    FY_MAP(X, clEnqueueMapImage, fy_sizes, fy_sizes, size_t *, size_t *)                                        \
    X(void *, clSVMAlloc, cl_context, cl_svm_mem_flags, size_t, cl_uint)                                        \
    X(void, clSVMFree, cl_context, void *)

#define FY_EVENT_CALLS(X)                                                        \
    X(cl_event, clCreateUserEvent, cl_context, cl_int *)                         \
    X(cl_int, clSetUserEventStatus, cl_event, cl_int)                            \
    X(cl_int, clSetEventCallback, cl_event, cl_int, fy_event_callback *, void *) \
    X(cl_int, clWaitForEvents, cl_uint, const cl_event *)                        \
    X(cl_int, clRetainEvent, cl_event)                                           \
    X(cl_int, clReleaseEvent, cl_event)                                          \
    FY_QUERY(X, clGetEventInfo, cl_event)                                        \
    FY_QUERY(X, clGetEventProfilingInfo, cl_event)

#define FY_WRAPPED_CALLS(X) FY_PLATFORM_CALLS(X) FY_OBJECT_CALLS(X)

#define FY_NUMBER_FUNCTION(result, name, ...) FY_FUNCTION_##name,
enum fy_function { FY_WRAPPED_CALLS(FY_NUMBER_FUNCTION) FY_FUNCTIONS };

static inline const char *fy_function_name(enum fy_function function) {
#define FY_NAME_FUNCTION(result, name, ...) #name,
    static const char *const names[] = {FY_WRAPPED_CALLS(FY_NAME_FUNCTION)};
    return names[function];
}

/* Calls that the layers make but never wrap; names only. */
#define FY_UNWRAPPED_CALLS(X) X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetDeviceInfo)

/* From a list of types, the parameters of a function, `first` to `last`, and the arguments that pass them on. */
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
#define FY_1(F, type) , F(type, last)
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
