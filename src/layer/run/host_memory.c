#include "layer/run/host_memory.h"

/* The layer's lock is held around every call of the registry: it keeps signals out, and entries in place. The child of
 * a fork does without, since a thread that it lacks may hold the registry's own lock. */

/* Spares most programs the lock. Relaxed: a range is added before the program can know that it is pinned. */
static atomic_size_t pinned_count;

void fy_host_memory_remove_pinned(struct fy_pinned_range *range) {
    if (!range->entry || fy_is_forked_child)
        return;
    fy_registry_remove(&range->entry);
    atomic_fetch_sub_explicit(&pinned_count, 1, memory_order_relaxed);
}

void fy_host_memory_add_pinned(struct fy_pinned_range *range, const void *host, size_t offset, size_t bytes) {
    if (fy_is_forked_child)
        return;
    const char *start = host;
    uintptr_t base = (uintptr_t)host - offset;
    if (range->entry && range->base == base) {
        struct fy_region old = range->entry->region;
        size_t before = (uintptr_t)host - fy_min((uintptr_t)host, old.start);
        bytes = before + fy_max((uintptr_t)host + bytes, old.start + old.bytes) - (uintptr_t)host;
        start -= before;
    }
    fy_host_memory_remove_pinned(range);
    for (struct fy_host_range *found; (found = fy_registry_find(FY_HOST_MAPPED, start, bytes));)
        fy_host_memory_remove_pinned(found->owner);
    range->base = base;
    if (fy_registry_add(FY_HOST_MAPPED, start, bytes, range, &range->entry) != FERRY_OK)
        return;
    fy_registry_set_pinned(range->entry, true, NULL);
    atomic_fetch_add_explicit(&pinned_count, 1, memory_order_relaxed);
}

bool fy_host_memory_is_pinned(const void *host, size_t bytes) {
    if (fy_is_forced || fy_is_forked_child || !atomic_load_explicit(&pinned_count, memory_order_relaxed))
        return false;
    fy_lock();
    bool is_pinned = fy_registry_pinner(NULL, host, bytes) == FY_HOST_MAPPED;
    fy_unlock();
    return is_pinned;
}

static void remove_svm(const void *pointer, size_t bytes) {
    for (struct fy_host_range *found; !fy_is_forked_child && (found = fy_registry_find(FY_HOST_SVM, pointer, bytes));)
        fy_registry_remove(&found);
}

bool fy_host_memory_add_svm(const void *pointer, size_t bytes) {
    struct fy_host_range *entry;
    fy_lock();
    remove_svm(pointer, bytes);
    bool is_added = fy_is_forked_child || fy_registry_add(FY_HOST_SVM, pointer, bytes, NULL, &entry) == FERRY_OK;
    fy_unlock();
    return is_added;
}

void fy_host_memory_remove_svm(const void *pointer) {
    fy_lock();
    remove_svm(pointer, 1);
    fy_unlock();
}

bool fy_host_memory_overlaps_svm(const void *host, size_t bytes) {
    fy_lock();
    bool overlaps = fy_registry_find(FY_HOST_SVM, host, bytes);
    fy_unlock();
    return overlaps;
}
