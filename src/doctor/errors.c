#include "doctor/errors.h"

#include "doctor/replay/attempt.h"

#define MISTAKE(code, calls, cause) \
    {                               \
        code, calls, {              \
#code, cause, false     \
        }                           \
    }
#define LIMIT(code, calls, cause) \
    {                             \
        code, calls, {            \
#code, cause, true    \
        }                         \
    }

/* The first row wins that has the code, and whose `calls` is a part of the function's name. */
/* clang-format off */
static const struct row {
    cl_int code;
    const char *calls;
    struct fy_error_facts facts;
} rows[] = {
    LIMIT(CL_DEVICE_NOT_FOUND, "", "the platform has no device of that type"),
    LIMIT(CL_DEVICE_NOT_AVAILABLE, "", "the device is in exclusive use, or has been lost"),
    LIMIT(CL_COMPILER_NOT_AVAILABLE, "", "the driver has no compiler, and takes only binaries"),
    LIMIT(CL_MEM_OBJECT_ALLOCATION_FAILURE, "Enqueue",
          "the device's memory is full; drivers allocate an object at its first use"),
    LIMIT(CL_MEM_OBJECT_ALLOCATION_FAILURE, "", "the device's memory is full"),
    LIMIT(CL_OUT_OF_RESOURCES, "NDRange",
          "the work-group needs too many registers or too much local memory, or an earlier kernel went out of bounds"),
    LIMIT(CL_OUT_OF_RESOURCES, "Create", "the device is out of memory, or an earlier kernel went out of bounds"),
    LIMIT(CL_OUT_OF_RESOURCES, "",
          "an earlier kernel went out of bounds or ran too long, or the device is out of memory"),
    LIMIT(CL_OUT_OF_HOST_MEMORY, "", "the driver ran out of host memory, often because objects are never released"),
    LIMIT(CL_PROFILING_INFO_NOT_AVAILABLE, "",
          "the queue lacks CL_QUEUE_PROFILING_ENABLE, or the command has not ended"),
    MISTAKE(CL_MEM_COPY_OVERLAP, "", "the source and the destination overlap"),
    MISTAKE(CL_IMAGE_FORMAT_MISMATCH, "", "the two images have different formats"),
    LIMIT(CL_IMAGE_FORMAT_NOT_SUPPORTED, "",
          "the device lacks this format; clGetSupportedImageFormats lists those that it has"),
    LIMIT(CL_BUILD_PROGRAM_FAILURE, "", "the source does not compile; CL_PROGRAM_BUILD_LOG says why"),
    LIMIT(CL_COMPILE_PROGRAM_FAILURE, "", "the source does not compile; CL_PROGRAM_BUILD_LOG says why"),
    LIMIT(CL_LINK_PROGRAM_FAILURE, "", "a function is missing or defined twice; CL_PROGRAM_BUILD_LOG says which"),
    LIMIT(CL_MAP_FAILURE, "", "the host has no room for the mapping"),
    LIMIT(CL_MISALIGNED_SUB_BUFFER_OFFSET, "",
          "the origin is no multiple of CL_DEVICE_MEM_BASE_ADDR_ALIGN, which counts bits"),
    LIMIT(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, "", "a command that it waited for has failed"),
    MISTAKE(CL_INVALID_VALUE, "Rect",
            "the region leaves the buffer, or a pitch is too small; origin[0] and region[0] count bytes, and no size "
            "may be 0"),
    MISTAKE(CL_INVALID_VALUE, "CreateImage", "the flags contradict each other, or those of the image's buffer"),
    MISTAKE(CL_INVALID_VALUE, "Image",
            "the region leaves the image, or a pitch is too small; it counts pixels, and its unused sizes must be 1"),
    MISTAKE(CL_INVALID_VALUE, "FillBuffer",
            "the range leaves the buffer or is no multiple of the pattern, whose size must be a power of two up to "
            "128"),
    MISTAKE(CL_INVALID_VALUE, "SubBuffer", "the region leaves the parent, or the flags contradict the parent's"),
    MISTAKE(CL_INVALID_VALUE, "CreateBuffer",
            "the flags contradict each other, as CL_MEM_USE_HOST_PTR does with CL_MEM_COPY_HOST_PTR"),
    MISTAKE(CL_INVALID_VALUE, "Buffer",
            "the offset plus the size, both in bytes, is more than the buffer has, or the size is 0, or the host "
            "pointer is NULL"),
    MISTAKE(CL_INVALID_VALUE, "Unmap",
            "the pointer is not one that a map of this object returned, or it is unmapped already"),
    MISTAKE(CL_INVALID_VALUE, "SVM", "a pointer is NULL or misaligned, or the size is 0"),
    MISTAKE(CL_INVALID_VALUE, "WaitForEvents", "the list of events is empty"),
    LIMIT(CL_INVALID_VALUE, "Info", "the result does not fit, or this version of OpenCL lacks the query"),
    LIMIT(CL_INVALID_VALUE, "CommandQueue", "the driver does not know one of the properties"),
    MISTAKE(CL_INVALID_VALUE, "", "a count is 0, a pointer is NULL, or a flag is unknown"),
    MISTAKE(CL_INVALID_DEVICE_TYPE, "", "the type is no CL_DEVICE_TYPE_ constant"),
    LIMIT(CL_INVALID_PLATFORM, "", "the properties name no platform, which the loader needs"),
    MISTAKE(CL_INVALID_DEVICE, "", "the device is not one of the context's, or clGetDeviceIDs had failed"),
    MISTAKE(CL_INVALID_CONTEXT, "Enqueue",
            "the queue and a memory object, the kernel or an event belong to different contexts"),
    MISTAKE(CL_INVALID_CONTEXT, "WaitForEvents", "the events belong to different contexts"),
    MISTAKE(CL_INVALID_CONTEXT, "", "the context is not valid, or an object belongs to another one"),
    LIMIT(CL_INVALID_QUEUE_PROPERTIES, "", "the device lacks that kind of queue, such as out-of-order"),
    MISTAKE(CL_INVALID_COMMAND_QUEUE, "", "the queue is not valid; on NVIDIA, also after a kernel went out of bounds"),
    MISTAKE(CL_INVALID_HOST_PTR, "",
            "a host pointer needs CL_MEM_USE_HOST_PTR or CL_MEM_COPY_HOST_PTR, and those flags need one"),
    MISTAKE(CL_INVALID_MEM_OBJECT, "SetKernelArg",
            "the value must be the address of a cl_mem of the kernel's context, not that of host data"),
    MISTAKE(CL_INVALID_MEM_OBJECT, "",
            "the object is not valid, or is an image where a buffer is needed or the reverse"),
    LIMIT(CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, "", "the channel order and the data type do not go together"),
    LIMIT(CL_INVALID_IMAGE_SIZE, "", "a side is 0 or above the device's limit, or the pitch does not fit the width"),
    MISTAKE(CL_INVALID_IMAGE_DESCRIPTOR, "",
            "a field of cl_image_desc is wrong; the pitches must be 0 without a host pointer"),
    MISTAKE(CL_INVALID_SAMPLER, "", "the value must be the address of a cl_sampler"),
    LIMIT(CL_INVALID_BINARY, "", "the binary is for another device or driver version"),
    LIMIT(CL_INVALID_BUILD_OPTIONS, "", "the compiler does not know one of the options"),
    LIMIT(CL_INVALID_COMPILER_OPTIONS, "", "the compiler does not know one of the options"),
    MISTAKE(CL_INVALID_PROGRAM, "", "the program is not valid"),
    MISTAKE(CL_INVALID_PROGRAM_EXECUTABLE, "",
            "the program has not been built for this device; one from a binary needs clBuildProgram too"),
    LIMIT(CL_INVALID_KERNEL_NAME, "", "the program has no kernel of that name"),
    MISTAKE(CL_INVALID_KERNEL_DEFINITION, "", "the kernel's arguments differ between the program's devices"),
    MISTAKE(CL_INVALID_KERNEL, "", "the kernel is not valid"),
    MISTAKE(CL_INVALID_ARG_INDEX, "", "the kernel has fewer arguments; they count from 0"),
    MISTAKE(CL_INVALID_ARG_VALUE, "", "a local argument needs NULL as its value, and any other the address of one"),
    MISTAKE(CL_INVALID_ARG_SIZE, "",
            "the size is not that of the argument's type; a buffer takes sizeof(cl_mem), and a size_t or a double is "
            "no int or float"),
    MISTAKE(CL_INVALID_KERNEL_ARGS, "", "an argument has not been set"),
    MISTAKE(CL_INVALID_WORK_DIMENSION, "", "the number of dimensions must be 1, 2 or 3"),
    LIMIT(CL_INVALID_WORK_GROUP_SIZE, "",
          "the local size does not divide the global size, is above CL_KERNEL_WORK_GROUP_SIZE, or is not the "
          "reqd_work_group_size"),
    LIMIT(CL_INVALID_WORK_ITEM_SIZE, "", "the local size is above CL_DEVICE_MAX_WORK_ITEM_SIZES in one dimension"),
    MISTAKE(CL_INVALID_GLOBAL_OFFSET, "", "the offset plus the global size overflows"),
    MISTAKE(CL_INVALID_GLOBAL_WORK_SIZE, "", "the global size is NULL, 0 or too large; it must be an array of size_t"),
    MISTAKE(CL_INVALID_EVENT_WAIT_LIST, "",
            "the wait list holds an event that no command has set, or its length is 0 without NULL or the reverse"),
    MISTAKE(CL_INVALID_EVENT, "", "no command has set the event"),
    LIMIT(CL_INVALID_OPERATION, "BuildProgram", "the program still has kernels, or is being built"),
    LIMIT(CL_INVALID_OPERATION, "SetUserEventStatus", "the status has been set already"),
    LIMIT(CL_INVALID_OPERATION, "",
          "the device lacks the feature, such as images or SVM, or the object's flags forbid it"),
    MISTAKE(CL_INVALID_GL_OBJECT, "", "the OpenGL object has no storage yet, or is of another OpenGL context"),
    LIMIT(CL_INVALID_BUFFER_SIZE, "", "the size is 0 or above CL_DEVICE_MAX_MEM_ALLOC_SIZE"),
    LIMIT(CL_INVALID_PROPERTY, "", "the driver does not know one of the properties, or the list lacks its final 0"),
    {-9999, "", {"NVIDIA's error -9999", "an earlier kernel went out of bounds", false}},
};
/* clang-format on */

struct fy_error_facts fy_explain_error(const char *function, uint64_t error) {
    for (const struct row *row = rows; row < rows + FY_COUNT(rows); row++)
        if (fy_is_error(error, row->code) && strstr(function, row->calls))
            return row->facts;
    return (struct fy_error_facts){"an unknown error", "the driver's or the extension's manual has the code", true};
}
