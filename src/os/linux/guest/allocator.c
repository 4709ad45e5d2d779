#include "os/linux/guest/allocator.h"

#include "os/linux/elf.h"

size_t (*fy_allocator_usable_size)(void *);

/* jemalloc has both, and tcmalloc the first. */
static size_t (*nallocx)(size_t, int);
static int (*mallctl)(const char *, void *, size_t *, void *, size_t);
static unsigned automatic_arenas;

/* The first module that defines any of these must define them all. */
static bool examine(const struct fy_module *module, void *is_usable) {
    static const char *const names[] = {"malloc",   "calloc",        "realloc",        "free",
                                        "memalign", "aligned_alloc", "posix_memalign", "malloc_usable_size"};
    size_t defined = 0;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        defined += fy_elf_definition(module, names[i]) != NULL;
    fy_allocator_usable_size = (size_t(*)(void *))fy_module_function(module, "malloc_usable_size");
    nallocx = (size_t(*)(size_t, int))fy_module_function(module, "nallocx");
    mallctl = (int (*)(const char *, void *, size_t *, void *, size_t))fy_module_function(module, "mallctl");
    /* One with an operator delete of its own may trust sizes, and only nallocx tells its size classes. */
    *(bool *)is_usable = defined == sizeof names / sizeof *names && fy_allocator_usable_size &&
                         (nallocx || !fy_elf_definition(module, "_ZdlPv")) &&
                         !fy_elf_definition(module, "__sanitizer_set_report_path");
    return defined != 0;
}

/* The arena for oversize blocks follows those of the threads, and the program's own come last. */
static void count_automatic_arenas(void) {
    size_t oversize = 0;
    mallctl("opt.narenas", &automatic_arenas, &(size_t){sizeof automatic_arenas}, NULL, 0);
    mallctl("opt.oversize_threshold", &oversize, &(size_t){sizeof oversize}, NULL, 0);
    automatic_arenas += oversize != 0;
}

bool fy_allocator_find(void) {
    bool is_usable = false;
    fy_modules_each(examine, &is_usable);
    if (is_usable && mallctl)
        count_automatic_arenas();
    return is_usable;
}

bool fy_allocator_has_class(size_t block_bytes, size_t bytes, size_t alignment) {
    return !nallocx || nallocx(bytes, __builtin_ctzl(alignment)) == block_bytes;
}

bool fy_allocator_may_discard(void *block) {
    unsigned arena;
    return mallctl && (mallctl("arenas.lookup", &arena, &(size_t){sizeof arena}, &block, sizeof block) != 0 ||
                       arena >= automatic_arenas);
}
