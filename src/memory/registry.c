#include "memory/registry.h"

#include <stdlib.h>

static fy_mutex lock = FY_MUTEX_INIT;
static struct fy_regions ranges[FY_HOST_KINDS];

ferry_status fy_registry_add(enum fy_host_kind kind, const void *memory, size_t bytes, void *owner,
                             struct fy_host_range **range) {
    struct fy_host_range *made = malloc(sizeof *made);
    if (!made)
        return FERRY_NO_MEMORY;
    *made = (struct fy_host_range){.region = {(uintptr_t)memory, bytes}, .kind = kind, .owner = owner, .references = 1};
    fy_mutex_lock(&lock);
    const struct fy_region *found = fy_regions_add(&ranges[kind], &made->region);
    fy_mutex_unlock(&lock);
    if (found == &made->region) {
        *range = made;
        return FERRY_OK;
    }
    free(made);
    return found ? FERRY_INVALID : FERRY_NO_MEMORY;
}

static void drop_reference(struct fy_host_range **range, bool is_owner) {
    if (!*range)
        return;
    fy_mutex_lock(&lock);
    if (is_owner)
        fy_regions_remove(&ranges[(*range)->kind], &(*range)->region);
    bool is_last = --(*range)->references == 0;
    fy_mutex_unlock(&lock);
    if (is_last)
        free(*range);
    *range = NULL;
}

void fy_registry_remove(struct fy_host_range **range) {
    drop_reference(range, true);
}

void fy_registry_release(struct fy_host_range **range) {
    drop_reference(range, false);
}

void fy_registry_set_pinned(struct fy_host_range *range, bool is_pinned, cl_context context) {
    fy_mutex_lock(&lock);
    range->is_pinned = is_pinned;
    range->context = context;
    fy_mutex_unlock(&lock);
}

struct fy_host_range *fy_registry_find(enum fy_host_kind kind, const void *memory, size_t bytes) {
    fy_mutex_lock(&lock);
    struct fy_region *found = bytes ? fy_regions_find(&ranges[kind], memory, bytes) : NULL;
    fy_mutex_unlock(&lock);
    return (struct fy_host_range *)found;
}

/* Call with the lock held. */
static struct fy_host_range *find_pinned(cl_context context, const void *memory, size_t bytes) {
    for (int kind = 0; kind < FY_HOST_KINDS; kind++) {
        struct fy_host_range *range = (struct fy_host_range *)fy_regions_find(&ranges[kind], memory, 1);
        if (range && range->is_pinned && (!range->context || range->context == context) &&
            fy_region_covers(&range->region, memory, bytes))
            return range;
    }
    return NULL;
}

enum fy_host_kind fy_registry_pinner(cl_context context, const void *memory, size_t bytes) {
    fy_mutex_lock(&lock);
    const struct fy_host_range *range = find_pinned(context, memory, bytes);
    enum fy_host_kind kind = range ? range->kind : FY_HOST_KINDS;
    fy_mutex_unlock(&lock);
    return kind;
}

struct fy_host_range *fy_registry_hold(cl_context context, const void *memory, size_t bytes) {
    fy_mutex_lock(&lock);
    struct fy_host_range *range = find_pinned(context, memory, bytes);
    if (range)
        range->references++;
    fy_mutex_unlock(&lock);
    return range;
}

bool fy_registry_is_held(const struct fy_host_range *range) {
    fy_mutex_lock(&lock);
    bool is_held = range->references > 1;
    fy_mutex_unlock(&lock);
    return is_held;
}
