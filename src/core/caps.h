/* What a device says of itself. What it really does is in the profile. */
#pragma once

#include "core/dispatch.h"
#include "core/error.h"

/* From cl_nv_create_buffer, which the Khronos headers lack. */
#define FY_MEM_LOCATION_HOST_NV 1
typedef cl_mem CL_API_CALL fy_create_buffer_nv(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *);

/* long16 and double16. */
#define FY_WIDEST_TYPE_BYTES ((size_t)128)

enum { FY_NAME_BYTES = 256 };

struct fy_caps {
    cl_platform_id platform_id;
    cl_device_id id;
    char name[FY_NAME_BYTES], vendor[FY_NAME_BYTES], platform[FY_NAME_BYTES];
    char driver[FY_NAME_BYTES], version[FY_NAME_BYTES];
    cl_device_type type;
    bool available;
    bool meets_floor; /* OpenCL 1.2 */
    bool claims_unified_memory;
    bool coarse_svm, fine_svm;
    cl_uint compute_units, megahertz;
    uint64_t memory_bytes;
    size_t largest_buffer_bytes;
    fy_create_buffer_nv *create_buffer_nv;
};

ferry_status fy_caps_query(const cl_icd_dispatch *cl, cl_device_id id, struct fy_caps *caps, ferry_error *err);

/* "gpu", "cpu" or "accelerator". */
const char *fy_caps_type_name(const struct fy_caps *caps);
