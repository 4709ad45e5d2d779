/* How the library tells `clferry doctor` which calls are its own, however it is linked, optimised or stripped. */
#pragma once

#include "driver/dispatch.h"

/* Set for a program that is being recorded. It leads to the logs. */
#define FY_LOGS_VARIABLE "CLFERRY_LOGS"

/* The recorder offers this as an extension function. It replaces a table's calls by ones that do the same and are
 * recorded as the library's. Libraries and recorders of different releases meet here, so it never changes. */
#define FY_MARK_CALLS_NAME "clMarkLibraryCallsFERRY"
typedef void fy_call_marker(cl_icd_dispatch *table, size_t table_bytes);

static inline void fy_tell_recorder(cl_icd_dispatch *table) {
    if (!fy_getenv(FY_LOGS_VARIABLE) || !table->clGetExtensionFunctionAddress ||
        table->clGetPlatformIDs(0, NULL, &(cl_uint){0}) != CL_SUCCESS)
        return;
    fy_call_marker *mark = (fy_call_marker *)table->clGetExtensionFunctionAddress(FY_MARK_CALLS_NAME);
    if (mark)
        mark(table, sizeof *table);
}
