#include "memory/adoption.h"

#include "base/base.h"

static fy_mutex lock = FY_MUTEX_INIT;
static struct fy_regions adoptions, reservations;

static ferry_status already_adopted(const void *memory, size_t bytes, ferry_error *err) {
    return fy_fail(err, FERRY_INVALID, "the %zu bytes at %p overlap memory that another buffer has adopted", bytes,
                   memory);
}

ferry_status fy_adoption_begin(struct fy_adoption *adoption, void *memory, size_t bytes, ferry_error *err) {
    adoption->region = (struct fy_region){(uintptr_t)memory, bytes};
    adoption->pinned_for = NULL;
    fy_mutex_lock(&lock);
    const struct fy_region *entry = fy_regions_add(&adoptions, &adoption->region);
    fy_mutex_unlock(&lock);
    if (entry == &adoption->region)
        return FERRY_OK;
    adoption->region = (struct fy_region){0};
    return entry ? already_adopted(memory, bytes, err) : fy_no_host_memory(sizeof *adoption, err);
}

void fy_adoption_end(struct fy_adoption *adoption) {
    if (!adoption->region.bytes)
        return;
    fy_mutex_lock(&lock);
    fy_regions_remove(&adoptions, &adoption->region);
    fy_mutex_unlock(&lock);
    adoption->region = (struct fy_region){0};
}

void fy_adoption_pass_on(const struct fy_adoption *adoption, struct fy_adoption *heir) {
    heir->region = adoption->region;
    heir->pinned_for = NULL;
    fy_mutex_lock(&lock);
    fy_regions_replace(&adoptions, &adoption->region, &heir->region);
    fy_mutex_unlock(&lock);
}

bool fy_adoption_overlaps(const void *memory, size_t bytes) {
    fy_mutex_lock(&lock);
    bool overlaps = bytes && fy_regions_find(&adoptions, memory, bytes);
    fy_mutex_unlock(&lock);
    return overlaps;
}

ferry_status fy_adoption_check(const struct fy_adoption *adoption, const void *memory, size_t bytes, ferry_error *err) {
    /* The part that `adoption` holds now is its own, which leaves what lies before and after it. */
    uintptr_t start = (uintptr_t)memory;
    size_t before = fy_clamp(adoption->region.start, start, start + bytes) - start;
    size_t through = fy_clamp(adoption->region.start + adoption->region.bytes, start, start + bytes) - start;
    bool overlaps =
        fy_adoption_overlaps(memory, before) || fy_adoption_overlaps((const char *)memory + through, bytes - through);
    return overlaps ? already_adopted(memory, bytes, err) : FERRY_OK;
}

bool fy_adoption_is_pinned(const ferry_device *dev, const void *memory, size_t bytes) {
    fy_mutex_lock(&lock);
    const struct fy_adoption *adoption = (const struct fy_adoption *)fy_regions_find(&adoptions, memory, bytes);
    bool is_pinned = adoption && adoption->pinned_for == dev && fy_region_covers(&adoption->region, memory, bytes);
    fy_mutex_unlock(&lock);
    return is_pinned;
}

void fy_adoption_set_pinned(struct fy_adoption *adoption, const ferry_device *dev) {
    fy_mutex_lock(&lock);
    adoption->pinned_for = dev;
    fy_mutex_unlock(&lock);
}

bool fy_adoption_reserve(struct fy_region *reservation, const void *memory, size_t bytes) {
    *reservation = (struct fy_region){(uintptr_t)memory, bytes};
    fy_mutex_lock(&lock);
    bool is_free =
        !fy_regions_find(&adoptions, memory, bytes) && fy_regions_add(&reservations, reservation) == reservation;
    fy_mutex_unlock(&lock);
    if (!is_free)
        *reservation = (struct fy_region){0};
    return is_free;
}

void fy_adoption_unreserve(struct fy_region *reservation) {
    if (!reservation->bytes)
        return;
    fy_mutex_lock(&lock);
    fy_regions_remove(&reservations, reservation);
    fy_mutex_unlock(&lock);
    *reservation = (struct fy_region){0};
}
