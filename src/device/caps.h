/* What a device says of itself. What it really does is in the profile. */
#pragma once

#include "base/error.h"
#include "driver/workarounds.h"

/* From cl_nv_create_buffer, which the Khronos headers lack. */
#define FY_MEM_LOCATION_HOST_NV 1
typedef cl_mem CL_API_CALL fy_create_buffer_nv(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *);

/* From other extensions, for headers that are too old to have them. */
#define FY_MEM_FORCE_HOST_MEMORY_INTEL ((cl_mem_flags)1 << 20)
#define FY_IMPORT_TYPE_ARM 0x40B2
#define FY_IMPORT_TYPE_DMA_BUF_ARM 0x40B4
#define FY_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR 0x2067
#define FY_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR 0x204F
typedef cl_mem CL_API_CALL fy_import_memory_arm(cl_context, cl_mem_flags, const intptr_t *, void *, size_t, cl_int *);
typedef cl_int CL_API_CALL fy_pass_external(cl_command_queue, cl_uint, const cl_mem *, cl_uint, const cl_event *,
                                            cl_event *);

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
    bool meets_floor; /* OpenCL 1.1 */
    bool claims_unified_memory;
    bool coarse_svm, fine_svm;
    bool imports_are_ordinary; /* before cl_arm_import_memory 1.1.0, only kernels can use one */
    bool imports_external;     /* cl_khr_external_memory takes dma-bufs */
    bool forces_host_memory;   /* cl_intel_mem_force_host_memory */
    struct fy_workarounds workarounds;
    cl_uint compute_units, megahertz;
    uint64_t memory_bytes;
    size_t largest_buffer_bytes;
    size_t cache_line_bytes;

    fy_create_buffer_nv *create_buffer_nv;
    fy_import_memory_arm *import_host, *import_dma_buf; /* cl_arm_import_memory, for each kind that it takes */
};

/* What the address and size of an import must be multiples of. Only coherent caches allow fine-grained SVM. With
 * others, a line that is shared with other data loses one side's stores. */
static inline size_t fy_import_alignment(const struct fy_caps *caps) {
    return caps->fine_svm ? 1 : caps->cache_line_bytes;
}

/* Whether an extension can keep a buffer in host memory. */
static inline bool fy_has_vendor_host(const struct fy_caps *caps) {
    return caps->create_buffer_nv || caps->forces_host_memory;
}

static inline bool fy_is_cpu(const struct fy_caps *caps) {
    return caps->type & CL_DEVICE_TYPE_CPU;
}

/* Whether kernels' atomics are known to work in host memory. Across a bus only NVIDIA says so. Intel's fault there, and
 * AMD's silently lose the operations that PCIe lacks whenever the driver hands out fine-grained pages. No experiment
 * can ask, since a fault ends the process. */
static inline bool fy_has_host_atomics(const struct fy_caps *caps) {
    return fy_is_cpu(caps) || caps->claims_unified_memory || caps->create_buffer_nv;
}

ferry_status fy_caps_query(const cl_icd_dispatch *cl, cl_device_id id, struct fy_caps *caps, ferry_error *err);

/* "gpu", "cpu" or "accelerator". */
const char *fy_caps_type_name(const struct fy_caps *caps);
