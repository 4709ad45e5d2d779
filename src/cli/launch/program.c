#include "cli/launch/program.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* What the kernel reads of a script's first line. */
enum { SCRIPT_HEAD_BYTES = 256 };

static bool is_executable(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool find_program(const char *name, char path[FY_PATH_BYTES]) {
    if (strchr(name, '/'))
        return snprintf(path, FY_PATH_BYTES, "%s", name) < FY_PATH_BYTES && is_executable(path);
    const char *folder = getenv("PATH");
    for (folder = folder ? folder : "/bin:/usr/bin";; folder++) {
        int length = (int)strcspn(folder, ":");
        if (snprintf(path, FY_PATH_BYTES, "%.*s%s%s", length, folder, length ? "/" : "", name) < FY_PATH_BYTES &&
            is_executable(path))
            return true;
        folder += length;
        if (!*folder)
            return false;
    }
}

bool find_interpreter(char path[FY_PATH_BYTES]) {
    char head[SCRIPT_HEAD_BYTES + 1] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return false;
    bool is_script = read(file, head, SCRIPT_HEAD_BYTES) > 2 && head[0] == '#' && head[1] == '!';
    close(file);
    if (!is_script)
        return false;
    const char *name = head + 2 + strspn(head + 2, " \t");
    snprintf(path, FY_PATH_BYTES, "%.*s", (int)strcspn(name, " \t\n"), name);
    return true;
}
