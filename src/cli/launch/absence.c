#include "cli/launch/absence.h"

#include "cli/launch/program.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* The kernel's limit on scripts that interpret scripts. */
enum { MOST_INTERPRETERS = 4 };

extern const ElfW(Ehdr) own_header __asm__("__ehdr_start");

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

static const char *obstacle(const char *name) {
    char path[FY_PATH_BYTES];
    if (!find_program(name, path))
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

const char *cause_of_absence(const struct arguments *arguments) {
    const char *found = obstacle(arguments->program[0]);
    if (found)
        return found;
    if (arguments->skips_preload)
        return "the program made no OpenCL call, or its OpenCL library takes no layers; try without --no-preload";
    return "the program made no OpenCL call on a device, or made them through a loader of its own, or in a child that "
           "is setuid, has a cleared environment, may not read clferry's libraries or may not use sockets";
}
