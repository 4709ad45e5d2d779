#include "doctor/replay/kept_arrays.h"

static uint64_t size_of(struct fy_traced_range range) {
    return range.end - range.start;
}

static bool covers(struct fy_traced_range outer, struct fy_traced_range inner) {
    return outer.start <= inner.start && inner.end <= outer.end;
}

static struct fy_heap_block *add(struct fy_kept_arrays *arrays, struct fy_traced_range range, bool is_free) {
    struct fy_heap_block *block = &arrays->blocks[arrays->added_count++ % FY_COUNT(arrays->blocks)];
    *block = (struct fy_heap_block){range, range.start, range.start, size_of(range), is_free};
    return block;
}

void fy_kept_arrays_free(struct fy_kept_arrays *arrays, struct fy_traced_range range) {
    bool is_known = false;
    for (struct fy_heap_block *block = arrays->blocks; block < arrays->blocks + FY_COUNT(arrays->blocks); block++)
        if (!block->is_free && range.start <= block->owner && block->owner < range.end)
            block->is_free = is_known = true;
    if (!is_known)
        add(arrays, range, true);
}

/* The narrowest, since a small array may have taken a wide block, in whose recorded range its neighbours then lie. */
static struct fy_heap_block *find_cover(struct fy_kept_arrays *arrays, struct fy_traced_range range) {
    struct fy_heap_block *best = NULL;
    for (struct fy_heap_block *block = arrays->blocks; block < arrays->blocks + FY_COUNT(arrays->blocks); block++)
        if (covers(block->recorded, range) &&
            (!best || size_of(block->recorded) < size_of(best->recorded) ||
             (size_of(block->recorded) == size_of(best->recorded) && !block->is_free)))
            best = block;
    return best;
}

static struct fy_heap_block *find_fit(struct fy_kept_arrays *arrays, uint64_t bytes) {
    struct fy_heap_block *best = NULL;
    for (struct fy_heap_block *block = arrays->blocks; block < arrays->blocks + FY_COUNT(arrays->blocks); block++)
        if (block->is_free && fy_kept_block_fits(block->bytes, bytes) && (!best || block->bytes < best->bytes))
            best = block;
    return best;
}

/* Only memory that was freed is known to hold a new array. */
static bool was_freed(struct fy_kept_arrays *arrays, struct fy_traced_range range) {
    for (struct fy_heap_block *block = arrays->blocks; block < arrays->blocks + FY_COUNT(arrays->blocks); block++)
        if (block->is_free && fy_ranges_meet(block->recorded, range))
            return true;
    return false;
}

bool fy_kept_arrays_place(struct fy_kept_arrays *arrays, struct fy_traced_range *range) {
    /* A transfer within a freed array may be one of several pieces, so its size tells nothing. */
    struct fy_heap_block *block = find_cover(arrays, *range);
    if (!block && !was_freed(arrays, *range))
        return false;
    if (!block && (block = find_fit(arrays, size_of(*range))))
        block->recorded = *range;
    if (!block) {
        /* Its own addresses still belong to a kept block. No program has those from bit 48 on. */
        block = add(arrays, *range, false);
        block->start += arrays->added_count << 48;
    }
    bool is_taken = block->is_free;
    if (is_taken)
        block->owner = range->start;
    block->is_free = false;
    uint64_t shift = block->start - block->recorded.start;
    *range = (struct fy_traced_range){range->start + shift, range->end + shift};
    return is_taken;
}
