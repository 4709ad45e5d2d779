/* Host ranges that belong to the driver. A mapping or the memory of a USE_HOST_PTR buffer is pinned already, and the
 * CPU may not touch some SVM. */
#pragma once

#include "layer/run/state.h"
#include "memory/registry.h"

/* The one pinned range that a memory object has. Zero is none. */
struct fy_pinned_range {
    struct fy_host_range *entry;
    uintptr_t base; /* the address of the object's offset 0 */
};

/* With the lock held. Add extends the range if `host` and `offset` agree with it, and replaces it otherwise. A range
 * only ever makes a transfer pass through, so one that is stale or lost costs speed but no byte. */
void fy_host_memory_add_pinned(struct fy_pinned_range *range, const void *host, size_t offset, size_t bytes);
void fy_host_memory_remove_pinned(struct fy_pinned_range *range);

/* The others take the lock. Whether one pinned range covers all the bytes; never if the layer is forced. */
bool fy_host_memory_is_pinned(const void *host, size_t bytes);

/* Add fails without memory. */
bool fy_host_memory_add_svm(const void *pointer, size_t bytes);
void fy_host_memory_remove_svm(const void *pointer);
bool fy_host_memory_overlaps_svm(const void *host, size_t bytes);
