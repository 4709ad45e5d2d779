/* Keeps large heap blocks that were transferred when the program frees them, and gives them to later allocations, which
 * so get pages that are still mapped and pinned. To the allocator a kept block is in use. Nothing here waits. */
#include "os/linux/elf.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

/* glibc unmaps no smaller block. One that stays unused this long is no part of a loop, or of one too slow to gain. */
#define LARGE_BYTES ((size_t)128 << 10)
#define STALE_NANOSECONDS UINT64_C(3000000000)
enum { SLOTS = 32, ADDRESSES = 64, CALLOCS_PER_TRANSFER = 2 };

static struct {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t), *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t), (*malloc_trim)(size_t);
    void (*free)(void *);
    size_t (*usable_size)(void *), (*nallocx)(size_t, int);
    void *(*mmap)(void *, size_t, int, int, int, long), *(*mmap64)(void *, size_t, int, int, int, int64_t);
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
static atomic_size_t limit, kept_bytes, next_address;
static atomic_uintptr_t addresses[ADDRESSES];
static atomic_int callocs_left;

#define PEEK(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

/* ---- Addresses that were transferred ---- */

static atomic_uintptr_t *find_address(const void *start, size_t bytes) {
    for (size_t i = 0; i < ADDRESSES; i++)
        if (PEEK(addresses[i]) - (uintptr_t)start < bytes)
            return &addresses[i];
    return NULL;
}

static void note_address(const void *address) {
    if (!find_address(address, 1))
        atomic_store_explicit(&addresses[atomic_fetch_add_explicit(&next_address, 1, memory_order_relaxed) % ADDRESSES],
                              (uintptr_t)address, memory_order_relaxed);
}

static void forget_addresses(const void *start, size_t bytes) {
    for (atomic_uintptr_t *address; (address = find_address(start, bytes));)
        atomic_store_explicit(address, 0, memory_order_relaxed);
}

/* For a block from the allocator: what was transferred at its addresses was other memory. */
static inline void *fresh(void *block, size_t bytes) {
    if (block && bytes >= LARGE_BYTES)
        forget_addresses(block, bytes);
    return block;
}

void fy_keep_block_at(const void *address) {
    note_address(address);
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

static void release(void *block, size_t bytes) {
    forget_addresses(block, bytes);
    int error = errno;
    real.free(block);
    errno = error;
}

static bool evict(struct slot *slot, void *block) {
    size_t bytes = take(slot, block);
    if (bytes)
        release(block, bytes);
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
    if (bytes > PEEK(limit) || !find_address(block, bytes))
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
        release(block, taken);
        return NULL;
    }
    note_address(block);
    return is_zeroed ? memset(block, 0, bytes) : block;
}

/* An alignment that is no power of two is the allocator's to judge. */
static inline void *reuse(size_t bytes, size_t alignment, bool is_zeroed) {
    return bytes >= LARGE_BYTES && __builtin_popcountl(alignment) == 1 ? reuse_large(bytes, alignment, is_zeroed)
                                                                       : NULL;
}

/* ---- The hooks ---- */

static void hooked_free(void *block) {
    size_t bytes = block && PEEK(next_address) ? real.usable_size(block) : 0;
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

static void *hooked_malloc(size_t bytes) {
    void *block = reuse(bytes, 1, false);
    return block ? block : fresh(RETRYING(real.malloc(bytes)), bytes);
}

static void *hooked_calloc(size_t count, size_t size) {
    size_t bytes;
    void *block = __builtin_mul_overflow(count, size, &bytes) ? NULL : reuse(bytes, 1, true);
    return block ? block : fresh(RETRYING(real.calloc(count, size)), bytes);
}

static void *hooked_realloc(void *block, size_t bytes) {
    void *resized = bytes ? RETRYING(real.realloc(block, bytes)) : real.realloc(block, 0);
    return resized == block ? resized : fresh(resized, bytes);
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

/* The program takes a kept block for free address space. Only MAP_FIXED counts: the allocator, which may hold its lock
 * here, can give a kept block's address as a hint. */
static void before_mmap(const void *start, size_t bytes, int flags) {
    for (struct slot *slot = slots; slot < slots + SLOTS && flags & MAP_FIXED; slot++) {
        void *block = block_in(slot);
        if ((uintptr_t)block - (uintptr_t)start < bytes || (uintptr_t)start - (uintptr_t)block < PEEK(slot->bytes))
            evict(slot, block);
    }
}

static void *hooked_mmap(void *start, size_t bytes, int rights, int flags, int descriptor, long offset) {
    before_mmap(start, bytes, flags);
    return real.mmap(start, bytes, rights, flags, descriptor, offset);
}

static void *hooked_mmap64(void *start, size_t bytes, int rights, int flags, int descriptor, int64_t offset) {
    before_mmap(start, bytes, flags);
    return real.mmap64(start, bytes, rights, flags, descriptor, offset);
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

static bool is_started;

#define HOOK(name) fy_hook_function(#name, (void *)hooked_##name, (void **)&real.name)

/* Nothing is kept until free is hooked, so a failure before that changes nothing. */
static void start(void) {
    bool is_usable = false;
    fy_modules_each(find_allocator, &is_usable);
    if (!is_usable)
        return;
    fy_library_keep_loaded(slots);
    HOOK(malloc_trim);
    /* Elsewhere mmap's offset may be wider than a long. */
    if (FY_IS_GLIBC)
        HOOK(mmap);
    HOOK(mmap64);
    is_started = HOOK(malloc) && HOOK(calloc) && HOOK(realloc) && HOOK(memalign) && HOOK(aligned_alloc) &&
                 HOOK(posix_memalign) && HOOK(free);
}

bool fy_keep_freed_blocks(size_t limit_bytes) {
    static fy_once_flag once = FY_ONCE_INIT;
    fy_once(&once, start);
    atomic_store_explicit(&limit, is_started ? limit_bytes : 0, memory_order_relaxed);
    return is_started;
}
