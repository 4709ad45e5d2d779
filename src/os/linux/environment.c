#include "os/linux/elf.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

const char *fy_getenv(const char *name) {
    return secure_getenv(name);
}

const char *fy_cache_folder(const char **rest) {
    /* The XDG specification has a relative path ignored. */
    const char *cache = fy_getenv("XDG_CACHE_HOME");
    bool has_cache = cache && *cache == '/';
    const char *base = has_cache ? cache : fy_getenv("HOME");
    *rest = has_cache ? "" : "/.cache";
    return base && *base ? base : NULL;
}

/* glibc does not reset the list's lock in the child of a fork, whose exit would then hang. */
int fy_at_exit(void (*run)(void)) {
    fy_fork_block();
    int code = atexit(run) == 0 ? 0 : ENOMEM;
    fy_fork_unblock();
    return code;
}

void *fy_global_function(const char *name) {
    return dlsym(RTLD_DEFAULT, name);
}

static bool holds_for_good(const struct fy_module *module, void *address) {
    return (!*module->path || fy_elf_dynamic_value(module, DT_FLAGS_1) & DF_1_NODELETE) &&
           fy_elf_segment(module, PT_LOAD, (uintptr_t)address);
}

bool fy_library_keep_loaded(const void *address) {
    /* dladdr and dlopen wait for other threads' constructors, which may be waiting for the caller. */
    if (fy_modules_each(holds_for_good, (void *)address))
        return true;
    int saved_errno = errno;
    Dl_info library;
    bool is_kept = dladdr(address, &library) && dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    dlerror();
    errno = saved_errno;
    return is_kept;
}
