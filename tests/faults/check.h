/* Checks that end the process, and so work on any thread and in a child. */
#pragma once

#include "device/device.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED true
#endif
#elif defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#endif
#ifndef SANITIZED
#define SANITIZED false
#endif

_Noreturn void give_up(const char *file, int line, const char *format, ...) FY_PRINTF(3);

/* What give_up adds: what this thread is doing, with its seed, and whatever `last_words` prints. */
extern _Thread_local const char *doing;
extern _Thread_local uint64_t doing_seed;
extern void (*last_words)(void);

#define REQUIRE(holds, ...) ((holds) ? (void)0 : give_up(__FILE__, __LINE__, __VA_ARGS__))
#define CL(call) REQUIRE((call) == CL_SUCCESS, "%s failed", #call)
#define OK(call) REQUIRE((call) == FERRY_OK, "%s: %s", #call, err.text)
#define SAME(found, expected, bytes) REQUIRE(!memcmp(found, expected, bytes), "%s holds wrong data", #found)

/* Drivers free behind the scenes, and a thread that has been joined is still listed for a moment. */
#define SOON(holds, ...)                                         \
    for (double until = fy_seconds() + 5; !(holds); usleep(100)) \
    REQUIRE(fy_seconds() < until, __VA_ARGS__)

extern _Thread_local ferry_error err;

/* A folder of this process's own, which goes when it exits. */
const char *scratch_folder(void);
