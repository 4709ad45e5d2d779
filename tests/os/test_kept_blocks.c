/* fy_keep_freed_blocks, on whichever allocator is preloaded. */
#include "children.h"
#include "support/support.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LIMIT (64 * MiB)

/* The linker puts this in the place of fy_nanoseconds, so that no block ages on a slow machine. */
static _Atomic uint64_t now = 1;
uint64_t fake_clock(void) __asm__("__wrap_fy_nanoseconds");
uint64_t fake_clock(void) {
    return now++;
}

static int start_empty(void **state) {
    (void)state;
    fy_keep_freed_blocks(LIMIT);
    malloc_trim(0);
    return fy_kept_bytes() != 0;
}

/* Returns where the block was. */
static uintptr_t transfer_and_free(char *block, size_t bytes) {
    uintptr_t address = (uintptr_t)block;
    memset(block, 1, bytes);
    fy_keep_block_at(block + bytes / 2, bytes - bytes / 2);
    free(block);
    return address; /* NOLINT(clang-analyzer-unix.Malloc): only compared */
}

static uintptr_t keep_new(size_t bytes) {
    return transfer_and_free(malloc(bytes), bytes);
}

static bool gets(void *block, uintptr_t address) {
    bool is_same = (uintptr_t)block == address;
    free(block);
    return is_same;
}

static void only_large_transferred_blocks_are_kept(void **state) {
    (void)state;
    keep_new(64 * KiB);
    keep_new(LIMIT + MiB);
    free(malloc(MiB));
    assert_int_equal(fy_kept_bytes(), 0);
    keep_new(MiB);
    assert_in_range(fy_kept_bytes(), MiB, 2 * MiB);
}

/* Several attempts, since the allocator has to use the address again. */
static void a_transfer_of_earlier_memory_at_its_address_keeps_no_block(void **state) {
    (void)state;
    for (int attempt = 0; attempt < 8; attempt++) {
        char *volatile block = malloc(MiB);
        free(block);
        fy_keep_block_at(block + MiB / 2, 1); /* NOLINT(clang-analyzer-unix.Malloc): only compared */
        free(malloc(MiB));
        assert_int_equal(fy_kept_bytes(), 0);
    }
}

static void every_allocation_function_gets_the_block_again(void **state) {
    (void)state;
    uintptr_t address = transfer_and_free(aligned_alloc(4096, MiB), MiB);
    errno = EDOM;
    void *block = malloc(MiB);
    assert_int_equal(fy_kept_bytes(), 0);
    assert_true(gets(block, address));
    assert_true(gets(memalign(64, MiB), address));
    assert_true(gets(aligned_alloc(4096, MiB), address));
    assert_int_equal(posix_memalign(&block, 64, MiB), 0);
    assert_true(gets(block, address));
    assert_int_equal(errno, EDOM);
    assert_int_equal(posix_memalign(&block, 2, MiB), EINVAL);
    assert_int_equal(posix_memalign(&block, 48, MiB), EINVAL);
    assert_true(fy_kept_bytes() >= MiB);
}

static void the_best_fit_wins_and_then_the_newest(void **state) {
    (void)state;
    char *blocks[] = {malloc(4 * MiB), malloc(4 * MiB), malloc(6 * MiB)};
    transfer_and_free(blocks[0], 4 * MiB);
    uintptr_t newer = transfer_and_free(blocks[1], 4 * MiB);
    transfer_and_free(blocks[2], 6 * MiB);
    size_t kept = fy_kept_bytes();
    void *misfits[] = {malloc(MiB), malloc(7 * MiB), memalign(1024 * MiB, 4 * MiB)};
    assert_int_equal(fy_kept_bytes(), kept);
    assert_true(gets(malloc(4 * MiB), newer));
    for (size_t i = 0; i < 3; i++)
        free(misfits[i]);
}

static void calloc_zeroes_a_used_block_while_transfers_go_on(void **state) {
    (void)state;
    uintptr_t address = keep_new(MiB);
    char *block = calloc(KiB, KiB);
    for (size_t i = 0; i < MiB; i++)
        assert_true(((volatile char *)block)[i] == 0);
    assert_true(gets(block, address));
    assert_true(gets(calloc(1, MiB), address));
    assert_false(gets(calloc(1, MiB), address));
}

static void calloc_leaves_a_block_that_was_barely_touched(void **state) {
    (void)state;
    char *block = aligned_alloc(64 * KiB, MiB);
    uintptr_t address = (uintptr_t)block;
    assert_int_equal(madvise(block, MiB, MADV_DONTNEED), 0);
    transfer_and_free(block, 1);
    assert_false(gets(calloc(1, MiB), address));
}

static void the_oldest_make_room(void **state) {
    (void)state;
    char *blocks[40];
    for (size_t i = 0; i < 40; i++)
        blocks[i] = malloc(256 * KiB);
    uintptr_t last = 0;
    for (size_t i = 0; i < 40; i++)
        last = transfer_and_free(blocks[i], 1);
    assert_in_range(fy_kept_bytes(), 8 * MiB, 9 * MiB);
    assert_true(gets(malloc(256 * KiB), last));
    fy_keep_freed_blocks(5 * MiB);
    last = keep_new(4 * MiB);
    assert_in_range(fy_kept_bytes(), 4 * MiB + 256 * KiB, 5 * MiB);
    assert_true(gets(malloc(4 * MiB), last));
}

/* Each lasting array gets the resident block of a temporary one, and might have left fresh pages untouched. */
static size_t count_reuses_by_lasting_arrays(size_t transferred_bytes) {
    enum { FRAMES = 20 };
    fy_keep_freed_blocks(9 * MiB / 2);
    char *lasting[FRAMES];
    size_t reuses = 0;
    for (size_t i = 0; i < FRAMES; i++) {
        keep_new(MiB);
        reuses += fy_kept_bytes() != 0;
        lasting[i] = malloc(MiB);
        assert_int_equal(fy_kept_bytes(), 0);
        fy_keep_block_at(lasting[i], transferred_bytes);
        /* More blocks than the table has entries. */
        void *others[130];
        for (size_t other = 0; other < FY_COUNT(others); other++)
            others[other] = malloc(128 * KiB);
        for (size_t other = 0; other < FY_COUNT(others); other++)
            free(others[other]);
    }
    for (size_t i = 0; i < FRAMES; i++)
        free(lasting[i]);
    malloc_trim(0);
    return reuses;
}

static void a_reused_block_counts_until_it_is_transferred_or_freed(void **state) {
    (void)state;
    assert_int_equal(count_reuses_by_lasting_arrays(64 * KiB), 4);
    assert_int_equal(count_reuses_by_lasting_arrays(MiB), 20);
}

static void loose_fits_end_when_they_pile_up(void **state) {
    (void)state;
    char *lasting[20];
    size_t reuses = 0;
    for (size_t i = 0; i < FY_COUNT(lasting); i++) {
        uintptr_t address = keep_new(3 * MiB);
        lasting[i] = malloc(2 * MiB);
        reuses += (uintptr_t)lasting[i] == address;
    }
    for (size_t i = 0; i < FY_COUNT(lasting); i++)
        free(lasting[i]);
    /* An allocator with size classes has no loose fits. */
    assert_int_equal(reuses, dlsym(RTLD_DEFAULT, "nallocx") ? 0 : 2);
}

static void nothing_stays_kept_under_a_limit_on_the_address_space(void **state) {
    (void)state;
    const unsigned resources[] = {RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < FY_COUNT(resources); i++) {
        keep_new(2 * MiB);
        assert_true(fy_kept_bytes() >= 2 * MiB);
        assert_int_equal(setrlimit(resources[i], &(struct rlimit){RLIM_INFINITY / 2, RLIM_INFINITY}), 0);
        keep_new(MiB);
        assert_int_equal(setrlimit(resources[i], &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}), 0);
        assert_int_equal(fy_kept_bytes(), 0);
    }
}

static int (*mallctl)(const char *, void *, size_t *, void *, size_t);

static void a_block_of_an_arena_that_the_program_can_destroy_is_not_kept(void **state) {
    (void)state;
    unsigned arena, earlier;
    size_t bytes = sizeof arena;
    assert_int_equal(mallctl("arenas.create", &arena, &bytes, NULL, 0), 0);
    assert_int_equal(mallctl("thread.arena", &earlier, &bytes, &arena, bytes), 0);
    keep_new(4 * MiB);
    assert_int_equal(mallctl("thread.arena", NULL, NULL, &earlier, bytes), 0);
    assert_int_equal(fy_kept_bytes(), 0);
    keep_new(16 * MiB); /* from the arena for oversize blocks */
    assert_true(fy_kept_bytes() >= 16 * MiB);
}

static void an_unused_block_goes_at_a_later_large_call(void **state) {
    (void)state;
    keep_new(MiB);
    now += UINT64_C(60000000000);
    free(malloc(8 * MiB));
    assert_int_equal(fy_kept_bytes(), 0);
}

static void a_failed_allocation_frees_them_all(void **state) {
    (void)state;
    keep_new(MiB);
    volatile size_t too_many = PTRDIFF_MAX;
    assert_null(malloc(too_many));
    assert_int_equal(errno, ENOMEM);
    assert_int_equal(fy_kept_bytes(), 0);
}

/* In a child, since the allocator may end the process. If it does not, the block must not stay kept. */
static void a_double_free_reaches_the_allocator(void **state) {
    (void)state;
    char *volatile block = malloc(MiB);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        close(STDERR_FILENO);
        transfer_and_free(block, MiB);
        free(block);
        _exit(fy_kept_bytes() != 0);
    }
    int status = status_of(child);
    assert_true(WIFSIGNALED(status) || status == 0);
    free(block);
}

/* In a child, since the allocator may still count on those pages. */
static void a_fixed_mapping_frees_the_block_that_lies_there(void **state) {
    (void)state;
    pid_t child = fork();
    if (child == 0) {
        char *blocks[] = {memalign(64 * KiB, MiB), memalign(64 * KiB, MiB), memalign(64 * KiB, MiB)};
        for (size_t i = 0; i < 3; i++)
            transfer_and_free(blocks[i], MiB);
        size_t all = fy_kept_bytes();
        int flags = MAP_PRIVATE | MAP_ANONYMOUS;
        bool is_right = mmap(blocks[0], MiB, PROT_NONE, flags, -1, 0) != MAP_FAILED && fy_kept_bytes() == all;
        is_right &= mmap(blocks[0], MiB, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0) == blocks[0];
        size_t rest = fy_kept_bytes();
        is_right &= mmap64(blocks[1] + MiB / 2, 1, PROT_READ, flags | MAP_FIXED, -1, 0) == blocks[1] + MiB / 2;
        _exit(!(is_right && all > rest && rest > fy_kept_bytes() && fy_kept_bytes() >= MiB));
    }
    assert_int_equal(status_of(child), 0);
}

static bool change_page(char *page, int way) {
    size_t bytes = fy_page_bytes();
    int flags = MAP_SHARED | MAP_ANONYMOUS;
    int ends[2];
    switch (way) {
    case 0:
        return mprotect(page, bytes, PROT_READ) == 0;
    case 1:
        return syscall(SYS_mprotect, page, bytes, (long)PROT_NONE) == 0;
    case 2:
        return madvise(page, bytes, MADV_DONTFORK) == 0;
    case 3:
        return madvise(page, bytes, MADV_WIPEONFORK) == 0;
    case 4:
        return mlock(page, bytes) == 0;
    case 5:
        return mmap(page, bytes, PROT_READ, flags | MAP_FIXED, -1, 0) == page;
    case 6:
        return mremap(mmap(NULL, bytes, PROT_READ, flags, -1, 0), bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, page) ==
               page;
    case 7:
        return pipe(ends) == 0 && vmsplice(ends[1], &(struct iovec){page, 1}, 1, 0) == 1;
    case 8:
        return pipe(ends) == 0 && syscall(SYS_vmsplice, ends[1], &(struct iovec){page, 1}, 1L, 0) == 1;
    default: {
        int segment = shmget(IPC_PRIVATE, bytes, 0600);
        void *attached = shmat(segment, page, SHM_REMAP);
        return shmctl(segment, IPC_RMID, NULL) == 0 && attached == page;
    }
    }
}

/* In a child, since the allocator may use those pages again. */
static void a_block_whose_mapping_was_changed_is_not_kept(void **state) {
    (void)state;
    for (int way = 0; way < 10; way++) {
        pid_t child = fork();
        if (child == 0) {
            char *block = memalign(64 * KiB, MiB);
            bool has_changed = change_page(block + MiB / 2, way);
            transfer_and_free(block, 1);
            _exit(!has_changed || fy_kept_bytes());
        }
        assert_int_equal(status_of(child), 0);
    }
}

/* No hook sees calls through these. */
static int (*volatile early_mprotect)(void *, size_t, int);
static void *(*volatile early_mmap)(void *, size_t, int, int, int, off_t);

static void a_change_past_the_hooks_reaches_no_later_block(void **state) {
    (void)state;
    for (int way = 0; way < 3; way++) {
        pid_t child = fork();
        if (child == 0) {
            /* The allocator would unmap so large a block at every free. */
            size_t bytes = way == 2 ? 40 * MiB : MiB;
            char *block = memalign(64 * KiB, bytes);
            bool is_right = true;
            if (way == 2) {
                uintptr_t address = transfer_and_free(block, 1);
                is_right = fy_kept_bytes() && (uintptr_t)(block = memalign(64 * KiB, bytes)) == address;
            }
            char *page = block + MiB / 2;
            int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED;
            is_right &= way == 0 ? early_mmap(page, 1, PROT_READ | PROT_WRITE, flags, -1, 0) == page
                                 : early_mprotect(page, 1, PROT_NONE) == 0;
            transfer_and_free(block, 1);
            /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it has been kept */
            _exit(!is_right || (fy_kept_bytes() && (way < 2 || !fy_store_random(page, 1))));
        }
        assert_int_equal(status_of(child), 0);
    }
}

/* It may have been changed unseen. */
static char *block_from_before;

static void a_block_from_before_the_start_is_not_kept_even_after_realloc(void **state) {
    (void)state;
    transfer_and_free(realloc(block_from_before, 2 * MiB), MiB);
    assert_int_equal(fy_kept_bytes(), 0);
}

static void huge_page_advice_and_realloc_leave_a_block_keepable(void **state) {
    (void)state;
    char *block = memalign(64 * KiB, MiB);
    madvise(block, MiB, MADV_HUGEPAGE);
    uintptr_t address = transfer_and_free(realloc(block, 2 * MiB), MiB);
    void *volatile none = NULL;
    assert_true(fy_kept_bytes() >= 2 * MiB);
    assert_true(gets(realloc(none, 2 * MiB), address));
}

static void many_lasting_blocks_leave_room_for_a_new_one(void **state) {
    (void)state;
    void *lasting[300];
    for (size_t i = 0; i < FY_COUNT(lasting); i++)
        lasting[i] = malloc(128 * KiB);
    keep_new(MiB);
    assert_true(fy_kept_bytes() >= MiB);
    for (size_t i = 0; i < FY_COUNT(lasting); i++)
        free(lasting[i]);
}

static void many_lasting_reused_blocks_do_too(void **state) {
    (void)state;
    void *lasting[140];
    for (size_t i = 0; i < FY_COUNT(lasting); i++) {
        uintptr_t address = keep_new(128 * KiB);
        lasting[i] = malloc(128 * KiB);
        assert_int_equal((uintptr_t)lasting[i], address);
    }
    char *arrays[] = {malloc(MiB), malloc(MiB), malloc(MiB)};
    for (size_t i = 0; i < FY_COUNT(arrays); i++)
        transfer_and_free(arrays[i], MiB);
    assert_true(fy_kept_bytes() >= 3 * MiB);
    for (size_t i = 0; i < FY_COUNT(lasting); i++)
        free(lasting[i]);
}

static void *churn(void *mark) {
    bool is_intact = true;
    for (size_t round = 0; round < 5000; round++) {
        size_t bytes = (1 + round % 7) * 128 * KiB;
        void *volatile *block = malloc(bytes);
        block[0] = block[bytes / sizeof *block - 1] = mark;
        fy_keep_block_at((void *)block, bytes);
        if (round % 64 == 0)
            malloc_trim(0);
        is_intact &= block[0] == mark && block[bytes / sizeof *block - 1] == mark;
        free((void *)block);
    }
    return is_intact ? mark : NULL;
}

static void no_two_threads_get_one_block(void **state) {
    fy_keep_freed_blocks(2 * MiB);
    pthread_t threads[4];
    static char marks[4];
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, marks + i), 0);
    for (size_t i = 0; i < 4; i++) {
        void *mark;
        pthread_join(threads[i], &mark);
        assert_ptr_equal(mark, marks + i);
    }
    assert_true(fy_kept_bytes() <= 2 * MiB);
    assert_int_equal(start_empty(state), 0);
}

int main(int argc, char **argv) {
    if (argc > 1 && (strcmp(argv[1], "old-kernel") != 0 || personality(UNAME26) < 0))
        return 2;
    if (IS_SANITIZED)
        return fy_watch_allocations();
    block_from_before = malloc(MiB);
    early_mprotect = mprotect;
    early_mmap = mmap;
    if (!fy_watch_allocations())
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(only_large_transferred_blocks_are_kept, start_empty),
        cmocka_unit_test_setup(a_transfer_of_earlier_memory_at_its_address_keeps_no_block, start_empty),
        cmocka_unit_test_setup(every_allocation_function_gets_the_block_again, start_empty),
        cmocka_unit_test_setup(the_best_fit_wins_and_then_the_newest, start_empty),
        cmocka_unit_test_setup(calloc_zeroes_a_used_block_while_transfers_go_on, start_empty),
        cmocka_unit_test_setup(calloc_leaves_a_block_that_was_barely_touched, start_empty),
        cmocka_unit_test_setup(the_oldest_make_room, start_empty),
        cmocka_unit_test_setup(a_reused_block_counts_until_it_is_transferred_or_freed, start_empty),
        cmocka_unit_test_setup(loose_fits_end_when_they_pile_up, start_empty),
        cmocka_unit_test_setup(nothing_stays_kept_under_a_limit_on_the_address_space, start_empty),
        cmocka_unit_test_setup(an_unused_block_goes_at_a_later_large_call, start_empty),
        cmocka_unit_test_setup(a_failed_allocation_frees_them_all, start_empty),
        cmocka_unit_test_setup(a_double_free_reaches_the_allocator, start_empty),
        cmocka_unit_test_setup(a_fixed_mapping_frees_the_block_that_lies_there, start_empty),
        cmocka_unit_test_setup(a_block_whose_mapping_was_changed_is_not_kept, start_empty),
        cmocka_unit_test_setup(a_change_past_the_hooks_reaches_no_later_block, start_empty),
        cmocka_unit_test_setup(a_block_from_before_the_start_is_not_kept_even_after_realloc, start_empty),
        cmocka_unit_test_setup(huge_page_advice_and_realloc_leave_a_block_keepable, start_empty),
        cmocka_unit_test_setup(many_lasting_blocks_leave_room_for_a_new_one, start_empty),
        cmocka_unit_test_setup(no_two_threads_get_one_block, start_empty),
        /* Last, since the blocks that drop out stay counted. */
        cmocka_unit_test_setup(many_lasting_reused_blocks_do_too, start_empty),
    };
    const struct CMUnitTest of_jemalloc[] = {
        cmocka_unit_test_setup(a_block_of_an_arena_that_the_program_can_destroy_is_not_kept, start_empty),
    };
    *(void **)&mallctl = dlsym(RTLD_DEFAULT, "mallctl");
    return cmocka_run_group_tests(tests, NULL, NULL) || (mallctl && cmocka_run_group_tests(of_jemalloc, NULL, NULL));
}
