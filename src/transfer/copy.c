#include "transfer/copy.h"

#include "base/base.h"
#include "base/sanitizers.h"

#include <string.h>

/* A shorter run has too few whole lines to pay for its ragged ends. */
#define SHORTEST_STREAM_BYTES ((size_t)512)

static bool always(void) {
    return true;
}

static void copy_plain(char *to, const char *from, size_t lines) {
    memcpy(to, from, lines * FY_LINE_BYTES);
}

/* A core's own prefetcher stops at each page's end. Half this distance cost a Xeon 5%, and twice it gained nothing. */
#define FETCH_AHEAD_BYTES (4 * KiB)

/* Always inlined: gcc takes a function that only prefetches for one without effect, and drops its calls. */
__attribute__((always_inline)) static inline void fetch_ahead(const char *from, size_t done, size_t bytes) {
    if (done + FETCH_AHEAD_BYTES < bytes)
        __builtin_prefetch(from + done + FETCH_AHEAD_BYTES, 0, 2);
}

#define FOR_EACH_LINE(copy_line, to, from, lines)                                \
    for (size_t done = 0; done < (lines)*FY_LINE_BYTES; done += FY_LINE_BYTES) { \
        fetch_ahead(from, done, (lines)*FY_LINE_BYTES);                          \
        copy_line((to) + done, (from) + done);                                   \
    }

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#include <immintrin.h>

#define TARGET(feature) __attribute__((target(feature)))

TARGET("sse2") static inline void line_sse2(char *to, const char *from) {
    for (size_t i = 0; i < FY_LINE_BYTES; i += sizeof(__m128i))
        _mm_stream_si128((void *)(to + i), _mm_loadu_si128((const void *)(from + i)));
}

TARGET("avx2") static inline void line_avx2(char *to, const char *from) {
    for (size_t i = 0; i < FY_LINE_BYTES; i += sizeof(__m256i))
        _mm256_stream_si256((void *)(to + i), _mm256_loadu_si256((const void *)(from + i)));
}

TARGET("avx512f") static inline void line_avx512(char *to, const char *from) {
    _mm512_stream_si512((void *)to, _mm512_loadu_si512(from));
}

TARGET("sse2") static void copy_sse2(char *to, const char *from, size_t lines) {
    FOR_EACH_LINE(line_sse2, to, from, lines);
}

TARGET("avx2") static void copy_avx2(char *to, const char *from, size_t lines) {
    FOR_EACH_LINE(line_avx2, to, from, lines);
}

TARGET("avx512f") static void copy_avx512(char *to, const char *from, size_t lines) {
    FOR_EACH_LINE(line_avx512, to, from, lines);
}

static bool has_sse2(void) {
    return __builtin_cpu_supports("sse2");
}

static bool has_avx2(void) {
    return __builtin_cpu_supports("avx2");
}

static bool has_avx512(void) {
    return __builtin_cpu_supports("avx512f");
}

/* In lines: how far ahead to claim the destination, and how far behind to let go of it. */
enum { CLAIM_AHEAD = 32, DEMOTE_BEHIND = 64 };

TARGET("avx512f,cldemote,prfchw") static void copy_and_demote(char *to, const char *from, size_t lines) {
    for (size_t line = 0; line < lines + DEMOTE_BEHIND; line++) {
        fetch_ahead(from, line * FY_LINE_BYTES, lines * FY_LINE_BYTES);
        if (line + CLAIM_AHEAD < lines)
            __builtin_prefetch(to + (line + CLAIM_AHEAD) * FY_LINE_BYTES, 1);
        if (line < lines)
            _mm512_store_si512(to + line * FY_LINE_BYTES, _mm512_loadu_si512(from + line * FY_LINE_BYTES));
        if (line >= DEMOTE_BEHIND)
            _cldemote(to + (line - DEMOTE_BEHIND) * FY_LINE_BYTES);
    }
}

TARGET("avx512f,cldemote") static inline void line_yielding(char *to, const char *from) {
    line_avx512(to, from);
    _cldemote((void *)from);
}

TARGET("avx512f,cldemote") static void copy_and_yield(char *to, const char *from, size_t lines) {
    FOR_EACH_LINE(line_yielding, to, from, lines);
}

static bool has_cldemote(void) {
    unsigned registers[4] = {0};
    __get_cpuid_count(7, 0, &registers[0], &registers[1], &registers[2], &registers[3]);
    return has_avx512() && registers[2] & bit_CLDEMOTE;
}

#define SHARING_COPIERS                                 \
    {"cldemote", has_cldemote, copy_and_demote}, {      \
        "cldemote source", has_cldemote, copy_and_yield \
    }
#define SIMD_COPIERS {"avx512", has_avx512, copy_avx512}, {"avx2", has_avx2, copy_avx2}, {"sse2", has_sse2, copy_sse2},

TARGET("sse2") void fy_copy_fence(void) {
    _mm_sfence();
}

#elif defined(__aarch64__)

static inline void line_neon(char *to, const char *from) {
    __asm__ volatile("ldp q0, q1, [%1]\n\t"
                     "ldp q2, q3, [%1, #32]\n\t"
                     "stnp q0, q1, [%0]\n\t"
                     "stnp q2, q3, [%0, #32]"
                     :
                     : "r"(to), "r"(from)
                     : "v0", "v1", "v2", "v3", "memory");
}

static void copy_neon(char *to, const char *from, size_t lines) {
    FOR_EACH_LINE(line_neon, to, from, lines);
}

#define SIMD_COPIERS {"neon", always, copy_neon},

void fy_copy_fence(void) {
    __asm__ volatile("dmb oshst" ::: "memory");
}

#else
/* 32-bit ARM has no streaming store, and its memcpy uses NEON already. */
#define SIMD_COPIERS

void fy_copy_fence(void) {}
#endif

#ifndef SHARING_COPIERS
#define SHARING_COPIERS \
    { 0 }
#endif

static const struct fy_copier sharing_copiers[FY_DIRECTIONS] = {SHARING_COPIERS};
const struct fy_copier fy_copiers[] = {SIMD_COPIERS{"plain", always, copy_plain}};
const size_t fy_copier_count = FY_COUNT(fy_copiers);

const struct fy_copier *fy_best_copier(void) {
    const struct fy_copier *copier = fy_copiers;
    while (!copier->is_supported())
        copier++;
    return copier;
}

const struct fy_copier *fy_sharing_copier(enum fy_direction direction) {
    const struct fy_copier *copier = &sharing_copiers[direction];
    return copier->name && copier->is_supported() ? copier : NULL;
}

void fy_copy(const struct fy_copier *copier, void *to, const void *from, size_t bytes) {
    /* Only through memcpy does MemorySanitizer learn which bytes are defined. */
    if (bytes < SHORTEST_STREAM_BYTES || fy_has_memory_sanitizer()) {
        memcpy(to, from, bytes);
        return;
    }
    size_t head = -(uintptr_t)to % FY_LINE_BYTES;
    size_t lines = (bytes - head) / FY_LINE_BYTES;
    size_t tail = head + lines * FY_LINE_BYTES;
    memcpy(to, from, head);
    copier->copy_lines((char *)to + head, (const char *)from + head, lines);
    memcpy((char *)to + tail, (const char *)from + tail, bytes - tail);
}
