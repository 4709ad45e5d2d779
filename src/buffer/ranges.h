/* A small set of byte ranges, sorted and disjoint. It never allocates. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct fy_range {
    size_t start, end;
};

enum { FY_MOST_RANGES = 16 };

struct fy_ranges {
    size_t count;
    struct fy_range items[FY_MOST_RANGES];
};

/* Adding or removing a range may take one more entry, so neither is allowed on a full set. */
static inline bool fy_ranges_are_full(const struct fy_ranges *set) {
    return set->count == FY_MOST_RANGES;
}

void fy_ranges_add(struct fy_ranges *set, struct fy_range range);
void fy_ranges_remove(struct fy_ranges *set, struct fy_range range);

/* The parts of the set that lie within `range`. */
void fy_ranges_within(const struct fy_ranges *set, struct fy_range range, struct fy_ranges *parts);

/* Joins the two neighbours with the least between them. */
void fy_ranges_bridge_narrowest_gap(struct fy_ranges *set);
