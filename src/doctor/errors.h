/* OpenCL's error codes in words. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct fy_error_facts {
    const char *name;  /* "an unknown error" if it is no code of OpenCL's */
    const char *cause; /* the likely one, as a clause without a full stop */
    bool is_limit;     /* it can depend on the device or the moment, so correct programs try, and then do without */
};

/* `error` is as in an fy_call, and `function` is the name of the call that returned it. */
struct fy_error_facts fy_explain_error(const char *function, uint64_t error);
