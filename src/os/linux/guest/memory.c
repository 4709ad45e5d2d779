/* Looking at memory that the program may have unmapped. */
#include "os/os.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

_Static_assert(sizeof(struct fy_piece) == sizeof(struct iovec) &&
                   offsetof(struct fy_piece, bytes) == offsetof(struct iovec, iov_len),
               "the kernel takes the pieces as they are");

int fy_process_gather(void *to, const struct fy_piece *pieces, size_t count) {
    int saved_errno = errno;
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += pieces[i].bytes;
    /* As the local side of a write the pieces are simply copied. As the remote side of a read each would be pinned,
     * which takes seven times as long. A sanitizer would check them in the C library's function. */
    ssize_t got = syscall(SYS_process_vm_writev, getpid(), pieces, count, &(struct iovec){to, bytes}, 1UL, 0UL);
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

uint64_t fy_page_faults(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_minflt;
}
