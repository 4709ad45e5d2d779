#include "os/windows/system.h"

#include <bcrypt.h>
#include <malloc.h>

/* On x86-64. Large pages take a privilege that programs lack by default. */
size_t fy_page_bytes(void) {
    return 4096;
}

static MEMORYSTATUSEX memory_status(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    GlobalMemoryStatusEx(&status);
    return status;
}

uint64_t fy_physical_memory_bytes(void) {
    return memory_status().ullTotalPhys;
}

/* The second figure is what the process can still commit. */
uint64_t fy_memory_limit(void) {
    MEMORYSTATUSEX status = memory_status();
    return status.ullAvailPhys < status.ullAvailPageFile ? status.ullAvailPhys : status.ullAvailPageFile;
}

void *fy_aligned_alloc(size_t alignment, size_t bytes) {
    /* The C library adds to the size without a check. */
    return bytes <= PTRDIFF_MAX ? _aligned_malloc(bytes, alignment) : NULL;
}

void fy_aligned_free(void *memory) {
    _aligned_free(memory);
}

void *fy_pages_alloc(size_t bytes) {
    size_t page = fy_page_bytes();
    return bytes <= PTRDIFF_MAX ? fy_aligned_alloc(page, bytes + -bytes % page) : NULL;
}

/* 0 for a page that is not committed. */
static DWORD protection_of(const void *address) {
    MEMORY_BASIC_INFORMATION region;
    return VirtualQuery(address, &region, sizeof region) && region.State == MEM_COMMIT ? region.Protect : 0;
}

bool fy_page_is_read_only(const void *address) {
    return protection_of(address) & (PAGE_READONLY | PAGE_EXECUTE_READ);
}

bool fy_store_random(void *memory, size_t bytes) {
    unsigned char random[256];
    for (size_t done = 0, part; done < bytes; done += part) {
        part = bytes - done < sizeof random ? bytes - done : sizeof random;
        /* The kernel does the copy. WriteProcessMemory would make some read-only pages writable for it. */
        if (BCryptGenRandom(NULL, random, (ULONG)part, BCRYPT_USE_SYSTEM_PREFERRED_RNG) != 0 ||
            !ReadProcessMemory(GetCurrentProcess(), random, (char *)memory + done, part, NULL))
            return false;
    }
    return true;
}
