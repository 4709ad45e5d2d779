/* What the tests use and glibc 2.17 lacks. It is included ahead of each of their files. */
#pragma once

#include <linux/memfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SYS_close_range __NR_close_range
#define SYS_io_uring_enter __NR_io_uring_enter
#define SYS_io_uring_register __NR_io_uring_register
#define SYS_io_uring_setup __NR_io_uring_setup

#define gettid() ((pid_t)syscall(__NR_gettid))
#define memfd_create(name, flags) ((int)syscall(__NR_memfd_create, name, flags))
