/* Reads and edits the dynamic symbols of loaded ELF objects. It does without dlsym, which would clear the program's
 * dlerror and cannot be called while an allocator or a sanitizer sets itself up. */
#pragma once

#include "os/os.h"

#include <link.h>

struct fy_module {
    const char *path; /* empty for the program */
    uintptr_t base;
    const ElfW(Phdr) * segments, *segments_end;
    const ElfW(Dyn) * dynamic;
    ElfW(Sym) * symbols;
    const char *strings;
    const uint32_t *gnu_hash, *sysv_hash;
};

/* As dl_iterate_phdr, but safe beside a fork. */
int fy_elf_iterate(int (*visit)(struct dl_phdr_info *, size_t, void *), void *argument);

static inline void *fy_elf_pointer(uintptr_t address) {
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): ELF keeps addresses as numbers */
}

/* In place of memcmp: a sanitizer's own would report reads of other objects' memory. */
static inline bool fy_elf_equal(const char *a, const char *b, size_t bytes) {
    size_t same = 0;
    while (same < bytes && a[same] == b[same])
        same++;
    return same == bytes;
}

/* Empty for the program. */
const char *fy_elf_path(const struct dl_phdr_info *info);

/* Each gives 0 or NULL if there is none. */
uintptr_t fy_elf_dynamic_value(const struct fy_module *module, intptr_t tag);
const ElfW(Phdr) * fy_elf_segment(const struct fy_module *module, uint32_t type, uintptr_t address);
ElfW(Sym) * fy_elf_definition(const struct fy_module *module, const char *name);

/* By any module that is loaded. */
bool fy_elf_is_defined(const char *name);

/* Both return false if the system refuses to make a page writable, and may then have done a part. After the first, the
 * dynamic linker and dlsym find `to` wherever they would have found the module's `from`. The second changes references
 * that are bound already, in every module but `spared`, which may be NULL. */
bool fy_elf_redirect_exports(const struct fy_module *module, const struct fy_redirection *list, size_t count);
bool fy_elf_redirect_imports(const struct fy_redirection *list, size_t count, const struct fy_module *spared);

/* As fy_hook_function for at most FY_MOST_HOOKS, in one pass over the modules' references. False if any fails
 * that some module defines. */
enum { FY_MOST_HOOKS = 16 };
struct fy_hook {
    struct fy_redirection redirection;
    void **original;
    bool is_exported;
};
bool fy_elf_hook(struct fy_hook *hooks, size_t count);
