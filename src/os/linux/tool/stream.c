#include "os/os.h"

#include <sys/stat.h>

uint64_t fy_stream_bytes(FILE *stream) {
    struct stat status;
    return fstat(fileno(stream), &status) == 0 ? (uint64_t)status.st_size : 0;
}
