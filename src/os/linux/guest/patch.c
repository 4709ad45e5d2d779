#include "os/os.h"

#include <sys/mman.h>

/* A table of pointers needs relocation, so it is never on a page of code. */
bool fy_patch_pointer(void **slot, void *value) {
    struct fy_memory_area area;
    char *page = (char *)slot - (uintptr_t)slot % fy_page_bytes();
    if (!fy_mapping_of(slot, sizeof *slot, &area) ||
        (!area.is_writable && mprotect(page, fy_page_bytes(), PROT_READ | PROT_WRITE) != 0))
        return false;
    /* The release is for what the replacement will read. */
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (!area.is_writable)
        mprotect(page, fy_page_bytes(), PROT_READ);
    return true;
}
