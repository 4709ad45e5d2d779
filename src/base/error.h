/* A failure is a status plus a sentence, written to the caller's struct so that failing never allocates. */
#pragma once

#include "os/os.h"

#include <clferry.h>

#define FY_PRINTF(format_index) __attribute__((format(FY_PRINTF_STYLE, format_index, (format_index) + 1)))

#define FY_TRY(call)                  \
    do {                              \
        ferry_status tried_ = (call); \
        if (tried_ != FERRY_OK)       \
            return tried_;            \
    } while (0)

/* Fills `err`, which may be NULL, and yields `status`. A macro, so that analysers see the value. */
#define fy_fail(err, status, ...) (fy_error_set(err, status, __VA_ARGS__), (ferry_status)(status))
void fy_error_set(ferry_error *err, ferry_status status, const char *format, ...) FY_PRINTF(3);

/* Puts "<prefix>: " before the sentence in `err`. */
void fy_error_prefix(ferry_error *err, const char *format, ...) FY_PRINTF(2);

void fy_error_set_cl(ferry_error *err, ferry_status status, cl_int code, const char *action);

/* The status of an OpenCL call that was made to `action` ("map the buffer"). */
static inline ferry_status fy_cl(cl_int code, const char *action, ferry_error *err) {
    if (code == CL_SUCCESS)
        return FERRY_OK;
    bool is_memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
    ferry_status status = is_memory ? FERRY_NO_MEMORY : FERRY_FAILED;
    fy_error_set_cl(err, status, code, action);
    return status;
}

static inline ferry_status fy_no_host_memory(size_t bytes, ferry_error *err) {
    return fy_fail(err, FERRY_NO_MEMORY, "out of host memory for %zu bytes", bytes);
}
