#include "layer/run/host_memory.h"

static struct fy_regions pinned, svm;

/* Spares most programs the lock. Relaxed: a range is added before the program can know that it is pinned. */
static atomic_size_t pinned_count;

void fy_host_memory_remove_pinned(struct fy_pinned_range *range) {
    if (!range->region.bytes)
        return;
    fy_regions_remove(&pinned, &range->region);
    atomic_fetch_sub_explicit(&pinned_count, 1, memory_order_relaxed);
    range->region.bytes = 0;
}

void fy_host_memory_add_pinned(struct fy_pinned_range *range, const void *host, size_t offset, size_t bytes) {
    uintptr_t start = (uintptr_t)host;
    uintptr_t end = start + bytes;
    if (range->region.bytes && range->base == start - offset) {
        end = fy_max(end, range->region.start + range->region.bytes);
        start = fy_min(start, range->region.start);
    }
    fy_host_memory_remove_pinned(range);
    *range = (struct fy_pinned_range){{start, end - start}, (uintptr_t)host - offset};
    struct fy_region *found;
    while ((found = fy_regions_add(&pinned, &range->region)) && found != &range->region)
        fy_host_memory_remove_pinned((struct fy_pinned_range *)found);
    if (found)
        atomic_fetch_add_explicit(&pinned_count, 1, memory_order_relaxed);
    else
        range->region.bytes = 0;
}

bool fy_host_memory_is_pinned(const void *host, size_t bytes) {
    if (fy_is_forced || !atomic_load_explicit(&pinned_count, memory_order_relaxed))
        return false;
    fy_lock();
    const struct fy_region *region = fy_regions_find(&pinned, host, 1);
    bool is_pinned = region && fy_region_covers(region, host, bytes);
    fy_unlock();
    return is_pinned;
}

bool fy_host_memory_add_svm(const void *pointer, size_t bytes) {
    fy_lock();
    bool is_added = fy_regions_put(&svm, pointer, bytes);
    fy_unlock();
    return is_added;
}

void fy_host_memory_remove_svm(const void *pointer) {
    fy_lock();
    fy_regions_drop(&svm, pointer, 1);
    fy_unlock();
}

bool fy_host_memory_overlaps_svm(const void *host, size_t bytes) {
    fy_lock();
    bool overlaps = fy_regions_find(&svm, host, bytes);
    fy_unlock();
    return overlaps;
}
