/* Other threads, which remap, transfer or end meanwhile. */
#include "remapping.h"

#include <pthread.h>

static pthread_t start_thread(void *(*run)(void *), void *argument, size_t stack_bytes) {
    pthread_attr_t attributes;
    pthread_t thread;
    EXPECT(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, stack_bytes) == 0);
    EXPECT(pthread_create(&thread, &attributes, run, argument) == 0 && pthread_attr_destroy(&attributes) == 0);
    return thread;
}

static void join(pthread_t thread) {
    EXPECT(pthread_join(thread, NULL) == 0);
}

static void *remap(void *host) {
    return map_over(host, case_bytes);
}

static void remapped_by_another_thread(void) {
    char *host = used_pages();
    join(start_thread(remap, host, 4 * MiB));
    check_and_unmap(host);
}

static void *transfer_from_the_stack(void *unused) {
    char array[MiB] __attribute__((aligned(16)));
    use_often(array, sizeof array);
    return unused;
}

/* The C library discards the pages of a stack that it keeps, and unmaps one that is too large to keep. */
static void stacks_of_threads_that_have_ended(void) {
    const size_t sizes[] = {4 * MiB, 4 * MiB, 64 * MiB, 64 * MiB};
    for (size_t i = 0; i < COUNT(sizes); i++)
        join(start_thread(transfer_from_the_stack, NULL, sizes[i]));
}

/* ---- Races ---- */

enum { RACERS = 3 };
#define PART_BYTES (256 * KiB)

static void *remap_and_transfer(void *host) {
    for (int i = 0; i < OFTEN; i++) {
        for (int trip = 0; trip < 3; trip++)
            round_trip(host, PART_BYTES);
        if (i % 2)
            map_over(host, PART_BYTES);
        else
            EXPECT(madvise(host, PART_BYTES, MADV_DONTNEED) == 0);
    }
    return NULL;
}

/* Their parts lie side by side in what was one range. */
static void threads_remap_beside_each_others_transfers(void) {
    char *host = used_pages();
    pthread_t threads[RACERS];
    for (size_t i = 0; i < RACERS; i++)
        threads[i] = start_thread(remap_and_transfer, host + i * PART_BYTES, 4 * MiB);
    for (size_t i = 0; i < RACERS; i++)
        join(threads[i]);
    check_and_unmap(host);
}

static void *allocate_and_transfer(void *unused) {
    for (int i = 0; i < OFTEN; i++) {
        char *host = fresh_pages(PART_BYTES);
        for (int trip = 0; trip < 3; trip++)
            round_trip(host, PART_BYTES);
        EXPECT(munmap(host, PART_BYTES) == 0);
    }
    return unused;
}

/* A thread can be given an address before the munmap that freed it has returned. */
static void threads_get_each_others_addresses(void) {
    pthread_t threads[RACERS];
    for (size_t i = 0; i < RACERS; i++)
        threads[i] = start_thread(allocate_and_transfer, NULL, 4 * MiB);
    for (size_t i = 0; i < RACERS; i++)
        join(threads[i]);
}

/* Unlocked to end the threads that repeat something. */
static pthread_mutex_t running = PTHREAD_MUTEX_INITIALIZER;

static bool goes_on(void) {
    return pthread_mutex_trylock(&running) != 0 || pthread_mutex_unlock(&running) != 0;
}

/* Transfers all of a mapping but its first `spared` bytes, which the other thread uses. */
static void transfer_beside(void *(*repeat)(void *), size_t spared) {
    char *host = fresh_pages(case_bytes);
    pthread_mutex_lock(&running);
    pthread_t thread = start_thread(repeat, host, 4 * MiB);
    use_often(host + spared, case_bytes - spared);
    map_over(host + case_bytes / 2, PAGE);
    expect_transfers(host + spared, case_bytes - spared);
    pthread_mutex_unlock(&running);
    join(thread);
    check_and_unmap(host);
}

static void *count_up(void *host) {
    volatile uint32_t *word = host;
    for (uint32_t count = 0; goes_on(); *word = ++count)
        EXPECT(*word == count);
    return NULL;
}

/* On NVIDIA a pin that maps writes old bytes back over the whole page. */
static void neighbour_written_meanwhile(void) {
    transfer_beside(count_up, 16);
}

static void *keep_discarding(void *host) {
    while (goes_on()) {
        *(volatile char *)host = 1;
        EXPECT(madvise(host, PAGE, MADV_DONTNEED) == 0);
    }
    return NULL;
}

static void neighbour_discarded_meanwhile(void) {
    transfer_beside(keep_discarding, PAGE);
}

static void *keep_forking(void *host) {
    while (goes_on()) {
        pid_t child = fork();
        if (!child)
            _exit(munmap(host, case_bytes) != 0);
        expect_success(child);
    }
    return NULL;
}

static void another_thread_forks_meanwhile(void) {
    transfer_beside(keep_forking, 0);
}

const struct test_case thread_cases[] = {
    CASE(remapped_by_another_thread),
    CASE(stacks_of_threads_that_have_ended),
    CASE(threads_remap_beside_each_others_transfers),
    CASE(threads_get_each_others_addresses),
    CASE(neighbour_written_meanwhile),
    CASE(neighbour_discarded_meanwhile),
    CASE(another_thread_forks_meanwhile),
    {0},
};
