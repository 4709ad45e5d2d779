/* Staging: the workers copies between the caller's memory and a pinned ring while the driver moves earlier chunks. */
#pragma once

#include "transfer/copy_workers.h"

/* A device has one for each direction, and each carries one transfer at a time. */
struct fy_ring {
    fy_mutex lock;
    enum fy_direction direction;
    struct fy_block block;
    const struct fy_copier *sharing_copier; /* where the CPU has one */
    uint64_t carried_bytes;
    unsigned rest; /* transfers to let pass before asking for pinned memory again */
};

/* Pins the ring that a transfer of this size would get. False if there is none at all. */
bool fy_ring_is_ready(ferry_device *dev, struct fy_ring *ring, size_t bytes);

/* Whether uploads gain by the sharing copier of this, the upward ring. It is the slower copy, so it needs many threads.
 */
bool fy_ring_caches_uploads(const ferry_device *dev, const struct fy_ring *ring);

/* Moves the span, whose earlier commands must have ended, and waits for it. Without pinned memory it records why and
 * lets the driver do the work. Whatever the result, nothing is left in flight. */
ferry_status fy_ring_carry(ferry_device *dev, struct fy_ring *ring, struct fy_copy_workers *workers,
                           const struct fy_span *span, ferry_error *err);
