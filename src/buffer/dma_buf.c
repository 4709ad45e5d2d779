/* The mechanism for a dma-buf, which has a third side: its users outside OpenCL. Kernels work on an import of it, or
 * else on a mirror. The CPU always reaches it through a mapping of our own, between two DMA_BUF_IOCTL_SYNC calls. */
#include "buffer/buffer.h"
#include "transfer/ticket.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

/* The kernel resets a GPU whose fence takes longer. */
enum { FENCE_SECONDS = 10 };

static bool is_imported(const ferry_buffer *buf) {
    return buf->choice.strategy == FY_IMPORT;
}

static ferry_status duplicate(int descriptor, int *copy, ferry_error *err) {
    *copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
    return *copy < 0 ? fy_fail(err, FERRY_FAILED, "cannot duplicate the dma-buf's descriptor: %m") : FERRY_OK;
}

ferry_status fy_dma_buf_open(ferry_buffer *buf, int descriptor, ferry_error *err) {
    int mode = fcntl(descriptor, F_GETFL);
    /* Seeking is how a dma-buf tells its size. It has no position to restore, but a memfd has. */
    off64_t position = lseek64(descriptor, 0, SEEK_CUR);
    off64_t bytes = mode < 0 ? -1 : lseek64(descriptor, 0, SEEK_END);
    if (bytes < 0)
        return fy_fail(err, FERRY_INVALID, "the descriptor %d is no dma-buf: %m", descriptor);
    lseek64(descriptor, position > 0 ? position : 0, SEEK_SET);
    if (buf->request.bytes > (uint64_t)bytes)
        return fy_fail(err, FERRY_OUT_OF_RANGE, "%zu bytes is more than the dma-buf's %lld", buf->request.bytes,
                       (long long)bytes);
    buf->dma_buf.is_writable = (mode & O_ACCMODE) != O_RDONLY;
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

/* ---- Fences ---- */

/* OpenCL drivers need not heed a dma-buf's implicit fences. A reader waits for those of writers, and a writer for all.
 */
static ferry_status await_fences(const struct fy_dma_buf *dma, bool writes, ferry_error *err) {
    struct pollfd fences = {.fd = dma->descriptor, .events = writes ? POLLOUT : POLLIN};
    int ready;
    do
        ready = poll(&fences, 1, FENCE_SECONDS * 1000);
    while (ready < 0 && (errno == EINTR || errno == EAGAIN));
    if (ready < 0)
        return fy_fail(err, FERRY_FAILED, "cannot wait for the dma-buf's fences: %m");
    if (!ready)
        return fy_fail(err, FERRY_BUSY,
                       "it waits for a fence of the dma-buf's other users, which has not signalled in %d s",
                       FENCE_SECONDS);
    return fences.revents & fences.events ? FERRY_OK
                                          : fy_fail(err, FERRY_FAILED, "the dma-buf's fences report an error");
}

/* ---- The CPU's access ---- */

static ferry_status map_pages(ferry_buffer *buf, ferry_error *err) {
    struct fy_dma_buf *dma = &buf->dma_buf;
    if (dma->pages)
        return FERRY_OK;
    int protection = PROT_READ | (dma->is_writable ? PROT_WRITE : 0);
    void *pages = mmap(NULL, buf->request.bytes, protection, MAP_SHARED, dma->descriptor, 0);
    if (pages == MAP_FAILED)
        return fy_fail(err, errno == ENOMEM ? FERRY_NO_MEMORY : FERRY_UNSUPPORTED,
                       "the CPU cannot map the dma-buf: %m");
    dma->pages = pages;
    return FERRY_OK;
}

static ferry_status sync_caches(const struct fy_dma_buf *dma, uint64_t flags, ferry_error *err) {
    int result;
    do
        result = ioctl(dma->descriptor, DMA_BUF_IOCTL_SYNC, &(struct dma_buf_sync){flags});
    while (result != 0 && (errno == EINTR || errno == EAGAIN));
    /* A memfd does not know the call, and has no need of it. */
    return result == 0 || errno == ENOTTY ? FERRY_OK : fy_fail(err, FERRY_FAILED, "cannot sync the dma-buf: %m");
}

static ferry_status begin_cpu_access(struct fy_dma_buf *dma, bool writes, ferry_error *err) {
    uint64_t access = writes ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ;
    FY_TRY(await_fences(dma, writes, err));
    FY_TRY(sync_caches(dma, DMA_BUF_SYNC_START | access, err));
    dma->cpu_sync = access;
    return FERRY_OK;
}

static ferry_status end_cpu_access(struct fy_dma_buf *dma, ferry_error *err) {
    if (dma->cpu_sync)
        FY_TRY(sync_caches(dma, DMA_BUF_SYNC_END | dma->cpu_sync, err));
    dma->cpu_sync = 0;
    return FERRY_OK;
}

/* ---- Imported ---- */

static cl_mem_flags import_flags(const ferry_buffer *buf) {
    return buf->dma_buf.is_writable ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY;
}

static ferry_status import_as_external(ferry_buffer *buf, ferry_error *err) {
    const ferry_device *dev = buf->dev;
    /* The driver takes over the descriptor if it succeeds. */
    int given;
    FY_TRY(duplicate(buf->dma_buf.descriptor, &given, err));
    const cl_mem_properties properties[] = {FY_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR, (cl_mem_properties)given, 0};
    cl_int code;
    buf->mem = dev->cl->clCreateBufferWithProperties(dev->context, properties, import_flags(buf), buf->request.bytes,
                                                     NULL, &code);
    if (code != CL_SUCCESS)
        close(given);
    buf->dma_buf.needs_acquiring = code == CL_SUCCESS;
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
    if (!buf->dma_buf.needs_acquiring || buf->dma_buf.is_acquired == is_acquired)
        return FERRY_OK;
    fy_pass_external *pass = is_acquired ? dev->caps.acquire_external : dev->caps.release_external;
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
            FY_TRY(await_fences(&buf->dma_buf, writes, err));
            buf->dma_buf.awaited = writes ? FY_ALL_FENCES : FY_WRITE_FENCES;
        }
        return set_acquired(buf, true, err);
    }
    FY_TRY(set_acquired(buf, false, err));
    FY_TRY(map_pages(buf, err));
    FY_TRY(fy_queue_finish(buf->dev, err));
    *pointer = buf->dma_buf.pages + turn->range.start;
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

static ferry_status hand_out_copy(ferry_buffer *buf, ferry_access access, ferry_error *err) {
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
        if ((buf->dev->caps.acquire_external ? import_as_external : import_by_arm)(buf, &refusal) == FERRY_OK)
            return FERRY_OK;
        fy_buffer_demote(buf, &refusal);
    }
    FY_TRY(map_pages(buf, err));
    buf->request.adopt = buf->dma_buf.pages;
    return fy_mirrored.bind(buf, err);
}

static ferry_status end_turn(ferry_buffer *buf, ferry_error *err) {
    /* An undo may come before the mirror has been reached. */
    fy_mirror_checkpoint(buf);
    return end_cpu_access(&buf->dma_buf, err);
}

static ferry_status hand_over(ferry_buffer *buf, const struct fy_turn *turn, struct fy_batch *batch, void **pointer,
                              ferry_error *err) {
    (void)batch;
    FY_TRY(end_turn(buf, err));
    if (is_imported(buf))
        return hand_over_import(buf, turn, pointer, err);
    FY_TRY(hand_over_copy(buf, turn, pointer, err));
    return turn->direction == FY_TO_HOST ? FERRY_OK : end_cpu_access(&buf->dma_buf, err);
}

ferry_status fy_dma_buf_hand_out(ferry_buffer *buf, ferry_access access, struct fy_batch *batch, ferry_error *err) {
    FY_TRY(end_turn(buf, err));
    batch->needs_wait = true;
    buf->dma_buf.awaited = FY_NO_FENCES;
    buf->dma_buf.others_write = access != FERRY_READ;
    return is_imported(buf) ? set_acquired(buf, false, err) : hand_out_copy(buf, access, err);
}

static ferry_status await_all_fences(void *dma, ferry_error *err) {
    return await_fences(dma, true, err);
}

ferry_status fy_dma_buf_end_hand_out(ferry_buffer *buf, ferry_ticket *ticket, ferry_error *err) {
    if (!is_imported(buf))
        return FERRY_OK;
    /* A ticket is only given for others that write. */
    return ticket ? fy_ticket_finish_with(ticket, await_all_fences, &buf->dma_buf, err)
                  : await_fences(&buf->dma_buf, buf->dma_buf.others_write, err);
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
        munmap(dma->pages, buf->request.bytes);
    close(dma->descriptor);
    *dma = (struct fy_dma_buf){0};
    buf->request.adopt = NULL;
}

const struct fy_mechanism fy_on_dma_buf = {bind, hand_over, undo, unbind};
