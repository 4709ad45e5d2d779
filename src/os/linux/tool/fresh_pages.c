#include "os/os.h"

#include <sys/mman.h>

void *fy_pages_map(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void fy_pages_discard(void *pages, size_t bytes) {
    madvise(pages, bytes, MADV_DONTNEED);
}

void fy_pages_unmap(void *pages, size_t bytes) {
    munmap(pages, bytes);
}
