#include "os/linux/elf.h"

#include "os/linux/kernel.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#if __SIZEOF_POINTER__ == 8
#define SYMBOL_OF_RELOCATION ELF64_R_SYM
#else
#define SYMBOL_OF_RELOCATION ELF32_R_SYM
#endif

enum { PAUSES_FOR_A_RELOCATION = 2000, PAUSES_FOR_A_GUESS = 50 };
#define RELOCATION_PAUSE_SECONDS 0.005

uintptr_t fy_elf_dynamic_value(const struct fy_module *module, intptr_t tag) {
    for (const ElfW(Dyn) *entry = module->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

const ElfW(Phdr) * fy_elf_segment(const struct fy_module *module, uint32_t type, uintptr_t address) {
    for (const ElfW(Phdr) *segment = module->segments; segment < module->segments_end; segment++)
        if (segment->p_type == type && address - module->base - segment->p_vaddr < segment->p_memsz)
            return segment;
    return NULL;
}

/* glibc adds the base to these entries, unless the dynamic section is read-only. */
static void *dynamic_table(const struct fy_module *module, intptr_t tag) {
    uintptr_t address = fy_elf_dynamic_value(module, tag);
    return fy_elf_pointer(!address || fy_elf_segment(module, PT_LOAD, address) ? address : module->base + address);
}

struct visit {
    bool (*function)(const struct fy_module *, void *);
    void *argument;
};

/* musl gives the program its name, where glibc gives it none. */
const char *fy_elf_path(const struct dl_phdr_info *info) {
    return !FY_IS_GLIBC && (uintptr_t)info->dlpi_phdr == getauxval(AT_PHDR) ? "" : info->dlpi_name;
}

static int visit_module(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    const struct visit *visit = argument;
    struct fy_module module = {.path = fy_elf_path(info),
                               .base = info->dlpi_addr,
                               .segments = info->dlpi_phdr,
                               .segments_end = info->dlpi_phdr + info->dlpi_phnum};
    for (const ElfW(Phdr) *segment = module.segments; segment < module.segments_end; segment++)
        if (segment->p_type == PT_DYNAMIC)
            module.dynamic = fy_elf_pointer(module.base + segment->p_vaddr);
    if (!module.dynamic)
        return 0;
    module.symbols = dynamic_table(&module, DT_SYMTAB);
    module.strings = dynamic_table(&module, DT_STRTAB);
    module.gnu_hash = dynamic_table(&module, DT_GNU_HASH);
    module.sysv_hash = dynamic_table(&module, DT_HASH);
    return module.symbols && module.strings && visit->function(&module, visit->argument);
}

/* Visitors that edit a module rely on being alone, among all copies of this code in the process. glibc holds a lock
 * during the visits. musl does not, and a standard stream has the only recursive lock that every copy can name.
 * Neither lock is reset in the child of a fork. */
int fy_elf_iterate(int (*visit)(struct dl_phdr_info *, size_t, void *), void *argument) {
    fy_fork_block();
    if (!FY_IS_GLIBC)
        flockfile(stderr);
    int result = dl_iterate_phdr(visit, argument);
    if (!FY_IS_GLIBC)
        funlockfile(stderr);
    fy_fork_unblock();
    return result;
}

bool fy_modules_each(bool (*visit)(const struct fy_module *, void *), void *argument) {
    return fy_elf_iterate(visit_module, &(struct visit){visit, argument});
}

/* ---- Reading ---- */

static bool is_named(const struct fy_module *module, const ElfW(Sym) * symbol, const char *name) {
    return fy_elf_equal(module->strings + symbol->st_name, name, strlen(name) + 1);
}

static bool is_definition(const struct fy_module *module, uint32_t index, const char *name) {
    return module->symbols[index].st_shndx != SHN_UNDEF && is_named(module, &module->symbols[index], name);
}

/* The table holds the count of buckets, the first symbol, the size of a Bloom filter and a shift; then the filter, the
 * buckets and a hash for each symbol, whose lowest bit ends a chain. */
static uint32_t find_by_gnu_hash(const struct fy_module *module, const char *name) {
    const uint32_t *table = module->gnu_hash;
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    const uint32_t *hashes = buckets + table[0];
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    uint32_t index = table[0] ? buckets[hash % table[0]] : 0;
    while (index && !((hashes[index - table[1]] | 1) == (hash | 1) && is_definition(module, index, name)))
        index = hashes[index - table[1]] & 1 ? 0 : index + 1;
    return index;
}

/* The table holds the counts of buckets and of symbols, the buckets, and each symbol's successor. */
static uint32_t find_by_sysv_hash(const struct fy_module *module, const char *name) {
    const uint32_t *table = module->sysv_hash;
    uint32_t hash = 0;
    for (const char *letter = name; *letter; letter++) {
        hash = (hash << 4) + (unsigned char)*letter;
        hash = (hash ^ (hash >> 24 & 0xF0)) & 0x0FFFFFFF;
    }
    uint32_t index = table[0] ? table[2 + hash % table[0]] : 0;
    while (index && !is_definition(module, index, name))
        index = table[2 + table[0] + index];
    return index;
}

ElfW(Sym) * fy_elf_definition(const struct fy_module *module, const char *name) {
    uint32_t index = 0;
    if (module->gnu_hash)
        index = find_by_gnu_hash(module, name);
    else if (module->sysv_hash)
        index = find_by_sysv_hash(module, name);
    return index ? &module->symbols[index] : NULL;
}

static bool defines(const struct fy_module *module, void *name) {
    return fy_elf_definition(module, name);
}

bool fy_elf_is_defined(const char *name) {
    return fy_modules_each(defines, (void *)name);
}

void *fy_module_function(const struct fy_module *module, const char *name) {
    const ElfW(Sym) *symbol = fy_elf_definition(module, name);
    return symbol && ELF32_ST_TYPE(symbol->st_info) == STT_FUNC ? fy_elf_pointer(module->base + symbol->st_value)
                                                                : NULL;
}

/* ---- Writing ---- */

static int protection_of(const struct fy_module *module, const ElfW(Addr) * word) {
    uintptr_t address = (uintptr_t)word;
    /* The dynamic linker protects the pages that end within this segment. */
    if (fy_elf_segment(module, PT_GNU_RELRO, address | (getauxval(AT_PAGESZ) - 1)))
        return PROT_READ;
    uint32_t flags = fy_elf_segment(module, PT_LOAD, address)->p_flags;
    return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

/* A page of code stays executable meanwhile, since a system may refuse to give that right back. */
static bool store(const struct fy_module *module, ElfW(Addr) * word, uintptr_t value) {
    size_t page_bytes = getauxval(AT_PAGESZ);
    uintptr_t page = (uintptr_t)word & ~(page_bytes - 1);
    int protection = protection_of(module, word);
    /* The program may have protected its data, or unprotected a table. The page is left as it was found. */
    bool is_protected = !fy_can_store(word);
    if ((is_protected || !(protection & PROT_WRITE)) &&
        mprotect(fy_elf_pointer(page), page_bytes, protection | PROT_WRITE) != 0)
        return false;
    /* Other threads may be calling through it. The release is for what the replacement will read. */
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
    if (is_protected)
        mprotect(fy_elf_pointer(page), page_bytes, protection & ~PROT_WRITE);
    return true;
}

bool fy_elf_redirect_exports(const struct fy_module *module, const struct fy_redirection *list, size_t count) {
    /* A symbol's value counts from its module's base, and the sum wraps round. */
    for (size_t i = 0; i < count; i++)
        if (!store(module, &fy_elf_definition(module, list[i].name)->st_value, (uintptr_t)list[i].to - module->base))
            return false;
    return true;
}

struct rebinding {
    const struct fy_redirection *list;
    size_t count;
    const struct fy_module *spared;
    uintptr_t lowest, highest; /* of all `from` */
    bool may_meet_dlopen;
    bool has_met_dlopen, has_failed;
};

/* glibc has it from 2.35 on. It takes no lock, and finds a module only once that has been relocated. */
#define FIND_OBJECT "_dl_find_object"

static bool finds_object(const struct fy_module *module, void *address) {
    uint64_t found[32]; /* room for a struct dl_find_object */
    int (*find)(void *, void *) = (int (*)(void *, void *))fy_module_function(module, FIND_OBJECT);
    return find && find(address, found) == 0;
}

/* The dynamic linker protects a module's tables once it has relocated them. Until then a store of ours could meet that
 * change, and protecting the page afterwards would make the linker's own stores fault. Without FIND_OBJECT this is a
 * guess, since another tool may have left a table writable for good. */
static bool is_being_relocated(const struct fy_module *module, ElfW(Addr) * word) {
    return !(protection_of(module, word) & PROT_WRITE) && fy_can_store(word) && !fy_modules_each(finds_object, word);
}

static void rebind(const struct fy_module *module, ElfW(Addr) * word, uintptr_t value, struct rebinding *job) {
    if (job->may_meet_dlopen && is_being_relocated(module, word))
        job->has_met_dlopen = true;
    else
        job->has_failed |= !store(module, word, value);
}

/* A relocation is known by the address that it has left, so none of the architecture's types is needed. The name
 * tells functions apart that a linker has folded into one; `symbol` is NULL where there is none. */
static void rebind_word(const struct fy_module *module, ElfW(Addr) * word, const ElfW(Sym) * symbol,
                        struct rebinding *job) {
    if (*word < job->lowest || *word > job->highest)
        return;
    for (const struct fy_redirection *entry = job->list; entry < job->list + job->count; entry++)
        if (*word == (uintptr_t)entry->from && (!symbol || is_named(module, symbol, entry->name)))
            rebind(module, word, (uintptr_t)entry->to, job);
}

/* Both kinds of entry begin as ElfW(Rel) does. The first `relative_count` name no symbol. */
static void rebind_table(const struct fy_module *module, intptr_t table_tag, intptr_t size_tag, size_t entry_bytes,
                         size_t relative_count, struct rebinding *job) {
    const char *table = dynamic_table(module, table_tag);
    size_t count = table ? fy_elf_dynamic_value(module, size_tag) / entry_bytes : 0;
    for (size_t i = relative_count; i < count; i++) {
        const ElfW(Rel) *relocation = (const void *)(table + i * entry_bytes);
        const ElfW(Sym) *symbol = &module->symbols[SYMBOL_OF_RELOCATION(relocation->r_info)];
        uintptr_t target = module->base + relocation->r_offset;
        if (symbol == module->symbols || target % sizeof(ElfW(Addr)) != 0)
            continue;
        /* A program gets a copy of each library variable that it names, and that may be a table of functions. */
        bool is_copy = !*module->path && symbol->st_shndx != SHN_UNDEF && symbol->st_value == relocation->r_offset;
        size_t words = is_copy ? symbol->st_size / sizeof(ElfW(Addr)) : 1;
        for (size_t word = 0; word < words; word++)
            rebind_word(module, (ElfW(Addr) *)fy_elf_pointer(target) + word, is_copy ? NULL : symbol, job);
    }
}

static bool rebind_module(const struct fy_module *module, void *argument) {
    struct rebinding *job = argument;
    if (job->spared && job->spared->dynamic == module->dynamic)
        return false;
    size_t plt_entry_bytes =
        fy_elf_dynamic_value(module, DT_PLTREL) == DT_RELA ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
    rebind_table(module, DT_RELA, DT_RELASZ, sizeof(ElfW(Rela)), fy_elf_dynamic_value(module, DT_RELACOUNT), job);
    rebind_table(module, DT_REL, DT_RELSZ, sizeof(ElfW(Rel)), fy_elf_dynamic_value(module, DT_RELCOUNT), job);
    rebind_table(module, DT_JMPREL, DT_PLTRELSZ, plt_entry_bytes, 0, job);
    return job->has_failed;
}

static struct rebinding rebind_all(struct rebinding job) {
    job.lowest = UINTPTR_MAX;
    for (size_t i = 0; i < job.count; i++) {
        uintptr_t from = (uintptr_t)job.list[i].from;
        job.lowest = from < job.lowest ? from : job.lowest;
        job.highest = from > job.highest ? from : job.highest;
    }
    fy_modules_each(rebind_module, &job);
    return job;
}

bool fy_elf_redirect_imports(const struct fy_redirection *list, size_t count, const struct fy_module *spared) {
    return !rebind_all((struct rebinding){.list = list, .count = count, .spared = spared}).has_failed;
}

static pid_t loading_process;

__attribute__((constructor)) static void note_loading_process(void) {
    loading_process = getpid();
}

/* In the child of a fork, a relocation that another thread had begun never ends. */
static bool is_relocation_a_guess(void) {
    return !fy_elf_is_defined(FIND_OBJECT) || getpid() != loading_process;
}

/* A dlopen on another thread may have bound the old addresses; any later one binds the new. Its lock only settles a
 * guess, since it is also held during constructors, which may be waiting for the caller. */
static bool redirect_imports_beside_dlopen(const struct fy_redirection *list, size_t count) {
    /* For the whole process, since a wrong guess would be made for each hook. Relaxed: only a count. */
    static atomic_int pauses;
    for (;;) {
        struct rebinding job = rebind_all((struct rebinding){.list = list, .count = count, .may_meet_dlopen = true});
        if (job.has_failed || !job.has_met_dlopen)
            return !job.has_failed;
        int paused = atomic_fetch_add_explicit(&pauses, 1, memory_order_relaxed);
        if (paused >= PAUSES_FOR_A_GUESS && is_relocation_a_guess())
            break;
        if (paused >= PAUSES_FOR_A_RELOCATION)
            return false;
        int cancellation = fy_cancellation_disable();
        fy_sleep(RELOCATION_PAUSE_SECONDS);
        fy_cancellation_restore(cancellation);
    }
    dladdr(NULL, &(Dl_info){0}); /* takes that lock */
    return fy_elf_redirect_imports(list, count, NULL);
}

/* A visitor, since the lock of the list keeps two hooks from changing one page's protection at once. */
static bool hook_export(const struct fy_module *module, void *argument) {
    struct fy_hook *hook = argument;
    if (!fy_elf_definition(module, hook->redirection.name))
        return false;
    hook->redirection.from = fy_module_function(module, hook->redirection.name);
    if (*module->path && hook->redirection.from) {
        *hook->original = hook->redirection.from;
        hook->is_exported = fy_elf_redirect_exports(module, &hook->redirection, 1);
    }
    return true;
}

bool fy_elf_hook(struct fy_hook *hooks, size_t count) {
    struct fy_redirection exported[FY_MOST_HOOKS];
    size_t defined_count = 0;
    size_t exported_count = 0;
    for (struct fy_hook *hook = hooks; hook < hooks + count; hook++) {
        defined_count += fy_modules_each(hook_export, hook);
        if (hook->is_exported)
            exported[exported_count++] = hook->redirection;
    }
    return exported_count && redirect_imports_beside_dlopen(exported, exported_count) &&
           exported_count == defined_count;
}

bool fy_hook_function(const char *name, void *replacement, void **original) {
    return fy_elf_hook(&(struct fy_hook){{name, NULL, replacement}, original, false}, 1);
}
