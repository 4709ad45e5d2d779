#include "memory/adoption.h"

#include "base/base.h"

static ferry_status already_adopted(const void *memory, size_t bytes, ferry_error *err) {
    return fy_fail(err, FERRY_INVALID, "the %zu bytes at %p overlap memory that another buffer has adopted", bytes,
                   memory);
}

ferry_status fy_adoption_begin(struct fy_host_range **adoption, void *memory, size_t bytes, ferry_error *err) {
    ferry_status status = fy_registry_add(FY_HOST_ADOPTED, memory, bytes, NULL, adoption);
    if (status == FERRY_NO_MEMORY)
        return fy_no_host_memory(sizeof **adoption, err);
    return status == FERRY_OK ? status : already_adopted(memory, bytes, err);
}

ferry_status fy_adoption_check(const struct fy_host_range *adoption, const void *memory, size_t bytes,
                               ferry_error *err) {
    /* The part that `adoption` holds now is its own, which leaves what lies before and after it. */
    struct fy_region own = adoption ? adoption->region : (struct fy_region){0};
    uintptr_t start = (uintptr_t)memory;
    size_t before = fy_clamp(own.start, start, start + bytes) - start;
    size_t through = fy_clamp(own.start + own.bytes, start, start + bytes) - start;
    bool overlaps = fy_registry_find(FY_HOST_ADOPTED, memory, before) ||
                    fy_registry_find(FY_HOST_ADOPTED, (const char *)memory + through, bytes - through);
    return overlaps ? already_adopted(memory, bytes, err) : FERRY_OK;
}

bool fy_adoption_reserve(struct fy_host_range **reservation, const void *memory, size_t bytes) {
    return !fy_registry_find(FY_HOST_ADOPTED, memory, bytes) &&
           fy_registry_add(FY_HOST_RESERVED, memory, bytes, NULL, reservation) == FERRY_OK;
}
