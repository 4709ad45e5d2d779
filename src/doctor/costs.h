/* Estimates from what was measured on the device. All are 0 for a device that was not. */
#pragma once

#include "doctor/diagnosis.h"

enum fy_way_of_moving { FY_PAGEABLE, FY_PINNED, FY_FERRIED, FY_ON_DEVICE };

double fy_moving_seconds(const struct fy_device_facts *device, enum fy_way_of_moving way, enum fy_direction direction,
                         uint64_t bytes);

/* What a new buffer costs more than one that is used again. */
double fy_fresh_seconds(const struct fy_device_facts *device, bool with_copy, uint64_t bytes);

static inline bool fy_device_is(const struct fy_device_facts *device, uint64_t sharing) {
    return device && device->sharing & sharing;
}

static inline double fy_at_least_zero(double seconds) {
    return seconds > 0 ? seconds : 0;
}
