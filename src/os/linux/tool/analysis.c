/* What reading a trace needs beyond ISO C. */
#include "os/os.h"

#include <dlfcn.h>
#include <sys/stat.h>

uint64_t fy_stream_bytes(FILE *stream) {
    struct stat status;
    return fstat(fileno(stream), &status) == 0 ? (uint64_t)status.st_size : 0;
}

void *fy_library_function(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_LAZY);
    return handle ? dlsym(handle, name) : NULL;
}
