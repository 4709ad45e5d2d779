/* Estimates from what was measured on the device. All are 0 for a device that was not. */
#pragma once

#include "doctor/diagnosis.h"

enum fy_transfer_kind { FY_PAGEABLE, FY_PINNED, FY_ACCELERATED, FY_ON_DEVICE };

double fy_transfer_seconds(const struct fy_device_facts *device, enum fy_transfer_kind way, enum fy_direction direction,
                           uint64_t bytes);

/* How much longer it takes to create and use a new buffer than to reuse one. */
double fy_allocation_seconds(const struct fy_device_facts *device, bool with_copy, uint64_t bytes);

/* What it takes to pin memory where it lies and to release it, and what a small write saves by not blocking. */
double fy_pinning_seconds(const struct fy_device_facts *device, uint64_t bytes);
double fy_deferral_seconds(const struct fy_device_facts *device);

/* What the host takes to go through the bytes that a read has just brought. */
double fy_pass_seconds(const struct fy_device_facts *device, bool is_pinned, uint64_t bytes);

static inline bool fy_device_is(const struct fy_device_facts *device, uint64_t sharing) {
    return device && device->sharing & sharing;
}

static inline double fy_at_least_zero(double seconds) {
    return seconds > 0 ? seconds : 0;
}
