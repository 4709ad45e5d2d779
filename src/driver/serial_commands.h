/* PoCL's `basic` device runs a command in the call that enqueues it. If another thread enqueues meanwhile, the waits
 * for its command return early, and before PoCL 5 the driver deadlocks. clferry's threads would do that to a program
 * that has one thread, so the driver's own dispatch table is patched to take one command at a time on such a device. */
#pragma once

#include "driver/dispatch.h"

bool fy_needs_serial_commands(const char *platform_name, const char *device_name);

/* For the queue's device, and for good. Returns NULL, or why it has no effect. */
const char *fy_serialise_commands(const cl_icd_dispatch *cl, cl_command_queue queue, cl_device_id id);
