#include "layer/preload/elf.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#if __ELF_NATIVE_CLASS == 64
#define SYMBOL_OF_RELOCATION ELF64_R_SYM
#else
#define SYMBOL_OF_RELOCATION ELF32_R_SYM
#endif

static void *at(uintptr_t address) {
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): ELF keeps addresses as numbers */
}

static uintptr_t dynamic_value(const struct fy_elf *object, intptr_t tag) {
    for (const ElfW(Dyn) *entry = object->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

static const ElfW(Phdr) * segment_of(const struct fy_elf *object, uint32_t type, uintptr_t address) {
    for (const ElfW(Phdr) *segment = object->segments; segment < object->segments_end; segment++)
        if (segment->p_type == type && address - object->base - segment->p_vaddr < segment->p_memsz)
            return segment;
    return NULL;
}

/* glibc adds the base to these entries, unless the dynamic section is read-only. */
static void *dynamic_table(const struct fy_elf *object, intptr_t tag) {
    uintptr_t address = dynamic_value(object, tag);
    return at(!address || segment_of(object, PT_LOAD, address) ? address : object->base + address);
}

struct visit {
    bool (*function)(const struct fy_elf *, void *);
    void *argument;
};

static int visit_object(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    const struct visit *visit = argument;
    struct fy_elf object = {.path = info->dlpi_name,
                            .base = info->dlpi_addr,
                            .segments = info->dlpi_phdr,
                            .segments_end = info->dlpi_phdr + info->dlpi_phnum};
    for (const ElfW(Phdr) *segment = object.segments; segment < object.segments_end; segment++)
        if (segment->p_type == PT_DYNAMIC)
            object.dynamic = at(object.base + segment->p_vaddr);
    if (!object.dynamic)
        return 0;
    object.symbols = dynamic_table(&object, DT_SYMTAB);
    object.strings = dynamic_table(&object, DT_STRTAB);
    object.gnu_hash = dynamic_table(&object, DT_GNU_HASH);
    object.sysv_hash = dynamic_table(&object, DT_HASH);
    return object.symbols && object.strings && visit->function(&object, visit->argument);
}

void fy_elf_each(bool (*visit)(const struct fy_elf *, void *), void *argument) {
    dl_iterate_phdr(visit_object, &(struct visit){visit, argument});
}

/* ---- Reading ---- */

/* In place of strcmp and memmem: a sanitizer's own would report what this file reads, or has left unannotated. */
static bool begins_with(const char *bytes, const char *text, size_t length) {
    size_t same = 0;
    while (same < length && bytes[same] == text[same])
        same++;
    return same == length;
}

static bool is_named(const struct fy_elf *object, const ElfW(Sym) * symbol, const char *name) {
    return begins_with(object->strings + symbol->st_name, name, strlen(name) + 1);
}

static bool is_definition(const struct fy_elf *object, uint32_t index, const char *name) {
    return object->symbols[index].st_shndx != SHN_UNDEF && is_named(object, &object->symbols[index], name);
}

/* The table holds the count of buckets, the first symbol, the size of a Bloom filter and a shift; then the filter, the
 * buckets and a hash for each symbol, whose lowest bit ends a chain. */
static uint32_t find_by_gnu_hash(const struct fy_elf *object, const char *name) {
    const uint32_t *table = object->gnu_hash;
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    const uint32_t *hashes = buckets + table[0];
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    uint32_t index = table[0] ? buckets[hash % table[0]] : 0;
    while (index && !((hashes[index - table[1]] | 1) == (hash | 1) && is_definition(object, index, name)))
        index = hashes[index - table[1]] & 1 ? 0 : index + 1;
    return index;
}

/* The table holds the counts of buckets and of symbols, the buckets, and each symbol's successor. */
static uint32_t find_by_sysv_hash(const struct fy_elf *object, const char *name) {
    const uint32_t *table = object->sysv_hash;
    uint32_t hash = 0;
    for (const char *letter = name; *letter; letter++) {
        hash = (hash << 4) + (unsigned char)*letter;
        hash = (hash ^ (hash >> 24 & 0xF0)) & 0x0FFFFFFF;
    }
    uint32_t index = table[0] ? table[2 + hash % table[0]] : 0;
    while (index && !is_definition(object, index, name))
        index = table[2 + table[0] + index];
    return index;
}

static ElfW(Sym) * find_definition(const struct fy_elf *object, const char *name) {
    uint32_t index = 0;
    if (object->gnu_hash)
        index = find_by_gnu_hash(object, name);
    else if (object->sysv_hash)
        index = find_by_sysv_hash(object, name);
    return index ? &object->symbols[index] : NULL;
}

bool fy_elf_defines(const struct fy_elf *object, const char *name) {
    return find_definition(object, name);
}

void *fy_elf_function(const struct fy_elf *object, const char *name) {
    const ElfW(Sym) *symbol = find_definition(object, name);
    return symbol && ELF32_ST_TYPE(symbol->st_info) == STT_FUNC ? at(object->base + symbol->st_value) : NULL;
}

struct fy_extent fy_elf_segment(const struct fy_elf *object, const void *address) {
    const ElfW(Phdr) *segment = segment_of(object, PT_LOAD, (uintptr_t)address);
    return segment ? (struct fy_extent){object->base + segment->p_vaddr, segment->p_memsz} : (struct fy_extent){0, 0};
}

static bool contains(const char *bytes, size_t count, const char *text) {
    size_t length = strlen(text);
    for (size_t offset = 0; offset + length <= count; offset++)
        if (begins_with(bytes + offset, text, length))
            return true;
    return false;
}

bool fy_elf_names(const struct fy_elf *object, const char *name) {
    return contains(object->strings, dynamic_value(object, DT_STRSZ), name);
}

bool fy_elf_mentions(const struct fy_elf *object, const char *text, size_t most_bytes) {
    for (const ElfW(Phdr) *segment = object->segments; segment < object->segments_end; segment++)
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R &&
            segment->p_filesz <= most_bytes && contains(at(object->base + segment->p_vaddr), segment->p_filesz, text))
            return true;
    return false;
}

/* ---- Writing ---- */

static int protection_of(const struct fy_elf *object, uintptr_t page, size_t page_bytes, uintptr_t address) {
    /* The dynamic linker protects the pages that end within this segment. */
    if (segment_of(object, PT_GNU_RELRO, page + page_bytes - 1))
        return PROT_READ;
    uint32_t flags = segment_of(object, PT_LOAD, address)->p_flags;
    return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

/* A page of code stays executable meanwhile, since a system may refuse to give that right back. */
static bool store(const struct fy_elf *object, ElfW(Addr) * word, uintptr_t value) {
    size_t page_bytes = getauxval(AT_PAGESZ);
    uintptr_t page = (uintptr_t)word & ~(page_bytes - 1);
    int protection = protection_of(object, page, page_bytes, (uintptr_t)word);
    bool is_protected = !(protection & PROT_WRITE);
    if (is_protected && mprotect(at(page), page_bytes, protection | PROT_WRITE) != 0)
        return false;
    *word = value;
    if (is_protected)
        mprotect(at(page), page_bytes, protection);
    return true;
}

bool fy_elf_redirect_exports(const struct fy_elf *object, const struct fy_redirection *list, size_t count) {
    /* A symbol's value counts from its object's base, and the sum wraps round. */
    for (size_t i = 0; i < count; i++)
        if (!store(object, &find_definition(object, list[i].name)->st_value, (uintptr_t)list[i].to - object->base))
            return false;
    return true;
}

struct rebinding {
    const struct fy_redirection *list;
    size_t count;
    const struct fy_elf *spared;
    uintptr_t lowest, highest; /* of all `from` */
    bool has_failed;
};

/* A relocation is known by the address that it has left, so none of the architecture's types is needed. The name
 * tells functions apart that a linker has folded into one; `symbol` is NULL where there is none. */
static void rebind_word(const struct fy_elf *object, ElfW(Addr) * word, const ElfW(Sym) * symbol,
                        struct rebinding *job) {
    if (*word < job->lowest || *word > job->highest)
        return;
    for (const struct fy_redirection *entry = job->list; entry < job->list + job->count; entry++)
        if (*word == (uintptr_t)entry->from && (!symbol || is_named(object, symbol, entry->name)))
            job->has_failed |= !store(object, word, (uintptr_t)entry->to);
}

/* Both kinds of entry begin as ElfW(Rel) does. The first `relative_count` name no symbol. */
static void rebind_table(const struct fy_elf *object, intptr_t table_tag, intptr_t size_tag, size_t entry_bytes,
                         size_t relative_count, struct rebinding *job) {
    const char *table = dynamic_table(object, table_tag);
    size_t count = table ? dynamic_value(object, size_tag) / entry_bytes : 0;
    for (size_t i = relative_count; i < count; i++) {
        const ElfW(Rel) *relocation = (const void *)(table + i * entry_bytes);
        const ElfW(Sym) *symbol = &object->symbols[SYMBOL_OF_RELOCATION(relocation->r_info)];
        uintptr_t target = object->base + relocation->r_offset;
        if (symbol == object->symbols || target % sizeof(ElfW(Addr)) != 0)
            continue;
        /* A program gets a copy of each library variable that it names, and that may be a table of functions. */
        bool is_copy = !*object->path && symbol->st_shndx != SHN_UNDEF && symbol->st_value == relocation->r_offset;
        size_t words = is_copy ? symbol->st_size / sizeof(ElfW(Addr)) : 1;
        for (size_t word = 0; word < words; word++)
            rebind_word(object, (ElfW(Addr) *)at(target) + word, is_copy ? NULL : symbol, job);
    }
}

static bool rebind_object(const struct fy_elf *object, void *argument) {
    struct rebinding *job = argument;
    if (job->spared && job->spared->dynamic == object->dynamic)
        return false;
    size_t plt_entry_bytes = dynamic_value(object, DT_PLTREL) == DT_RELA ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
    rebind_table(object, DT_RELA, DT_RELASZ, sizeof(ElfW(Rela)), dynamic_value(object, DT_RELACOUNT), job);
    rebind_table(object, DT_REL, DT_RELSZ, sizeof(ElfW(Rel)), dynamic_value(object, DT_RELCOUNT), job);
    rebind_table(object, DT_JMPREL, DT_PLTRELSZ, plt_entry_bytes, 0, job);
    return job->has_failed;
}

bool fy_elf_redirect_imports(const struct fy_redirection *list, size_t count, const struct fy_elf *spared) {
    struct rebinding job = {list, count, spared, UINTPTR_MAX, 0, false};
    for (size_t i = 0; i < count; i++) {
        uintptr_t from = (uintptr_t)list[i].from;
        job.lowest = from < job.lowest ? from : job.lowest;
        job.highest = from > job.highest ? from : job.highest;
    }
    fy_elf_each(rebind_object, &job);
    return !job.has_failed;
}
