/* C++ exceptions for tests in C. */
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

void throw_exception(void);

/* Whether `body` threw that exception. */
bool catches_exception(void (*body)(void));

/* Thrown and not yet destroyed. */
int live_exceptions(void);

/* As the C++ runtime counts them for this thread. */
int uncaught_exceptions(void);

#ifdef __cplusplus
}
#endif
