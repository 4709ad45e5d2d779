/* Keeps large heap blocks that were transferred when the program frees them, and gives them to later allocations, which
 * so get pages that are still mapped and pinned. To the allocator a kept block is in use. Nothing here waits. */
#include "os/linux/elf.h"
#include "os/linux/guest/keepable_blocks.h"
#include "os/linux/guest/mapping_hooks.h"
#include "os/linux/hook_arguments.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

/* glibc unmaps no smaller block. One that stays unused this long is no part of a loop, or of one too slow to gain. */
#define LARGE_BYTES ((size_t)128 << 10)
#define STALE_NANOSECONDS UINT64_C(3000000000)
enum { SLOTS = 32, CALLOCS_PER_TRANSFER = 2 };

static struct {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t), *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t), (*malloc_trim)(size_t);
    void (*free)(void *);
    size_t (*usable_size)(void *), (*nallocx)(size_t, int);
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

void fy_keep_block_at(const void *address) {
    fy_keepable_note_transfer(address);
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

static bool keep(void *block, size_t bytes) {
    if (fy_keepable_remove(block) != FY_BLOCK_TRANSFERRED || bytes > PEEK(limit))
        return false;
    atomic_fetch_add_explicit(&kept_bytes, bytes, memory_order_relaxed);
    do {
        for (struct slot *slot = slots; slot < slots + SLOTS && fy_kept_bytes() <= PEEK(limit); slot++)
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

/* A sized free trusts the size that was asked for, so where there are size classes the block must be of that class. */
static bool fits(const void *block, size_t block_bytes, size_t bytes, size_t alignment) {
    return fy_kept_block_fits(block_bytes, bytes) && (uintptr_t)block % alignment == 0 &&
           (!real.nallocx || real.nallocx(bytes, __builtin_ctzl(alignment)) == block_bytes);
}

/* Zeroing is several times faster than faulting in new pages, but these cost nothing until they are touched. So calloc
 * gets only a block that was used all over, and only while transfers go on. */
static bool is_worth_zeroing(const char *block, size_t bytes) {
    return PEEK(callocs_left) > 0 && !fy_page_is_absent(block + bytes / 3) &&
           !fy_page_is_absent(block + bytes / 3 * 2) &&
           atomic_fetch_sub_explicit(&callocs_left, 1, memory_order_relaxed) > 0;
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
    size_t taken = best && (!is_zeroed || is_worth_zeroing(block, bytes)) ? take(best, block) : 0;
    if (!taken)
        return NULL;
    /* The address may have come to mean another block since the search. */
    if (!fits(block, taken, bytes, alignment)) {
        release(block);
        return NULL;
    }
    fy_keepable_add(block, taken, FY_BLOCK_TRANSFERRED);
    return is_zeroed ? memset(block, 0, bytes) : block;
}

/* An alignment that is no power of two is the allocator's to judge. */
static inline void *reuse(size_t bytes, size_t alignment, bool is_zeroed) {
    return bytes >= LARGE_BYTES && __builtin_popcountl(alignment) == 1 ? reuse_large(bytes, alignment, is_zeroed)
                                                                       : NULL;
}

/* ---- The hooks ---- */

static void hooked_free(void *block) {
    size_t bytes = block ? real.usable_size(block) : 0;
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
        fy_keepable_add(block, bytes, FY_BLOCK_ALLOCATED);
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
    bool was_large = block && real.usable_size(block) >= LARGE_BYTES;
    enum fy_block_use use = was_large ? fy_keepable_remove(block) : FY_BLOCK_ALLOCATED;
    void *resized = bytes ? RETRYING(real.realloc(block, bytes)) : real.realloc(block, 0);
    if (resized && bytes >= LARGE_BYTES)
        fy_keepable_add(resized, bytes, use);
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
    fy_keepable_remove_range(start, bytes);
    for (struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        void *block = block_in(slot);
        if (fy_overlaps(block, PEEK(slot->bytes), start, bytes))
            evict(slot, block);
    }
}

/* ---- Starting ---- */

/* Its calloc calls malloc, which would be the hook, and does not clear a large block: it takes that for fresh pages. */
static bool is_musl(const struct fy_module *module) {
    return !FY_IS_GLIBC && fy_elf_definition(module, "__libc_start_main");
}

/* The first module that defines any of these must define them all. */
static bool find_allocator(const struct fy_module *module, void *is_usable) {
    static const char *const names[] = {"malloc",   "calloc",        "realloc",        "free",
                                        "memalign", "aligned_alloc", "posix_memalign", "malloc_usable_size"};
    size_t defined = 0;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        defined += fy_elf_definition(module, names[i]) != NULL;
    real.usable_size = (size_t(*)(void *))fy_module_function(module, "malloc_usable_size");
    real.nallocx = (size_t(*)(size_t, int))fy_module_function(module, "nallocx");
    /* One with an operator delete of its own may trust sizes, and only nallocx tells its size classes. */
    *(bool *)is_usable = defined == sizeof names / sizeof *names && real.usable_size &&
                         (real.nallocx || !fy_elf_definition(module, "_ZdlPv")) &&
                         !fy_elf_definition(module, "__sanitizer_set_report_path") && !is_musl(module);
    return defined != 0;
}

#define HOOK(name) fy_hook_function(#name, (void *)hooked_##name, (void **)&real.name)

/* Nothing is kept until free is hooked, so a failure before that changes nothing. */
static bool start(void) {
    bool is_usable = false;
    fy_modules_each(find_allocator, &is_usable);
    if (!is_usable)
        return false;
    fy_library_keep_loaded(slots);
    fy_observe_mapping_changes(before_mapping_change);
    HOOK(malloc_trim);
    return HOOK(malloc) && HOOK(calloc) && HOOK(realloc) && HOOK(memalign) && HOOK(aligned_alloc) &&
           HOOK(posix_memalign) && HOOK(free);
}

/* A second caller does not wait: it may be a constructor, and hooking waits for those. */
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
