/* A profile's defaults and invariants, and its table of tunings. */
#include "device/profile.h"

#include "base/tuning.h"

#include <string.h>

void fy_profile_set_defaults(const struct fy_caps *caps, struct fy_profile *profile) {
    /* Where the driver only copies within RAM, pinning and staging would add a copy to that. */
    bool has_bus = !profile->zero_copy && !caps->claims_unified_memory;
    bool stages = has_bus && !caps->workarounds.needs_no_staging;
    profile->pins_in_place = has_bus;
    profile->svm_max_bytes = !profile->zero_copy ? 0 : fy_is_cpu(caps) ? FY_NEVER : FY_DEFAULT_SVM_MAX_BYTES;
    profile->import_min_bytes = 0;
    profile->reuse_device_min_bytes = FY_NEVER;
    profile->copy_threads = FY_DEFAULT_COPY_THREADS;
    /* NVIDIA's buffers in host memory need no maps, and then win at every size. */
    size_t host_in_min_bytes = caps->create_buffer_nv ? 0 : FY_DEFAULT_HOST_IN_MIN_BYTES;
    profile->host_min_bytes[FY_TO_DEVICE] = profile->zero_copy ? FY_NEVER : host_in_min_bytes;
    profile->host_min_bytes[FY_TO_HOST] = profile->zero_copy ? FY_NEVER : 0;
    for (int direction = 0; direction < FY_DIRECTIONS; direction++) {
        profile->stage_min_bytes[direction] = stages ? FY_DEFAULT_STAGE_MIN_BYTES : FY_NEVER;
        profile->map_copy_min_bytes[direction] = FY_DEFAULT_MAP_COPY_MIN_BYTES;
    }
    fy_profile_reconcile(caps, profile);
}

/* A rule names only keys that earlier rules have settled, so one pass is enough. */
const char *fy_profile_reconcile(const struct fy_caps *caps, struct fy_profile *profile) {
    const char *broken = NULL;
#define NEEDS(field, off, condition, rule)             \
    do {                                               \
        if (profile->field != (off) && !(condition)) { \
            profile->field = (off);                    \
            broken = broken ? broken : (rule);         \
        }                                              \
    } while (0)
    NEEDS(zero_copy, false, fy_shares_pages(profile), "zero_copy needs shares_alloc or shares_use_alignment");
    NEEDS(shares_plain, false, profile->shares_alloc && profile->zero_copy,
          "shares_plain needs shares_alloc and zero_copy");
    NEEDS(pins_in_place, false, profile->keeps_released_pages && !profile->zero_copy,
          "pins_in_place needs keeps_released_pages, and no zero_copy");
    NEEDS(svm_max_bytes, 0, caps->fine_svm && fy_has_host_atomics(caps),
          "svm_max_bytes needs fine-grained SVM in which atomics work");
    NEEDS(import_min_bytes, FY_NEVER, caps->import_host, "import_min_bytes needs a driver that imports");
    NEEDS(reuse_device_min_bytes, FY_NEVER, profile->zero_copy && !fy_is_cpu(caps),
          "reuse_device_min_bytes needs a GPU with zero_copy");
    for (int direction = 0; direction < FY_DIRECTIONS; direction++) {
        NEEDS(host_min_bytes[direction], FY_NEVER, fy_can_stream_from_host(caps, profile),
              "host_in_min_bytes and host_out_min_bytes need host memory in which atomics work");
        NEEDS(map_copy_min_bytes[direction], FY_NEVER, profile->shares_plain,
              "map_write_min_bytes and map_read_min_bytes need shares_plain");
    }
    return broken;
}

enum fy_match fy_tuned_match(const struct fy_tuned *tuned, const char *name) {
    if (!strcmp(*tuned->with_comment ? tuned->with_comment : tuned->name, name))
        return FY_EXACT_MATCH;
    return strcmp(tuned->name, name) ? FY_NO_MATCH : FY_MATCH_BEFORE_COMMENT;
}

const struct fy_tuned *fy_tuned_find(const struct fy_profile *profile, const char *name) {
    const struct fy_tuned *found = NULL;
    enum fy_match best = FY_MATCH_BEFORE_COMMENT;
    for (const struct fy_tuned *tuned = profile->tuned; tuned < profile->tuned + profile->tuned_count; tuned++) {
        enum fy_match match = fy_tuned_match(tuned, name);
        if (match >= best) {
            best = match;
            found = tuned;
        }
    }
    return found;
}

static void remove_tuned(struct fy_profile *profile, size_t index) {
    memmove(&profile->tuned[index], &profile->tuned[index + 1],
            (--profile->tuned_count - index) * sizeof *profile->tuned);
}

void fy_tuned_add(struct fy_profile *profile, const struct fy_tuned *tuned) {
    const struct fy_tuned *old = fy_tuned_find(profile, *tuned->with_comment ? tuned->with_comment : tuned->name);
    if (old && !strcmp(old->with_comment, tuned->with_comment))
        remove_tuned(profile, (size_t)(old - profile->tuned));
    if (profile->tuned_count == FY_MOST_TUNED)
        remove_tuned(profile, 0);
    profile->tuned[profile->tuned_count++] = *tuned;
}
