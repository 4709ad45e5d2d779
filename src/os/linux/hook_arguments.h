/* The arguments of the C library's calls that change mappings, for the hooks on them. */
#pragma once

#include "os/linux/kernel.h"
#include "os/os.h"

#include <stdarg.h>
#include <sys/mman.h>

enum { FY_SYSCALL_ARGUMENTS = 6 };

/* Like syscall itself it takes all of them, of which the last may be whatever lies on the stack. */
__attribute__((no_sanitize_address)) static inline void fy_read_syscall_arguments(va_list list, long *arguments) {
    for (size_t i = 0; i < FY_SYSCALL_ARGUMENTS; i++)
        arguments[i] = va_arg(list, long);
}

static inline void *fy_read_mremap_target(va_list list, int flags) {
    return flags & (MREMAP_FIXED | FY_MREMAP_DONTUNMAP) ? va_arg(list, void *) : NULL;
}

/* The kernel rounds a length in this way. */
static inline size_t fy_whole_pages(size_t bytes) {
    return bytes + -bytes % fy_page_bytes();
}
