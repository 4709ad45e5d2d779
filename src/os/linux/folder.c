#include "os/linux/folder.h"

#include "base/base.h"
#include "os/linux/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

/* A holder needs one fsync, so this lets a few hundred take their turn, and a stopped process hangs nobody. */
#define PATIENCE_SECONDS 10.0

void fy_folder_make(const char *path) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = folder; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(folder, 0700);
    }
}

/* The lock is on the folder, since the file is replaced and a lock file would stay behind. */
ferry_status fy_folder_lock(const char *path, int *lock, ferry_error *err) {
    char target[PATH_MAX];
    bool is_open_file;
    fy_folder_make(path);
    *lock = -1;
    if (!fy_file_resolve(path, target, &is_open_file))
        return FERRY_OK;
    const char *folder = dirname(target);
    *lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (double until = fy_seconds() + PATIENCE_SECONDS;
         *lock >= 0 && flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;) {
        if (fy_seconds() > until) {
            close(*lock);
            return fy_fail(err, FERRY_BUSY, "another process keeps the folder %s locked", folder);
        }
        fy_nap();
    }
    return FERRY_OK;
}

/* Closing alone would leave the lock with a child that was forked meanwhile. */
void fy_folder_unlock(int lock) {
    if (lock < 0)
        return;
    flock(lock, LOCK_UN);
    close(lock);
}
