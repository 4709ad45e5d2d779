/* The OpenCL calls that the layer intercepts. Each file puts its wrappers into the dispatch table. */
#pragma once

#include "layer/run/contexts.h"
#include "layer/run/offload.h"

void fy_wrap_callbacks(cl_icd_dispatch *table);
void fy_wrap_commands(cl_icd_dispatch *table);
void fy_wrap_contexts(cl_icd_dispatch *table);
void fy_wrap_creation(cl_icd_dispatch *table);
void fy_wrap_events(cl_icd_dispatch *table);
void fy_wrap_mem_objects(cl_icd_dispatch *table);
void fy_wrap_transfers(cl_icd_dispatch *table);

/* Replaces the callback that a new context is to report errors to, and its argument, by the layer's. */
void fy_wrap_error_callback(fy_context_notice **callback, void **user);
