/* A set of address ranges that do not overlap. The caller locks, and owns the entries. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct fy_region {
    uintptr_t start;
    size_t bytes;
};

struct fy_regions {
    void *root;
};

/* Returns `region`, or the entry that it overlaps, or NULL without memory. */
struct fy_region *fy_regions_add(struct fy_regions *regions, struct fy_region *region);
void fy_regions_remove(struct fy_regions *regions, struct fy_region *region);

/* An entry that overlaps the range, or NULL. */
struct fy_region *fy_regions_find(const struct fy_regions *regions, const void *start, size_t bytes);

/* For a set that owns its entries. Put replaces those that the range overlaps, and fails without memory. */
bool fy_regions_put(struct fy_regions *regions, const void *start, size_t bytes);
void fy_regions_drop(struct fy_regions *regions, const void *start, size_t bytes);

static inline bool fy_region_covers(const struct fy_region *region, const void *start, size_t bytes) {
    return (uintptr_t)start >= region->start && (uintptr_t)start + bytes <= region->start + region->bytes;
}
