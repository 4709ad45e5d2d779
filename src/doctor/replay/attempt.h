/* Reads the records of calls that failed or never returned. */
#pragma once

#include "trace/format.h"

#include <clferry.h>

/* One of the handles that a call was given. */
struct fy_given {
    size_t index;
    enum fy_handle_type type; /* FY_HANDLE_TYPES after the last */
    uint64_t handle;
};

static inline struct fy_given fy_given_at(const struct fy_attempt_record *attempt, size_t index) {
    uint64_t type = (attempt->types >> FY_GIVEN_TYPE_BITS * index) % (1U << FY_GIVEN_TYPE_BITS) - 1;
    if (index == FY_MOST_GIVEN_HANDLES || type >= FY_HANDLE_TYPES)
        return (struct fy_given){index, FY_HANDLE_TYPES, 0};
    return (struct fy_given){index, (enum fy_handle_type)type, attempt->handles[index]};
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its variable */
#define FOR_EACH_GIVEN(attempt, given)                                                   \
    for (struct fy_given given = fy_given_at(attempt, 0); given.type != FY_HANDLE_TYPES; \
         given = fy_given_at(attempt, given.index + 1))
/* NOLINTEND(bugprone-macro-parentheses) */

/* The last handle of this type, or 0. Of a copy's two memory objects, that is the destination. */
static inline uint64_t fy_given_handle(const struct fy_attempt_record *attempt, enum fy_handle_type type) {
    uint64_t handle = 0;
    FOR_EACH_GIVEN(attempt, given)
    handle = given.type == type ? given.handle : handle;
    return handle;
}

static inline bool fy_starts_with(const char *text, const char *prefix) {
    return !strncmp(text, prefix, strlen(prefix));
}

static inline bool fy_is_launch(const char *function) {
    return !strcmp(function, "clEnqueueNDRangeKernel") || !strcmp(function, "clEnqueueTask");
}

static inline bool fy_is_error(uint64_t error, cl_int code) {
    return error == (uint64_t) - (int64_t)code;
}

/* Whether a call's `error` says that one of its handles is no object. */
static inline bool fy_is_handle_error(uint64_t error) {
    static const cl_int codes[] = {CL_INVALID_CONTEXT,        CL_INVALID_COMMAND_QUEUE, CL_INVALID_MEM_OBJECT,
                                   CL_INVALID_PROGRAM,        CL_INVALID_KERNEL,        CL_INVALID_EVENT,
                                   CL_INVALID_EVENT_WAIT_LIST};
    for (size_t i = 0; i < FY_COUNT(codes); i++)
        if (fy_is_error(error, codes[i]))
            return true;
    return false;
}
