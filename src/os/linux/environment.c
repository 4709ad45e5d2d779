#include "os/os.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

const char *fy_getenv(const char *name) {
    return secure_getenv(name);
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
