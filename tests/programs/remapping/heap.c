/* Memory that the C library or the program's image provides. */
#include "remapping.h"

#include <malloc.h>

/* Above the most that malloc takes from its heap, so it gets a mapping of its own. */
#define MAPPED_BYTES (33 * MiB)

static void allocate_and_free(size_t bytes, bool trims) {
    for (int i = 0; i < 3; i++) {
        free(use_often(malloc(bytes), case_bytes));
        if (trims)
            malloc_trim(0);
    }
}

static void freed_and_allocated_again(void) {
    allocate_and_free(MAPPED_BYTES, false);
}

static void reallocated(void) {
    char *host = use_often(malloc(MAPPED_BYTES), case_bytes);
    const size_t sizes[] = {2 * MAPPED_BYTES, case_bytes / 2, case_bytes, MAPPED_BYTES};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        uint32_t seed = round_trip(host, case_bytes / 2);
        char *moved = realloc(host, sizes[i]);
        EXPECT(moved && holds(moved, case_bytes / 2, seed, 1));
        host = use_often(moved, sizes[i] < case_bytes ? sizes[i] : case_bytes);
    }
    free(host);
    allocate_and_free(MAPPED_BYTES, false);
}

/* Freed memory that is kept mapped is no longer zero. */
static void cleared_by_calloc_after_a_free(void) {
    const size_t sizes[] = {case_bytes, MAPPED_BYTES};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        free(use_often(malloc(sizes[i]), case_bytes));
        char *host = calloc(1, sizes[i]);
        EXPECT(host);
        expect_upload(host, case_bytes);
        EXPECT(*host == 0 && !memcmp(host, host + 1, case_bytes - 1));
        free(host);
    }
}

static void heap_trimmed(void) {
    mallopt(M_MMAP_MAX, 0);
    allocate_and_free(case_bytes, true);
    mallopt(M_MMAP_MAX, 65536);
}

/* The break goes back only while malloc has put nothing above it. So the driver's buffers get free room below it. */
static void break_lowered_and_raised(void) {
    intptr_t bytes = (intptr_t)(case_bytes + PAGE);
    for (int attempt = 0; attempt < 8; attempt++) {
        mallopt(M_MMAP_MAX, 0);
        void *volatile room = malloc(16 * case_bytes);
        mallopt(M_MMAP_MAX, 65536);
        char *start = sbrk(bytes);
        free(room);
        EXPECT((intptr_t)start != -1);
        char *host = use_often(start + (PAGE - (uintptr_t)start % PAGE) % PAGE, case_bytes);
        if (sbrk(0) == start + bytes) {
            EXPECT(brk(start) == 0 && sbrk(bytes) == start);
            expect_transfers(host, case_bytes);
            return;
        }
    }
    skip("malloc keeps moving the break");
}

static void static_array_discarded_and_mapped_over(void) {
    static char array[MiB + 64 * KiB];
    char *host = use_often(array + (PAGE - (uintptr_t)array % PAGE) % PAGE, MiB);
    EXPECT(madvise(host + MiB / 2, PAGE, MADV_DONTNEED) == 0);
    expect_transfers(host, MiB);
    expect_transfers(map_over(host, MiB), MiB);
}

static void array_on_the_main_stack_discarded(void) {
    char array[MiB + 64 * KiB];
    char *host = use_often(array + (PAGE - (uintptr_t)array % PAGE) % PAGE, MiB);
    EXPECT(madvise(host, MiB, MADV_DONTNEED) == 0);
    expect_transfers(host, MiB);
}

const struct test_case heap_cases[] = {
    CASE(freed_and_allocated_again),         CASE(reallocated),
    CASE(cleared_by_calloc_after_a_free),    CASE(heap_trimmed),
    CASE(break_lowered_and_raised),          CASE(static_array_discarded_and_mapped_over),
    CASE(array_on_the_main_stack_discarded), {0},
};
