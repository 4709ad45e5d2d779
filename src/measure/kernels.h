/* The work that measurements time: kernels, plain transfers, and a run whose output is checked. */
#pragma once

#include "device/device.h"

/* Measured sizes are multiples of this, so that every launch has whole work-groups. */
#define FY_SIZE_STEP (4 * KiB)

enum fy_kernel {
    FY_ADD_ONE, /* second = first + 1, word by word */
    FY_SEARCH,  /* reads all of first, and stores `number` in second if a vector begins with it */
    FY_STAMP,   /* writes all of first, with the words that fy_stamp_of gives */
    FY_KERNELS,
};

/* One of the two is set. */
struct fy_kernel_arg {
    cl_mem mem;
    void *svm;
};

struct fy_kernels {
    ferry_device *dev;
    cl_program program;
    /* A second set for SVM: NVIDIA's driver refuses a kernel whose SVM arguments were freed and then replaced. */
    cl_kernel kernels[2][FY_KERNELS];
    size_t group_size;
    struct fy_kernel_arg result; /* FY_SIZE_STEP bytes of ordinary device memory, for a kernel's small output */
    uint32_t seed;               /* raised for each run, so that no stale result can pass a check */
};

/* Close them even if this fails. */
ferry_status fy_kernels_open(ferry_device *dev, struct fy_kernels *kernels, ferry_error *err);
void fy_kernels_close(struct fy_kernels *kernels);

ferry_status fy_kernels_launch(struct fy_kernels *kernels, enum fy_kernel kernel, struct fy_kernel_arg first,
                               struct fy_kernel_arg second, uint32_t number, size_t bytes, ferry_error *err);
ferry_status fy_launch_add_one(struct fy_kernels *kernels, cl_mem in, cl_mem out, size_t bytes, ferry_error *err);

/* Replaces all buffer arguments. Some drivers do not destroy a buffer while it is a kernel's argument. */
void fy_kernels_unbind(struct fy_kernels *kernels);

static inline uint32_t fy_stamp_of(size_t vector_index, uint32_t number) {
    return ((uint32_t)vector_index + number) * 2654435761U;
}

/* The driver's own calls, on the device's queue. The read blocks. */
ferry_status fy_plain_write(const ferry_device *dev, cl_mem mem, const void *from, size_t bytes, bool blocks,
                            ferry_error *err);
ferry_status fy_plain_read(const ferry_device *dev, cl_mem mem, void *to, size_t bytes, ferry_error *err);

/* A function that stores in + added in out, word by word. */
struct fy_checked_work {
    const char *name;
    ferry_status (*run)(const struct fy_checked_work *work, ferry_error *err);
    void *user;
    struct fy_kernels *kernels;
    char *in, *out;
    size_t bytes;
    uint32_t added;
};

/* An fy_timed_fn for an fy_checked_work: fills the input with new data, times the function, checks the output. */
ferry_status fy_run_checked(void *context, double *seconds, ferry_error *err);
