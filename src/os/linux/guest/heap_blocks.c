/* The bounds of the program's heap blocks, from hooks on the C library's allocator. Other allocators have ways to free
 * a block that pass no hook, and a stale entry would give a wrong answer. */
#include "os/linux/guest/heap_blocks.h"

#include "os/linux/elf.h"

#include <stdatomic.h>

/* A block of 2^n to 2^(n+1) bytes is in the set for its address divided by 2^n. So the block that holds an address is
 * in one of three sets for each n. A full set loses its older block, so one collision never loses a new one. */
enum { LEAST_ORDER = 6, ORDERS = sizeof(size_t) < 8 ? 31 : 40, SET_BITS = 14, WAYS = 2 };

/* Every malloc and free comes here, and an atomic exchange would cost as much as they do. So two writers can mix their
 * words, and `size` has a checksum of its own `start` above the bytes. It is stored before `start`, which is stored
 * with release and loaded first, with acquire. */
static struct slot { _Atomic uint64_t start, size; } slots[1 << SET_BITS][WAYS];
static atomic_uchar newer_ways[1 << SET_BITS]; /* relaxed: hints */

static struct {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
    void *(*memalign)(size_t, size_t), *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    size_t (*usable_size)(void *);
} real;

static size_t set_at(uintptr_t index, int order) {
    return (size_t)(((uint64_t)index * ORDERS + (uint64_t)order) * 0x9E3779B97F4A7C15U >> (64 - SET_BITS));
}

static size_t set_of(const void *block, size_t bytes) {
    int order = 63 - __builtin_clzll(bytes);
    return set_at((uintptr_t)block >> order, order);
}

static bool starts_at(struct slot *slot, const void *block) {
    return atomic_load_explicit(&slot->start, memory_order_relaxed) == (uintptr_t)block;
}

static uint64_t checksum_of(uint64_t start) {
    return start * 0x9E3779B97F4A7C15U >> ORDERS << ORDERS;
}

static void *remember(void *block) {
    size_t bytes = block ? real.usable_size(block) : 0;
    if (bytes >> LEAST_ORDER) {
        fy_heap_forget(block, bytes); /* an earlier block there may have been freed past the hooks */
        size_t set = set_of(block, bytes);
        bool newer = atomic_load_explicit(&newer_ways[set], memory_order_relaxed);
        bool way = starts_at(&slots[set][newer], NULL) ? newer : !newer;
        struct slot *slot = &slots[set][way];
        atomic_store_explicit(&newer_ways[set], way, memory_order_relaxed);
        atomic_store_explicit(&slot->size, bytes ^ checksum_of((uintptr_t)block), memory_order_relaxed);
        atomic_store_explicit(&slot->start, (uintptr_t)block, memory_order_release);
    }
    return block;
}

/* A race loses the other block, as a collision does. */
void fy_heap_forget(const void *block, size_t usable_bytes) {
    struct slot *set = usable_bytes >> LEAST_ORDER ? slots[set_of(block, usable_bytes)] : NULL;
    for (size_t way = 0; set && way < WAYS; way++)
        if (starts_at(&set[way], block))
            atomic_store_explicit(&set[way].start, 0, memory_order_relaxed);
}

size_t fy_heap_room(const void *pointer) {
    uintptr_t address = (uintptr_t)pointer;
    for (int order = LEAST_ORDER; real.usable_size && order < ORDERS; order++)
        for (size_t i = 0; i < (size_t)3 * WAYS; i++) {
            struct slot *slot = &slots[set_at((address >> order) - i / WAYS, order)][i % WAYS];
            uint64_t start = atomic_load_explicit(&slot->start, memory_order_acquire);
            uint64_t bytes = atomic_load_explicit(&slot->size, memory_order_relaxed) ^ checksum_of(start);
            if (start && !(bytes >> ORDERS) && address - start < bytes)
                return (size_t)(start + bytes - address);
        }
    return 0;
}

static void *hooked_malloc(size_t bytes) {
    return remember(real.malloc(bytes));
}

static void *hooked_calloc(size_t count, size_t size) {
    return remember(real.calloc(count, size));
}

static void *hooked_realloc(void *block, size_t bytes) {
    if (block)
        fy_heap_forget(block, real.usable_size(block));
    return remember(real.realloc(block, bytes));
}

static void *hooked_memalign(size_t alignment, size_t bytes) {
    return remember(real.memalign(alignment, bytes));
}

static void *hooked_aligned_alloc(size_t alignment, size_t bytes) {
    return remember(real.aligned_alloc(alignment, bytes));
}

static int hooked_posix_memalign(void **result, size_t alignment, size_t bytes) {
    int failure = real.posix_memalign(result, alignment, bytes);
    if (!failure)
        remember(*result);
    return failure;
}

static bool find_allocator(const struct fy_module *module, void *unused) {
    static const char *const names[] = {"malloc",   "calloc",        "realloc",       "free",
                                        "memalign", "aligned_alloc", "posix_memalign"};
    (void)unused;
    if (fy_elf_definition(module, "gnu_get_libc_version"))
        real.usable_size = (size_t(*)(void *))fy_module_function(module, "malloc_usable_size");
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (fy_elf_definition(module, names[i]))
            return true;
    return false;
}

#define HOOK(name) fy_hook_function(#name, (void *)hooked_##name, (void **)&real.name)

bool fy_heap_hook(void) {
    fy_modules_each(find_allocator, NULL);
    return real.usable_size && HOOK(realloc) && HOOK(malloc) && HOOK(calloc) && HOOK(memalign) && HOOK(aligned_alloc) &&
           HOOK(posix_memalign);
}
