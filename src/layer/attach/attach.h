/* What libclferry-attach.so exports, for the Python package of the same release. One thread at a time may call these.
 * Each that can fail returns NULL, or the cause. */
#pragma once

#include "layer/common/stats.h"
#include "os/os.h"

#include <clferry.h>

/* Call it for each platform, before the others. */
FY_EXPORT const char *fy_attach_driver(cl_platform_id platform);

/* The accelerator is on while any span lasts. */
struct fy_run_span;
FY_EXPORT const char *fy_attach_run_begin(const char *layer, struct fy_run_span **span);

struct fy_run_result {
    uint64_t accelerated_calls, accelerated_bytes, cached_bytes, passed_calls;
    char summary[FY_SUMMARY_BYTES];
};
FY_EXPORT void fy_attach_run_end(struct fy_run_span *span, struct fy_run_result *result);

/* A recorder records once, so `layer` is a copy that has not been loaded before. It finds `clferry doctor` through the
 * environment. `library_module` is as in fy_join_request. */
FY_EXPORT const char *fy_attach_record_begin(const char *layer, const void *library_module);
FY_EXPORT void fy_attach_record_end(void);
