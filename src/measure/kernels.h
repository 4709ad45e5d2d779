/* The kernels that measurements run. */
#pragma once

#include "device/device.h"

/* Measured sizes are multiples of this, so that every launch has whole work-groups. */
#define FY_SIZE_STEP (4 * KiB)

enum fy_kernel {
    FY_ADD_ONE, /* second = first + 1, word by word */
    FY_SEARCH,  /* reads all of first, and stores `number` in second if a vector begins with it */
    FY_STAMP,   /* writes all of first, with a pattern that follows from `number` */
    FY_KERNELS,
};

/* A kernel argument: one of the two is set. */
struct fy_operand {
    cl_mem mem;
    void *svm;
};

struct fy_kernels {
    ferry_device *dev;
    cl_program program;
    /* A second set for SVM: NVIDIA's driver refuses a kernel whose SVM arguments were freed and then replaced. */
    cl_kernel kernels[2][FY_KERNELS];
    size_t group_size;
    cl_mem witness; /* FY_SIZE_STEP bytes of ordinary device memory */
    uint32_t seed;  /* raised for each lap, so that no stale result can pass */
};

ferry_status fy_kernels_open(ferry_device *dev, struct fy_kernels *kernels, ferry_error *err);
void fy_kernels_close(struct fy_kernels *kernels);

ferry_status fy_kernels_launch(struct fy_kernels *kernels, enum fy_kernel kernel, struct fy_operand first,
                               struct fy_operand second, uint32_t number, size_t bytes, ferry_error *err);

/* On some drivers a buffer lives on while it is a kernel's argument, and waiting for its end would time out. */
void fy_kernels_drop_arguments(struct fy_kernels *kernels);

ferry_status fy_kernels_read_witness(struct fy_kernels *kernels, void *to, size_t bytes, ferry_error *err);

/* What FY_STAMP writes to each word of vector `index`. */
static inline uint32_t fy_stamp_of(size_t index, uint32_t number) {
    return ((uint32_t)index + number) * 2654435761U;
}
