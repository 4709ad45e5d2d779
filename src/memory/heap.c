#include "memory/heap.h"

#include "memory/pool.h"
#include "memory/registry.h"

#include <stdlib.h>

/* Small allocations are cells of a shared slab. Larger ones have a block each. */
#define LARGEST_CELL_BYTES (FY_SMALLEST_CELL_BYTES << (FY_HEAP_CLASSES - 1))

enum { WORD_BITS = 64 };

struct fy_slab {
    struct fy_host_range *range;
    ferry_device *dev;
    struct fy_block block;
    size_t cell_bytes, cells, used_cells;
    struct fy_slab **free_list; /* the list that it is on while it has a free cell; NULL for a single cell */
    struct fy_slab *next, *previous;
    size_t *lengths; /* what was asked for in each cell; 0 while it is free */
    uint64_t used[];
};

/* Guards every slab and each device's fy_heap. Process-wide, because ferry_free is given only a pointer. */
static fy_mutex lock = FY_MUTEX_INIT;

static struct fy_slab *slab_at(const void *memory) {
    const struct fy_host_range *range = fy_registry_find(FY_HOST_HEAP, memory, 1);
    return range ? range->owner : NULL;
}

static void link_slab(struct fy_slab *slab) {
    if (!slab->free_list)
        return;
    slab->previous = NULL;
    slab->next = *slab->free_list;
    if (slab->next)
        slab->next->previous = slab;
    *slab->free_list = slab;
}

static void unlink_slab(struct fy_slab *slab) {
    if (!slab->free_list)
        return;
    *(slab->previous ? &slab->previous->next : slab->free_list) = slab->next;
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
        unlink_slab(slab);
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
                                      size_t cells, struct fy_slab **free_list, void **memory, ferry_error *err) {
    size_t words = fy_divide_up(cells, WORD_BITS);
    struct fy_slab *slab = calloc(1, sizeof *slab + words * sizeof *slab->used + cells * sizeof *slab->lengths);
    if (!slab)
        return fy_no_host_memory(sizeof *slab, err);
    *slab = (struct fy_slab){
        .dev = fy_device_retain(dev), .cell_bytes = cell_bytes, .cells = cells, .free_list = free_list};
    slab->lengths = (size_t *)(slab->used + words);
    ferry_status status = fy_pool_take(dev, kind, cell_bytes * cells, &slab->block, err);
    if (status == FERRY_OK) {
        fy_mutex_lock(&lock);
        if (fy_registry_add(FY_HOST_HEAP, slab->block.host, slab->block.bytes, slab, &slab->range) == FERRY_OK) {
            fy_registry_set_pinned(slab->range, kind == FY_BLOCK_PINNED, dev->context);
            link_slab(slab);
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
    size_t step = LARGEST_CELL_BYTES / FY_BLOCK_SIZES_PER_DOUBLING;
    while (bytes / step >= (size_t)2 * FY_BLOCK_SIZES_PER_DOUBLING)
        step *= 2;
    return alloc_in_new_slab(dev, kind, bytes, fy_min(fy_round_up(bytes, step), most), 1, NULL, memory, err);
}

/* `alignment` is at most a page. A cell is aligned to its size. */
static ferry_status alloc(ferry_device *dev, enum fy_block_kind kind, size_t bytes, size_t alignment, void **memory,
                          ferry_error *err) {
    if (bytes > LARGEST_CELL_BYTES)
        return alloc_large(dev, kind, bytes, memory, err);
    size_t size_class = 0;
    while (FY_SMALLEST_CELL_BYTES << size_class < fy_max(bytes, alignment))
        size_class++;
    struct fy_slab **free_list = &dev->heap->open[kind][size_class];

    fy_mutex_lock(&lock);
    *memory = *free_list ? take_cell(*free_list, bytes) : NULL;
    fy_mutex_unlock(&lock);
    size_t cell_bytes = FY_SMALLEST_CELL_BYTES << size_class;
    return *memory
               ? FERRY_OK
               : alloc_in_new_slab(dev, kind, bytes, cell_bytes, FY_SLAB_BYTES / cell_bytes, free_list, memory, err);
}

ferry_status fy_heap_alloc(ferry_device *dev, enum fy_block_kind kind, size_t bytes, void **memory, ferry_error *err) {
    return alloc(dev, kind, bytes, 1, memory, err);
}

ferry_status fy_heap_check_bounds(const void *memory, size_t bytes, ferry_error *err) {
    fy_mutex_lock(&lock);
    const struct fy_slab *slab = slab_at(memory);
    size_t in_slab = slab ? (uintptr_t)memory - (uintptr_t)slab->block.host : 0;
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
    size_t offset = slab ? (uintptr_t)memory - (uintptr_t)slab->block.host : 0;
    size_t cell = slab ? offset / slab->cell_bytes : 0;
    uint64_t bit = (uint64_t)1 << cell % WORD_BITS;
    if (!slab || offset % slab->cell_bytes || !(slab->used[cell / WORD_BITS] & bit))
        return fy_fail(err, FERRY_INVALID, "free: %p did not come from ferry_alloc, or has been freed already", memory);
    if (fy_registry_find(FY_HOST_ADOPTED, memory, slab->cell_bytes))
        return fy_fail(err, FERRY_INVALID, "free: a buffer holds or has adopted %p; detach or destroy it first",
                       memory);

    slab->used[cell / WORD_BITS] &= ~bit;
    slab->lengths[cell] = 0;
    if (slab->used_cells-- == slab->cells)
        link_slab(slab);
    return FERRY_OK;
}

ferry_status ferry_free(void *memory, ferry_error *err) {
    if (!memory || fy_is_forked)
        return FERRY_OK;
    fy_mutex_lock(&lock);
    struct fy_slab *slab = slab_at(memory);
    ferry_status status = give_cell(slab, memory, err);
    bool is_empty = status == FERRY_OK && !slab->used_cells;
    if (is_empty) {
        unlink_slab(slab);
        fy_registry_remove(&slab->range);
    }
    fy_mutex_unlock(&lock);
    if (is_empty)
        destroy_slab(slab);
    return status;
}
