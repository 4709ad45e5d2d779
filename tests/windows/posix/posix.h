/* What the shared suites take from POSIX and mingw-w64 lacks. Every file of theirs starts with this one. The suites'
 * own threads are winpthreads', as a program's may be. */
#pragma once
#pragma GCC system_header

#include <io.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#undef PATH_MAX
#define PATH_MAX 4096

/* Here `free` takes what posix_memalign gives, which in the library it does not. */
int posix_memalign(void **memory, size_t alignment, size_t bytes);
void posix_free(void *memory);
#define free posix_free

int setenv(const char *name, const char *value, int replaces);
int unsetenv(const char *name);

/* The current folder is the test's own. */
#undef P_tmpdir
#define P_tmpdir "."
char *mkdtemp(char *pattern);
ssize_t pwrite(int descriptor, const void *data, size_t bytes, off_t offset);
#define mkdir(path, mode) mkdir(path)

/* It takes folders too. */
int posix_remove(const char *path);
#define remove posix_remove

/* The C library's would be in the root folder. */
FILE *posix_tmpfile(void);
#define tmpfile posix_tmpfile

/* These fail the test. CMakeLists.txt leaves out the cases that call them. */
int only_on_linux(int unused, ...);
#undef pthread_sigmask
#define pthread_sigmask(how, ...) only_on_linux(0, __VA_ARGS__)
#define sigismember(...) only_on_linux(0, __VA_ARGS__)
#define mkfifo(...) only_on_linux(0, __VA_ARGS__)
#define symlink(...) only_on_linux(0, __VA_ARGS__)
#define flock(descriptor, how) only_on_linux(0, descriptor)
#define lstat stat
#define S_ISLNK(mode) only_on_linux(0, mode)
typedef int sigset_t;
enum { O_NONBLOCK, O_DIRECTORY, O_CLOEXEC, SIGBUS, SIGUSR1, SIGALRM, SIGSYS, SIGTRAP };
