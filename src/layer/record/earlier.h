/* For a recorder that has joined late: describes each queue, memory object, kernel and unset user event that is older
 * than it, when a call first names that. These do nothing in a recorder that has been there from the start. */
#pragma once

#include "layer/record/call.h"

/* For an object that is logged as it is created. */
void fy_note_created(const void *handle);

/* Before a call that is given these. */
void fy_describe_earlier(const struct fy_attempt_record *attempt);

/* After clSetKernelArg has accepted a value that has the size of a handle. */
void fy_describe_earlier_argument(cl_kernel kernel, cl_uint index, void *value);
