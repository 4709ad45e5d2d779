/* What tests/programs take from POSIX and mingw-w64 lacks. Every file of theirs starts with this one. */
#pragma once
#pragma GCC system_header

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAP_FIXED_NOREPLACE = 8, MADV_NOHUGEPAGE = 1, MADV_DONTNEED };
int madvise(void *pages, size_t bytes, int advice);

#define getpagesize() 4096
#define sysconf(name) 4096

/* The text is there once the stream is closed. */
FILE *open_memstream(char **text, size_t *length);
int close_stream(FILE *stream);
#define fclose close_stream

/* mingw-w64's drops its arguments, which leaves the handlers unused. */
#undef pthread_atfork
#define pthread_atfork(before, in_parent, in_child) ((void)before, (void)in_parent, (void)in_child)

/* These fail the case. test_layers.py leaves out those that call them. */
int only_on_linux(int unused, ...);
#define alarm(seconds) only_on_linux(0, seconds)
#define aligned_alloc(...) (only_on_linux(0, __VA_ARGS__), NULL)
#define execl(...) only_on_linux(0, __VA_ARGS__)
#define fork() only_on_linux(0)
#define getrusage(who, usage) only_on_linux(0, usage)
#define poll(...) only_on_linux(0, __VA_ARGS__)
#define posix_spawn(...) only_on_linux(0, __VA_ARGS__)
#define sigaction(...) only_on_linux(0, __VA_ARGS__)
#define wait(status) only_on_linux(0, status)
#define waitpid(...) only_on_linux(0, __VA_ARGS__)
enum { SA_SIGINFO, SIGUSR1 };
typedef struct {
    void *si_addr;
} siginfo_t;
struct sigaction {
    void (*sa_handler)(int);
    void (*sa_sigaction)(int, siginfo_t *, void *);
    int sa_flags;
};
struct rusage {
    long ru_maxrss;
};
