/* What holds for the whole process under `clferry run`.
 *
 * The accelerator never leaves a transfer behind: a call is either complete when it returns, or has gone to the driver
 * as it is. So it needs no user event. */
#pragma once

#include "base/base.h"
#include "base/regions.h"
#include "base/tuning.h"
#include "layer/common/entry.h"
#include "layer/common/stats.h"
#include "layer/run/critical.h"
#include "layer/run/reentry.h"

/* Forced, the layer waits this much longer before it lets a call pass. */
#define FY_FORCED_PATIENCE_SECONDS 0.05

/* What a driver makes of pageable memory. */
#define FY_DRIVER_BYTES_A_SECOND 8e9

extern bool fy_is_forced;
extern struct fy_stats_row *fy_row;

/* Once set, everything passes through for this reason. */
extern _Atomic enum fy_reason fy_standing_reason;

/* Set in the child of a fork that has its parent's context, but none of the threads. */
extern bool fy_is_orphan;

static inline void fy_count(unsigned counter, uint64_t amount) {
    atomic_fetch_add_explicit(&fy_row->counts[counter], amount, memory_order_relaxed);
}

static inline void fy_count_accelerated(uint64_t bytes) {
    fy_count(FY_ACCELERATED_CALLS, 1);
    fy_count(FY_ACCELERATED_BYTES, bytes);
}

static inline bool fy_is_small(size_t bytes) {
    return bytes < FY_SMALLEST_GAIN_BYTES && !fy_is_forced;
}

/* Never replaces FY_PASS_LEAVING. */
void fy_stand_down(enum fy_reason reason);

/* Why this thread may not wait for the driver on the layer's behalf just now, if there is a reason. */
enum fy_reason fy_passthrough_reason(void);

/* Call once a driver is in use. Exit handlers run newest first, so the layer then stops before that driver does. */
void fy_watch_exit(void);

/* Records by handle. Each begins with its key. The count may be read without the lock. */
struct fy_register {
    struct fy_regions keys;
    atomic_size_t count;
};

/* With the lock held. Add fails without memory, or if the handle has a record. */
bool fy_register_add(struct fy_register *records, struct fy_region *key, const void *handle);
void fy_register_remove(struct fy_register *records, struct fy_region *key);

static inline void *fy_register_find(const struct fy_register *records, const void *handle) {
    return fy_regions_find(&records->keys, handle, 1);
}

/* Each file puts its wrappers into the table. */
void fy_wrap_commands(cl_icd_dispatch *table);
void fy_wrap_contexts(cl_icd_dispatch *table);
void fy_wrap_creation(cl_icd_dispatch *table);
void fy_wrap_events(cl_icd_dispatch *table);
void fy_wrap_extensions(cl_icd_dispatch *table);
void fy_wrap_host_memory(cl_icd_dispatch *table);
void fy_wrap_notifications(cl_icd_dispatch *table);
void fy_wrap_objects(cl_icd_dispatch *table);
void fy_wrap_queues(cl_icd_dispatch *table);
void fy_wrap_transfers(cl_icd_dispatch *table);
