/* Reads and edits the dynamic symbols of loaded objects. It does without dlsym, which would clear the program's dlerror
 * and cannot be called while an allocator or a sanitizer sets itself up. */
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct fy_extent {
    uintptr_t start, bytes;
};

static inline bool fy_extent_holds(struct fy_extent extent, const void *address) {
    return (uintptr_t)address - extent.start < extent.bytes;
}

/* A program or shared library in memory. */
struct fy_elf {
    const char *path; /* empty for the program */
    uintptr_t base;
    const ElfW(Phdr) * segments, *segments_end;
    const ElfW(Dyn) * dynamic;
    ElfW(Sym) * symbols;
    const char *strings;
    const uint32_t *gnu_hash, *sysv_hash;
};

/* Visits each object that has dynamic symbols, in the order of loading, until `visit` returns true. */
void fy_elf_each(bool (*visit)(const struct fy_elf *object, void *argument), void *argument);

/* The function that the object exports under this name. NULL if there is none, or if it is data or an IFUNC. */
void *fy_elf_function(const struct fy_elf *object, const char *name);
bool fy_elf_defines(const struct fy_elf *object, const char *name);

/* Whether any of its symbols has the name, be it defined or not. This one is slow. */
bool fy_elf_names(const struct fy_elf *object, const char *name);

/* The segment that holds the address, or an empty extent. */
struct fy_extent fy_elf_segment(const struct fy_elf *object, const void *address);

/* Whether the text is among the object's constants. It does not search segments that are larger than `most_bytes`. */
bool fy_elf_mentions(const struct fy_elf *object, const char *text, size_t most_bytes);

struct fy_redirection {
    const char *name;
    void *from, *to;
};

/* Both return false if the system refuses to make a page writable, and may then have done a part. */

/* From now on the dynamic linker, dlsym included, finds `to` wherever it would have found the object's `from`. */
bool fy_elf_redirect_exports(const struct fy_elf *object, const struct fy_redirection *list, size_t count);

/* Does the same for references that are bound already, in every object but `spared`, which may be NULL. */
bool fy_elf_redirect_imports(const struct fy_redirection *list, size_t count, const struct fy_elf *spared);
