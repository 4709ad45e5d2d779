/* madvise and its relatives, which change pages and leave the mapping. */
#include "remapping.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* Newer than some C libraries. */
enum { DONTNEED_LOCKED = 24, COLLAPSE = 25, GUARD_INSTALL = 102, GUARD_REMOVE = 103 };

typedef int advise_fn(void *start, size_t bytes, int advice);

static int by_system_call(void *start, size_t bytes, int advice) {
    return (int)syscall(SYS_madvise, start, bytes, advice);
}

static int by_process_descriptor(void *start, size_t bytes, int advice) {
    int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    long advised = syscall(SYS_process_madvise, self, &(struct iovec){start, bytes}, 1L, advice, 0);
    close(self);
    return advised == (long)bytes ? 0 : -1;
}

/* As the C library's own calls do, this passes whatever has been preloaded. */
static int inside_the_c_library(void *start, size_t bytes, int advice) {
    void *library = dlopen(LIBC_SO, RTLD_NOW | RTLD_NOLOAD);
    EXPECT(library);
    int result = ((advise_fn *)dlsym(library, "madvise"))(start, bytes, advice);
    dlclose(library);
    return result;
}

/* Tried on a page that no transfer has used, so that a refusal elsewhere is a failure. */
static bool is_offered(advise_fn *advise, int advice) {
    char *page = fresh_pages(PAGE);
    bool works = advise(page, PAGE, advice) == 0;
    EXPECT(munmap(page, PAGE) == 0);
    return works;
}

static void discard(advise_fn *advise, int advice, size_t offset, size_t bytes) {
    SKIP_UNLESS(is_offered(advise, advice), "the kernel lacks this advice");
    char *host = used_pages();
    EXPECT(advise(host + offset, bytes, advice) == 0);
    if (advice == GUARD_INSTALL)
        EXPECT(advise(host + offset, bytes, GUARD_REMOVE) == 0);
    expect_upload(host, case_bytes);
    for (size_t i = 0; i < bytes; i++)
        EXPECT(host[offset + i] == 0);
    check_and_unmap(host);
}

static void discarded(void) {
    discard(madvise, MADV_DONTNEED, 0, case_bytes);
}

static void one_page_discarded(void) {
    discard(madvise, MADV_DONTNEED, case_bytes / 2, PAGE);
}

static void discarded_by_system_call(void) {
    discard(by_system_call, MADV_DONTNEED, PAGE, case_bytes / 2);
}

static void discarded_by_process_descriptor(void) {
    discard(by_process_descriptor, MADV_DONTNEED, PAGE, case_bytes / 2);
}

static void discarded_while_locked(void) {
    SKIP_UNLESS(is_offered(madvise, DONTNEED_LOCKED), "the kernel lacks this advice");
    char *host = used_pages();
    EXPECT(mlock(host + PAGE, PAGE) == 0 && madvise(host + PAGE, PAGE, DONTNEED_LOCKED) == 0);
    check_and_unmap(host);
}

/* The contents are unspecified until the next store. Paging out is what takes the pages. */
static void freed_lazily(void) {
    char *host = used_pages();
    EXPECT(madvise(host, case_bytes, MADV_FREE) == 0 && madvise(host, case_bytes, MADV_PAGEOUT) == 0);
    check_and_unmap(fill(host, case_bytes, new_seed()));
}

/* A download is a store, so the kernel may no longer take those pages. */
static void downloaded_into_after_a_lazy_free(void) {
    char *host = used_pages();
    char *copy = host_array(case_bytes, 0);
    EXPECT(madvise(host, case_bytes, MADV_FREE) == 0);
    for (int i = 0; i < OFTEN; i++)
        expect_download(host, case_bytes);
    memcpy(copy, host, case_bytes);
    EXPECT(madvise(host, case_bytes, MADV_PAGEOUT) == 0 && !memcmp(host, copy, case_bytes));
    check_and_unmap(host);
}

static void paged_out(void) {
    char *host = used_pages();
    uint32_t seed = round_trip(host, case_bytes);
    EXPECT(madvise(host, case_bytes, MADV_COLD) == 0 && madvise(host, case_bytes, MADV_PAGEOUT) == 0);
    EXPECT(holds(host, case_bytes, seed, 1));
    check_and_unmap(host);
}

/* The kernel is free to refuse, and does for pinned pages. */
static void collapsed_into_a_huge_page(void) {
    const size_t huge = 2 * MiB;
    char *room = fresh_pages(2 * huge);
    char *host = room + (huge - (uintptr_t)room % huge) % huge;
    use_often(host, MiB);
    EXPECT(madvise(host, huge, COLLAPSE) == 0 || errno == EAGAIN || errno == EINVAL || errno == ENOMEM ||
           errno == EBUSY);
    expect_transfers(host, MiB);
    EXPECT(madvise(host + PAGE, PAGE, MADV_DONTNEED) == 0);
    expect_transfers(host, MiB);
    EXPECT(munmap(room, 2 * huge) == 0);
}

/* ---- Guard regions drop their pages, and no userfaultfd is told ---- */

static void guarded(void) {
    discard(madvise, GUARD_INSTALL, case_bytes / 2, PAGE);
}

static void guarded_by_posix_madvise(void) {
    discard(posix_madvise, GUARD_INSTALL, 0, case_bytes);
}

static void guarded_by_system_call(void) {
    discard(by_system_call, GUARD_INSTALL, case_bytes - PAGE, PAGE);
}

static void guarded_by_process_descriptor(void) {
    discard(by_process_descriptor, GUARD_INSTALL, 0, PAGE);
}

static void guarded_inside_the_c_library(void) {
    discard(inside_the_c_library, GUARD_INSTALL, PAGE, PAGE);
}

static void guard_between_two_ranges(void) {
    SKIP_UNLESS(is_offered(madvise, GUARD_INSTALL), "the kernel lacks this advice");
    char *host = fresh_pages(case_bytes);
    size_t half = case_bytes / 2;
    EXPECT(madvise(host + half - PAGE, PAGE, GUARD_INSTALL) == 0);
    use_often(host, half - PAGE);
    use_often(host + half, half);
    EXPECT(madvise(host, case_bytes, GUARD_REMOVE) == 0);
    check_and_unmap(host);
}

const struct test_case advice_cases[] = {
    CASE(discarded),
    CASE(one_page_discarded),
    CASE(discarded_by_system_call),
    CASE(discarded_by_process_descriptor),
    CASE(discarded_while_locked),
    CASE(freed_lazily),
    CASE(downloaded_into_after_a_lazy_free),
    CASE(paged_out),
    CASE(collapsed_into_a_huge_page),
    CASE(guarded),
    CASE(guarded_by_posix_madvise),
    CASE(guarded_by_system_call),
    CASE(guarded_by_process_descriptor),
    CASE(guarded_inside_the_c_library),
    CASE(guard_between_two_ranges),
    {0},
};
