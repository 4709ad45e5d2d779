/* OpenCL 1.1. The rest of clferry is written for 1.2, and gets a table in which the older calls stand in. */
#pragma once

#include "driver/dispatch.h"

/* 12 for "OpenCL 1.2 ...". */
long fy_version_number(const char *version);

/* Whether a call of OpenCL 1.2 must not be made on this device: it, or the library, is older. */
bool fy_lacks_opencl_12(const cl_icd_dispatch *cl, cl_device_id id);

/* The same for any device of the context. */
bool fy_context_lacks_opencl_12(const cl_icd_dispatch *cl, cl_context context);

/* Whether the library has the calls that stand in. */
bool fy_has_opencl_11(const cl_icd_dispatch *cl);

/* Replaces the calls of 1.2 that clferry makes. They call `cl`, which is the same each time. On an out-of-order queue
 * markers and barriers then order more than they have to. */
void fy_emulate_opencl_12(const cl_icd_dispatch *cl, cl_icd_dispatch *table);
