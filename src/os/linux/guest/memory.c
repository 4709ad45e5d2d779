/* Looking at memory that the program may have unmapped. */
#include "os/os.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>

int fy_process_read(uint64_t process, void *to, const void *from, size_t bytes) {
    int saved_errno = errno;
    ssize_t got =
        process_vm_readv((pid_t)process, &(struct iovec){to, bytes}, 1, &(struct iovec){(void *)from, bytes}, 1, 0);
    int failure = got < 0 ? errno : EFAULT;
    errno = saved_errno;
    return got == (ssize_t)bytes ? 0 : failure;
}

bool fy_has_unmapped_pages(const void *start, size_t bytes) {
    int saved_errno = errno;
    int cancellation = fy_cancellation_disable();
    size_t skew = (uintptr_t)start % fy_page_bytes();
    bool has_hole = msync((char *)start - skew, skew + bytes, MS_ASYNC) != 0 && errno == ENOMEM;
    fy_cancellation_restore(cancellation);
    errno = saved_errno;
    return has_hole;
}

bool fy_page_is_absent(const void *address) {
    int saved_errno = errno;
    unsigned char state = 1;
    bool is_absent = mincore((char *)address - (uintptr_t)address % fy_page_bytes(), 1, &state) == 0 && !(state & 1);
    errno = saved_errno;
    return is_absent;
}
