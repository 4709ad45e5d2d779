/* Writes a file whole or not at all. The new contents go to a draft without a name, which takes the old file's place
 * and mode at the end. Symbolic links are followed. A device, a pipe or /dev/fd/N is written to directly. */
#pragma once

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

struct fy_file {
    FILE *stream; /* NULL once committed or discarded */
    bool is_direct;
    char path[PATH_MAX]; /* absolute, with the links followed */
};

/* Like realpath, but the file need not exist. It stops at a link in /proc, which stands for an open file. */
bool fy_file_resolve(const char *given, char path[PATH_MAX], bool *is_open_file);

/* Errors give only the cause, such as "Permission denied": the caller names the file. */

/* Fails if `path` cannot be written, and leaves it as it is. Waits for a named pipe's reader. */
ferry_status fy_file_open(const char *path, struct fy_file *file, ferry_error *err);

/* Both close the stream. A commit makes the folder again if it has been removed, and fails if any write has. */
ferry_status fy_file_commit(struct fy_file *file, ferry_error *err);
void fy_file_discard(struct fy_file *file);

/* All in one, for use inside other people's programs: it raises neither SIGPIPE nor SIGXFSZ, and fails on a named pipe
 * that has no reader. The folder must exist. */
ferry_status fy_file_write(const char *path, const void *data, size_t bytes, ferry_error *err);
