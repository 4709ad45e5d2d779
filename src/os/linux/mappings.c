#include "os/linux/mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A line is "start-end rwxp offset major:minor inode name". */
static struct fy_memory_area parse(char *line) {
    struct fy_memory_area mapping;
    mapping.start = strtoul(line, &line, 16);
    mapping.end = strtoul(line + 1, &line, 16);
    const char *rights = line + 1;
    const char *inode = strchr(strchr(rights, ':'), ' ') + 1;
    mapping.is_writable = rights[0] == 'r' && rights[1] == 'w';
    mapping.is_anonymous = rights[3] == 'p' && inode[0] == '0';
    return mapping;
}

/* By system calls, which are no cancellation points and pass a sanitizer's table of descriptors by. */
void fy_mappings_each(bool (*visit)(const struct fy_memory_area *, void *), void *argument) {
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    /* For Linux before 3.17. This one is empty once the main thread has ended. */
    if (file < 0 && errno == ENOENT)
        file = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    char chunk[1024] = "";
    char line[96] = "";
    size_t length = 0;
    bool goes_on = file >= 0;
    for (long count; goes_on && (count = syscall(SYS_read, file, chunk, sizeof chunk)) > 0;)
        for (long i = 0; i < count && goes_on; i++) {
            if (chunk[i] == '\n') {
                line[length] = '\0';
                length = 0;
                struct fy_memory_area mapping = parse(line);
                goes_on = visit(&mapping, argument);
            } else if (length + 1 < sizeof line) {
                line[length++] = chunk[i];
            }
        }
    if (file >= 0)
        syscall(SYS_close, file);
}

struct search {
    uintptr_t start, end;
    struct fy_memory_area found;
};

static bool extend(const struct fy_memory_area *mapping, void *argument) {
    struct search *search = argument;
    struct fy_memory_area *found = &search->found;
    if (mapping->end <= search->start)
        return true;
    if (mapping->start > (found->end ? found->end : search->start))
        return false;
    found->start = found->end ? found->start : mapping->start;
    found->end = mapping->end;
    found->is_writable &= mapping->is_writable;
    found->is_anonymous &= mapping->is_anonymous;
    return found->end < search->end;
}

bool fy_mapping_of(const void *memory, size_t bytes, struct fy_memory_area *mapping) {
    struct search search = {(uintptr_t)memory, (uintptr_t)memory + bytes, {0, 0, true, true}};
    fy_mappings_each(extend, &search);
    *mapping = search.found;
    return mapping->end >= search.end;
}
