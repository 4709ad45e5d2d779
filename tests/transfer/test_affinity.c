/* clferry's threads may use every CPU of the process, and no other. */
#include "support/support.h"

#include <dirent.h>
#include <sched.h>
#include <stdio.h>

#define SIZE (4 * MiB)

static cpu_set_t all, one;

/* Applies `visit` to each thread whose name starts with `prefix`, and counts them. */
static size_t for_threads(const char *prefix, void (*visit)(pid_t, const cpu_set_t *), const cpu_set_t *mask) {
    size_t count = 0;
    DIR *threads = opendir("/proc/self/task");
    REQUIRE(threads, "there is no /proc");
    for (const struct dirent *entry; (entry = readdir(threads));) {
        char text[512];
        snprintf(text, sizeof text, "/proc/self/task/%s/comm", entry->d_name);
        FILE *file = fopen(text, "r");
        if (file && fgets(text, sizeof text, file) && !strncmp(text, prefix, strlen(prefix)))
            visit((pid_t)strtol(entry->d_name, NULL, 10), mask), count++;
        if (file)
            fclose(file);
    }
    closedir(threads);
    return count;
}

static void pin(pid_t thread, const cpu_set_t *mask) {
    sched_setaffinity(thread, sizeof *mask, mask);
}

static void expect(pid_t thread, const cpu_set_t *mask) {
    cpu_set_t found;
    assert_int_equal(sched_getaffinity(thread, sizeof found, &found), 0);
    assert_true(CPU_EQUAL(&found, mask));
}

static void upload(bool has_ticket) {
    uint8_t *source = random_bytes(SIZE);
    cl_mem mem = new_buffer(0, SIZE, NULL);
    ferry_ticket *ticket = NULL;
    OK(ferry_transfer(
        dev, ferry_transfer_params(.mem = mem, .bytes = SIZE, .from = source, .ticket = has_ticket ? &ticket : NULL),
        &err));
    OK(ferry_ticket_wait(&ticket, &err));
    CL(clReleaseMemObject(mem));
    free(source);
}

static void reopen(size_t copy_threads) {
    ferry_close(&dev);
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = "none", .copy_threads = copy_threads), &dev, &err));
}

TEST(a_pinned_thread_starts_workers_that_are_not) {
    pin(0, &one);
    reopen(0);
    upload(true);
    assert_true(for_threads("clferry-", expect, &all) >= 2);
    expect(0, &one);
    pin(0, &all);
}

TEST(workers_stay_within_a_confined_process_and_leave_with_it) {
    for_threads("", pin, &one);
    reopen(3);
    upload(false);
    assert_int_equal(for_threads("clferry-copy", expect, &one), 2);
    pin(0, &all);
    upload(false);
    assert_int_equal(for_threads("clferry-copy", expect, &all), 2);
    for_threads("", pin, &all);
}

TEST(a_device_that_was_opened_on_one_cpu_stages_once_there_are_more) {
    for_threads("", pin, &one);
    reopen(0);
    upload(false);
    assert_int_equal(device_info().staged_bytes, 0);
    for_threads("", pin, &all);
    upload(false);
    assert_int_equal(device_info().staged_bytes, SIZE);
}

int main(void) {
    sched_getaffinity(0, sizeof all, &all);
    CPU_SET((size_t)sched_getcpu(), &one);
    if (CPU_COUNT(&all) < 2) {
        fputs("this test needs two CPUs\n", stderr);
        return 1;
    }
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(a_pinned_thread_starts_workers_that_are_not),
        WITH_DEVICE(workers_stay_within_a_confined_process_and_leave_with_it),
        WITH_DEVICE(a_device_that_was_opened_on_one_cpu_stages_once_there_are_more),
    };
    return RUN_WITH_CONTEXT(tests);
}
