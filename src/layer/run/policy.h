/* The decisions of `run` that need no state of the layer's. The doctor's forecast makes them with the same functions.
 */
#pragma once

#include "base/tuning.h"
#include "memory/pin_cache.h"

static inline bool fy_host_may_write(cl_mem_flags flags) {
    return !(flags & (CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS));
}

/* Whether a command is of the kind that deferred_writes.h describes. */
static inline bool fy_is_deferrable(uint64_t type, uint64_t bytes, bool blocks, bool has_events) {
    return type == CL_COMMAND_WRITE_BUFFER && blocks && !has_events && bytes <= FY_RUN_LARGEST_DEFERRED_BYTES;
}

static inline bool fy_deferral_needs_pin(uint64_t bytes) {
    return bytes > FY_RUN_LARGEST_UNPINNED_DEFERRED_BYTES;
}

static inline bool fy_has_cores_for_ring(void) {
    return fy_usable_cpus() >= FY_THREADS_THAT_BEAT_A_PIN && fy_idle_cpus() + 1 >= FY_THREADS_THAT_BEAT_A_PIN;
}

/* The fy_pin_flags of a transfer. `has_cores` matters only for a blocking one from FY_PIN_AT_ONCE_BYTES on. */
static inline unsigned fy_pin_flags_for(bool has_gaps, bool blocks, bool has_cores) {
    return (has_gaps ? FY_PIN_HAS_GAPS : 0) | (blocks ? FY_PIN_MAY_ONCE : 0) |
           (blocks && has_cores ? 0 : FY_PIN_NO_RING);
}

/* `seen_bytes` have been offered to the pin cache. */
static inline bool fy_keeps_freed_arrays(uint64_t seen_bytes) {
    return seen_bytes >= FY_RUN_BYTES_BEFORE_KEEPING;
}

/* The count of slow releases in a row, after one more release of such a buffer. */
static inline unsigned fy_count_slow_releases(unsigned count, uint64_t bytes, double seconds) {
    if (bytes >= FY_RUN_ALWAYS_CACHED_BYTES || count >= FY_RUN_SLOW_RELEASES)
        return FY_RUN_SLOW_RELEASES;
    return seconds >= FY_RUN_SLOW_RELEASE_SECONDS ? count + 1 : 0;
}

static inline bool fy_is_worth_caching(unsigned slow_releases, cl_mem_flags flags) {
    return slow_releases == FY_RUN_SLOW_RELEASES && (!(flags & CL_MEM_COPY_HOST_PTR) || fy_host_may_write(flags));
}
