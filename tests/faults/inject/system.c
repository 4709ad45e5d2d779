/* The C library's calls that get memory or a thread. CMakeLists.txt names them for the linker. */
#include "../check.h"
#include "inject.h"

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
#define WRAP(result, name, ...)        \
    result __real_##name(__VA_ARGS__); \
    result __wrap_##name(__VA_ARGS__)

enum { MOST_ALLOCATIONS = 4096 };

/* free also gets memory from elsewhere, so a count alone would not do. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *allocations[MOST_ALLOCATIONS];
static atomic_long allocation_count, tree_nodes;

long held_allocations(void) {
    return allocation_count + tree_nodes;
}

static void *note(void *memory) {
    pthread_mutex_lock(&lock);
    REQUIRE(allocation_count < MOST_ALLOCATIONS, "too many allocations");
    if (memory)
        allocations[allocation_count++] = memory;
    pthread_mutex_unlock(&lock);
    return memory;
}

static void forget(const void *memory) {
    pthread_mutex_lock(&lock);
    for (long i = allocation_count; i--;)
        if (allocations[i] == memory) {
            allocations[i] = allocations[--allocation_count];
            allocations[allocation_count] = NULL;
            break;
        }
    pthread_mutex_unlock(&lock);
}

static bool is_out(const char *call) {
    bool fails = is_due(MEMORY, call);
    if (fails)
        errno = ENOMEM;
    return fails;
}

WRAP(void *, malloc, size_t bytes) {
    return is_out("malloc") ? NULL : note(__real_malloc(bytes));
}

WRAP(void *, calloc, size_t count, size_t bytes) {
    return is_out("calloc") ? NULL : note(__real_calloc(count, bytes));
}

WRAP(void *, aligned_alloc, size_t alignment, size_t bytes) {
    return is_out("aligned_alloc") ? NULL : note(__real_aligned_alloc(alignment, bytes));
}

WRAP(int, posix_memalign, void **memory, size_t alignment, size_t bytes) {
    int code = is_out("posix_memalign") ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
    if (code == 0)
        note(*memory);
    return code;
}

WRAP(void *, realloc, void *memory, size_t bytes) {
    if (is_out("realloc"))
        return NULL;
    forget(memory);
    return note(__real_realloc(memory, bytes));
}

WRAP(void, free, void *memory) {
    forget(memory);
    __real_free(memory);
}

typedef int comparison(const void *, const void *);

WRAP(void *, tsearch, const void *key, void **root, comparison *compare) {
    void *found = tfind(key, root, compare);
    if (found || is_out("tsearch"))
        return found;
    tree_nodes++;
    return __real_tsearch(key, root, compare);
}

WRAP(void *, tdelete, const void *key, void **root, comparison *compare) {
    tree_nodes -= tfind(key, root, compare) != NULL;
    return __real_tdelete(key, root, compare);
}

WRAP(int, asprintf, char **text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = is_out("asprintf") ? -1 : vasprintf(text, format, arguments);
    va_end(arguments);
    if (length >= 0)
        note(*text);
    return length;
}

WRAP(FILE *, fopen, const char *path, const char *mode) {
    return is_out("fopen") ? NULL : __real_fopen(path, mode);
}

WRAP(DIR *, opendir, const char *path) {
    return is_out("opendir") ? NULL : __real_opendir(path);
}

WRAP(FILE *, fdopen, int descriptor, const char *mode) {
    return is_out("fdopen") ? NULL : __real_fdopen(descriptor, mode);
}

WRAP(char *, realpath, const char *path, char *resolved) {
    return is_out("realpath") ? NULL : __real_realpath(path, resolved);
}

WRAP(void *, mmap, void *address, size_t bytes, int protection, int flags, int descriptor, off_t offset) {
    return is_out("mmap") ? MAP_FAILED : __real_mmap(address, bytes, protection, flags, descriptor, offset);
}

WRAP(void *, mmap64, void *address, size_t bytes, int protection, int flags, int descriptor, off64_t offset) {
    return is_out("mmap") ? MAP_FAILED : __real_mmap64(address, bytes, protection, flags, descriptor, offset);
}

WRAP(void *, mremap, void *address, size_t old_bytes, size_t bytes, int flags) {
    return is_out("mremap") ? MAP_FAILED : __real_mremap(address, old_bytes, bytes, flags);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    return is_due(THREADS, "pthread_create") ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}
/* NOLINTEND(bugprone-reserved-identifier) */
