/* For a program that has a sanitizer while clferry has none. The sanitizer then sees our calls of memcpy, but neither
 * our atomic operations nor our own stores. The functions are weak, and so NULL in any other program. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define FY_WEAK(name) __asm__(name) __attribute__((weak, visibility("default")))
void fy_tsan_acquire(void *key) FY_WEAK("__tsan_acquire");
void fy_tsan_release(void *key) FY_WEAK("__tsan_release");
void fy_msan_init(void) FY_WEAK("__msan_init");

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
