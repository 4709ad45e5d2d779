/* The mechanism for a dma-buf, which has a third side: its users outside OpenCL. Kernels work on an import of it, or
 * else on a mirror. The CPU always reaches it through a mapping of our own, between two calls of fy_dma_buf_sync. */
#include "base/tuning.h"
#include "buffer/buffer.h"
#include "transfer/ticket.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

static bool is_imported(const ferry_buffer *buf) {
    return buf->choice.strategy == FY_IMPORT;
}

/* The status of a call into src/os that was made to `action`. */
static ferry_status check_os(int cause, const char *action, ferry_error *err) {
    return cause ? fy_fail(err, FERRY_FAILED, "cannot %s: %s", action, strerror(cause)) : FERRY_OK;
}

static ferry_status duplicate(fy_descriptor descriptor, fy_descriptor *copy, ferry_error *err) {
    return check_os(fy_descriptor_duplicate(descriptor, copy), "duplicate the dma-buf's descriptor", err);
}

ferry_status fy_dma_buf_open(ferry_buffer *buf, int descriptor, ferry_error *err) {
    uint64_t bytes;
    int cause = fy_dma_buf_query(descriptor, &bytes, &buf->dma_buf.is_writable);
    if (cause == ENOSYS)
        return fy_fail(err, FERRY_UNSUPPORTED, "this system has no dma-bufs");
    if (cause)
        return fy_fail(err, FERRY_INVALID, "the descriptor %d is no dma-buf: %s", descriptor, strerror(cause));
    if (buf->request.bytes > bytes)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "%zu bytes is more than the dma-buf's %" PRIu64, buf->request.bytes,
                       bytes);
    return duplicate(descriptor, &buf->dma_buf.descriptor, err);
}

ferry_status fy_dma_buf_check(const struct ferry_turn *item, bool has_ticket, ferry_error *err) {
    const ferry_buffer *buf = item->buffer;
    bool is_external = item->side == FERRY_EXTERNAL;
    if (!buf->request.is_dma_buf)
        return fy_fail(err, FERRY_INVALID, "only a dma-buf has the side FERRY_EXTERNAL");
    if (is_external && (item->offset || (item->bytes && item->bytes != buf->request.bytes)))
        return fy_fail(err, FERRY_INVALID, "FERRY_EXTERNAL takes the whole buffer, not a range");
    if (!is_external && item->access != FERRY_READ && !buf->dma_buf.is_writable)
        return fy_fail(err, FERRY_INVALID, "the dma-buf is read-only; export it with O_RDWR, or ask for FERRY_READ");
    /* Every other hand-over may have to sync the CPU's caches once its commands have ended. */
    if (has_ticket && !(is_external && item->access == FERRY_OVERWRITE))
        return fy_fail(err, FERRY_UNSUPPORTED, "a dma-buf takes a ticket only to FERRY_EXTERNAL with FERRY_OVERWRITE");
    return FERRY_OK;
}

/* OpenCL drivers need not heed a dma-buf's implicit fences. */
static ferry_status wait_for_fences(const struct fy_dma_buf *dma, bool writes, ferry_error *err) {
    int cause = fy_dma_buf_wait(dma->descriptor, writes, FY_FENCE_SECONDS);
    if (cause == ETIMEDOUT)
        return fy_fail(err, FERRY_BUSY,
                       "it waits for a fence of the dma-buf's other users, which has not signalled in %d s",
                       FY_FENCE_SECONDS);
    if (cause == EIO)
        return fy_fail(err, FERRY_FAILED, "the dma-buf's fences report an error");
    return check_os(cause, "wait for the dma-buf's fences", err);
}

/* ---- The CPU's access ---- */

static ferry_status map_pages(ferry_buffer *buf, ferry_error *err) {
    struct fy_dma_buf *dma = &buf->dma_buf;
    int cause = dma->pages ? 0 : fy_dma_buf_map(dma->descriptor, buf->request.bytes, dma->is_writable, &dma->pages);
    if (cause)
        return fy_fail(err, cause == ENOMEM ? FERRY_NO_MEMORY : FERRY_UNSUPPORTED, "the CPU cannot map the dma-buf: %s",
                       strerror(cause));
    return FERRY_OK;
}

static ferry_status begin_cpu_access(struct fy_dma_buf *dma, bool writes, ferry_error *err) {
    FY_TRY(wait_for_fences(dma, writes, err));
    FY_TRY(check_os(fy_dma_buf_sync(dma->descriptor, true, writes), "sync the dma-buf", err));
    dma->cpu_has_access = true;
    dma->cpu_writes = writes;
    return FERRY_OK;
}

static ferry_status end_cpu_access(struct fy_dma_buf *dma, ferry_error *err) {
    if (dma->cpu_has_access)
        FY_TRY(check_os(fy_dma_buf_sync(dma->descriptor, false, dma->cpu_writes), "sync the dma-buf", err));
    dma->cpu_has_access = false;
    return FERRY_OK;
}

/* ---- Imported ---- */

static cl_mem_flags import_flags(const ferry_buffer *buf) {
    return buf->dma_buf.is_writable ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY;
}

/* Not before an import needs it: `clferry run` stops accelerating a program that looks up an extension's command. */
static fy_pass_external *find_command(const ferry_device *dev, const char *name) {
    return (fy_pass_external *)dev->cl->clGetExtensionFunctionAddressForPlatform(dev->caps.platform_id, name);
}

static ferry_status import_as_external(ferry_buffer *buf, ferry_error *err) {
    const ferry_device *dev = buf->dev;
    fy_pass_external *acquire = find_command(dev, "clEnqueueAcquireExternalMemObjectsKHR");
    fy_pass_external *release = find_command(dev, "clEnqueueReleaseExternalMemObjectsKHR");
    if (!acquire || !release)
        return fy_fail(err, FERRY_UNSUPPORTED, "the driver lacks the functions of cl_khr_external_memory");
    /* The driver takes over the descriptor if it succeeds. */
    fy_descriptor given;
    FY_TRY(duplicate(buf->dma_buf.descriptor, &given, err));
    const cl_mem_properties properties[] = {FY_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, (cl_mem_properties)given, 0};
    cl_int code;
    buf->mem = dev->cl->clCreateBufferWithProperties(dev->context, properties, import_flags(buf), buf->request.bytes,
                                                     NULL, &code);
    if (code == CL_SUCCESS) {
        buf->dma_buf.acquire = acquire;
        buf->dma_buf.release = release;
    } else {
        fy_descriptor_close(given);
    }
    return fy_cl(code, "import the dma-buf", err);
}

static ferry_status import_by_arm(ferry_buffer *buf, ferry_error *err) {
    const ferry_device *dev = buf->dev;
    const intptr_t properties[] = {FY_IMPORT_TYPE_ARM, FY_IMPORT_TYPE_DMA_BUF_ARM, 0};
    cl_int code;
    buf->mem = dev->caps.import_dma_buf(dev->context, import_flags(buf), properties, &buf->dma_buf.descriptor,
                                        buf->request.bytes, &code);
    return fy_cl(code, "import the dma-buf", err);
}

/* While it is acquired, nothing outside OpenCL may touch it, our own mapping included. */
static ferry_status set_acquired(ferry_buffer *buf, bool is_acquired, ferry_error *err) {
    const ferry_device *dev = buf->dev;
    if (!buf->dma_buf.acquire || buf->dma_buf.is_acquired == is_acquired)
        return FERRY_OK;
    fy_pass_external *pass = is_acquired ? buf->dma_buf.acquire : buf->dma_buf.release;
    FY_TRY(fy_queue_order(dev, dev->queue, err));
    FY_TRY(fy_cl(pass(dev->queue, 1, &buf->mem, 0, NULL, NULL),
                 is_acquired ? "acquire the dma-buf" : "release the dma-buf", err));
    buf->dma_buf.is_acquired = is_acquired;
    return FERRY_OK;
}

static ferry_status hand_over_import(ferry_buffer *buf, const struct fy_turn *turn, void **pointer, ferry_error *err) {
    if (turn->direction == FY_TO_DEVICE) {
        /* Between two turns of the device the only new fences are those of our own kernels. */
        bool writes = turn->access != FERRY_READ;
        if (buf->dma_buf.awaited < (writes ? FY_ALL_FENCES : FY_WRITE_FENCES)) {
            FY_TRY(wait_for_fences(&buf->dma_buf, writes, err));
            buf->dma_buf.awaited = writes ? FY_ALL_FENCES : FY_WRITE_FENCES;
        }
        return set_acquired(buf, true, err);
    }
    FY_TRY(set_acquired(buf, false, err));
    FY_TRY(map_pages(buf, err));
    FY_TRY(fy_queue_finish(buf->dev, err));
    *pointer = (char *)buf->dma_buf.pages + turn->range.start;
    return begin_cpu_access(&buf->dma_buf, turn->access != FERRY_READ, err);
}

/* ---- Copied ---- */

/* Returns with the CPU's access begun if the host gets the buffer or anything was stale, and with nothing in flight. */
static ferry_status hand_over_copy(ferry_buffer *buf, const struct fy_turn *turn, void **pointer, ferry_error *err) {
    bool is_for_host = turn->direction == FY_TO_HOST;
    bool is_stale = buf->mirror.stale[turn->direction].count != 0;
    if (is_for_host || is_stale)
        FY_TRY(begin_cpu_access(&buf->dma_buf, is_for_host && (is_stale || turn->access != FERRY_READ), err));
    uint64_t copied = buf->copied_bytes;
    FY_TRY(fy_mirrored.hand_over(buf, turn, &(struct fy_batch){0}, pointer, err));
    return buf->copied_bytes == copied ? FERRY_OK : fy_queue_finish(buf->dev, err);
}

static ferry_status copy_to_external(ferry_buffer *buf, ferry_access access, ferry_error *err) {
    struct fy_turn turn = {FY_TO_HOST, access, fy_whole(buf)};
    bool downloads = access != FERRY_OVERWRITE && buf->mirror.stale[FY_TO_HOST].count;
    void *pointer;
    if (!downloads)
        return fy_mirrored.hand_over(buf, &turn, &(struct fy_batch){0}, &pointer, err);
    FY_TRY(hand_over_copy(buf, &turn, &pointer, err));
    return end_cpu_access(&buf->dma_buf, err);
}

/* ---- The mechanism ---- */

static ferry_status bind(ferry_buffer *buf, ferry_error *err) {
    if (is_imported(buf)) {
        ferry_error refusal;
        if ((buf->dev->caps.imports_external ? import_as_external : import_by_arm)(buf, &refusal) == FERRY_OK)
            return FERRY_OK;
        fy_buffer_fall_back(buf, &refusal);
    }
    FY_TRY(map_pages(buf, err));
    buf->request.adopt = buf->dma_buf.pages;
    return fy_mirrored.bind(buf, err);
}

static ferry_status end_previous_turn(ferry_buffer *buf, ferry_error *err) {
    /* Here too, since a failure before the mirror's own checkpoint is undone as well. */
    fy_mirror_checkpoint(buf);
    return end_cpu_access(&buf->dma_buf, err);
}

static ferry_status hand_over(ferry_buffer *buf, const struct fy_turn *turn, struct fy_batch *batch, void **pointer,
                              ferry_error *err) {
    (void)batch;
    FY_TRY(end_previous_turn(buf, err));
    if (is_imported(buf))
        return hand_over_import(buf, turn, pointer, err);
    FY_TRY(hand_over_copy(buf, turn, pointer, err));
    return turn->direction == FY_TO_HOST ? FERRY_OK : end_cpu_access(&buf->dma_buf, err);
}

ferry_status fy_dma_buf_begin_external(ferry_buffer *buf, ferry_access access, ferry_error *err) {
    FY_TRY(end_previous_turn(buf, err));
    buf->dma_buf.awaited = FY_NO_FENCES;
    buf->dma_buf.others_write = access != FERRY_READ;
    return is_imported(buf) ? set_acquired(buf, false, err) : copy_to_external(buf, access, err);
}

static ferry_status wait_for_all_fences(void *dma, ferry_error *err) {
    return wait_for_fences(dma, true, err);
}

ferry_status fy_dma_buf_finish_external(ferry_buffer *buf, ferry_ticket *ticket, ferry_error *err) {
    if (!is_imported(buf))
        return FERRY_OK;
    /* A ticket is allowed only with FERRY_OVERWRITE, so the others write. */
    return ticket ? fy_ticket_finish_with(ticket, wait_for_all_fences, &buf->dma_buf, err)
                  : wait_for_fences(&buf->dma_buf, buf->dma_buf.others_write, err);
}

static void undo(ferry_buffer *buf) {
    fy_mirrored.undo(buf);
}

static void unbind(ferry_buffer *buf) {
    struct fy_dma_buf *dma = &buf->dma_buf;
    if (is_imported(buf)) {
        set_acquired(buf, false, NULL);
        buf->dev->cl->clFinish(buf->dev->queue);
        buf->dev->cl->clReleaseMemObject(buf->mem);
    } else {
        fy_mirrored.unbind(buf);
    }
    end_cpu_access(dma, NULL);
    if (dma->pages)
        fy_dma_buf_unmap(dma->pages, buf->request.bytes);
    fy_descriptor_close(dma->descriptor);
    *dma = (struct fy_dma_buf){0};
    buf->request.adopt = NULL;
}

const struct fy_mechanism fy_on_dma_buf = {bind, hand_over, undo, unbind};
