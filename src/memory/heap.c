#include "memory/heap.h"

#include "device/device.h"
#include "memory/adoption.h"

#include <stdlib.h>

/* Pinning costs a millisecond however little is pinned, so small allocations are cells of a shared slab. */
#define SLAB_BYTES (1 * MiB)
#define SMALLEST_CELL_BYTES ((size_t)256)
#define LARGEST_CELL_BYTES (SMALLEST_CELL_BYTES << (FY_HEAP_CLASSES - 1))

/* Larger ones have a block each, rounded up to one of this many sizes per doubling so that the pool finds matches. */
enum { SIZES_PER_DOUBLING = 8 };

enum { WORD_BITS = 64 };

struct fy_slab {
    struct fy_region region; /* first, so that a region found is its slab */
    ferry_device *dev;
    struct fy_block block;
    size_t cell_bytes, cells, used_cells;
    struct fy_slab **home; /* the list that it is on while it has a free cell; NULL for a single cell */
    struct fy_slab *next, *previous;
    size_t *lengths; /* what was asked for in each cell; 0 while it is free */
    uint64_t used[];
};

/* Process-wide, because ferry_free is given only a pointer. The lock also guards each device's fy_heap. */
static fy_mutex lock = FY_MUTEX_INIT;
static struct fy_regions slabs;

static void open_slab(struct fy_slab *slab) {
    if (!slab->home)
        return;
    slab->previous = NULL;
    slab->next = *slab->home;
    if (slab->next)
        slab->next->previous = slab;
    *slab->home = slab;
}

static void close_slab(struct fy_slab *slab) {
    if (!slab->home)
        return;
    *(slab->previous ? &slab->previous->next : slab->home) = slab->next;
    if (slab->next)
        slab->next->previous = slab->previous;
}

static void *take_cell(struct fy_slab *slab, size_t bytes) {
    size_t word = 0;
    while (slab->used[word] == UINT64_MAX)
        word++;
    size_t bit = (size_t)__builtin_ctzll(~slab->used[word]);
    slab->used[word] |= (uint64_t)1 << bit;
    slab->lengths[word * WORD_BITS + bit] = bytes;
    if (++slab->used_cells == slab->cells)
        close_slab(slab);
    return (char *)slab->block.host + (word * WORD_BITS + bit) * slab->cell_bytes;
}

static void destroy_slab(struct fy_slab *slab) {
    ferry_device *dev = slab->dev;
    fy_pool_give(dev, &slab->block);
    free(slab);
    fy_device_release(dev);
}

/* Makes a slab of `cells` cells and takes `bytes` of the first. */
static ferry_status alloc_in_new_slab(ferry_device *dev, enum fy_block_kind kind, size_t bytes, size_t cell_bytes,
                                      size_t cells, struct fy_slab **home, void **memory, ferry_error *err) {
    size_t words = fy_divide_up(cells, WORD_BITS);
    struct fy_slab *slab = calloc(1, sizeof *slab + words * sizeof *slab->used + cells * sizeof *slab->lengths);
    if (!slab)
        return fy_no_host_memory(sizeof *slab, err);
    *slab = (struct fy_slab){.dev = fy_device_retain(dev), .cell_bytes = cell_bytes, .cells = cells, .home = home};
    slab->lengths = (size_t *)(slab->used + words);
    ferry_status status = fy_pool_take(dev, kind, cell_bytes * cells, &slab->block, err);
    if (status == FERRY_OK) {
        slab->region = (struct fy_region){(uintptr_t)slab->block.host, slab->block.bytes};
        fy_mutex_lock(&lock);
        if (fy_regions_add(&slabs, &slab->region)) {
            open_slab(slab);
            *memory = take_cell(slab, bytes);
        } else {
            status = fy_no_host_memory(sizeof *slab, err);
        }
        fy_mutex_unlock(&lock);
    }
    if (status != FERRY_OK)
        destroy_slab(slab);
    return status;
}

static ferry_status alloc_large(ferry_device *dev, enum fy_block_kind kind, size_t bytes, void **memory,
                                ferry_error *err) {
    size_t most = kind == FY_BLOCK_PINNED ? dev->caps.largest_buffer_bytes : PTRDIFF_MAX;
    if (bytes > most)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "%zu bytes is more than the %zu that one allocation can hold", bytes,
                       most);
    size_t step = LARGEST_CELL_BYTES / SIZES_PER_DOUBLING;
    while (bytes / step >= (size_t)2 * SIZES_PER_DOUBLING)
        step *= 2;
    return alloc_in_new_slab(dev, kind, bytes, fy_min(fy_round_up(bytes, step), most), 1, NULL, memory, err);
}

/* `alignment` is at most a page. A cell is aligned to its size. */
static ferry_status alloc(ferry_device *dev, enum fy_block_kind kind, size_t bytes, size_t alignment, void **memory,
                          ferry_error *err) {
    if (bytes > LARGEST_CELL_BYTES)
        return alloc_large(dev, kind, bytes, memory, err);
    size_t size_class = 0;
    while (SMALLEST_CELL_BYTES << size_class < fy_max(bytes, alignment))
        size_class++;
    struct fy_slab **home = &dev->heap.open[kind][size_class];

    fy_mutex_lock(&lock);
    *memory = *home ? take_cell(*home, bytes) : NULL;
    fy_mutex_unlock(&lock);
    size_t cell_bytes = SMALLEST_CELL_BYTES << size_class;
    return *memory ? FERRY_OK
                   : alloc_in_new_slab(dev, kind, bytes, cell_bytes, SLAB_BYTES / cell_bytes, home, memory, err);
}

ferry_status fy_heap_alloc(ferry_device *dev, enum fy_block_kind kind, size_t bytes, void **memory, ferry_error *err) {
    return alloc(dev, kind, bytes, 1, memory, err);
}

ferry_status fy_heap_check_bounds(const void *memory, size_t bytes, ferry_error *err) {
    fy_mutex_lock(&lock);
    const struct fy_slab *slab = (const struct fy_slab *)fy_regions_find(&slabs, memory, 1);
    size_t in_slab = slab ? (uintptr_t)memory - slab->region.start : 0;
    size_t offset = slab ? in_slab % slab->cell_bytes : 0;
    size_t length = slab ? slab->lengths[in_slab / slab->cell_bytes] : SIZE_MAX;
    fy_mutex_unlock(&lock);
    if (!length)
        return fy_fail(err, FERRY_INVALID, "the memory at %p came from ferry_alloc, and has been freed", memory);
    if (offset > length || bytes > length - offset)
        return fy_fail(err, FERRY_OUT_OF_RANGE,
                       "offset %zu + %zu bytes passes the end of the %zu bytes that clferry allocated at %p", offset,
                       bytes, length, (const void *)((const char *)memory - offset));
    return FERRY_OK;
}

bool fy_heap_is_pinned(const ferry_device *dev, const void *memory, size_t bytes) {
    fy_mutex_lock(&lock);
    const struct fy_slab *slab = (const struct fy_slab *)fy_regions_find(&slabs, memory, bytes);
    bool is_pinned = slab && slab->dev == dev && slab->block.kind == FY_BLOCK_PINNED &&
                     fy_region_covers(&slab->region, memory, bytes);
    fy_mutex_unlock(&lock);
    return is_pinned;
}

void *ferry_alloc(ferry_device *dev, size_t bytes, ferry_error *err) {
    if (fy_refuse_if_forked(err) != FERRY_OK)
        return NULL;
    if (!dev || !bytes) {
        fy_error_set(err, FERRY_INVALID, "alloc: %s", dev ? "the size is 0" : "the device is NULL");
        return NULL;
    }
    /* Where kernels can work on ordinary pages at full speed, alignment is all that memory needs. */
    size_t alignment = fy_adoption_alignment(&dev->caps, &dev->profile);
    bool needs_pinning = alignment == FY_NEVER;
    void *memory = NULL;
    ferry_error refusal;
    if (needs_pinning && fy_heap_alloc(dev, FY_BLOCK_PINNED, bytes, &memory, &refusal) == FERRY_OK)
        return memory;
    if (alloc(dev, FY_BLOCK_PAGES, bytes, needs_pinning ? 1 : alignment, &memory, err) != FERRY_OK)
        fy_error_prefix(err, "alloc");
    else if (needs_pinning)
        fy_fallback(dev, "ferry_alloc returned %zu bytes that are not pinned: %s", bytes, refusal.text);
    return memory;
}

/* Called with the lock held. */
static ferry_status give_cell(struct fy_slab *slab, const void *memory, ferry_error *err) {
    size_t offset = slab ? (uintptr_t)memory - slab->region.start : 0;
    size_t cell = slab ? offset / slab->cell_bytes : 0;
    uint64_t bit = (uint64_t)1 << cell % WORD_BITS;
    if (!slab || offset % slab->cell_bytes || !(slab->used[cell / WORD_BITS] & bit))
        return fy_fail(err, FERRY_INVALID, "free: %p did not come from ferry_alloc, or has been freed already", memory);
    if (fy_adoption_overlaps(memory, slab->cell_bytes))
        return fy_fail(err, FERRY_INVALID, "free: a buffer holds or has adopted %p; detach or destroy it first",
                       memory);

    slab->used[cell / WORD_BITS] &= ~bit;
    slab->lengths[cell] = 0;
    if (slab->used_cells-- == slab->cells)
        open_slab(slab);
    return FERRY_OK;
}

ferry_status ferry_free(void *memory, ferry_error *err) {
    if (!memory || fy_is_forked)
        return FERRY_OK;
    fy_mutex_lock(&lock);
    struct fy_slab *slab = (struct fy_slab *)fy_regions_find(&slabs, memory, 1);
    ferry_status status = give_cell(slab, memory, err);
    bool is_empty = status == FERRY_OK && !slab->used_cells;
    if (is_empty) {
        close_slab(slab);
        fy_regions_remove(&slabs, &slab->region);
    }
    fy_mutex_unlock(&lock);
    if (is_empty)
        destroy_slab(slab);
    return status;
}
