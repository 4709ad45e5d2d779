#include "core/lease.h"

#include <errno.h>
#include <stdlib.h>

enum { PATIENCE_SECONDS = 1 };

static void let_go(struct fy_lease *lease) {
    if (atomic_fetch_sub(&lease->holders, 1) != 1)
        return;
    free(lease->orphan);
    sem_destroy(&lease->returned);
    free(lease);
}

static void CL_CALLBACK on_destroyed(cl_mem mem, void *user) {
    (void)mem;
    struct fy_lease *lease = user;
    sem_post(&lease->returned);
    let_go(lease);
}

static cl_mem lend(const ferry_device *dev, enum fy_loan loan, void *memory, size_t bytes, cl_int *code) {
    if (loan == FY_LOAN_IMPORT)
        return dev->caps.import_host(dev->context, CL_MEM_READ_WRITE, NULL, memory, bytes, code);
    cl_mem_flags placement = loan == FY_LOAN_FORCED_HOST ? FY_MEM_FORCE_HOST_MEMORY_INTEL : 0;
    cl_mem_flags access = loan == FY_LOAN_READ_ONLY ? CL_MEM_READ_ONLY : CL_MEM_READ_WRITE;
    return dev->cl->clCreateBuffer(dev->context, access | CL_MEM_USE_HOST_PTR | placement, bytes, memory, code);
}

ferry_status fy_lease_begin(ferry_device *dev, enum fy_loan loan, void *memory, size_t bytes, struct fy_lease **lease,
                            ferry_error *err) {
    struct fy_lease *made = calloc(1, sizeof *made);
    if (!made)
        return fy_no_host_memory(sizeof *made, err);
    sem_init(&made->returned, 0, 0);
    atomic_init(&made->holders, 2);

    cl_int code;
    made->mem = lend(dev, loan, memory, bytes, &code);
    if (code == CL_SUCCESS) {
        code = dev->cl->clSetMemObjectDestructorCallback(made->mem, on_destroyed, made);
        if (code != CL_SUCCESS)
            dev->cl->clReleaseMemObject(made->mem);
    }
    if (code == CL_SUCCESS)
        *lease = made;
    else
        free(made);
    return fy_cl(code, loan == FY_LOAN_IMPORT ? "import host memory" : "use host memory for a buffer", err);
}

bool fy_lease_end(ferry_device *dev, struct fy_lease *lease, void *orphan) {
    dev->cl->clReleaseMemObject(lease->mem);
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_SECONDS;
    bool returned;
    do
        returned = sem_timedwait(&lease->returned, &deadline) == 0;
    while (!returned && errno == EINTR);
    if (!returned)
        lease->orphan = orphan;
    let_go(lease);
    return returned;
}

void fy_lease_abandon(ferry_device *dev, struct fy_lease *lease, void *orphan) {
    lease->orphan = orphan;
    dev->cl->clReleaseMemObject(lease->mem);
    let_go(lease);
}
