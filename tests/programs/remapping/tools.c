#include "remapping.h"

#include <pthread.h>
#include <sys/wait.h>

static pthread_mutex_t seed_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t witness_lock = PTHREAD_MUTEX_INITIALIZER;

static void write_blocking(cl_mem to, const char *from, size_t bytes) {
    upload(queue, to, from, bytes);
}

static void read_blocking(cl_mem from, char *to, size_t bytes) {
    download(queue, from, to, bytes);
}

struct mover repeating = {"blocking", write_blocking, read_blocking, NULL};
struct mover checking = {"blocking", write_blocking, read_blocking, NULL};

int run_remapping_cases(int argc, char **argv) {
    /* The cases that may leave a pin cache switched off come last. */
    static const struct test_case *const groups[] = {mapping_cases, call_cases, thread_cases,  file_cases,
                                                     advice_cases,  heap_cases, process_cases, descriptor_cases,
                                                     sandbox_cases, NULL};
    choose_size(MiB, MiB);
    return run_cases(groups, argc, argv);
}

uint32_t new_seed(void) {
    static uint32_t last;
    pthread_mutex_lock(&seed_lock);
    uint32_t seed = ++last;
    pthread_mutex_unlock(&seed_lock);
    return seed;
}

static uint32_t round_trip_through(const struct mover *mover, cl_mem buffer, char *host, size_t bytes) {
    uint32_t seed = new_seed();
    fill(host, bytes, seed);
    if (mover->add_one) {
        mover->add_one(host, bytes);
    } else {
        mover->write(buffer, host, bytes);
        launch(queue, buffer, buffer, bytes);
        mover->read(buffer, host, bytes);
    }
    EXPECT(holds(host, bytes, seed, 1));
    return seed;
}

uint32_t round_trip(char *host, size_t bytes) {
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, bytes, NULL);
    uint32_t seed = round_trip_through(&checking, buffer, host, bytes);
    OK(clReleaseMemObject(buffer));
    return seed;
}

char *use_often(char *host, size_t bytes) {
    EXPECT(host && host != MAP_FAILED);
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, bytes, NULL);
    for (int i = 0; i < OFTEN; i++)
        round_trip_through(&repeating, buffer, host, bytes);
    OK(clReleaseMemObject(buffer));
    return host;
}

char *used_pages(void) {
    return use_often(fresh_pages(case_bytes), case_bytes);
}

/* Needs its lock. */
static char *witness(size_t bytes) {
    static char *pages;
    EXPECT(bytes <= 2 * case_bytes);
    return pages ? pages : (pages = fresh_pages(2 * case_bytes));
}

void expect_on_device(cl_mem buffer, const void *expected, size_t bytes) {
    pthread_mutex_lock(&witness_lock);
    download(queue, buffer, fill(witness(bytes), bytes, new_seed()), bytes);
    EXPECT(!memcmp(witness(bytes), expected, bytes));
    pthread_mutex_unlock(&witness_lock);
}

void expect_upload(const char *host, size_t bytes) {
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, bytes, NULL);
    checking.write(buffer, host, bytes);
    expect_on_device(buffer, host, bytes);
    OK(clReleaseMemObject(buffer));
}

void expect_download(char *host, size_t bytes) {
    uint32_t seed = new_seed();
    cl_mem buffer = new_buffer(CL_MEM_READ_WRITE, bytes, NULL);
    pthread_mutex_lock(&witness_lock);
    upload(queue, buffer, fill(witness(bytes), bytes, seed), bytes);
    pthread_mutex_unlock(&witness_lock);
    checking.read(buffer, host, bytes);
    EXPECT(holds(host, bytes, seed, 0));
    OK(clReleaseMemObject(buffer));
}

void expect_transfers(char *host, size_t bytes) {
    expect_upload(host, bytes);
    expect_download(host, bytes);
    use_often(host, bytes);
}

void check_and_unmap(char *host) {
    expect_transfers(host, case_bytes);
    EXPECT(munmap(host, case_bytes) == 0);
}

char *map_over(char *host, size_t bytes) {
    EXPECT(mmap(host, bytes, READ_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == host);
    return host;
}

char *map_again(char *host, size_t bytes) {
    char *pages = mmap(host, bytes, READ_WRITE, ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED);
    return pages;
}

void expect_success(pid_t child) {
    int status;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}
