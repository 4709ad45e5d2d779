#include "os/windows/system.h"

void *fy_pages_map(size_t bytes) {
    return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

/* MEM_RESET would leave the pages in place until memory is short. */
void fy_pages_discard(void *pages, size_t bytes) {
    if (!bytes || !VirtualFree(pages, bytes, MEM_DECOMMIT))
        return;
    /* Another process may have taken the room, and the caller is about to use the pages. */
    while (!VirtualAlloc(pages, bytes, MEM_COMMIT, PAGE_READWRITE) && GetLastError() == ERROR_COMMITMENT_LIMIT)
        fy_sleep(0.01);
}

void fy_pages_unmap(void *pages, size_t bytes) {
    (void)bytes;
    VirtualFree(pages, 0, MEM_RELEASE);
}
