#include "os/os.h"

#include <dlfcn.h>
#include <stdlib.h>

const char *fy_getenv(const char *name) {
    return secure_getenv(name);
}

void *fy_global_function(const char *name) {
    return dlsym(RTLD_DEFAULT, name);
}
