/* The allocator behind ferry_alloc and the host side of mirrored buffers. Thread-safe. */
#pragma once

#include "memory/block.h"

enum { FY_HEAP_KINDS = FY_BLOCK_PINNED + 1, FY_HEAP_CLASSES = 11 };

/* A device's slabs that have a free cell, by kind and cell size. */
struct fy_heap {
    struct fy_slab *open[FY_HEAP_KINDS][FY_HEAP_CLASSES];
};

/* `kind` is FY_BLOCK_PAGES or FY_BLOCK_PINNED. The memory keeps the device alive until ferry_free. */
ferry_status fy_heap_alloc(ferry_device *dev, enum fy_block_kind kind, size_t bytes, void **memory, ferry_error *err);

/* Refuses a range that starts in the heap and does not lie within one live allocation. Other memory passes. */
ferry_status fy_heap_check_bounds(const void *memory, size_t bytes, ferry_error *err);
