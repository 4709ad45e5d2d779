#include "os/linux/guest/keepable_blocks.h"

#include <stdatomic.h>

enum { ENTRIES = 128 };

/* Whoever swaps `block` for BUSY fills the entry, and stores `block` with release, for the acquire in block_of. Calls
 * about one block are ordered by the program, and a race between two blocks never sets FY_BLOCK_UNCHANGED. */
static struct entry {
    _Atomic(const void *) block;
    atomic_size_t bytes;
    atomic_uint traits;
} entries[ENTRIES];
#define BUSY ((const void *)entries)

/* Relaxed: counts. The second is of counted blocks that have dropped out, and whose end is therefore never seen. */
static atomic_size_t next_victim, dropped_bytes;

#define PEEK(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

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
    return fy_overlaps(block, PEEK(entry->bytes), start, bytes) ? block : NULL;
}

static bool is_counted(struct entry *entry) {
    return block_of(entry) && PEEK(entry->traits) & FY_BLOCK_COUNTED;
}

/* The others in turn, unless counted blocks have taken half of the table: then the smallest of those. */
static struct entry *choose_victim(void) {
    struct entry *victim = NULL;
    size_t counted = 0;
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++)
        if (is_counted(entry)) {
            counted++;
            victim = victim && PEEK(victim->bytes) <= PEEK(entry->bytes) ? victim : entry;
        }
    for (size_t tries = 0; counted <= ENTRIES / 2 && tries < ENTRIES; tries++) {
        victim = &entries[atomic_fetch_add_explicit(&next_victim, 1, memory_order_relaxed) % ENTRIES];
        if (!is_counted(victim))
            break;
    }
    return victim;
}

static struct entry *claim_entry(void) {
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++)
        if (!block_of(entry) && replace(entry, NULL, BUSY))
            return entry;
    struct entry *victim = choose_victim();
    const void *block = block_of(victim);
    if (!replace(victim, block, BUSY))
        return NULL;
    if (block && PEEK(victim->traits) & FY_BLOCK_COUNTED)
        atomic_fetch_add_explicit(&dropped_bytes, PEEK(victim->bytes), memory_order_relaxed);
    return victim;
}

bool fy_keepable_add(const void *block, size_t bytes, unsigned traits) {
    /* An earlier block there may have been freed past the hooks. */
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++) {
        const void *earlier = block_within(entry, block, bytes);
        if (earlier)
            replace(entry, earlier, NULL);
    }
    struct entry *entry = traits ? claim_entry() : NULL;
    if (!entry)
        return false;
    atomic_store_explicit(&entry->bytes, bytes, memory_order_relaxed);
    atomic_store_explicit(&entry->traits, traits, memory_order_relaxed);
    atomic_store_explicit(&entry->block, block, memory_order_release);
    return true;
}

unsigned fy_keepable_remove(const void *block) {
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++)
        if (block_of(entry) == block) {
            unsigned traits = PEEK(entry->traits);
            if (replace(entry, block, NULL))
                return traits;
        }
    return 0;
}

void fy_keepable_note_transfer(const void *start, size_t bytes) {
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++)
        if (block_within(entry, start, 1)) {
            unsigned traits = PEEK(entry->traits);
            if (!(traits & FY_BLOCK_TRANSFERRED))
                atomic_fetch_or_explicit(&entry->traits, FY_BLOCK_TRANSFERRED, memory_order_relaxed);
            if (traits & FY_BLOCK_COUNTED && bytes >= PEEK(entry->bytes) / 4 * 3)
                atomic_fetch_and_explicit(&entry->traits, ~(unsigned)FY_BLOCK_COUNTED, memory_order_relaxed);
            return;
        }
}

void fy_keepable_note_mapping_change(const void *start, size_t bytes) {
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++)
        if (block_within(entry, start, bytes))
            atomic_fetch_and_explicit(&entry->traits, ~(unsigned)FY_BLOCK_UNCHANGED, memory_order_relaxed);
}

size_t fy_keepable_counted_bytes(void) {
    size_t bytes = PEEK(dropped_bytes);
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++)
        if (is_counted(entry))
            bytes += PEEK(entry->bytes);
    return bytes;
}
