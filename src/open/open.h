/* Opens a device on a given dispatch table, for the command and the layers. */
#pragma once

#include "device/device.h"

ferry_status fy_device_open(const cl_icd_dispatch *cl, const struct ferry_open_params *params, ferry_device **dev,
                            ferry_error *err);

/* For the engine alone, on a queue of its own. That needs fewer experiments, so it opens sooner. */
ferry_status fy_device_open_for_transfers(const cl_icd_dispatch *cl, cl_context context, cl_device_id id,
                                          ferry_device **dev, ferry_error *err);
