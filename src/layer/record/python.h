/* The frames of the Python code that the calling thread is running, for 64-bit CPython. None of this needs or takes the
 * GIL, allocates, or changes an object. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The module that holds an interpreter of a known version, as fy_module_at names it, or NULL. The other two functions
 * are only for a thread that has a frame of that module on its stack, and so keeps it loaded. */
const char *fy_python_module(void);

/* Equal for equal frames, and never 0. */
uintptr_t fy_python_stack_key(void);

void fy_python_log_frames(uint64_t stack);
