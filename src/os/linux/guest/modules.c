/* Loading modules, learning of new ones, and looking inside them.
 *
 * The start-up code of every shared object (crti.o) calls FY_LOAD_HOOK_SYMBOL if anything defines it. That happens when
 * all objects of a start or a dlopen have been relocated, and before the object's constructors. An rtld-audit module
 * would learn the same, but under one glibc cannot load a library with much static TLS, as GCC's TSan and LSan have. */
#include "os/linux/elf.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

void *fy_load_function(const char *path, const char *name) {
    int saved_errno = errno;
    void *library = dlopen(path, RTLD_NOW);
    void *function = library ? dlsym(library, name) : NULL;
    dlerror();
    errno = saved_errno;
    return function;
}

struct fy_address_range fy_library_segment(const struct fy_module *module, const void *address) {
    const ElfW(Phdr) *segment = *module->path ? fy_elf_segment(module, PT_LOAD, (uintptr_t)address) : NULL;
    return segment ? (struct fy_address_range){module->base + segment->p_vaddr, segment->p_memsz}
                   : (struct fy_address_range){0, 0};
}

static bool contains(const char *bytes, size_t count, const char *text) {
    size_t length = strlen(text);
    for (size_t offset = 0; offset + length <= count; offset++)
        if (fy_elf_equal(bytes + offset, text, length))
            return true;
    return false;
}

bool fy_module_has_string(const struct fy_module *module, const char *text, size_t most_bytes) {
    for (const ElfW(Phdr) *segment = module->segments; segment < module->segments_end; segment++)
        if (segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R &&
            segment->p_filesz <= most_bytes &&
            contains(fy_elf_pointer(module->base + segment->p_vaddr), segment->p_filesz, text))
            return true;
    return false;
}

bool fy_module_redirect(const struct fy_module *module, const struct fy_redirection *list, size_t count) {
    return fy_elf_redirect_exports(module, list, count) && fy_elf_redirect_imports(list, count, module);
}

/* ---- New modules ---- */

/* Under the lock of dl_iterate_phdr. */
static unsigned long long loads_seen;
static bool is_process_start;

/* A program that is built with -pg defines the symbol too, and comes first. It calls its own directly. */
static bool take_over_hook(const struct fy_module *program, void *hook) {
    struct fy_redirection redirection = {FY_LOAD_HOOK_SYMBOL, fy_module_function(program, FY_LOAD_HOOK_SYMBOL), hook};
    if (redirection.from)
        fy_elf_redirect_exports(program, &redirection, 1);
    return true;
}

struct scan {
    const struct fy_load_watch *watch;
    unsigned long long count; /* of the modules that are yet to come; the new ones are the last */
    unsigned long long new_count;
};

static bool count_module(const struct fy_module *module, void *scan) {
    (void)module;
    ((struct scan *)scan)->count++;
    return false;
}

static bool visit_if_new(const struct fy_module *module, void *argument) {
    struct scan *scan = argument;
    if (scan->count-- <= scan->new_count)
        scan->watch->visit(module);
    return false;
}

/* A callback of dl_iterate_phdr for the sake of its lock, which is recursive and holds the list of modules still. */
static int scan_locked(struct dl_phdr_info *info, size_t size, void *watch) {
    (void)size;
    struct scan scan = {watch, 0, info->dlpi_adds - loads_seen};
    /* A library that does not need the C library can start before that has found the environment. */
    if (!scan.new_count || (!loads_seen && !environ))
        return 1;
    is_process_start = !loads_seen;
    loads_seen = info->dlpi_adds;
    if (is_process_start) {
        fy_modules_each(take_over_hook, (void *)scan.watch->hook);
        scan.watch->start();
    }
    fy_modules_each(count_module, &scan);
    fy_modules_each(visit_if_new, &scan);
    return 1;
}

void fy_visit_new_modules(const struct fy_load_watch *watch) {
    int saved_errno = errno;
    dl_iterate_phdr(scan_locked, (void *)watch);
    errno = saved_errno;
}

/* One that does not call the hook is noticed only when a later one does. */
bool fy_module_may_have_run(const struct fy_module *module) {
    return !is_process_start && !contains(module->strings, fy_elf_dynamic_value(module, DT_STRSZ), FY_LOAD_HOOK_SYMBOL);
}
