/* mmap, munmap, mremap and mprotect. */
#include "remapping.h"

#include <signal.h>
#include <sys/syscall.h>

#ifdef SYS_mmap2
#define MAP_CALL SYS_mmap2
#else
#define MAP_CALL SYS_mmap
#endif

static void unmapped_and_mapped_again(void) {
    char *host = used_pages();
    EXPECT(munmap(host, case_bytes) == 0);
    check_and_unmap(map_again(host, case_bytes));
}

static void unmapped_by_system_call(void) {
    char *host = used_pages();
    EXPECT(syscall(SYS_munmap, host, case_bytes) == 0);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    host = (char *)syscall(MAP_CALL, host, case_bytes, READ_WRITE, ANONYMOUS, -1, 0L);
    EXPECT(host != MAP_FAILED);
    check_and_unmap(host);
}

static void mapped_over(void) {
    check_and_unmap(map_over(used_pages(), case_bytes));
}

static void mapped_over_many_times_between_transfers(void) {
    char *host = used_pages();
    for (int i = 0; i < 2000; i++)
        *map_over(host + (size_t)i % (case_bytes / PAGE) * PAGE, PAGE) = 1;
    check_and_unmap(host);
}

static void mapped_over_before_every_transfer(void) {
    char *host = used_pages();
    for (int i = 0; i < 2 * OFTEN; i++)
        round_trip(map_over(host, case_bytes), case_bytes);
    check_and_unmap(host);
}

/* The range starts and ends inside a page. */
static void first_or_last_page_mapped_over(void) {
    char *host = fresh_pages(case_bytes);
    size_t bytes = case_bytes - 2 * PAGE + 8;
    char *inner = use_often(host + PAGE - 4, bytes);
    map_over(host, PAGE);
    expect_transfers(inner, bytes);
    map_over(host + case_bytes - PAGE, PAGE);
    expect_transfers(inner, bytes);
    check_and_unmap(host);
}

static void one_call_maps_over_several_ranges(void) {
    char *host = fresh_pages(case_bytes);
    size_t part = case_bytes / 4;
    for (size_t i = 0; i < 4; i++)
        use_often(host + i * part, part - PAGE);
    map_over(host, case_bytes);
    for (size_t i = 0; i < 4; i++)
        expect_transfers(host + i * part, part - PAGE);
    check_and_unmap(host);
}

static char *volatile signalled_pages;

static void map_over_on_signal(int number) {
    (void)number;
    map_over(signalled_pages, case_bytes);
}

static void mapped_over_in_a_signal_handler(void) {
    signalled_pages = used_pages();
    EXPECT(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = map_over_on_signal, .sa_flags = (int)SA_RESETHAND},
                     NULL) == 0);
    EXPECT(raise(SIGUSR1) == 0);
    check_and_unmap(signalled_pages);
}

/* ---- mremap ---- */

static void move(char *from, char *to, int more_flags) {
    EXPECT(mremap(from, case_bytes, case_bytes, MREMAP_MAYMOVE | MREMAP_FIXED | more_flags, to) == to);
}

static void other_pages_moved_here(void) {
    char *host = used_pages();
    char *other = used_pages();
    uint32_t seed = round_trip(other, case_bytes);
    move(other, host, 0);
    other = map_again(other, case_bytes);
    EXPECT(holds(host, case_bytes, seed, 1));
    check_and_unmap(host);
    check_and_unmap(other);
}

/* No unmapping follows this move. */
static void moved_away_without_unmapping(void) {
    char *host = used_pages();
    char *other = fresh_pages(case_bytes);
    uint32_t seed = round_trip(host, case_bytes);
    move(host, other, MREMAP_DONTUNMAP);
    check_and_unmap(host);
    EXPECT(holds(other, case_bytes, seed, 1));
    check_and_unmap(other);
}

static void moved_and_then_mapped_over(void) {
    char *host = used_pages();
    char *other = fresh_pages(case_bytes);
    move(host, other, 0);
    check_and_unmap(map_over(use_often(other, case_bytes), case_bytes));
}

static char *resized(char *host, size_t bytes, size_t new_bytes) {
    host = mremap(host, bytes, new_bytes, MREMAP_MAYMOVE);
    EXPECT(host != MAP_FAILED);
    return host;
}

static void shrunk_and_grown_again(void) {
    check_and_unmap(resized(resized(used_pages(), case_bytes, case_bytes / 2), case_bytes / 2, case_bytes));
}

/* The kernel refuses to grow a mapping that has been split, as watching a part of it would. */
static void grow_and_check(char *host) {
    uint32_t seed = new_seed();
    host = resized(fill(host, case_bytes, seed), case_bytes, 2 * case_bytes);
    EXPECT(holds(host, case_bytes, seed, 0));
    expect_transfers(host, 2 * case_bytes);
    EXPECT(munmap(host, 2 * case_bytes) == 0);
}

static void grown_after_a_part_was_used(void) {
    char *host = fresh_pages(case_bytes);
    use_often(host + case_bytes / 4, case_bytes / 2);
    grow_and_check(host);
}

static void grown_twice_with_transfers_between(void) {
    char *host = use_often(fresh_pages(case_bytes / 2), case_bytes / 2);
    grow_and_check(use_often(resized(host, case_bytes / 2, case_bytes), case_bytes));
}

/* ---- mprotect ---- */

static void protect(char *host, size_t bytes, int protection) {
    EXPECT(mprotect(host, bytes, protection) == 0);
}

/* The halves join again only if nothing has marked one of them meanwhile. */
static void grown_after_a_split_was_rejoined(void) {
    char *host = fill(fresh_pages(case_bytes), case_bytes, new_seed());
    size_t half = case_bytes / 2;
    protect(host + half, half, PROT_READ);
    use_often(host, half);
    protect(host + half, half, READ_WRITE);
    grow_and_check(host);
}

static void grown_after_a_reservation_was_opened_in_steps(void) {
    char *host = fresh_pages(case_bytes);
    size_t half = case_bytes / 2;
    protect(host, case_bytes, PROT_NONE);
    protect(host, half, READ_WRITE);
    use_often(host, half);
    protect(host + half, half, READ_WRITE);
    grow_and_check(host);
}

/* Linux 6.17 moves several mappings in one call, and gives up halfway at one that is watched. */
static void move_after_its_end_was_used(int more_flags, bool by_system_call) {
    char *host = fill(fresh_pages(case_bytes), case_bytes, new_seed());
    char *other = fresh_pages(case_bytes);
    size_t half = case_bytes / 2;
    uint32_t seed = new_seed();
    protect(host, half, PROT_READ);
    use_often(host + half, half);
    protect(host, half, READ_WRITE);
    fill(host, case_bytes, seed);
    if (by_system_call)
        EXPECT(syscall(SYS_mremap, host, case_bytes, case_bytes, (long)(MREMAP_MAYMOVE | MREMAP_FIXED | more_flags),
                       other) == (long)other);
    else
        move(host, other, more_flags);
    EXPECT(holds(other, case_bytes, seed, 0));
    host = more_flags ? host : map_again(host, case_bytes);
    expect_transfers(host + half, half);
    check_and_unmap(host);
    check_and_unmap(other);
}

static void moved_after_a_split_was_rejoined(void) {
    move_after_its_end_was_used(0, false);
    move_after_its_end_was_used(0, true);
}

static void moved_without_unmapping_after_a_split_was_rejoined(void) {
    move_after_its_end_was_used(MREMAP_DONTUNMAP, false);
}

static void read_only_and_back(void) {
    char *host = used_pages();
    protect(host, case_bytes, PROT_READ);
    for (int i = 0; i < OFTEN; i++)
        expect_upload(host, case_bytes);
    protect(host, case_bytes, PROT_NONE);
    protect(host, case_bytes, READ_WRITE);
    check_and_unmap(host);
}

/* Until the first store, every address shows the kernel's one page of zeros. */
static void written_after_uploads_of_read_only_zeros(void) {
    char *host = fresh_pages(case_bytes);
    protect(host, case_bytes, PROT_READ);
    for (int i = 0; i < OFTEN; i++)
        expect_upload(host, case_bytes);
    protect(host, case_bytes, READ_WRITE);
    check_and_unmap(fill(host, case_bytes, new_seed()));
}

static void decommitted_and_committed_again(void) {
    char *host = used_pages();
    EXPECT(mmap(host, case_bytes, PROT_NONE, ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) == host);
    protect(host, case_bytes, READ_WRITE);
    check_and_unmap(host);
}

/* A pin holds whole pages, and must leave the other bytes in them alone. */
static void neighbours_share_a_page(void) {
    char *host = fresh_pages(case_bytes);
    size_t half = case_bytes / 2;
    for (int i = 0; i < OFTEN; i++) {
        *host = (char)i;
        uint32_t seed = round_trip(host + 16, half);
        round_trip(host + 16 + half, half / 2);
        EXPECT(*host == i && holds(host + 16, half, seed, 1));
    }
    map_over(host + half, PAGE);
    expect_transfers(host + 16 + half, half / 2);
    expect_transfers(host + 16, half);
    check_and_unmap(host);
}

const struct test_case mapping_cases[] = {
    CASE(unmapped_and_mapped_again),
    CASE(unmapped_by_system_call),
    CASE(mapped_over),
    CASE(mapped_over_many_times_between_transfers),
    CASE(mapped_over_before_every_transfer),
    CASE(first_or_last_page_mapped_over),
    CASE(one_call_maps_over_several_ranges),
    CASE(mapped_over_in_a_signal_handler),
    CASE(other_pages_moved_here),
    CASE(moved_away_without_unmapping),
    CASE(moved_and_then_mapped_over),
    CASE(shrunk_and_grown_again),
    CASE(grown_after_a_part_was_used),
    CASE(grown_twice_with_transfers_between),
    CASE(grown_after_a_split_was_rejoined),
    CASE(grown_after_a_reservation_was_opened_in_steps),
    CASE(moved_after_a_split_was_rejoined),
    CASE(moved_without_unmapping_after_a_split_was_rejoined),
    CASE(read_only_and_back),
    CASE(written_after_uploads_of_read_only_zeros),
    CASE(decommitted_and_committed_again),
    CASE(neighbours_share_a_page),
    {0},
};
