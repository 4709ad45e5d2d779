/* Files and shared memory, whose pages can change with no call on the mapping. */
#include "remapping.h"

#include <fcntl.h>
#include <sys/shm.h>

static int new_file(void) {
    int file = memfd_create("frames", MFD_CLOEXEC);
    EXPECT(file >= 0 && ftruncate(file, (off_t)case_bytes) == 0);
    return file;
}

/* Over `host`, unless that is NULL. */
static char *used_view(char *host, int sharing, int file) {
    return use_often(mmap(host, case_bytes, READ_WRITE, sharing | (host ? MAP_FIXED : 0), file, 0), case_bytes);
}

static void truncate_under(char *over, int sharing) {
    int file = new_file();
    char *host = used_view(over, sharing, file);
    EXPECT(ftruncate(file, 0) == 0 && ftruncate(file, (off_t)case_bytes) == 0 && close(file) == 0);
    check_and_unmap(host);
}

static void shared_file_truncated(void) {
    truncate_under(NULL, MAP_SHARED);
}

/* That drops the private copies too. */
static void private_file_truncated(void) {
    truncate_under(NULL, MAP_PRIVATE);
}

static void file_mapped_over_anonymous_memory_and_truncated(void) {
    truncate_under(used_pages(), MAP_SHARED);
}

static void range_ends_in_a_file_that_is_truncated(void) {
    int file = new_file();
    char *host = fresh_pages(case_bytes);
    char *last = host + case_bytes - PAGE;
    EXPECT(mmap(last, PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == last);
    use_often(host, case_bytes);
    EXPECT(ftruncate(file, 0) == 0 && ftruncate(file, (off_t)PAGE) == 0 && close(file) == 0);
    check_and_unmap(host);
}

static void private_copy_of_a_file_discarded(void) {
    int file = new_file();
    uint32_t seed = new_seed();
    EXPECT(write(file, host_array(case_bytes, seed), case_bytes) == (ssize_t)case_bytes);
    char *host = used_view(NULL, MAP_PRIVATE, file);
    EXPECT(madvise(host, case_bytes, MADV_DONTNEED) == 0 && holds(host, case_bytes, seed, 0) && close(file) == 0);
    check_and_unmap(host);
}

static void hole_punched(void) {
    int file = new_file();
    char *host = used_view(NULL, MAP_SHARED, file);
    EXPECT(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)PAGE, (off_t)PAGE) == 0 &&
           close(file) == 0);
    check_and_unmap(host);
}

static void hole_punched_through_another_view(void) {
    char *host = used_view(NULL, MAP_SHARED | MAP_ANONYMOUS, -1);
    char *other = mremap(host, 0, case_bytes, MREMAP_MAYMOVE);
    EXPECT(other != MAP_FAILED && madvise(other, case_bytes, MADV_REMOVE) == 0 && munmap(other, case_bytes) == 0);
    check_and_unmap(host);
}

static void hole_punched_by_a_child(void) {
    char *host = used_view(NULL, MAP_SHARED | MAP_ANONYMOUS, -1);
    pid_t child = fork();
    if (!child)
        _exit(madvise(host, case_bytes, MADV_REMOVE) != 0);
    expect_success(child);
    check_and_unmap(host);
}

static void pages_of_a_file_rearranged(void) {
    int file = new_file();
    char *host = used_view(NULL, MAP_SHARED, file);
    EXPECT(remap_file_pages(host, PAGE, 0, 1, 0) == 0 && remap_file_pages(host + PAGE, PAGE, 0, 0, 0) == 0);
    EXPECT(close(file) == 0);
    check_and_unmap(host);
}

static char *attach_segment(char *over) {
    int segment = shmget(IPC_PRIVATE, case_bytes, 0600);
    char *host = shmat(segment, over, over ? SHM_REMAP : 0);
    EXPECT(shmctl(segment, IPC_RMID, NULL) == 0 && (intptr_t)host != -1);
    return host;
}

/* No userfaultfd is told of the unmapping. */
static void segment_attached_over_it(void) {
    char *host = attach_segment(used_pages());
    expect_transfers(host, case_bytes);
    EXPECT(shmdt(host) == 0);
    check_and_unmap(map_again(host, case_bytes));
}

static void segment_attached_over_it_and_gone_before_the_next_transfer(void) {
    char *host = attach_segment(used_pages());
    EXPECT(shmdt(host) == 0);
    check_and_unmap(map_again(host, case_bytes));
}

static void segment_replaced_by_another(void) {
    char *host = attach_segment(use_often(attach_segment(NULL), case_bytes));
    expect_transfers(host, case_bytes);
    EXPECT(shmdt(host) == 0);
}

const struct test_case file_cases[] = {
    CASE(shared_file_truncated),
    CASE(private_file_truncated),
    CASE(file_mapped_over_anonymous_memory_and_truncated),
    CASE(range_ends_in_a_file_that_is_truncated),
    CASE(private_copy_of_a_file_discarded),
    CASE(hole_punched),
    CASE(hole_punched_through_another_view),
    CASE(hole_punched_by_a_child),
    CASE(pages_of_a_file_rearranged),
    CASE(segment_attached_over_it),
    CASE(segment_attached_over_it_and_gone_before_the_next_transfer),
    CASE(segment_replaced_by_another),
    {0},
};
