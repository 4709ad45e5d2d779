/* Random data and scratch files. */
#include "support.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

_Thread_local ferry_error err;
char scratch[PATH_MAX / 2];
static _Thread_local uint64_t random_state;

void stop_test(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

void seed_random(uint64_t seed) {
    random_state = seed;
}

static uint64_t next_random(void) {
    uint64_t value = random_state += 0x9E3779B97F4A7C15U;
    value = (value ^ value >> 32) * 0xD6E8FEB86659FD93U;
    return value ^ value >> 32;
}

size_t random_below(size_t limit) {
    return (size_t)(next_random() % limit);
}

uint64_t random_number(void) {
    uint64_t number;
    fill_random(&number, sizeof number);
    return random_below(8) ? number >> random_below(64) : UINT64_MAX - random_below(3);
}

void fill_random(void *memory, size_t bytes) {
    uint64_t value;
    size_t at = 0;
    for (; value = next_random(), bytes - at >= sizeof value; at += sizeof value)
        memcpy((char *)memory + at, &value, sizeof value);
    memcpy((char *)memory + at, &value, bytes - at);
}

static uint8_t *allocate(size_t bytes) {
    void *memory;
    REQUIRE(posix_memalign(&memory, fy_page_bytes(), bytes) == 0, "out of memory");
    return memory;
}

uint8_t *random_bytes(size_t bytes) {
    uint8_t *memory = allocate(bytes);
    fill_random(memory, bytes);
    return memory;
}

uint8_t *copy_of(const void *memory, size_t bytes) {
    return memcpy(allocate(bytes), memory, bytes);
}

void apply_affine(uint8_t *memory, size_t bytes, uint8_t factor, uint8_t term) {
    size_t at = 0;
    for (uint8_t __attribute__((vector_size(16))) lanes; bytes - at >= sizeof lanes; at += sizeof lanes) {
        memcpy(&lanes, memory + at, sizeof lanes);
        lanes = lanes * factor + term;
        memcpy(memory + at, &lanes, sizeof lanes);
    }
    for (; at < bytes; at++)
        memory[at] = (uint8_t)(memory[at] * factor + term);
}

void require_same(const char *file, int line, const void *found, const void *expected, size_t bytes) {
    if (!memcmp(found, expected, bytes))
        return;
    const uint8_t *a = found;
    const uint8_t *b = expected;
    size_t at = 0;
    while (at + 1 < bytes && a[at] == b[at])
        at++;
    stop_test(file, line, "byte %zu of %zu is %#x, not %#x", at, bytes, a[at], b[at]);
}

int make_scratch(void **state) {
    (void)state;
    snprintf(scratch, sizeof scratch, "%s/clferry-test-XXXXXX", P_tmpdir);
    return mkdtemp(scratch) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int remove_scratch(void **state) {
    (void)state;
    return nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *write_scratch_file(const char *name, const void *contents, size_t bytes) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", scratch, name);
    for (char *slash = path + strlen(scratch); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    REQUIRE(file && fwrite(contents, 1, bytes, file) == bytes && fclose(file) == 0, "cannot write %s", path);
    return path;
}
