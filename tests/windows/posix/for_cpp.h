/* posix.h for the suite of the C++ binding, whose standard library would not bear that one's macros. */
#pragma once
#pragma GCC system_header

#include <unistd.h>

extern "C" {
#include <dlfcn.h>

int only_on_linux(int unused, ...);
}

#define fork() only_on_linux(0)
#define waitpid(...) only_on_linux(0, __VA_ARGS__)
#define memfd_create(...) only_on_linux(0, __VA_ARGS__)
#define pread(...) only_on_linux(0, __VA_ARGS__)
#define pwrite(...) only_on_linux(0, __VA_ARGS__)
