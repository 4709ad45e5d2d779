/* Keeps large heap blocks that were transferred when the program frees them, and gives them to later allocations, which
 * so get pages that are still mapped and pinned. To the allocator a kept block is in use. It has no lock of its own. */
#include "os/linux/guest/allocator.h"
#include "os/linux/guest/keepable_blocks.h"
#include "os/linux/guest/mapping_hooks.h"
#include "os/linux/hook_arguments.h"
#include "os/linux/libc_patches.h"
#include "os/linux/memory_limit.h"
#include "os/linux/monitor.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* glibc unmaps no smaller block. One that stays unused this long is no part of a loop, or of one too slow to gain. */
#define LARGE_BYTES ((size_t)128 << 10)
#define STALE_NANOSECONDS UINT64_C(3000000000)
/* By default glibc stops unmapping smaller blocks once it has unmapped one of their size. */
#define ALWAYS_UNMAPPED_BYTES (sizeof(long) == 8 ? (size_t)32 << 20 : (size_t)512 << 10)
enum { SLOTS = 32, CALLOCS_PER_TRANSFER = 2, KEEPABLE = FY_BLOCK_UNCHANGED | FY_BLOCK_TRANSFERRED };

static struct {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t), *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t), (*malloc_trim)(size_t);
    void (*free)(void *);
} real;

/* Whoever swaps `block` for BUSY, with acquire, owns the slot until it stores another value with release. To all others
 * the remaining fields are hints, and relaxed. */
static struct slot {
    _Atomic(void *) block;
    atomic_size_t bytes;
    _Atomic uint64_t freed_at;
} slots[SLOTS];
#define BUSY ((void *)slots)

/* Relaxed: counts and hints. */
static atomic_size_t limit, kept_bytes;
static atomic_int callocs_left;

#define PEEK(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

void fy_keep_block_at(const void *start, size_t bytes) {
    fy_keepable_note_transfer(start, bytes);
    atomic_store_explicit(&callocs_left, CALLOCS_PER_TRANSFER, memory_order_relaxed);
}

/* ---- Kept blocks ---- */

size_t fy_kept_bytes(void) {
    return PEEK(kept_bytes);
}

static void *block_in(struct slot *slot) {
    void *block = PEEK(slot->block);
    return block == BUSY ? NULL : block;
}

static bool claim(struct slot *slot, void *expected) {
    return atomic_compare_exchange_strong_explicit(&slot->block, &expected, BUSY, memory_order_acquire,
                                                   memory_order_relaxed);
}

/* Makes the caller the owner of `block`, and returns its size. 0 if the slot does not hold it. */
static size_t take(struct slot *slot, void *block) {
    if (!block || !claim(slot, block))
        return 0;
    size_t bytes = PEEK(slot->bytes);
    atomic_fetch_sub_explicit(&kept_bytes, bytes, memory_order_relaxed);
    atomic_store_explicit(&slot->block, NULL, memory_order_release);
    return bytes;
}

static void release(void *block) {
    int error = errno;
    real.free(block);
    errno = error;
}

static bool evict(struct slot *slot, void *block) {
    size_t bytes = take(slot, block);
    if (bytes)
        release(block);
    return bytes != 0;
}

static bool evict_oldest(void) {
    struct slot *oldest = NULL;
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        if (block_in(slot) && (!oldest || PEEK(slot->freed_at) < PEEK(oldest->freed_at)))
            oldest = slot;
    return oldest && evict(oldest, block_in(oldest));
}

static bool evict_all(void) {
    bool has_freed = false;
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        has_freed |= evict(slot, block_in(slot));
    return has_freed;
}

static void evict_stale(void) {
    uint64_t now = fy_kept_bytes() ? fy_nanoseconds() : 0;
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
        if (PEEK(slot->freed_at) + STALE_NANOSECONDS < now)
            evict(slot, block_in(slot));
}

/* The bytes that may be kept now. Under a limit on the address space they could make an mmap or a new thread fail. */
static size_t room(void) {
    if (fy_is_libc_patched() || fy_is_address_space_limited()) {
        evict_all();
        return 0;
    }
    size_t counted = fy_keepable_counted_bytes();
    size_t most = PEEK(limit);
    return most > counted ? most - counted : 0;
}

static bool is_plain_memory(const void *block, size_t bytes) {
    struct fy_memory_area mapping;
    return fy_mapping_of(block, bytes, &mapping) && mapping.is_writable && mapping.is_anonymous;
}

/* The kernel returns at once where it has nothing to change. */
static bool make_writable(char *block, size_t bytes) {
    size_t skipped = -(uintptr_t)block % fy_page_bytes();
    size_t rest = bytes - skipped;
    return fy_unobserved_mprotect(block + skipped, rest - rest % fy_page_bytes(), PROT_READ | PROT_WRITE) == 0;
}

/* The hooks miss calls through a pointer that the program took before them, and it may count on free to undo those.
 * Reading the mappings is too slow for every frame, so a reused block only gets its rights back. */
static bool rule_out_unseen_changes(void *block, size_t bytes, unsigned traits) {
    int error = errno;
    bool is_safe;
    if (!(traits & FY_BLOCK_REUSED))
        is_safe = is_plain_memory(block, bytes);
    else if (fy_mprotect_ends_pins())
        is_safe = bytes < ALWAYS_UNMAPPED_BYTES || is_plain_memory(block, bytes);
    else
        is_safe = make_writable(block, bytes);
    errno = error;
    return is_safe;
}

static bool keep(void *block, size_t bytes) {
    unsigned traits = fy_keepable_remove(block);
    size_t most = (traits & KEEPABLE) == KEEPABLE && !fy_allocator_may_discard(block) ? room() : 0;
    if (bytes > most || !rule_out_unseen_changes(block, bytes, traits))
        return false;
    atomic_fetch_add_explicit(&kept_bytes, bytes, memory_order_relaxed);
    do {
        for (struct slot *slot = slots; slot < slots + SLOTS && fy_kept_bytes() <= most; slot++)
            if (!PEEK(slot->block) && claim(slot, NULL)) {
                atomic_store_explicit(&slot->bytes, bytes, memory_order_relaxed);
                atomic_store_explicit(&slot->freed_at, fy_nanoseconds(), memory_order_relaxed);
                atomic_store_explicit(&slot->block, block, memory_order_release);
                return true;
            }
    } while (evict_oldest());
    atomic_fetch_sub_explicit(&kept_bytes, bytes, memory_order_relaxed);
    return false;
}

static bool fits(const void *block, size_t block_bytes, size_t bytes, size_t alignment) {
    return fy_kept_block_fits(block_bytes, bytes) && (uintptr_t)block % alignment == 0 &&
           fy_allocator_has_class(block_bytes, bytes, alignment);
}

/* Zeroing is several times faster than faulting in new pages, but these cost nothing until they are touched. So calloc
 * gets only a block that was used all over, and only while transfers go on. */
static bool is_worth_zeroing(const char *block, size_t bytes) {
    return PEEK(callocs_left) > 0 && !fy_page_is_absent(block + bytes / 3) &&
           !fy_page_is_absent(block + bytes / 3 * 2) &&
           atomic_fetch_sub_explicit(&callocs_left, 1, memory_order_relaxed) > 0;
}

/* A loose fit serves arrays whose length varies. If such blocks pile up, they go to lasting arrays instead. */
static bool would_waste(size_t block_bytes, size_t bytes) {
    return block_bytes - bytes > bytes / 4 && fy_keepable_counted_bytes() > PEEK(limit) / 16;
}

static void *reuse_large(size_t bytes, size_t alignment, bool is_zeroed) {
    evict_stale();
    struct slot *best = NULL;
    void *block = NULL;
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        void *candidate = block_in(slot);
        size_t size = PEEK(slot->bytes);
        if (candidate && fits(candidate, size, bytes, alignment) &&
            (!best || size < PEEK(best->bytes) ||
             (size == PEEK(best->bytes) && PEEK(slot->freed_at) > PEEK(best->freed_at)))) {
            best = slot;
            block = candidate;
        }
    }
    if (!best || would_waste(PEEK(best->bytes), bytes) || (is_zeroed && !is_worth_zeroing(block, bytes)))
        return NULL;
    size_t taken = take(best, block);
    if (!taken)
        return NULL;
    /* The address may have come to mean another block since the search. */
    if (!fits(block, taken, bytes, alignment) ||
        !fy_keepable_add(block, taken, KEEPABLE | FY_BLOCK_COUNTED | FY_BLOCK_REUSED)) {
        release(block);
        return NULL;
    }
    return is_zeroed ? memset(block, 0, bytes) : block;
}

/* An alignment that is no power of two is the allocator's to judge. */
static inline void *reuse(size_t bytes, size_t alignment, bool is_zeroed) {
    return bytes >= LARGE_BYTES && __builtin_popcountl(alignment) == 1 ? reuse_large(bytes, alignment, is_zeroed)
                                                                       : NULL;
}

/* ---- The hooks ---- */

static void hooked_free(void *block) {
    size_t bytes = block ? fy_allocator_usable_size(block) : 0;
    if (bytes >= LARGE_BYTES) {
        /* A double free: the allocator gets both. */
        for (struct slot *slot = slots; slot < slots + SLOTS; slot++)
            if (block_in(slot) == block)
                evict(slot, block);
        evict_stale();
        if (keep(block, bytes))
            return;
    }
    real.free(block);
}

/* The allocator's answer, which is asked for again if kept blocks may have been in its way. */
#define RETRYING(call)                                             \
    __extension__({                                                \
        int error = errno;                                         \
        __auto_type answer = (call);                               \
        answer || !evict_all() ? answer : (errno = error, (call)); \
    })

static inline void *fresh(void *block, size_t bytes) {
    if (block && bytes >= LARGE_BYTES)
        fy_keepable_add(block, bytes, FY_BLOCK_UNCHANGED);
    return block;
}

static void *hooked_malloc(size_t bytes) {
    void *block = reuse(bytes, 1, false);
    return block ? block : fresh(RETRYING(real.malloc(bytes)), bytes);
}

static void *hooked_calloc(size_t count, size_t size) {
    size_t bytes;
    void *block = __builtin_mul_overflow(count, size, &bytes) ? NULL : reuse(bytes, 1, true);
    return block ? block : fresh(RETRYING(real.calloc(count, size)), bytes);
}

/* A large block takes its mapping along. */
static void *hooked_realloc(void *block, size_t bytes) {
    if (!block && bytes >= LARGE_BYTES)
        return hooked_malloc(bytes);
    bool was_large = block && fy_allocator_usable_size(block) >= LARGE_BYTES;
    unsigned traits = was_large ? fy_keepable_remove(block) : FY_BLOCK_UNCHANGED;
    void *resized = bytes ? RETRYING(real.realloc(block, bytes)) : real.realloc(block, 0);
    if (resized && bytes >= LARGE_BYTES)
        fy_keepable_add(resized, bytes, traits);
    return resized;
}

static void *hooked_memalign(size_t alignment, size_t bytes) {
    void *block = reuse(bytes, alignment, false);
    return block ? block : fresh(RETRYING(real.memalign(alignment, bytes)), bytes);
}

static void *hooked_aligned_alloc(size_t alignment, size_t bytes) {
    void *block = reuse(bytes, alignment, false);
    return block ? block : fresh(RETRYING(real.aligned_alloc(alignment, bytes)), bytes);
}

static int hooked_posix_memalign(void **result, size_t alignment, size_t bytes) {
    void *block = alignment >= sizeof block ? reuse(bytes, alignment, false) : NULL;
    if (block) {
        *result = block;
        return 0;
    }
    int code = 0;
    (void)RETRYING((code = real.posix_memalign(result, alignment, bytes)) != ENOMEM);
    if (code == 0)
        fresh(*result, bytes);
    return code;
}

static int hooked_malloc_trim(size_t pad) {
    evict_all();
    return real.malloc_trim(pad);
}

/* Unmapping would end the change, so such a block must not reach another allocation. And the program takes a kept block
 * for free address space. The allocator, whose lock may be held here, changes no block that is in use. */
static void before_mapping_change(const void *start, size_t bytes) {
    bytes = fy_whole_pages(bytes);
    fy_keepable_note_mapping_change(start, bytes);
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        void *block = block_in(slot);
        if (fy_overlaps(block, PEEK(slot->bytes), start, bytes))
            evict(slot, block);
    }
}

/* ---- Starting ---- */

#define HOOK(name) fy_hook_function(#name, (void *)hooked_##name, (void **)&real.name)

/* Such a calloc, as musl's, would get a kept block from the hook, take it for fresh pages, and not clear it. */
static bool does_calloc_reach_the_hooks(void) {
    void *block = real.calloc(1, LARGE_BYTES);
    bool does = !block || fy_keepable_remove(block);
    free(block);
    return does;
}

/* Nothing is kept until free is hooked, so a failure before that changes nothing. */
static bool start(void) {
    if (!fy_allocator_find() || fy_is_overcommit_strict() || fy_is_libc_patched())
        return false;
    fy_library_keep_loaded(slots);
    HOOK(malloc_trim);
    return fy_observe_mapping_changes(before_mapping_change) && HOOK(malloc) && HOOK(calloc) && HOOK(realloc) &&
           HOOK(memalign) && HOOK(aligned_alloc) && HOOK(posix_memalign) && !does_calloc_reach_the_hooks() &&
           HOOK(free);
}

/* A second caller does not wait: it may be a constructor, and hooking can wait for those. */
bool fy_watch_allocations(void) {
    static atomic_flag has_begun = ATOMIC_FLAG_INIT;
    static atomic_bool is_hooked; /* relaxed: only an answer */
    if (!atomic_flag_test_and_set_explicit(&has_begun, memory_order_relaxed))
        atomic_store_explicit(&is_hooked, start(), memory_order_relaxed);
    return PEEK(is_hooked);
}

void fy_keep_freed_blocks(size_t limit_bytes) {
    atomic_store_explicit(&limit, limit_bytes, memory_order_relaxed);
}
