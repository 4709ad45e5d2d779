#include "buffer/ranges.h"

#include "base/base.h"

#include <string.h>

/* Puts `count` ranges in the place of those from `first` up to `last`. */
static void replace(struct fy_ranges *set, size_t first, size_t last, const struct fy_range *ranges, size_t count) {
    memmove(set->items + first + count, set->items + last, (set->count - last) * sizeof *ranges);
    memcpy(set->items + first, ranges, count * sizeof *ranges);
    set->count = set->count - (last - first) + count;
}

void fy_ranges_add(struct fy_ranges *set, struct fy_range range) {
    size_t first = 0;
    while (first < set->count && set->items[first].end < range.start)
        first++;
    size_t last = first;
    for (; last < set->count && set->items[last].start <= range.end; last++)
        range = (struct fy_range){fy_min(range.start, set->items[last].start), fy_max(range.end, set->items[last].end)};
    replace(set, first, last, &range, 1);
}

void fy_ranges_remove(struct fy_ranges *set, struct fy_range range) {
    size_t first = 0;
    while (first < set->count && set->items[first].end <= range.start)
        first++;
    struct fy_range leftovers[2];
    size_t count = 0;
    size_t last = first;
    for (; last < set->count && set->items[last].start < range.end; last++) {
        if (set->items[last].start < range.start)
            leftovers[count++] = (struct fy_range){set->items[last].start, range.start};
        if (set->items[last].end > range.end)
            leftovers[count++] = (struct fy_range){range.end, set->items[last].end};
    }
    replace(set, first, last, leftovers, count);
}

void fy_ranges_within(const struct fy_ranges *set, struct fy_range range, struct fy_ranges *parts) {
    parts->count = 0;
    for (size_t i = 0; i < set->count; i++) {
        struct fy_range part = {fy_max(range.start, set->items[i].start), fy_min(range.end, set->items[i].end)};
        if (part.start < part.end)
            parts->items[parts->count++] = part;
    }
}

void fy_ranges_bridge_narrowest_gap(struct fy_ranges *set) {
    struct fy_range narrowest = {0, SIZE_MAX};
    for (size_t i = 1; i < set->count; i++)
        if (set->items[i].start - set->items[i - 1].end < narrowest.end - narrowest.start)
            narrowest = (struct fy_range){set->items[i - 1].end, set->items[i].start};
    fy_ranges_add(set, narrowest);
}
