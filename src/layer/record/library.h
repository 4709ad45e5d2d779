/* Tells the calls of the clferry library, in a program that uses it, from the program's own. */
#pragma once

#include "driver/recorder.h"
#include "layer/record/call.h"

fy_call_marker fy_mark_library_calls;

/* Of the call that this thread is in. One that the driver's callback makes meanwhile is not the library's. */
static inline bool fy_is_library_call(void) {
    return fy_thread_calls.depth && fy_thread_calls.depth == fy_thread_calls.library_depth;
}
