/* How the library tells `clferry doctor` which calls are its own, however it is linked, optimised or stripped. */
#pragma once

#include "driver/dispatch.h"

/* Set for a program that is being recorded. It leads to the logs. */
#define FY_LOGS_VARIABLE "CLFERRY_LOGS"

/* The recorder offers this as an extension function. It replaces a table's calls by ones that do the same and are
 * recorded as the library's. Libraries and recorders of different releases meet here, so it never changes. */
#define FY_MARK_CALLS_NAME "clMarkLibraryCallsFERRY"
typedef void fy_call_marker(cl_icd_dispatch *table, size_t table_bytes);
