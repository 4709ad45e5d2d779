/* How each kind of path hands data over. The raw ones are written as an OpenCL programmer would write them. */
#include "measure/path.h"
#include "memory/lent_memory.h"

#include <string.h>

static cl_command_queue queue_of(const struct fy_end *end) {
    return end->kernels->dev->queue;
}

static ferry_status create_buffer(const struct fy_end *end, cl_mem_flags flags, void *host, cl_mem *mem,
                                  ferry_error *err) {
    cl_int code;
    *mem = end->kernels->dev->cl->clCreateBuffer(end->kernels->dev->context, CL_MEM_READ_WRITE | flags, end->bytes,
                                                 host, &code);
    return fy_cl(code, "create a buffer", err);
}

static void release(const struct fy_end *end, cl_mem *mem) {
    if (*mem)
        end->kernels->dev->cl->clReleaseMemObject(*mem);
    *mem = NULL;
}

static cl_map_flags map_flags(const struct fy_end *end, ferry_access access) {
    if (access == FERRY_OVERWRITE)
        return end->path->write_map_flags;
    return access == FERRY_READ ? CL_MAP_READ : CL_MAP_READ | CL_MAP_WRITE;
}

static ferry_status map(struct fy_end *end, cl_mem mem, cl_map_flags flags, ferry_error *err) {
    cl_int code;
    end->host = end->kernels->dev->cl->clEnqueueMapBuffer(queue_of(end), mem, CL_TRUE, flags, 0, end->bytes, 0, NULL,
                                                          NULL, &code);
    end->is_mapped = code == CL_SUCCESS;
    return fy_cl(code, "map a buffer", err);
}

static ferry_status unmap(struct fy_end *end, cl_mem mem, ferry_error *err) {
    if (!end->is_mapped)
        return FERRY_OK;
    end->is_mapped = false;
    return fy_cl(end->kernels->dev->cl->clEnqueueUnmapMemObject(queue_of(end), mem, end->host, 0, NULL, NULL),
                 "unmap a buffer", err);
}

/* ---- Write and read ---- */

static ferry_status copy_open(struct fy_end *end, ferry_error *err) {
    if (end->path->is_pinned) {
        FY_TRY(create_buffer(end, CL_MEM_ALLOC_HOST_PTR, NULL, &end->pinned, err));
        FY_TRY(map(end, end->pinned, CL_MAP_READ | CL_MAP_WRITE, err));
    }
    return end->path->creates_each ? FERRY_OK : create_buffer(end, 0, NULL, &end->operand.mem, err);
}

static ferry_status copy_to_host(struct fy_end *end, ferry_access access, ferry_error *err) {
    cl_int code = CL_SUCCESS;
    if (access != FERRY_OVERWRITE && end->operand.mem)
        code = end->kernels->dev->cl->clEnqueueReadBuffer(queue_of(end), end->operand.mem, CL_TRUE, 0, end->bytes,
                                                          end->host, 0, NULL, NULL);
    if (end->path->creates_each)
        release(end, &end->operand.mem);
    return fy_cl(code, "read from the device", err);
}

static ferry_status copy_to_device(struct fy_end *end, ferry_access access, ferry_error *err) {
    bool uploads = access != FERRY_OVERWRITE;
    if (!end->operand.mem)
        return create_buffer(end, uploads ? CL_MEM_COPY_HOST_PTR : 0, uploads ? end->host : NULL, &end->operand.mem,
                             err);
    if (!uploads)
        return FERRY_OK;
    return fy_cl(end->kernels->dev->cl->clEnqueueWriteBuffer(queue_of(end), end->operand.mem, !end->path->is_pinned, 0,
                                                             end->bytes, end->host, 0, NULL, NULL),
                 "write to the device", err);
}

static void copy_close(struct fy_end *end) {
    unmap(end, end->pinned, NULL);
    end->kernels->dev->cl->clFinish(queue_of(end));
    release(end, &end->pinned);
    release(end, &end->operand.mem);
}

const struct fy_method fy_by_copy = {copy_open, copy_to_host, copy_to_device, copy_close};

/* ---- Map and unmap ---- */

static ferry_status map_open(struct fy_end *end, ferry_error *err) {
    ferry_device *dev = end->kernels->dev;
    if (end->path->mem_flags & CL_MEM_USE_HOST_PTR) {
        FY_TRY(fy_lend(dev, FY_LEND_USE, end->host, end->bytes, &end->lent, err));
        end->operand.mem = end->lent->mem;
        return FERRY_OK;
    }
    if (end->path->mem_flags & FY_MEM_FORCE_HOST_MEMORY_INTEL && !dev->caps.forces_host_memory)
        return fy_fail(err, FERRY_UNSUPPORTED, "the driver lacks cl_intel_mem_force_host_memory");
    if (!end->path->is_vendor_host)
        return create_buffer(end, end->path->mem_flags, NULL, &end->operand.mem, err);
    if (!dev->caps.create_buffer_nv)
        return fy_fail(err, FERRY_UNSUPPORTED, "the driver lacks cl_nv_create_buffer");
    struct fy_block block;
    FY_TRY(fy_block_create(dev, FY_BLOCK_VENDOR_HOST, end->bytes, &block, err));
    end->operand.mem = block.mem;
    return FERRY_OK;
}

static ferry_status map_to_device(struct fy_end *end, ferry_access access, ferry_error *err) {
    (void)access;
    return unmap(end, end->operand.mem, err);
}

static ferry_status map_to_host(struct fy_end *end, ferry_access access, ferry_error *err) {
    FY_TRY(unmap(end, end->operand.mem, err));
    return map(end, end->operand.mem, map_flags(end, access), err);
}

static void map_close(struct fy_end *end) {
    unmap(end, end->operand.mem, NULL);
    end->kernels->dev->cl->clFinish(queue_of(end));
    if (!end->lent)
        release(end, &end->operand.mem);
    else if (!fy_lent_release(end->kernels->dev, end->lent, NULL))
        end->pages = NULL; /* The driver still has them. */
}

const struct fy_method fy_by_map = {map_open, map_to_host, map_to_device, map_close};

/* ---- Import ---- */

static ferry_status import_open(struct fy_end *end, ferry_error *err) {
    ferry_device *dev = end->kernels->dev;
    if (!dev->caps.import_host)
        return fy_fail(err, FERRY_UNSUPPORTED, "the driver lacks cl_arm_import_memory_host");
    FY_TRY(fy_lend(dev, FY_LEND_IMPORT, end->host, end->bytes, &end->lent, err));
    end->operand.mem = end->lent->mem;
    return FERRY_OK;
}

static ferry_status import_to_host(struct fy_end *end, ferry_access access, ferry_error *err) {
    return access == FERRY_OVERWRITE ? FERRY_OK : fy_queue_finish(end->kernels->dev, err);
}

/* Nothing is ever mapped, so nothing gets unmapped. */
const struct fy_method fy_by_import = {import_open, import_to_host, map_to_device, map_close};

/* ---- SVM ---- */

static ferry_status svm_open(struct fy_end *end, ferry_error *err) {
    const ferry_device *dev = end->kernels->dev;
    bool is_fine = end->path->is_fine_svm;
    if (!(is_fine ? dev->caps.fine_svm : dev->caps.coarse_svm))
        return fy_fail(err, FERRY_UNSUPPORTED, "the device has no %s-grained SVM", is_fine ? "fine" : "coarse");
    cl_svm_mem_flags flags = CL_MEM_READ_WRITE | (is_fine ? CL_MEM_SVM_FINE_GRAIN_BUFFER : 0);
    end->host = end->operand.svm = dev->cl->clSVMAlloc(dev->context, flags, end->bytes, 0);
    return end->host ? FERRY_OK : fy_fail(err, FERRY_NO_MEMORY, "the driver refused %zu bytes of SVM", end->bytes);
}

static ferry_status svm_to_device(struct fy_end *end, ferry_access access, ferry_error *err) {
    (void)access;
    if (!end->is_mapped)
        return FERRY_OK;
    end->is_mapped = false;
    return fy_cl(end->kernels->dev->cl->clEnqueueSVMUnmap(queue_of(end), end->host, 0, NULL, NULL), "unmap SVM", err);
}

static ferry_status svm_to_host(struct fy_end *end, ferry_access access, ferry_error *err) {
    if (end->path->is_fine_svm)
        return access == FERRY_OVERWRITE ? FERRY_OK : fy_queue_finish(end->kernels->dev, err);
    FY_TRY(svm_to_device(end, access, err));
    cl_int code = end->kernels->dev->cl->clEnqueueSVMMap(queue_of(end), CL_TRUE, map_flags(end, access), end->host,
                                                         end->bytes, 0, NULL, NULL);
    end->is_mapped = code == CL_SUCCESS;
    return fy_cl(code, "map SVM", err);
}

static void svm_close(struct fy_end *end) {
    svm_to_device(end, FERRY_READ, NULL);
    end->kernels->dev->cl->clFinish(queue_of(end));
    if (end->operand.svm)
        end->kernels->dev->cl->clSVMFree(end->kernels->dev->context, end->operand.svm);
}

const struct fy_method fy_by_svm = {svm_open, svm_to_host, svm_to_device, svm_close};

/* ---- ferry_buffer ---- */

static ferry_status buffer_open(struct fy_end *end, ferry_error *err) {
    const struct fy_path *path = end->path;
    FY_TRY(ferry_buffer_create(
        end->kernels->dev,
        ferry_buffer_params(.bytes = end->bytes, .use = end->use, .flags = FERRY_RECYCLE | FERRY_KERNELS_ONLY,
                            .strategy = path->strategy, .adopt = end->pages ? end->pages + path->misalignment : NULL,
                            .type_bytes = sizeof(cl_uint4)),
        &end->buffer, err));
    if (!path->strategy)
        return FERRY_OK;
    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    FY_TRY(ferry_buffer_query(end->buffer, &info, err));
    return strcmp(info.strategy, path->strategy) ? fy_fail(err, FERRY_UNSUPPORTED, "%s", info.reason) : FERRY_OK;
}

static void buffer_close(struct fy_end *end) {
    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    if (ferry_buffer_query(end->buffer, &info, NULL) == FERRY_OK)
        end->copied_bytes += info.copied_bytes;
    ferry_buffer_destroy(&end->buffer);
}

/* Overwriting is the first thing that a trip does with each end. */
static ferry_status renew(struct fy_end *end, ferry_access access, ferry_error *err) {
    if (!end->path->creates_each || access != FERRY_OVERWRITE)
        return FERRY_OK;
    buffer_close(end);
    return buffer_open(end, err);
}

static ferry_status buffer_to_host(struct fy_end *end, ferry_access access, ferry_error *err) {
    void *pointer;
    FY_TRY(renew(end, access, err));
    FY_TRY(ferry_buffer_host(end->buffer, access, &pointer, err));
    end->host = pointer;
    return FERRY_OK;
}

static ferry_status buffer_to_device(struct fy_end *end, ferry_access access, ferry_error *err) {
    FY_TRY(renew(end, access, err));
    return ferry_buffer_device(end->buffer, access, &end->operand.mem, err);
}

const struct fy_method fy_by_ferry = {buffer_open, buffer_to_host, buffer_to_device, buffer_close};
