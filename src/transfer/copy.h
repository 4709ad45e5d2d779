/* Copies that write past the cache: they skip the read of each destination line, and evict nothing. */
#pragma once

#include "base/base.h"

/* A cache line of the host. */
#define FY_LINE_BYTES ((size_t)64)

struct fy_copier {
    const char *name;
    bool (*is_supported)(void);
    void (*copy_lines)(char *to, const char *from, size_t lines); /* `to` is aligned to a line */
};

/* The routines built for this architecture, best first. The last is plain memcpy and runs anywhere. */
extern const struct fy_copier fy_copiers[];
extern const size_t fy_copier_count;

const struct fy_copier *fy_best_copier(void);

static inline const struct fy_copier *fy_plain_copier(void) {
    return &fy_copiers[fy_copier_count - 1];
}

/* A copier that leaves a ring's bytes in the cache that all cores and the bus share, or NULL if this CPU has none.
 * Upwards it is slower than streaming, but the device fetches the bytes without a trip through DRAM. Downwards the
 * device's next write to the ring does not have to take each line back from a core. */
const struct fy_copier *fy_sharing_copier(enum fy_direction direction);

/* Like memcpy, but other threads and devices are sure to see the bytes only after fy_copy_fence. */
void fy_copy(const struct fy_copier *copier, void *to, const void *from, size_t bytes);
void fy_copy_fence(void);
