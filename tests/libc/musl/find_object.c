/* Debian's GCC has an unwinder for glibc, which asks _dl_find_object for a module's tables. That of a compiler for musl
 * asks dl_iterate_phdr, and so does this stand-in. */
#include <link.h>

/* The start of glibc's struct dl_find_object on 64-bit systems. */
struct found_object {
    unsigned long long flags;
    void *map_start, *map_end, *link_map;
    uintptr_t eh_frame;
};

struct search {
    uintptr_t address;
    struct found_object *result;
};

static int match(struct dl_phdr_info *module, size_t size, void *argument) {
    (void)size;
    const struct search *search = argument;
    int holds_address = 0;
    search->result->eh_frame = 0;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        uintptr_t start = module->dlpi_addr + segment->p_vaddr;
        holds_address |= segment->p_type == PT_LOAD && search->address - start < segment->p_memsz;
        if (segment->p_type == PT_GNU_EH_FRAME)
            search->result->eh_frame = start;
    }
    return holds_address;
}

__attribute__((visibility("hidden"))) int find_object(void *, struct found_object *) __asm__("_dl_find_object");

int find_object(void *address, struct found_object *result) {
    return dl_iterate_phdr(match, &(struct search){(uintptr_t)address, result}) ? 0 : -1;
}
