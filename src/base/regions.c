#include "base/regions.h"

#include <search.h>
#include <stdlib.h>

/* Ranges that overlap compare equal, which makes the C library's tree a range map. */
static int compare(const void *left, const void *right) {
    const struct fy_region *a = left;
    const struct fy_region *b = right;
    if (a->start + a->bytes <= b->start)
        return -1;
    return b->start + b->bytes <= a->start;
}

struct fy_region *fy_regions_add(struct fy_regions *regions, struct fy_region *region) {
    struct fy_region **node = tsearch(region, &regions->root, compare);
    return node ? *node : NULL;
}

void fy_regions_remove(struct fy_regions *regions, struct fy_region *region) {
    tdelete(region, &regions->root, compare);
}

struct fy_region *fy_regions_find(const struct fy_regions *regions, const void *start, size_t bytes) {
    struct fy_region **node = tfind(&(struct fy_region){(uintptr_t)start, bytes}, &regions->root, compare);
    return node ? *node : NULL;
}

void fy_regions_drop(struct fy_regions *regions, const void *start, size_t bytes) {
    for (struct fy_region *region; (region = fy_regions_find(regions, start, bytes));) {
        fy_regions_remove(regions, region);
        free(region);
    }
}

bool fy_regions_put(struct fy_regions *regions, const void *start, size_t bytes) {
    fy_regions_drop(regions, start, bytes);
    struct fy_region *region = malloc(sizeof *region);
    if (!region)
        return false;
    *region = (struct fy_region){(uintptr_t)start, bytes};
    bool is_added = fy_regions_add(regions, region);
    if (!is_added)
        free(region);
    return is_added;
}
