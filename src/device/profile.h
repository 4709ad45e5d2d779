/* What was measured on a device, and the file that keeps it. docs/commands.md describes each key. */
#pragma once

#include "base/base.h"
#include "device/caps.h"

#include <limits.h>

#define FY_MOST_COPY_THREADS ((size_t)64)

enum { FY_MOST_TUNED = 64, FY_TUNED_NAME_BYTES = 64 };

/* What ferry_tune found for one piece of work. */
struct fy_tuned {
    char name[FY_TUNED_NAME_BYTES];
    /* The name with the comment that follows it in the file, or empty if none does. Format 1 allows a name with an
     * unquoted `#`, so "blur #2" may be one name. */
    char with_comment[FY_TUNED_NAME_BYTES];
    const char *strategy; /* from fy_strategy_name */
    size_t band_bytes;    /* 0 leaves it to the flow */
};

struct fy_profile {
    bool probed; /* false for defaults that were saved only to carry `tuned` */
    bool zero_copy;
    bool shares_plain, shares_alloc;
    size_t shares_use_alignment; /* FY_NEVER where USE_HOST_PTR always copies */
    bool keeps_released_pages;   /* a file may be wrong: fy_keeps_released_pages tests it */
    bool pins_in_place;
    size_t svm_max_bytes;
    size_t import_min_bytes;
    size_t reuse_device_min_bytes;
    size_t host_min_bytes[FY_DIRECTIONS];
    size_t stage_min_bytes[FY_DIRECTIONS];
    size_t map_copy_min_bytes[FY_DIRECTIONS];
    size_t copy_threads;

    size_t tuned_count;
    struct fy_tuned tuned[FY_MOST_TUNED]; /* oldest first; in a device's profile, guarded by its lock */
};

/* Whether kernels can work on USE_HOST_PTR memory, given the right alignment. */
static inline bool fy_shares_lent_pages(const struct fy_profile *profile) {
    return profile->shares_use_alignment != FY_NEVER;
}

/* The same for that or ALLOC_HOST_PTR memory. */
static inline bool fy_shares_pages(const struct fy_profile *profile) {
    return profile->shares_alloc || fy_shares_lent_pages(profile);
}

/* Whether adopted memory that is not shared as it is may be imported. */
static inline bool fy_imports_pages(const struct fy_caps *caps, const struct fy_profile *profile) {
    return caps->import_host && profile->import_min_bytes != FY_NEVER;
}

/* Pieces of ordinary memory that start at multiples of this can each back a buffer that kernels use at full speed.
 * FY_NEVER where none can. Two imports must not share a page. */
static inline size_t fy_adoption_alignment(const struct fy_caps *caps, const struct fy_profile *profile) {
    if (profile->zero_copy && fy_shares_lent_pages(profile))
        return fy_min(profile->shares_use_alignment, fy_page_bytes());
    return fy_imports_pages(caps, profile) ? fy_page_bytes() : FY_NEVER;
}

/* Whether the strategy `host` may be chosen. */
static inline bool fy_can_stream_from_host(const struct fy_caps *caps, const struct fy_profile *profile) {
    return (fy_has_vendor_host(caps) || profile->shares_alloc) && fy_has_host_atomics(caps);
}

/* Whether ordinary memory should go to the driver as it is: the driver needs no staging, and no probe says otherwise.
 */
static inline bool fy_avoids_staging(const struct fy_caps *caps, const struct fy_profile *profile) {
    return caps->workarounds.needs_no_staging && profile->stage_min_bytes[FY_TO_DEVICE] == FY_NEVER &&
           profile->stage_min_bytes[FY_TO_HOST] == FY_NEVER;
}

/* Sets every threshold from `zero_copy` and the facts on sharing. */
void fy_profile_set_defaults(const struct fy_caps *caps, struct fy_profile *profile);

/* Switches off each key that contradicts another key or the device's capabilities. Returns the first rule that was
 * broken, or NULL. Every profile that is loaded or saved passes through here. */
const char *fy_profile_reconcile(const struct fy_caps *caps, struct fy_profile *profile);

/* ---- Tunings ---- */

/* How well a flow's name fits an entry, from worst to best. */
enum fy_match { FY_NO_MATCH, FY_MATCH_BEFORE_COMMENT, FY_EXACT_MATCH };
enum fy_match fy_tuned_match(const struct fy_tuned *tuned, const char *name);

/* The entry that matches best, the newest among equals, or NULL. */
const struct fy_tuned *fy_tuned_find(const struct fy_profile *profile, const char *name);

/* Replaces the entry of that name, or else the oldest if there is no room. */
void fy_tuned_add(struct fy_profile *profile, const struct fy_tuned *tuned);

/* ---- The file ---- */

/* Where the profile of this device and driver is cached. */
ferry_status fy_profile_path(const struct fy_caps *caps, char path[FY_PATH_BYTES], ferry_error *err);

/* What was wrong with a file that was loaded all the same. */
struct fy_profile_remarks {
    ferry_error skipped;       /* why the first line that was skipped is wrong; empty if none was */
    const char *contradiction; /* from fy_profile_reconcile */
};

/* Changes `profile` only if the file is valid and was made for this device and driver. Gives FERRY_ENDED if there is
 * nothing to read. `remarks` may be NULL. */
ferry_status fy_profile_load(const char *path, const struct fy_caps *caps, struct fy_profile *profile,
                             struct fy_profile_remarks *remarks, ferry_error *err);

/* Both create the folders, keep the file's comments and other tunings, and lock out other writers meanwhile. A reader
 * sees the old file or the new one, never a part. */
ferry_status fy_profile_save(const char *path, const struct fy_caps *caps, const struct fy_profile *profile,
                             ferry_error *err);

/* Changes one line, and refuses a file that does not load. A new file starts from `profile`, unless that is NULL. */
ferry_status fy_profile_save_tuned(const char *path, const struct fy_caps *caps, const struct fy_profile *profile,
                                   const struct fy_tuned *tuned, ferry_error *err);
