#include "os/os.h"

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

int fy_at_exit(void (*run)(void)) {
    return atexit(run) == 0 ? 0 : ENOMEM;
}

void *fy_global_function(const char *name) {
    return dlsym(RTLD_DEFAULT, name);
}

bool fy_library_keep_loaded(const void *address) {
    int saved_errno = errno;
    Dl_info library;
    bool is_kept = dladdr(address, &library) && dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    dlerror();
    errno = saved_errno;
    return is_kept;
}
