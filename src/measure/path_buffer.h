/* A kernel's input or output on any data path, behind one hand-over interface. */
#pragma once

#include "measure/data_path.h"
#include "measure/kernels.h"

struct fy_path_buffer {
    struct fy_kernels *kernels;
    ferry_device *dev;
    const struct fy_data_path *path;
    size_t bytes;
    enum ferry_use use;

    char *host;               /* valid while the host has the data */
    struct fy_kernel_arg arg; /* valid while the device has it */
    bool is_mapped;
    char *pages; /* the path's own memory, or NULL */
    struct fy_lent_memory *lent;
    cl_mem pinned;
    ferry_buffer *ferry;
    uint64_t copied_bytes; /* by the ferry_buffers that it had earlier */
};

/* Gives FERRY_UNSUPPORTED where the device lacks the path. Close the buffer even if this fails. */
ferry_status fy_path_buffer_open(struct fy_kernels *kernels, const struct fy_data_path *path, size_t bytes,
                                 enum ferry_use use, struct fy_path_buffer *buf, ferry_error *err);

/* Does nothing for a zeroed one. */
void fy_path_buffer_close(struct fy_path_buffer *buf);

ferry_status fy_path_buffer_to_host(struct fy_path_buffer *buf, ferry_access access, ferry_error *err);
ferry_status fy_path_buffer_to_device(struct fy_path_buffer *buf, ferry_access access, ferry_error *err);

/* On a path with `is_untouched`, replaces the host pages by new ones. */
void fy_path_buffer_renew_pages(struct fy_path_buffer *buf);
