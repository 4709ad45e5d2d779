/* Looking at memory that the program may have freed. */
#include "os/windows/system.h"

#include <errno.h>
#include <psapi.h>

int fy_process_gather(void *to, const struct fy_piece *pieces, size_t count) {
    for (const struct fy_piece *piece = pieces; piece < pieces + count; to = (char *)to + piece++->bytes)
        if (!ReadProcessMemory(GetCurrentProcess(), piece->start, to, piece->bytes, NULL))
            return EFAULT;
    return 0;
}

/* Pages that are only reserved count as unmapped: they lie behind the blocks of a heap, and an access faults. */
bool fy_has_unmapped_pages(const void *start, size_t bytes) {
    MEMORY_BASIC_INFORMATION region;
    for (const char *at = start; (uintptr_t)at - (uintptr_t)start < bytes;
         at = (const char *)region.BaseAddress + region.RegionSize)
        if (!VirtualQuery(at, &region, sizeof region) || region.State != MEM_COMMIT)
            return true;
    return false;
}

bool fy_page_is_absent(const void *address) {
    PSAPI_WORKING_SET_EX_INFORMATION page = {.VirtualAddress = (void *)address};
    return K32QueryWorkingSetEx(GetCurrentProcess(), &page, sizeof page) && !page.VirtualAttributes.Valid &&
           !fy_has_unmapped_pages(address, 1);
}

/* Windows does not count those that read a file apart. */
uint64_t fy_page_faults(void) {
    PROCESS_MEMORY_COUNTERS counters = {0};
    K32GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return counters.PageFaultCount;
}
