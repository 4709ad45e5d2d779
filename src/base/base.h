/* Units and arithmetic. */
#pragma once

#include "os/os.h"

#define KiB ((size_t)1 << 10)
#define MiB ((size_t)1 << 20)
#define GiB ((size_t)1 << 30)

/* A threshold that no size reaches. */
#define FY_NEVER SIZE_MAX

#define FY_COUNT(array) (sizeof(array) / sizeof *(array))

enum fy_direction { FY_TO_DEVICE, FY_TO_HOST, FY_DIRECTIONS };

static inline size_t fy_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t fy_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t fy_clamp(size_t value, size_t least, size_t most) {
    return fy_min(fy_max(value, least), most);
}

static inline size_t fy_divide_up(size_t value, size_t unit) {
    return value / unit + (value % unit != 0);
}

static inline size_t fy_round_up(size_t value, size_t unit) {
    return fy_divide_up(value, unit) * unit;
}

static inline bool fy_is_power_of_two(size_t value) {
    return value && !(value & (value - 1));
}

/* Fibonacci hashing: the high bits of the result depend on all bits of the value. */
static inline uint64_t fy_scramble(uint64_t value) {
    return value * UINT64_C(0x9E3779B97F4A7C15);
}

/* Hashes two numbers into a key. Never 0. */
static inline uint64_t fy_mix(uint64_t a, uint64_t b) {
    uint64_t mixed = fy_scramble(a ^ a >> 29) + b;
    mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93U;
    return (mixed ^ mixed >> 32) | (uint64_t)1 << 63;
}

/* For the rare waits that have to poll. */
static inline void fy_nap(void) {
    fy_sleep(1e-3);
}
