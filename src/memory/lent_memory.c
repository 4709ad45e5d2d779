#include "memory/lent_memory.h"

#include <stdlib.h>

static void drop_reference(struct fy_lent_memory *lent) {
    if (atomic_fetch_sub_explicit(&lent->references, 1, memory_order_acq_rel) != 1)
        return;
    fy_aligned_free(lent->orphan);
    fy_semaphore_destroy(&lent->returned);
    free(lent);
}

static void CL_CALLBACK on_destroyed(cl_mem mem, void *user) {
    (void)mem;
    struct fy_lent_memory *lent = user;
    fy_semaphore_post(&lent->returned);
    drop_reference(lent);
}

static cl_mem lend(const ferry_device *dev, enum fy_lend_mode lend_mode, void *memory, size_t bytes, cl_int *code) {
    if (lend_mode == FY_LEND_IMPORT)
        return dev->caps.import_host(dev->context, CL_MEM_READ_WRITE, NULL, memory, bytes, code);
    cl_mem_flags placement = lend_mode == FY_LEND_FORCED_HOST ? FY_MEM_FORCE_HOST_MEMORY_INTEL : 0;
    cl_mem_flags access = lend_mode == FY_LEND_READ_ONLY ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
    return dev->cl->clCreateBuffer(dev->context, access | CL_MEM_USE_HOST_PTR | placement, bytes, memory, code);
}

ferry_status fy_lend(ferry_device *dev, enum fy_lend_mode lend_mode, void *memory, size_t bytes,
                     struct fy_lent_memory **lent, ferry_error *err) {
    struct fy_lent_memory *made = calloc(1, sizeof *made);
    if (!made)
        return fy_no_host_memory(sizeof *made, err);
    fy_semaphore_init(&made->returned);
    atomic_init(&made->references, 2);

    cl_int code;
    made->mem = lend(dev, lend_mode, memory, bytes, &code);
    if (code == CL_SUCCESS) {
        code = dev->cl->clSetMemObjectDestructorCallback(made->mem, on_destroyed, made);
        if (code == CL_INVALID_OPERATION)
            atomic_store_explicit(&dev->lacks_destructor_callbacks, true, memory_order_relaxed);
        if (code != CL_SUCCESS)
            dev->cl->clReleaseMemObject(made->mem);
    }
    if (code == CL_SUCCESS)
        *lent = made;
    else
        free(made);
    return fy_cl(code, lend_mode == FY_LEND_IMPORT ? "import host memory" : "use host memory for a buffer", err);
}

bool fy_lent_release(ferry_device *dev, struct fy_lent_memory *lent, void *orphan) {
    dev->cl->clReleaseMemObject(lent->mem);
    bool returned = fy_semaphore_wait_for(&lent->returned, FY_LENT_RELEASE_SECONDS);
    if (!returned)
        lent->orphan = orphan;
    drop_reference(lent);
    return returned;
}

void fy_lent_release_async(ferry_device *dev, struct fy_lent_memory *lent, void *orphan) {
    lent->orphan = orphan;
    dev->cl->clReleaseMemObject(lent->mem);
    drop_reference(lent);
}
