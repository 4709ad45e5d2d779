#include "memory/block.h"

#include "memory/lent_memory.h"

#include <stdlib.h>

static ferry_status create_pages(struct fy_block *block, ferry_error *err) {
    block->host = fy_pages_alloc(block->bytes);
    return block->host ? FERRY_OK : fy_no_host_memory(block->bytes, err);
}

/* Always READ_WRITE: with narrower flags some drivers hand out memory that the CPU reads very slowly. */
static ferry_status create_buffer(ferry_device *dev, struct fy_block *block, cl_mem_flags flags, ferry_error *err) {
    cl_int code;
    block->mem = dev->cl->clCreateBuffer(dev->context, CL_MEM_READ_WRITE | flags, block->bytes, block->host, &code);
    return fy_cl(code, "create a buffer", err);
}

static ferry_status create_vendor_host(ferry_device *dev, struct fy_block *block, ferry_error *err) {
    if (!dev->caps.create_buffer_nv)
        return create_buffer(dev, block, FY_MEM_FORCE_HOST_MEMORY_INTEL, err);
    cl_int code;
    block->mem =
        dev->caps.create_buffer_nv(dev->context, CL_MEM_READ_WRITE, FY_MEM_LOCATION_HOST_NV, block->bytes, NULL, &code);
    return fy_cl(code, "create a buffer in host memory", err);
}

static ferry_status create_pinned(ferry_device *dev, struct fy_block *block, ferry_error *err) {
    cl_command_queue queue;
    FY_TRY(fy_private_queue(dev, FY_QUEUE_SERVICE, &queue, err));
    /* NVIDIA's and Intel's ALLOC_HOST_PTR buffers have a device copy too, which the last unmap would fill. */
    FY_TRY(fy_has_vendor_host(&dev->caps) ? create_vendor_host(dev, block, err)
                                          : create_buffer(dev, block, CL_MEM_ALLOC_HOST_PTR, err));
    cl_int code;
    block->host = dev->cl->clEnqueueMapBuffer(queue, block->mem, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0,
                                              block->bytes, 0, NULL, NULL, &code);
    return fy_cl(code, "pin host memory", err);
}

/* The one map only finds the address. */
static ferry_status create_aliased(ferry_device *dev, struct fy_block *block, ferry_error *err) {
    FY_TRY(create_pinned(dev, block, err));
    cl_command_queue queue = fy_service_queue(dev);
    FY_TRY(
        fy_cl(dev->cl->clEnqueueUnmapMemObject(queue, block->mem, block->host, 0, NULL, NULL), "unmap a buffer", err));
    return fy_cl(dev->cl->clFinish(queue), "unmap a buffer", err);
}

/* Drivers that want an aligned address want an aligned size too. */
static ferry_status create_lent(ferry_device *dev, struct fy_block *block, enum fy_lend_mode lend_mode,
                                size_t alignment, ferry_error *err) {
    size_t bytes = fy_round_up(block->bytes, fy_min(alignment, fy_page_bytes()));
    FY_TRY(create_pages(block, err));
    FY_TRY(fy_lend(dev, lend_mode, block->host, bytes, &block->lent, err));
    block->mem = block->lent->mem;
    return FERRY_OK;
}

struct svm {
    const cl_icd_dispatch *cl;
    cl_context context;
    void *pointer;
};

/* clSVMFree waits for nothing, so it runs once no command, sub-buffer or handle of the buffer is left. */
static void CL_CALLBACK free_svm(cl_mem mem, void *user) {
    (void)mem;
    struct svm *svm = user;
    if (svm->pointer)
        svm->cl->clSVMFree(svm->context, svm->pointer);
    svm->cl->clReleaseContext(svm->context);
    free(svm);
}

static ferry_status wrap_svm(ferry_device *dev, struct fy_block *block, struct svm *svm, ferry_error *err) {
    block->host = svm->pointer =
        dev->cl->clSVMAlloc(dev->context, CL_MEM_READ_WRITE | CL_MEM_SVM_FINE_GRAIN_BUFFER, block->bytes, 0);
    if (!block->host)
        return fy_fail(err, FERRY_NO_MEMORY, "out of memory: the driver refused %zu bytes of SVM", block->bytes);
    FY_TRY(create_buffer(dev, block, CL_MEM_USE_HOST_PTR, err));
    return fy_cl(dev->cl->clSetMemObjectDestructorCallback(block->mem, free_svm, svm), "watch a buffer of SVM", err);
}

static ferry_status create_svm(ferry_device *dev, struct fy_block *block, ferry_error *err) {
    FY_TRY(fy_cl(dev->cl->clRetainContext(dev->context), "retain the context", err));
    struct svm *svm = malloc(sizeof *svm);
    if (!svm) {
        dev->cl->clReleaseContext(dev->context);
        return fy_no_host_memory(sizeof *svm, err);
    }
    *svm = (struct svm){dev->cl, dev->context, NULL};
    ferry_status status = wrap_svm(dev, block, svm, err);
    if (status != FERRY_OK) {
        fy_block_destroy(dev, block);
        free_svm(NULL, svm);
    }
    return status;
}

static ferry_status create(ferry_device *dev, struct fy_block *block, ferry_error *err) {
    switch (block->kind) {
    case FY_BLOCK_PAGES:
        return create_pages(block, err);
    case FY_BLOCK_PINNED:
        return create_pinned(dev, block, err);
    case FY_BLOCK_ALLOC_HOST:
        return create_buffer(dev, block, CL_MEM_ALLOC_HOST_PTR, err);
    case FY_BLOCK_USE_HOST:
        return create_lent(dev, block, FY_LEND_USE, dev->profile.shares_use_alignment, err);
    case FY_BLOCK_IMPORTED:
        return create_lent(dev, block, FY_LEND_IMPORT, dev->caps.cache_line_bytes, err);
    case FY_BLOCK_VENDOR_HOST:
        return create_vendor_host(dev, block, err);
    case FY_BLOCK_ALIASED:
        return create_aliased(dev, block, err);
    case FY_BLOCK_SVM:
        return create_svm(dev, block, err);
    case FY_BLOCK_IMAGE:
        return fy_image_create(dev, &block->image, &block->mem, err);
    case FY_BLOCK_DEVICE:
        break;
    }
    return create_buffer(dev, block, 0, err);
}

ferry_status fy_block_create_like(ferry_device *dev, struct fy_block wanted, struct fy_block *block, ferry_error *err) {
    *block = wanted;
    ferry_status status = create(dev, block, err);
    if (status != FERRY_OK)
        fy_block_destroy(dev, block);
    return status;
}

void fy_block_destroy(ferry_device *dev, struct fy_block *block) {
    const cl_icd_dispatch *cl = dev->cl;
    if (block->kind == FY_BLOCK_PINNED && block->host) {
        cl_command_queue queue = fy_service_queue(dev);
        cl->clEnqueueUnmapMemObject(queue, block->mem, block->host, 0, NULL, NULL);
        cl->clFinish(queue);
    }
    if (block->lent)
        fy_lent_release_async(dev, block->lent, block->host);
    else if (block->mem)
        cl->clReleaseMemObject(block->mem);
    else if (block->kind == FY_BLOCK_PAGES || block->kind == FY_BLOCK_USE_HOST || block->kind == FY_BLOCK_IMPORTED)
        fy_aligned_free(block->host);
    *block = (struct fy_block){0};
}
