#define _FILE_OFFSET_BITS 64 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "os/linux/kernel.h"
#include "os/os.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

int fy_dma_buf_query(fy_descriptor descriptor, uint64_t *bytes, bool *is_writable) {
    int mode = fcntl(descriptor, F_GETFL);
    /* Seeking is how a dma-buf tells its size. It has no position to restore, but a memfd has. */
    off_t position = lseek(descriptor, 0, SEEK_CUR);
    off_t end = mode < 0 ? -1 : lseek(descriptor, 0, SEEK_END);
    if (end < 0)
        return errno;
    lseek(descriptor, position > 0 ? position : 0, SEEK_SET);
    *bytes = (uint64_t)end;
    *is_writable = (mode & O_ACCMODE) != O_RDONLY;
    return 0;
}

int fy_dma_buf_map(fy_descriptor descriptor, size_t bytes, bool is_writable, void **pages) {
    void *mapped = mmap(NULL, bytes, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED, descriptor, 0);
    if (mapped == MAP_FAILED)
        return errno;
    *pages = mapped;
    return 0;
}

void fy_dma_buf_unmap(void *pages, size_t bytes) {
    munmap(pages, bytes);
}

int fy_dma_buf_wait(fy_descriptor descriptor, bool writes, int seconds) {
    struct pollfd fences = {.fd = descriptor, .events = writes ? POLLOUT : POLLIN};
    int ready;
    do
        ready = poll(&fences, 1, seconds * 1000);
    while (ready < 0 && (errno == EINTR || errno == EAGAIN));
    if (ready <= 0)
        return ready ? errno : ETIMEDOUT;
    return fences.revents & fences.events ? 0 : EIO;
}

int fy_dma_buf_sync(fy_descriptor descriptor, bool begins, bool writes) {
    uint64_t flags = writes ? FY_DMA_BUF_SYNC_RW : FY_DMA_BUF_SYNC_READ;
    flags |= begins ? FY_DMA_BUF_SYNC_START : FY_DMA_BUF_SYNC_END;
    int result;
    do
        result = ioctl(descriptor, FY_DMA_BUF_IOCTL_SYNC, &flags);
    while (result != 0 && (errno == EINTR || errno == EAGAIN));
    /* A memfd does not know the call, and has no need of it. */
    return result == 0 || errno == ENOTTY ? 0 : errno;
}
