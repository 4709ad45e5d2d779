/* The command opens the OpenCL library only to use a device. So `run` and `doctor` work whichever library the program
 * brings, and a trace can be read on a machine that has none. */
#pragma once

#include "device/device.h"
#include "device/discover.h"

ferry_status list_devices(struct fy_device_list *list, ferry_error *err);
ferry_status open_device(const struct ferry_open_params *params, ferry_device **dev, ferry_error *err);
