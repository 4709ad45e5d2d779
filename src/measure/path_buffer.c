/* The raw paths are written as an OpenCL programmer would write them. */
#include "measure/path_buffer.h"

#include "memory/block.h"
#include "memory/lent_memory.h"
#include "memory/pin_cache.h"

#include <string.h>

static ferry_status create_buffer(const struct fy_path_buffer *buf, cl_mem_flags flags, cl_mem *mem, ferry_error *err) {
    cl_int code;
    *mem = buf->dev->cl->clCreateBuffer(buf->dev->context, CL_MEM_READ_WRITE | flags, buf->bytes,
                                        flags & CL_MEM_COPY_HOST_PTR ? buf->host : NULL, &code);
    return fy_cl(code, "create a buffer", err);
}

static void release(const struct fy_path_buffer *buf, cl_mem *mem) {
    if (*mem)
        buf->dev->cl->clReleaseMemObject(*mem);
    *mem = NULL;
}

/* Both work on the pinned buffer if there is one, else on the kernel's argument. */
static ferry_status map(struct fy_path_buffer *buf, ferry_access access, ferry_error *err) {
    const ferry_device *dev = buf->dev;
    cl_map_flags flags = access == FERRY_READ ? CL_MAP_READ : CL_MAP_READ | CL_MAP_WRITE;
    if (access == FERRY_OVERWRITE)
        flags = buf->path->write_map_flags;
    cl_int code;
    if (buf->arg.svm)
        code = dev->cl->clEnqueueSVMMap(dev->queue, CL_TRUE, flags, buf->host, buf->bytes, 0, NULL, NULL);
    else
        buf->host = dev->cl->clEnqueueMapBuffer(dev->queue, buf->pinned ? buf->pinned : buf->arg.mem, CL_TRUE, flags, 0,
                                                buf->bytes, 0, NULL, NULL, &code);
    buf->is_mapped = code == CL_SUCCESS;
    return fy_cl(code, buf->arg.svm ? "map SVM" : "map a buffer", err);
}

static ferry_status unmap(struct fy_path_buffer *buf, ferry_error *err) {
    const ferry_device *dev = buf->dev;
    if (!buf->is_mapped)
        return FERRY_OK;
    buf->is_mapped = false;
    if (buf->arg.svm)
        return fy_cl(dev->cl->clEnqueueSVMUnmap(dev->queue, buf->host, 0, NULL, NULL), "unmap SVM", err);
    cl_mem mem = buf->pinned ? buf->pinned : buf->arg.mem;
    return fy_cl(dev->cl->clEnqueueUnmapMemObject(dev->queue, mem, buf->host, 0, NULL, NULL), "unmap a buffer", err);
}

/* ---- Write and read ---- */

static ferry_status copied_open(struct fy_path_buffer *buf, ferry_error *err) {
    if (buf->path->is_pinned) {
        FY_TRY(create_buffer(buf, CL_MEM_ALLOC_HOST_PTR, &buf->pinned, err));
        FY_TRY(map(buf, FERRY_READ_WRITE, err));
    }
    return buf->path->creates_each ? FERRY_OK : create_buffer(buf, 0, &buf->arg.mem, err);
}

static ferry_status copied_to_host(struct fy_path_buffer *buf, ferry_access access, ferry_error *err) {
    if (access != FERRY_OVERWRITE && buf->arg.mem)
        FY_TRY(fy_plain_read(buf->dev, buf->arg.mem, buf->host, buf->bytes, err));
    if (buf->path->creates_each)
        release(buf, &buf->arg.mem);
    return FERRY_OK;
}

static ferry_status copied_to_device(struct fy_path_buffer *buf, ferry_access access, ferry_error *err) {
    bool uploads = access != FERRY_OVERWRITE;
    if (!buf->arg.mem)
        return create_buffer(buf, uploads ? CL_MEM_COPY_HOST_PTR : 0, &buf->arg.mem, err);
    return uploads ? fy_plain_write(buf->dev, buf->arg.mem, buf->host, buf->bytes, !buf->path->is_pinned, err)
                   : FERRY_OK;
}

/* ---- Memory that both sides work on: mapped buffers, imports and SVM ---- */

static ferry_status lend(struct fy_path_buffer *buf, enum fy_lend_mode mode, ferry_error *err) {
    ferry_status status = fy_lend(buf->dev, mode, buf->host, buf->bytes, &buf->lent, err);
    if (status != FERRY_OK && atomic_load_explicit(&buf->dev->lacks_destructor_callbacks, memory_order_relaxed))
        return fy_fail(err, FERRY_UNSUPPORTED, "the driver cannot tell when it is done with lent memory");
    FY_TRY(status);
    buf->arg.mem = buf->lent->mem;
    return FERRY_OK;
}

static ferry_status mapped_open(struct fy_path_buffer *buf, ferry_error *err) {
    ferry_device *dev = buf->dev;
    if (buf->path->mem_flags & CL_MEM_USE_HOST_PTR)
        return lend(buf, FY_LEND_USE, err);
    if (buf->path->mem_flags & FY_MEM_FORCE_HOST_MEMORY_INTEL && !dev->caps.forces_host_memory)
        return fy_fail(err, FERRY_UNSUPPORTED, "the driver lacks cl_intel_mem_force_host_memory");
    if (!buf->path->is_vendor_host)
        return create_buffer(buf, buf->path->mem_flags, &buf->arg.mem, err);
    if (!dev->caps.create_buffer_nv)
        return fy_fail(err, FERRY_UNSUPPORTED, "the driver lacks cl_nv_create_buffer");
    struct fy_block block;
    FY_TRY(fy_block_create(dev, FY_BLOCK_VENDOR_HOST, buf->bytes, &block, err));
    buf->arg.mem = block.mem;
    return FERRY_OK;
}

static ferry_status import_open(struct fy_path_buffer *buf, ferry_error *err) {
    if (!buf->dev->caps.import_host)
        return fy_fail(err, FERRY_UNSUPPORTED, "the driver lacks cl_arm_import_memory_host");
    return lend(buf, FY_LEND_IMPORT, err);
}

static ferry_status svm_open(struct fy_path_buffer *buf, ferry_error *err) {
    const ferry_device *dev = buf->dev;
    bool is_fine = buf->path->is_fine_svm;
    if (!(is_fine ? dev->caps.fine_svm : dev->caps.coarse_svm))
        return fy_fail(err, FERRY_UNSUPPORTED, "the device has no %s-grained SVM", is_fine ? "fine" : "coarse");
    cl_svm_mem_flags flags = CL_MEM_READ_WRITE | (is_fine ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0);
    buf->host = buf->arg.svm = dev->cl->clSVMAlloc(dev->context, flags, buf->bytes, 0);
    return buf->host ? FERRY_OK : fy_fail(err, FERRY_NO_MEMORY, "the driver refused %zu bytes of SVM", buf->bytes);
}

static ferry_status shared_to_host(struct fy_path_buffer *buf, ferry_access access, ferry_error *err) {
    if (buf->path->api == FY_API_IMPORT || buf->path->is_fine_svm)
        return access == FERRY_OVERWRITE ? FERRY_OK : fy_queue_finish(buf->dev, err);
    FY_TRY(unmap(buf, err));
    return map(buf, access, err);
}

static ferry_status shared_to_device(struct fy_path_buffer *buf, ferry_access access, ferry_error *err) {
    (void)access;
    return unmap(buf, err);
}

/* ---- ferry_buffer ---- */

static ferry_status ferried_open(struct fy_path_buffer *buf, ferry_error *err) {
    const struct fy_data_path *path = buf->path;
    FY_TRY(ferry_buffer_create(
        buf->dev,
        ferry_buffer_params(.bytes = buf->bytes, .use = buf->use, .flags = FERRY_RECYCLE | FERRY_KERNELS_ONLY,
                            .strategy = path->strategy, .adopt = buf->pages ? buf->pages + path->misalignment : NULL,
                            .type_bytes = sizeof(cl_uint4)),
        &buf->ferry, err));
    if (!path->strategy)
        return FERRY_OK;
    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    FY_TRY(ferry_buffer_query(buf->ferry, &info, err));
    return strcmp(info.strategy, path->strategy) ? fy_fail(err, FERRY_UNSUPPORTED, "%s", info.reason) : FERRY_OK;
}

/* A round trip begins by overwriting each of its buffers, so that is when `creates_each` replaces them. */
static ferry_status recreate(struct fy_path_buffer *buf, ferry_access access, ferry_error *err) {
    if (!buf->path->creates_each || access != FERRY_OVERWRITE)
        return FERRY_OK;
    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    FY_TRY(ferry_buffer_query(buf->ferry, &info, err));
    buf->copied_bytes += info.copied_bytes;
    ferry_buffer_destroy(&buf->ferry);
    return ferried_open(buf, err);
}

static ferry_status ferried_to_host(struct fy_path_buffer *buf, ferry_access access, ferry_error *err) {
    void *pointer;
    FY_TRY(recreate(buf, access, err));
    FY_TRY(ferry_buffer_host(buf->ferry, access, &pointer, err));
    buf->host = pointer;
    return FERRY_OK;
}

static ferry_status ferried_to_device(struct fy_path_buffer *buf, ferry_access access, ferry_error *err) {
    FY_TRY(recreate(buf, access, err));
    return ferry_buffer_device(buf->ferry, access, &buf->arg.mem, err);
}

/* ---- The interface ---- */

static const struct {
    ferry_status (*open)(struct fy_path_buffer *buf, ferry_error *err);
    ferry_status (*to_host)(struct fy_path_buffer *buf, ferry_access access, ferry_error *err);
    ferry_status (*to_device)(struct fy_path_buffer *buf, ferry_access access, ferry_error *err);
} apis[] = {
    [FY_API_READ_WRITE] = {copied_open, copied_to_host, copied_to_device},
    [FY_API_MAP] = {mapped_open, shared_to_host, shared_to_device},
    [FY_API_IMPORT] = {import_open, shared_to_host, shared_to_device},
    [FY_API_SVM] = {svm_open, shared_to_host, shared_to_device},
    [FY_API_FERRY] = {ferried_open, ferried_to_host, ferried_to_device},
};

ferry_status fy_path_buffer_open(struct fy_kernels *kernels, const struct fy_data_path *path, size_t bytes,
                                 enum ferry_use use, struct fy_path_buffer *buf, ferry_error *err) {
    *buf = (struct fy_path_buffer){.kernels = kernels, .dev = kernels->dev, .path = path, .bytes = bytes, .use = use};
    if (path->has_own_memory) {
        /* Not malloc, which may return pages that an earlier path has had pinned. */
        if (!(buf->pages = fy_pages_map(bytes + path->misalignment)))
            return fy_no_host_memory(bytes, err);
        memset(buf->pages, 0, bytes + path->misalignment);
        buf->host = buf->pages + path->misalignment;
    }
    return apis[path->api].open(buf, err);
}

ferry_status fy_path_buffer_to_host(struct fy_path_buffer *buf, ferry_access access, ferry_error *err) {
    return apis[buf->path->api].to_host(buf, access, err);
}

ferry_status fy_path_buffer_to_device(struct fy_path_buffer *buf, ferry_access access, ferry_error *err) {
    return apis[buf->path->api].to_device(buf, access, err);
}

void fy_path_buffer_renew_pages(struct fy_path_buffer *buf) {
    if (buf->path->is_untouched)
        fy_pages_discard(buf->pages, buf->bytes + buf->path->misalignment);
}

void fy_path_buffer_close(struct fy_path_buffer *buf) {
    ferry_device *dev = buf->dev;
    if (!dev)
        return;
    unmap(buf, NULL);
    fy_queue_finish(dev, NULL);
    /* Or the next measurement's pageable memory could be pinned already. */
    fy_pin_cache_release(dev->context);
    if (dev->caps.workarounds.kernels_retain_arguments)
        fy_kernels_unbind(buf->kernels);
    release(buf, &buf->pinned);
    if (buf->path->api == FY_API_FERRY)
        ferry_buffer_destroy(&buf->ferry);
    else if (buf->arg.svm)
        dev->cl->clSVMFree(dev->context, buf->arg.svm);
    else if (!buf->lent)
        release(buf, &buf->arg.mem);
    else if (!fy_lent_release(dev, buf->lent, NULL))
        buf->pages = NULL; /* The driver still has them. */
    if (buf->pages)
        fy_pages_unmap(buf->pages, buf->bytes + buf->path->misalignment);
    *buf = (struct fy_path_buffer){0};
}
