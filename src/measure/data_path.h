/* The data paths: every way of getting data to a kernel and back, in raw OpenCL or through clferry. */
#pragma once

#include <clferry.h>

#include <stdbool.h>

enum fy_data_path_id {
    FY_RW_PAGEABLE,
    FY_RW_MISALIGNED,
    FY_RW_UNTOUCHED,
    FY_RW_CREATE_EACH,
    FY_RW_PINNED,
    FY_MAP_PLAIN_WRITE,
    FY_MAP_PLAIN,
    FY_MAP_ALLOC_WRITE,
    FY_MAP_ALLOC,
    FY_MAP_USE_WRITE,
    FY_MAP_USE,
    FY_MAP_MISALIGNED_WRITE,
    FY_MAP_MISALIGNED,
    FY_SVM_COARSE,
    FY_SVM_FINE,
    FY_VENDOR_HOST,
    FY_INTEL_HOST,
    FY_ARM_IMPORT,
    FY_RAW_PATHS,
    FY_FERRY_SHARED = FY_RAW_PATHS,
    FY_FERRY_SVM,
    FY_FERRY_HOST,
    FY_FERRY_IMPORT,
    FY_FERRY_PINNED,
    FY_FERRY_STAGED,
    FY_FERRY_ADOPTED_PINNED,
    FY_FERRY_ADOPTED,
    FY_FERRY_AUTO,
    FY_DATA_PATHS,
};

/* Which calls move the data. */
enum fy_path_api { FY_API_READ_WRITE, FY_API_MAP, FY_API_IMPORT, FY_API_SVM, FY_API_FERRY };

struct fy_data_path {
    const char *name;
    const char *recipe; /* how a programmer gets this path; the reports show it */
    cl_mem_flags mem_flags;
    cl_map_flags write_map_flags;
    const char *strategy; /* of a ferry_buffer; NULL lets it choose */
    size_t misalignment;  /* of its own memory, from a page */
    enum fy_path_api api;
    bool has_own_memory; /* the program allocates the host side, not the driver or clferry */
    bool is_untouched;   /* reads go into pages that have never been touched */
    bool creates_each;   /* each round trip creates new buffers */
    bool is_pinned, is_vendor_host, is_fine_svm;
};

extern const struct fy_data_path fy_data_paths[FY_DATA_PATHS];

/* On OpenCL 1.1, a path that would invalidate maps with CL_MAP_WRITE instead. */
const char *fy_data_path_recipe(enum fy_data_path_id id, bool lacks_opencl_12);
