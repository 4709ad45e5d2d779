/* Experiments that are quick enough to run when a device is opened: they compile nothing and move a few pages. */
#pragma once

#include "device/device.h"

/* With FY_FOR_TRANSFERS, only the keys that choose a transfer's route are settled. */
enum fy_purpose { FY_FOR_EVERYTHING, FY_FOR_TRANSFERS };

/* Fills `profile` from what the driver is seen to do, and with defaults for what only timing could settle.
 * If an experiment fails, what it would have shown is taken to be false and the first failure is returned. */
ferry_status fy_quick_profile(ferry_device *dev, enum fy_purpose purpose, struct fy_profile *profile, ferry_error *err);

/* A loaded profile is only a claim. This repeats the experiments for the memory that it says is shared, and for no
 * other, and withdraws what does not hold. If an experiment fails, nothing is taken to be shared. */
ferry_status fy_check_profile(ferry_device *dev, ferry_error *err);

/* Whether the caller's memory may be lent with USE_HOST_PTR: the profile allows it, and the driver has been seen to
 * leave such memory alone on release. The first call may run that experiment, so hold no lock. */
bool fy_keeps_released_pages(ferry_device *dev);

/* Whether NVIDIA's buffers in host memory can be used through the address of an earlier map. OpenCL does not promise
 * that, so the first call tries it, and no profile can answer instead. Hold no lock. */
bool fy_host_buffers_alias(ferry_device *dev);

/* fy_store_random, and then past the CPU's caches where a GPU would not look into them. */
bool fy_store_random_for_device(void *memory, size_t bytes);
