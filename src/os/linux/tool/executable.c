/* Finds a program's file, and tells from it whether the dynamic linker will preload a library. */
#include "os/os.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The kernel's limits: on a script's first line, and on scripts that interpret scripts. */
enum { SCRIPT_HEAD_BYTES = 256, MOST_INTERPRETERS = 4 };

extern const ElfW(Ehdr) own_header __asm__("__ehdr_start");

static bool is_executable(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool fy_find_program(const char *name, char path[FY_PATH_BYTES]) {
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

/* Replaces the path of a script by that of the interpreter on its first line. False if it is no script. */
static bool find_interpreter(char path[FY_PATH_BYTES]) {
    char head[SCRIPT_HEAD_BYTES + 1] = "";
    fy_file_read(path, head, SCRIPT_HEAD_BYTES, &(size_t){0});
    if (strncmp(head, "#!", 2) != 0)
        return false;
    const char *name = head + 2 + strspn(head + 2, " \t");
    snprintf(path, FY_PATH_BYTES, "%.*s", (int)strcspn(name, " \t\n"), name);
    return true;
}

static bool gains_privileges(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
                                        ((status.st_mode & S_ISGID) && status.st_gid != getgid()) ||
                                        (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0));
}

static const char *obstacle_in(int file) {
    ElfW(Ehdr) header;
    if (read(file, &header, sizeof header) != sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return NULL;
    if (header.e_ident[EI_CLASS] != own_header.e_ident[EI_CLASS] || header.e_machine != own_header.e_machine)
        return "the program is for another architecture, so it loads no library of ours";
    for (size_t i = 0; i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        if (pread(file, &segment, sizeof segment, (off_t)(header.e_phoff + i * sizeof segment)) != sizeof segment ||
            segment.p_type == PT_INTERP)
            return NULL;
    }
    return "the program is statically linked, so it loads no library of ours";
}

const char *fy_preload_obstacle(const char *name) {
    char path[FY_PATH_BYTES];
    if (!fy_find_program(name, path))
        return NULL;
    for (int i = 0; i < MOST_INTERPRETERS && find_interpreter(path); i++)
        continue;
    if (gains_privileges(path))
        return "the program is setuid, setgid or has capabilities, so it loads no library of ours";
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    const char *found = obstacle_in(file);
    close(file);
    return found;
}
