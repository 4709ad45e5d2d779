/* The parts of src/os that depend on the C library or on the age of the kernel. */
#include "cases.h"
#include "os/linux/kernel.h"
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

static char *map_pages(size_t count, int protection) {
    char *pages = mmap(NULL, count * fy_page_bytes(), protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED);
    return pages;
}

static void random_bytes_go_only_to_writable_memory(void) {
    char first[32] = "";
    char second[32] = "";
    EXPECT(fy_store_random(first, sizeof first) && fy_store_random(second, sizeof second));
    EXPECT(memcmp(first, second, sizeof first) != 0);
    EXPECT(!fy_store_random(map_pages(1, PROT_READ), 32));
}

static void a_file_is_replaced_and_nothing_stays_behind(void) {
    char folder[] = "files-XXXXXX";
    char text[8];
    size_t bytes;
    EXPECT(mkdtemp(folder) && chdir(folder) == 0);
    EXPECT(fy_file_write("file", "first", 5) == 0 && fy_file_write("file", "2nd", 3) == 0);
    EXPECT(fy_file_read("file", text, sizeof text, &bytes) == 0 && bytes == 3 && !memcmp(text, "2nd", 3));
    EXPECT(unlink("file") == 0 && chdir("..") == 0 && rmdir(folder) == 0);
}

/* A page past the end of its file raises SIGBUS, as does one for which the file system has no room. */
static void shared_pages_that_cannot_be_had_are_refused(void) {
    size_t page = fy_page_bytes();
    int file = fy_memfd_create("trial", 0);
    EXPECT(file >= 0 && fcntl(file, F_GETFD) == FD_CLOEXEC && ftruncate(file, (off_t)(2 * page)) == 0);
    char *window = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    EXPECT(window != MAP_FAILED);
    window[0] = 7;
    EXPECT(fy_channel_commit(window, 2 * page) && window[0] == 7 && !fy_page_is_absent(window + page));
    EXPECT(!fy_channel_commit(window, 3 * page));
}

static void descriptors_are_closed_from_a_number_on(void) {
    EXPECT(dup2(1, 10) == 10 && dup2(1, 11) == 11 && dup2(1, 12) == 12 && dup2(1, 200) == 200);
    fy_closefrom(11);
    EXPECT(fcntl(10, F_GETFD) >= 0 && fcntl(11, F_GETFD) < 0 && fcntl(12, F_GETFD) < 0 && fcntl(200, F_GETFD) < 0);
}

static long (*real_syscall)(long, ...);
static int refusals;

/* fy_mapping_of makes no call with more arguments. */
static long without_thread_self(long number, long first, const char *second, long third) {
    if (number != SYS_openat || !strstr(second, "thread-self"))
        return real_syscall(number, first, second, third);
    refusals++;
    errno = ENOENT;
    return -1;
}

static void mappings_are_found_without_proc_thread_self(void) {
    struct fy_memory_area area;
    EXPECT(fy_hook_function("syscall", (void *)without_thread_self, (void **)&real_syscall));
    EXPECT(fy_mapping_of(map_pages(1, PROT_READ), 1, &area) && area.is_anonymous && !area.is_writable && refusals);
}

/* ---- The monitor ---- */

static char *watched;
static bool is_reported;

static void mark(uintptr_t start, uintptr_t end) {
    is_reported |= start <= (uintptr_t)watched && (uintptr_t)watched < end;
}

static void the_monitor_runs_if_the_kernel_allows(void) {
    bool is_allowed = syscall(FY_SYS_USERFAULTFD, FY_UFFD_USER_MODE_ONLY) >= 0;
    const char *failure = fy_monitor_start();
    if (failure) {
        expect(strstr(failure, is_allowed ? "no write-protect mode" : "forbids userfaultfd"), __LINE__, "it", failure);
        return;
    }
    struct fy_memory_area area;
    watched = map_pages(4, PROT_READ | PROT_WRITE);
    EXPECT(fy_mapping_of(watched, 1, &area) && area.is_anonymous && fy_monitor_watch(&area));
    fy_monitor_drain(mark);
    EXPECT(!is_reported && munmap(watched, fy_page_bytes()) == 0);
    fy_monitor_sync(true);
    fy_monitor_drain(mark);
    EXPECT(is_reported);
}

/* ---- The allocator ---- */

/* Through an address that was stored before the hooks, calloc meets only the one on malloc. */
static void calloc_never_gives_a_kept_blocks_contents(void) {
    enum { BYTES = 4 << 20 };
    void *(*volatile stored)(size_t, size_t) = calloc;
    fy_watch_allocations();
    fy_keep_freed_blocks((size_t)16 * BYTES);
    for (int round = 0; round < 8; round++) {
        char *block = round % 2 ? stored(1, BYTES) : calloc(1, BYTES);
        EXPECT(block && !memchr(block, 1, BYTES));
        fy_keep_block_at(memset(block, 1, BYTES), BYTES);
        free(block);
    }
}

/* ---- Threads ---- */

static size_t seen_cpus;
static fy_semaphore has_started;

static void *count_cpus(void *unused) {
    fy_semaphore_wait(&has_started);
    seen_cpus = fy_thread_cpus();
    return unused;
}

static void *pin_and_start_thread(void *unused) {
    cpu_set_t one;
    fy_thread thread;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    EXPECT(sched_setaffinity(0, sizeof one, &one) == 0 && fy_thread_cpus() == 1);
    EXPECT(fy_thread_start(&thread, "counter", count_cpus, NULL) == 0);
    fy_semaphore_post(&has_started);
    fy_thread_join(thread);
    return unused;
}

static void a_pinned_callers_thread_gets_every_cpu(void) {
    fy_semaphore_init(&has_started);
    on_thread(0, pin_and_start_thread);
    EXPECT(seen_cpus == fy_thread_cpus());
}

static size_t seen_stack_bytes;

static void *measure_stack(void *unused) {
    seen_stack_bytes = fy_stack_bytes_left();
    return unused;
}

static void own_threads_have_more_stack_than_musl_gives(void) {
    fy_thread thread;
    on_thread(64 << 10, measure_stack);
    EXPECT(seen_stack_bytes > 32 << 10 && seen_stack_bytes < 80 << 10);
    EXPECT(fy_thread_start(&thread, "measurer", measure_stack, NULL) == 0);
    fy_thread_join(thread);
    EXPECT(seen_stack_bytes > 200 << 10);
}

static int endings;

static void count_ending(void *unused) {
    (void)unused;
    endings++;
}

static void *watch_own_end(void *unused) {
    fy_on_thread_exit(count_ending);
    return unused;
}

static void expect_two_endings(void) {
    EXPECT(endings == 2);
}

static void the_end_of_a_thread_or_the_process_is_noticed(void) {
    on_thread(0, watch_own_end);
    EXPECT(endings == 1);
    watch_own_end(NULL);
    EXPECT(atexit(expect_two_endings) == 0);
    exit(0);
}

int main(int count, char **words) {
    static const struct test_case cases[] = {
        CASE(random_bytes_go_only_to_writable_memory),
        CASE(a_file_is_replaced_and_nothing_stays_behind),
        CASE(shared_pages_that_cannot_be_had_are_refused),
        CASE(descriptors_are_closed_from_a_number_on),
        CASE(mappings_are_found_without_proc_thread_self),
        CASE(the_monitor_runs_if_the_kernel_allows),
        CASE(calloc_never_gives_a_kept_blocks_contents),
        CASE(a_pinned_callers_thread_gets_every_cpu),
        CASE(own_threads_have_more_stack_than_musl_gives),
        CASE(the_end_of_a_thread_or_the_process_is_noticed),
        {0},
    };
    return run_case(cases, count, words);
}
