/* Loading modules, learning of new ones, and looking inside them.
 *
 * The start-up code of every shared object (crti.o) calls FY_LOAD_HOOK_SYMBOL if anything defines it. That happens when
 * all objects of a start or a dlopen have been relocated, and before the object's constructors. An rtld-audit module
 * would learn the same, but under one glibc cannot load a library with much static TLS, as GCC's TSan and LSan have.
 *
 * musl's start-up code makes no such call. There the preloaded library's constructor is the first to run, and hooks
 * dlopen, which returns only after the new modules' constructors. */
#include "os/linux/elf.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* musl's dlopen does not expand FY_OWN_FOLDER. */
static void *open_library(const char *path) {
    static const char in_this_module;
    Dl_info own;
    if (FY_IS_GLIBC || strncmp(path, FY_OWN_FOLDER, strlen(FY_OWN_FOLDER)) != 0 || !dladdr(&in_this_module, &own))
        return dlopen(path, RTLD_NOW);
    const char *slash = strrchr(own.dli_fname, '/');
    int folder_length = slash ? (int)(slash + 1 - own.dli_fname) : 0;
    char *expanded;
    if (asprintf(&expanded, "%.*s%s", folder_length, own.dli_fname, path + strlen(FY_OWN_FOLDER)) < 0)
        return NULL;
    void *library = dlopen(expanded, RTLD_NOW);
    free(expanded);
    return library;
}

void *fy_load_function(const char *path, const char *name) {
    int saved_errno = errno;
    void *library = open_library(path);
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

/* ---- New modules, with glibc ---- */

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

/* ---- New modules, with musl, which never unloads one ---- */

/* Under the lock of fy_modules_each. */
static size_t modules_seen;
static bool is_first_new_module;

static void (*after_dlopen)(void);
static void *(*real_dlopen)(const char *, int);

/* Unlike glibc's, this dlopen does not look at who calls it. */
static void *hooked_dlopen(const char *path, int flags) {
    void *library = real_dlopen(path, flags);
    if (library)
        after_dlopen();
    return library;
}

struct walk {
    const struct fy_load_watch *watch;
    size_t index;
};

static bool visit_if_unseen(const struct fy_module *module, void *argument) {
    struct walk *walk = argument;
    if (walk->index++ < modules_seen)
        return false;
    modules_seen++;
    walk->watch->visit(module);
    is_first_new_module = false;
    return false;
}

/* A visitor for the sake of the lock. */
static bool walk_locked(const struct fy_module *program, void *argument) {
    (void)program;
    const struct fy_load_watch *watch = argument;
    is_process_start = !modules_seen;
    is_first_new_module = true;
    if (is_process_start) {
        after_dlopen = watch->hook;
        fy_hook_function("dlopen", (void *)hooked_dlopen, (void **)&real_dlopen);
        watch->start();
    }
    fy_modules_each(visit_if_unseen, &(struct walk){watch, 0});
    return true;
}

/* ---- With either ---- */

void fy_visit_new_modules(const struct fy_load_watch *watch) {
    int saved_errno = errno;
    if (FY_IS_GLIBC)
        fy_elf_iterate(scan_locked, (void *)watch);
    else
        fy_modules_each(walk_locked, (void *)watch);
    errno = saved_errno;
}

bool fy_module_may_have_run(const struct fy_module *module) {
    /* The first is the one that dlopen was asked for, and nobody has its handle yet. It may have called the others. */
    if (!FY_IS_GLIBC)
        return !is_process_start && !is_first_new_module;
    /* One that does not call the hook is noticed only when a later one does. */
    return !is_process_start && !contains(module->strings, fy_elf_dynamic_value(module, DT_STRSZ), FY_LOAD_HOOK_SYMBOL);
}
