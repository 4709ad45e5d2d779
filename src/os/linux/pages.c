#include "os/linux/kernel.h"
#include "os/os.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Huge pages fault in and pin several times faster. */
#define HUGE_PAGE_BYTES ((size_t)2 << 20)

size_t fy_page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

uint64_t fy_physical_memory_bytes(void) {
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * fy_page_bytes();
}

void *fy_pages_alloc(size_t bytes) {
    size_t page = fy_page_bytes();
    bool is_huge = bytes >= HUGE_PAGE_BYTES;
    void *memory;
    bytes += -bytes % page;
    if (posix_memalign(&memory, is_huge ? HUGE_PAGE_BYTES : page, bytes) != 0)
        return NULL;
    if (is_huge)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

void *fy_aligned_alloc(size_t alignment, size_t bytes) {
    return aligned_alloc(alignment, bytes);
}

void fy_aligned_free(void *memory) {
    free(memory);
}

bool fy_page_is_read_only(const void *address) {
    char *page = (char *)address - (uintptr_t)address % fy_page_bytes();
    /* An old kernel, and a driver's own mapping, refuse both. */
    return madvise(page, 1, FY_MADV_POPULATE_WRITE) != 0 && errno == EINVAL &&
           madvise(page, 1, FY_MADV_POPULATE_READ) == 0;
}

bool fy_store_random(void *memory, size_t bytes) {
    return fy_getrandom(memory, bytes, FY_GRND_NONBLOCK);
}
