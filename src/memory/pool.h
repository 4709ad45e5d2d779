/* Keeps freed blocks for reuse, up to a bound. Thread-safe. */
#pragma once

#include "memory/block.h"

struct fy_pool {
    fy_mutex lock;
    size_t limit_bytes, bytes, count;
    struct fy_block blocks[FY_POOL_BLOCKS]; /* oldest first */
    atomic_int sees_sub_buffers;            /* 1, -1, or 0 until tried. Relaxed: every thread finds the same */
};

/* `wanted`, or the default if that is 0. */
size_t fy_pool_limit(size_t wanted, uint64_t device_bytes);

/* A block of exactly this kind, size and image. Commands on the device's queue may still be using a reused one's `mem`.
 */
ferry_status fy_pool_take_like(ferry_device *dev, struct fy_block wanted, struct fy_block *block, ferry_error *err);

static inline ferry_status fy_pool_take(ferry_device *dev, enum fy_block_kind kind, size_t bytes,
                                        struct fy_block *block, ferry_error *err) {
    return fy_pool_take_like(dev, (struct fy_block){.kind = kind, .bytes = bytes}, block, err);
}

/* Whether a sub-buffer shows in its parent's reference count, by which the pool knows what the program still holds. */
bool fy_pool_sees_sub_buffers(ferry_device *dev);

/* Accepts and leaves an empty block. */
void fy_pool_give(ferry_device *dev, struct fy_block *block);

/* Destroys every pooled block, and tells whether there was one. */
bool fy_pool_empty(ferry_device *dev);
