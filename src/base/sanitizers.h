/* For a program that has a sanitizer while clferry has none. The sanitizer then sees our calls of memcpy, but neither
 * our atomic operations nor our own stores. The functions are weak, and so NULL in any other program. */
#pragma once

#include "os/os.h"

FY_WEAK(fy_tsan_acquire, "__tsan_acquire", void *key);
FY_WEAK(fy_tsan_release, "__tsan_release", void *key);
FY_WEAK(fy_msan_init, "__msan_init", void);
FY_WEAK(fy_msan_disable_checks, "__msan_scoped_disable_interceptor_checks", void);
FY_WEAK(fy_msan_enable_checks, "__msan_scoped_enable_interceptor_checks", void);

/* A build with ThreadSanitizer checks the atomic operations themselves, and annotations would hide their mistakes. */
#ifdef __has_feature
#define FY_IS_THREAD_SANITIZED __has_feature(thread_sanitizer)
#elif defined(__SANITIZE_THREAD__)
#define FY_IS_THREAD_SANITIZED 1
#else
#define FY_IS_THREAD_SANITIZED 0
#endif

/* Put these before a release and after an acquire that order calls of memcpy. Equal keys pair up. */
static inline void fy_annotate_release(void *key) {
    if (!FY_IS_THREAD_SANITIZED && fy_tsan_release)
        fy_tsan_release(key);
}

static inline void fy_annotate_acquire(void *key) {
    if (!FY_IS_THREAD_SANITIZED && fy_tsan_acquire)
        fy_tsan_acquire(key);
}

static inline bool fy_has_memory_sanitizer(void) {
    return fy_msan_init != NULL;
}

static inline void fy_resume_memory_checks(const bool *were_paused) {
    if (*were_paused)
        fy_msan_enable_checks();
}

/* To the end of the block, MemorySanitizer does not check what this thread passes to the C library. It would take our
 * variables as undefined wherever the program's were before. */
#define FY_PAUSE_MEMORY_CHECKS                                                            \
    __attribute__((cleanup(fy_resume_memory_checks), unused)) const bool fy_were_paused = \
        fy_msan_disable_checks && (fy_msan_disable_checks(), true)
