/* What debug information says of a function that may be a wrapper around an OpenCL call. */
#pragma once

#include "doctor/table.h"
#include "trace/format.h"

#include <elfutils/libdw.h>

/* The mark for a frame at this line of the function, or FY_NATIVE_FRAME for none. `calls` starts out empty, serves one
 * module, and has values to free. */
enum fy_frame_kind fy_helper_mark(struct fy_table *calls, Dwarf_Die *function, uint64_t line);

/* In C++ only the linkage name has the namespace. May be NULL. */
const char *fy_function_name(Dwarf_Die *function);
