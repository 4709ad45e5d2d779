/* Programs that want a userfaultfd for themselves, or close descriptors that they did not open. */
#include "remapping.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Negative where the system forbids it. */
static int open_userfaultfd(void) {
    int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    EXPECT(faults < 0 || ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
    return faults;
}

/* A range belongs to one userfaultfd at a time. */
static void watch(int faults, const char *host) {
    struct uffdio_register request = {.range = {(uintptr_t)host, case_bytes}, .mode = UFFDIO_REGISTER_MODE_MISSING};
    EXPECT(ioctl(faults, UFFDIO_REGISTER, &request) == 0);
}

/* Supplies every page, so that no fault is ever taken. */
static void supply_pages(int faults, char *host) {
    uint32_t seed = new_seed();
    struct uffdio_copy request = {
        .dst = (uintptr_t)host, .src = (uintptr_t)host_array(case_bytes, seed), .len = case_bytes};
    EXPECT(madvise(host, case_bytes, MADV_DONTNEED) == 0 && ioctl(faults, UFFDIO_COPY, &request) == 0);
    EXPECT(holds(host, case_bytes, seed, 0));
}

static void serve_and_close(int faults, char *host) {
    watch(faults, host);
    for (int i = 0; i < 2; i++) {
        supply_pages(faults, host);
        expect_transfers(host, case_bytes);
    }
    EXPECT(close(faults) == 0);
    check_and_unmap(map_over(use_often(host, case_bytes), case_bytes));
}

static void own_userfaultfd_registers_before_the_transfers(void) {
    int faults = open_userfaultfd();
    SKIP_UNLESS(faults >= 0, "no userfaultfd");
    serve_and_close(faults, fresh_pages(case_bytes));
}

static void own_userfaultfd_opens_before_and_registers_after_the_transfers(void) {
    int faults = open_userfaultfd();
    SKIP_UNLESS(faults >= 0, "no userfaultfd");
    serve_and_close(faults, used_pages());
}

static void own_userfaultfd_opens_after_the_transfers(void) {
    char *host = used_pages();
    int faults = open_userfaultfd();
    SKIP_UNLESS(faults >= 0, "no userfaultfd");
    serve_and_close(faults, host);
}

/* Locked pages cannot be discarded. Without the right to lock this is the case above. */
static void own_userfaultfd_registers_while_all_memory_is_locked(void) {
    char *host = used_pages();
    int faults = open_userfaultfd();
    SKIP_UNLESS(faults >= 0, "no userfaultfd");
    mlockall(MCL_CURRENT | MCL_ONFAULT);
    watch(faults, host);
    EXPECT(munlockall() == 0);
    serve_and_close(faults, host);
}

/* ---- Closing ---- */

enum { DESCRIPTORS = 1024, PIPES = 8 };

/* NVIDIA's driver needs its device files, eventfds, pipes and sockets. */
static bool may_be_the_drivers(int descriptor, const struct stat *status) {
    char path[32];
    char target[32] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return S_ISCHR(status->st_mode) || S_ISFIFO(status->st_mode) || S_ISSOCK(status->st_mode) ||
           (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "eventfd"));
}

static void for_each_descriptor(void (*end)(int descriptor)) {
    struct stat status;
    for (int descriptor = STDERR_FILENO + 1; descriptor < DESCRIPTORS; descriptor++)
        if (fstat(descriptor, &status) == 0 && !may_be_the_drivers(descriptor, &status))
            end(descriptor);
}

/* The numbers then go to pipes, which nobody else may read, write or close. */
static void end_descriptors_and_remap(void (*end)(int descriptor)) {
    char *host = used_pages();
    int pipes[PIPES][2];
    char text[64] = "";
    for_each_descriptor(end);
    for (size_t i = 0; i < PIPES; i++)
        EXPECT(pipe2(pipes[i], O_NONBLOCK) == 0 && write(pipes[i][1], text, 32) == 32);
    expect_transfers(map_over(host, case_bytes), case_bytes);
    check_and_unmap(map_over(host, case_bytes));
    for (size_t i = 0; i < PIPES; i++)
        EXPECT(read(pipes[i][0], text, sizeof text) == 32 && close(pipes[i][0]) == 0 && close(pipes[i][1]) == 0);
}

static void end_by_close(int descriptor) {
    close(descriptor);
}

static void end_by_close_range(int descriptor) {
    EXPECT(syscall(SYS_close_range, descriptor, descriptor, 0) == 0);
}

static void end_by_dup2(int descriptor) {
    int null = open("/dev/null", O_RDWR);
    EXPECT(null >= 0 && dup2(null, descriptor) == descriptor && close(null) == 0);
}

static void all_descriptors_closed(void) {
    end_descriptors_and_remap(end_by_close);
}

static void all_descriptors_closed_by_system_call(void) {
    end_descriptors_and_remap(end_by_close_range);
}

static void all_descriptors_replaced(void) {
    end_descriptors_and_remap(end_by_dup2);
}

const struct test_case descriptor_cases[] = {
    CASE(own_userfaultfd_registers_before_the_transfers),
    CASE(own_userfaultfd_opens_before_and_registers_after_the_transfers),
    CASE(own_userfaultfd_opens_after_the_transfers),
    CASE(own_userfaultfd_registers_while_all_memory_is_locked),
    CASE(all_descriptors_closed),
    CASE(all_descriptors_closed_by_system_call),
    CASE(all_descriptors_replaced),
    {0},
};
