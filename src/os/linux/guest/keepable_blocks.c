#include "os/linux/guest/keepable_blocks.h"

#include <stdatomic.h>

enum { ENTRIES = 128 };

/* Whoever swaps `block` for BUSY fills the entry, and stores `block` with release, for the acquire in block_of. Calls
 * about one block are ordered by the program, and a race between two blocks can spoil only `is_transferred`. */
static struct entry {
    _Atomic(const void *) block;
    atomic_size_t bytes;
    atomic_bool is_transferred;
} entries[ENTRIES];
#define BUSY ((const void *)entries)

static atomic_size_t next_victim; /* relaxed: a count */

static const void *block_of(struct entry *entry) {
    const void *block = atomic_load_explicit(&entry->block, memory_order_acquire);
    return block == BUSY ? NULL : block;
}

static bool replace(struct entry *entry, const void *expected, const void *block) {
    return atomic_compare_exchange_strong_explicit(&entry->block, &expected, block, memory_order_acq_rel,
                                                   memory_order_relaxed);
}

/* The entry's block if it overlaps the range, or NULL. */
static const void *block_within(struct entry *entry, const void *start, size_t bytes) {
    const void *block = block_of(entry);
    size_t block_bytes = atomic_load_explicit(&entry->bytes, memory_order_relaxed);
    return fy_overlaps(block, block_bytes, start, bytes) ? block : NULL;
}

static struct entry *claim_entry(void) {
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++)
        if (!block_of(entry) && replace(entry, NULL, BUSY))
            return entry;
    struct entry *victim = &entries[atomic_fetch_add_explicit(&next_victim, 1, memory_order_relaxed) % ENTRIES];
    return replace(victim, block_of(victim), BUSY) ? victim : NULL;
}

void fy_keepable_add(const void *block, size_t bytes, enum fy_block_use use) {
    /* An earlier block there may have been freed past the hooks. */
    fy_keepable_remove_range(block, bytes);
    struct entry *entry = use == FY_BLOCK_UNKNOWN ? NULL : claim_entry();
    if (!entry)
        return;
    atomic_store_explicit(&entry->bytes, bytes, memory_order_relaxed);
    atomic_store_explicit(&entry->is_transferred, use == FY_BLOCK_TRANSFERRED, memory_order_relaxed);
    atomic_store_explicit(&entry->block, block, memory_order_release);
}

void fy_keepable_note_transfer(const void *address) {
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++)
        if (block_within(entry, address, 1)) {
            atomic_store_explicit(&entry->is_transferred, true, memory_order_relaxed);
            return;
        }
}

enum fy_block_use fy_keepable_remove(const void *block) {
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++)
        if (block_of(entry) == block) {
            bool is_transferred = atomic_load_explicit(&entry->is_transferred, memory_order_relaxed);
            if (replace(entry, block, NULL))
                return is_transferred ? FY_BLOCK_TRANSFERRED : FY_BLOCK_ALLOCATED;
        }
    return FY_BLOCK_UNKNOWN;
}

void fy_keepable_remove_range(const void *start, size_t bytes) {
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++) {
        const void *block = block_within(entry, start, bytes);
        if (block)
            replace(entry, block, NULL);
    }
}
