/* What the entry points and a layer know of each other. */
#pragma once

#include "layer/attach/calls.h"

/* The next layer or the drivers. Calls that they lack are NULL. */
extern cl_icd_dispatch fy_next;

/* Each layer defines these. Start fills in the calls that it wraps. It runs inside the loader's own set-up, so it
 * makes no OpenCL call. */
extern const char fy_layer_name[];
void fy_layer_start(cl_icd_dispatch *table);
void fy_layer_stop(void);

/* The type-checked wrappers of a layer return their code through this. */
static inline void fy_report(cl_int code, cl_int *result) {
    if (result)
        *result = code;
}
