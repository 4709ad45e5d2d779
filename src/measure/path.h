/* Every way of getting data to a kernel and back, raw or through clferry, behind one hand-over interface. */
#pragma once

#include "measure/kernels.h"

enum fy_path_id {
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
    FY_PATHS,
};

struct fy_path {
    const char *name;
    const char *recipe;
    const struct fy_method *method;
    cl_mem_flags mem_flags;
    cl_map_flags write_map_flags;
    const char *strategy;
    size_t misalignment; /* of host memory, from a page */
    bool has_own_memory, is_untouched, is_pinned, is_vendor_host, is_fine_svm;
    bool creates_each; /* the buffer lasts for one trip */
};

extern const struct fy_path fy_paths[FY_PATHS];

/* A kernel's input or output on one path. */
struct fy_end {
    struct fy_kernels *kernels;
    const struct fy_path *path;
    size_t bytes;
    enum ferry_use use;

    char *host;                /* valid while the host has it */
    struct fy_operand operand; /* valid while the device has it */
    bool is_mapped;
    char *pages;
    struct fy_lent_memory *lent;
    cl_mem pinned;
    ferry_buffer *buffer;
    uint64_t copied_bytes; /* by buffers that have been destroyed */
};

struct fy_method {
    ferry_status (*open)(struct fy_end *end, ferry_error *err);
    ferry_status (*to_host)(struct fy_end *end, ferry_access access, ferry_error *err);
    ferry_status (*to_device)(struct fy_end *end, ferry_access access, ferry_error *err);
    void (*close)(struct fy_end *end); /* also after an open that failed */
};

extern const struct fy_method fy_by_copy, fy_by_map, fy_by_svm, fy_by_import, fy_by_ferry;

/* Gives FERRY_UNSUPPORTED where the device lacks the path. The end needs closing either way. */
ferry_status fy_end_open(struct fy_kernels *kernels, const struct fy_path *path, size_t bytes, enum ferry_use use,
                         struct fy_end *end, ferry_error *err);
void fy_end_close(struct fy_end *end);

static inline ferry_status fy_end_to_host(struct fy_end *end, ferry_access access, ferry_error *err) {
    return end->path->method->to_host(end, access, err);
}

static inline ferry_status fy_end_to_device(struct fy_end *end, ferry_access access, ferry_error *err) {
    return end->path->method->to_device(end, access, err);
}

/* On a path that is about untouched pages, makes them so again. */
void fy_end_forget_pages(struct fy_end *end);
