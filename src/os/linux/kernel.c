#define _FILE_OFFSET_BITS 64 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "os/linux/kernel.h"

#include "os/os.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* By system calls, which are no cancellation points. The C library's getrandom may also store in this process. */
bool fy_getrandom(void *memory, size_t bytes, unsigned flags) {
    long count = syscall(FY_SYS_GETRANDOM, memory, bytes, flags);
    if (count >= 0 || errno != ENOSYS)
        return count == (long)bytes;
    long device = syscall(SYS_openat, AT_FDCWD, "/dev/urandom", O_RDONLY | O_CLOEXEC);
    if (device < 0)
        return false;
    count = syscall(SYS_read, device, memory, bytes);
    syscall(SYS_close, device);
    return count == (long)bytes;
}

int fy_memfd_create(const char *name, unsigned flags) {
    int file = (int)syscall(FY_SYS_MEMFD_CREATE, name, flags | FY_MFD_CLOEXEC);
    if (file >= 0 || errno != ENOSYS)
        return file;
    const char *folders[] = {"/dev/shm", fy_getenv("TMPDIR"), "/tmp"};
    for (size_t i = 0; i < sizeof folders / sizeof *folders && file < 0; i++) {
        char path[PATH_MAX];
        if (folders[i] && snprintf(path, sizeof path, "%s/%s-XXXXXX", folders[i], name) < (int)sizeof path &&
            (file = mkostemp(path, O_CLOEXEC)) >= 0)
            unlink(path);
    }
    return file;
}

void fy_closefrom(int lowest) {
    if (syscall(FY_SYS_CLOSE_RANGE, lowest, ~0U, 0) == 0)
        return;
    close(lowest); /* so that a descriptor is free for the list */
    DIR *files = opendir("/proc/self/fd");
    if (!files) {
        for (long file = sysconf(_SC_OPEN_MAX); file-- > lowest;)
            close((int)file);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(files));) {
        int file = (int)strtol(entry->d_name, NULL, 10);
        if (file > lowest && file != dirfd(files))
            close(file);
    }
    closedir(files);
}
