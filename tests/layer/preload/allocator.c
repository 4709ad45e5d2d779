/* An allocator of the program's own. It has as much static TLS as a sanitizer, no malloc_usable_size, and a free that
 * accepts only its own blocks. */
#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static char arena[1 << 30];
static atomic_size_t used;
_Thread_local __attribute__((tls_model("initial-exec"))) char thread_cache[32768];

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */
void *aligned_alloc(size_t alignment, size_t bytes) {
    thread_cache[0]++;
    size_t room = bytes + alignment + sizeof bytes;
    size_t offset = atomic_fetch_add(&used, room);
    if (bytes > sizeof arena || offset + room > sizeof arena)
        return NULL;
    char *block = arena + offset + sizeof bytes;
    block += -(uintptr_t)block % alignment;
    memcpy(block - sizeof bytes, &bytes, sizeof bytes);
    return block;
}

int posix_memalign(void **block, size_t alignment, size_t bytes) {
    return (*block = aligned_alloc(alignment, bytes)) ? 0 : ENOMEM;
}

void *malloc(size_t bytes) {
    return aligned_alloc(16, bytes);
}

void *calloc(size_t count, size_t bytes) {
    return aligned_alloc(16, count * bytes);
}

void *realloc(void *old, size_t bytes) {
    size_t old_bytes = old ? ((size_t *)old)[-1] : 0;
    void *block = aligned_alloc(16, bytes);
    return block && old ? memcpy(block, old, old_bytes < bytes ? old_bytes : bytes) : block;
}

void free(void *block) {
    if (block && (uintptr_t)block - (uintptr_t)arena >= sizeof arena)
        abort();
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
