/* What the command has to know about the files and terminals that it uses. */
#include "os/os.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_open_as(int descriptor, const struct stat *file) {
    struct stat opened;
    return fstat(descriptor, &opened) == 0 && is_same(&opened, file);
}

bool fy_is_same_file(const char *path, const char *other) {
    struct stat files[2];
    return path && other && stat(path, &files[0]) == 0 && stat(other, &files[1]) == 0 && is_same(&files[0], &files[1]);
}

struct fy_file_status fy_file_status(const char *path) {
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return (struct fy_file_status){0};
    const char *as_error = is_open_as(STDERR_FILENO, &file) ? "/proc/self/fd/2" : NULL;
    return (struct fy_file_status){.is_regular = true,
                                   .has_data = file.st_size > 0,
                                   .is_executable = file.st_mode & S_IXUSR,
                                   .is_standard_input = is_open_as(STDIN_FILENO, &file),
                                   .stream_path = is_open_as(STDOUT_FILENO, &file) ? "/proc/self/fd/1" : as_error};
}

FILE *fy_stream_open(const char *path) {
    return fopen(path, "rb");
}

uint64_t fy_stream_bytes(FILE *stream) {
    struct stat status;
    return fstat(fileno(stream), &status) == 0 ? (uint64_t)status.st_size : 0;
}

void fy_ignore_file_size_signal(void) {
    signal(SIGXFSZ, SIG_IGN);
}

bool fy_is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}

int fy_terminal_columns(FILE *stream) {
    struct winsize window;
    return ioctl(fileno(stream), TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
}
