#include "core/regions.h"

#include <search.h>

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
