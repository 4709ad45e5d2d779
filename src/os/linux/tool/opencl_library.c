#include "os/os.h"

#include <dlfcn.h>

void *fy_opencl_library_open(const char **failure) {
    /* Some boards have only the second name. */
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW);
    if (!library && !(library = dlopen("libOpenCL.so", RTLD_NOW)))
        *failure = dlerror();
    return library;
}

void *fy_library_function(void *library, const char *name) {
    return dlsym(library, name);
}
