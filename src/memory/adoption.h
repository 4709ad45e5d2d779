/* Keeps two buffers, or two flows, from lending the driver the same memory. Each range ends with fy_registry_remove,
 * before the caller may free the memory, so that an address never outlives its pages. */
#pragma once

#include "memory/registry.h"

ferry_status fy_adoption_begin(struct fy_host_range **adoption, void *memory, size_t bytes, ferry_error *err);

/* Fails as fy_adoption_begin would once `adoption`, which may be NULL, has ended. Changes nothing. */
ferry_status fy_adoption_check(const struct fy_host_range *adoption, const void *memory, size_t bytes,
                               ferry_error *err);

/* For a flow that will adopt the memory a part at a time. False if a buffer or another flow has any of it. */
bool fy_adoption_reserve(struct fy_host_range **reservation, const void *memory, size_t bytes);
