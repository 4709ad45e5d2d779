/* Between the monitor and its hooks in the C library. */
#pragma once

#include "os/os.h"

#define FY_LIBC_IS_PATCHED "a library such as MPI's has patched the C library; start it before OpenCL"

/* A system call that the hooks do not see. */
long fy_unhooked_syscall(long number, long first, long second, long third);

bool fy_monitor_has_run(void);

/* Before Linux 5.19, the first store after an mprotect can copy a pinned page. */
bool fy_mprotect_ends_pins(void);

/* All are async-signal-safe and keep errno. The last also gives all ranges up, for good, before it returns. */
void fy_monitor_report(uintptr_t start, uintptr_t end);
void fy_monitor_report_everything(void);
void fy_monitor_stop(const char *reason);
