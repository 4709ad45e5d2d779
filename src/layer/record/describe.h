/* Asks the driver what the records of memory objects and kernels say. */
#pragma once

#include "layer/record/call.h"

/* Records the context's first device, and for a sub-buffer the least base alignment among its devices. */
void fy_describe_context(cl_context context, struct fy_memory_record *record);

/* A set of fy_qualifier. */
uint64_t fy_argument_qualifiers(cl_kernel kernel, cl_uint index);

/* `original` is set for a clone. */
void fy_log_kernel(struct fy_call call, cl_kernel kernel, cl_kernel original);
