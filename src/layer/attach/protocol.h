/* What the command, the preloaded library and the layers agree on. */
#pragma once

#include "core/dispatch.h"

#define FY_PRELOAD_LIBRARY "libclferry-preload.so"
#define FY_RECORD_LIBRARY "libclferry-record.so"
#define FY_RUN_LIBRARY "libclferry-run.so"

/* A copy of OPENCL_LAYERS, whose first entry is ours. ocl-icd cuts the original short in each process that uses it. */
#define FY_LAYERS_VARIABLE "CLFERRY_LAYERS"

#define FY_EXPORT __attribute__((visibility("default")))

/* From cl_loader_layers, whose header changes from one release to the next. */
enum { FY_LAYER_API_VERSION = 0x4240, FY_LAYER_NAME = 0x4241 };
typedef cl_int CL_API_CALL fy_get_layer_info(cl_uint what, size_t room, void *to, size_t *needed);
typedef cl_int CL_API_CALL fy_init_layer(cl_uint count, const cl_icd_dispatch *next, cl_uint *our_count,
                                         const cl_icd_dispatch **ours);

/* Our own queries. The first gives an address in the first loader that started the layer, or NULL. The second only
 * tells the layer that a part of the program calls past it. */
enum { FY_LAYER_LOADER = 0x7FFF4240, FY_LAYER_MISSES_CALLS };

#define FY_TABLE_SLOTS (sizeof(cl_icd_dispatch) / sizeof(void *))
