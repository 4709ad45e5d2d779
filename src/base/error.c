#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define NAMED(constant) \
    case constant:      \
        return #constant

const char *ferry_status_name(ferry_status status) {
    switch (status) {
        NAMED(FERRY_OK);
        NAMED(FERRY_INVALID);
        NAMED(FERRY_OUT_OF_RANGE);
        NAMED(FERRY_NO_DEVICE);
        NAMED(FERRY_NO_MEMORY);
        NAMED(FERRY_UNSUPPORTED);
        NAMED(FERRY_FAILED);
        NAMED(FERRY_BUSY);
        NAMED(FERRY_ENDED);
    }
    return "unknown status";
}

static const char *cl_code_name(cl_int code) {
    switch (code) {
        NAMED(CL_DEVICE_NOT_FOUND);
        NAMED(CL_DEVICE_NOT_AVAILABLE);
        NAMED(CL_COMPILER_NOT_AVAILABLE);
        NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        NAMED(CL_OUT_OF_RESOURCES);
        NAMED(CL_OUT_OF_HOST_MEMORY);
        NAMED(CL_MEM_COPY_OVERLAP);
        NAMED(CL_IMAGE_FORMAT_NOT_SUPPORTED);
        NAMED(CL_BUILD_PROGRAM_FAILURE);
        NAMED(CL_MAP_FAILURE);
        NAMED(CL_MISALIGNED_SUB_BUFFER_OFFSET);
        NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        NAMED(CL_INVALID_VALUE);
        NAMED(CL_INVALID_PLATFORM);
        NAMED(CL_INVALID_DEVICE);
        NAMED(CL_INVALID_CONTEXT);
        NAMED(CL_INVALID_COMMAND_QUEUE);
        NAMED(CL_INVALID_HOST_PTR);
        NAMED(CL_INVALID_MEM_OBJECT);
        NAMED(CL_INVALID_IMAGE_SIZE);
        NAMED(CL_INVALID_KERNEL_ARGS);
        NAMED(CL_INVALID_EVENT_WAIT_LIST);
        NAMED(CL_INVALID_EVENT);
        NAMED(CL_INVALID_OPERATION);
        NAMED(CL_INVALID_BUFFER_SIZE);
    default:
        return "OpenCL error";
    }
}

void fy_error_set(ferry_error *err, ferry_status status, const char *format, ...) {
    if (!err)
        return;
    err->status = (int32_t)status;
    err->cl_code = CL_SUCCESS;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->text, sizeof err->text, format, arguments);
    va_end(arguments);
}

void fy_error_set_cl(ferry_error *err, ferry_status status, cl_int code, const char *action) {
    fy_error_set(err, status, "%sthe driver could not %s: %s (%d)", status == FERRY_NO_MEMORY ? "out of memory: " : "",
                 action, cl_code_name(code), code);
    if (err)
        err->cl_code = code;
}

void fy_error_prefix(ferry_error *err, const char *format, ...) {
    if (!err)
        return;
    char prefix[sizeof err->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix, sizeof prefix, format, arguments);
    va_end(arguments);

    ferry_error cause = *err;
    fy_error_set(err, (ferry_status)cause.status, "%s: %s", prefix, cause.text);
    err->cl_code = cause.cl_code;
}
