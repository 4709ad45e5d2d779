/* Staging: workers copy between the caller's memory and a pinned ring while the driver moves earlier chunks. */
#pragma once

#include "memory/block.h"
#include "transfer/copy_workers.h"

/* A device has one for each direction, and each moves one transfer at a time. */
struct fy_ring {
    ferry_device *dev;
    struct fy_copy_workers *workers;
    enum fy_direction direction;
    const struct fy_copier *sharing_copier; /* where the CPU has one */
    atomic_size_t size;                     /* of `block`, for statistics. Relaxed */

    fy_mutex lock; /* guards what follows, for a whole transfer */
    struct fy_block block;
    uint64_t moved_bytes;
    unsigned growths_to_skip; /* after a refusal to pin */
};

void fy_ring_init(struct fy_ring *ring, ferry_device *dev, struct fy_copy_workers *workers,
                  enum fy_direction direction);
void fy_ring_destroy(struct fy_ring *ring);

static inline size_t fy_ring_size(const struct fy_ring *ring) {
    return atomic_load_explicit(&ring->size, memory_order_relaxed);
}

/* Pins the ring that a transfer of this size would get. False if there is none at all. */
bool fy_ring_is_ready(struct fy_ring *ring, size_t bytes);

/* Whether the upward ring gains by its sharing copier, which is the slower copy and so needs many threads. */
bool fy_ring_caches_uploads(const struct fy_ring *ring);

/* Moves the span, whose earlier commands must have ended, and waits for it. Without pinned memory it records why, lets
 * the driver do the work and clears `is_staged`. Whatever the result, nothing is left in flight. */
ferry_status fy_ring_move(struct fy_ring *ring, const struct fy_span *span, bool *is_staged, ferry_error *err);
