/* The parts of Linux's ABI that are newer than 3.10, or that only the kernel's own headers have. A C library need not
 * come with those, and a build against old ones must still use all that the running kernel offers. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

/* ---- System calls. Since Linux 5.1 a new one has the same number on all of clferry's architectures. ---- */

enum { FY_SYS_CLOSE_RANGE = 436, FY_SYS_PROCESS_MADVISE = 440 };

/* The headers of CentOS 7 have these under the kernel's names only. */
enum { FY_SYS_GETRANDOM = __NR_getrandom, FY_SYS_MEMFD_CREATE = __NR_memfd_create };
enum { FY_SYS_USERFAULTFD = __NR_userfaultfd, FY_SYS_PKEY_MPROTECT = __NR_pkey_mprotect, FY_SYS_MLOCK2 = __NR_mlock2 };

/* ---- Their flags ---- */

enum { FY_GRND_NONBLOCK = 1, FY_MFD_CLOEXEC = 1, FY_MFD_ALLOW_SEALING = 2, FY_CLOSE_RANGE_UNSHARE = 2 };
enum { FY_F_ADD_SEALS = 1033, FY_F_SEAL_SEAL = 1, FY_F_SEAL_SHRINK = 2, FY_F_SEAL_GROW = 4 };
enum { FY_FALLOC_FL_KEEP_SIZE = 1, FY_FALLOC_FL_PUNCH_HOLE = 2, FY_PROC_SUPER_MAGIC = 0x9FA0 };
enum { FY_MADV_WIPEONFORK = 18, FY_MADV_POPULATE_READ = 22, FY_MADV_POPULATE_WRITE = 23, FY_MADV_GUARD_INSTALL = 102 };
enum { FY_MREMAP_DONTUNMAP = 4 };
enum { FY_FUTEX_WAKE_OP_PRIVATE = 133, FY_FUTEX_OP_OR = 2 };

/* Opening a folder with it makes a file without a name. An older kernel says EISDIR. */
#define FY_O_TMPFILE (020000000 | O_DIRECTORY)

/* ---- dma-buf ---- */

enum { FY_DMA_BUF_SYNC_READ = 1, FY_DMA_BUF_SYNC_RW = 3, FY_DMA_BUF_SYNC_START = 0, FY_DMA_BUF_SYNC_END = 4 };
#define FY_DMA_BUF_IOCTL_SYNC _IOW('b', 0, uint64_t)

/* ---- userfaultfd ---- */

struct fy_uffdio_api {
    uint64_t api, features, ioctls;
};

struct fy_uffdio_range {
    uint64_t start, bytes;
};

struct fy_uffdio_register {
    struct fy_uffdio_range range;
    uint64_t mode, ioctls;
};

struct fy_uffd_msg {
    uint8_t event, reserved[7];
    union {
        struct {
            uint64_t from, to, bytes;
        } remap;
        struct {
            uint64_t start, end;
        } remove; /* an unmap too */
    };
};

enum { FY_UFFD_API = 0xAA, FY_UFFD_USER_MODE_ONLY = 1, FY_UFFDIO_REGISTER_MODE_WP = 2, FY_UFFD_EVENT_REMAP = 0x14 };
enum { FY_UFFD_FEATURE_EVENT_REMAP = 4, FY_UFFD_FEATURE_EVENT_REMOVE = 8, FY_UFFD_FEATURE_EVENT_UNMAP = 64 };
#define FY_UFFDIO_API _IOWR(0xAA, 0x3F, struct fy_uffdio_api)
#define FY_UFFDIO_REGISTER _IOWR(0xAA, 0, struct fy_uffdio_register)
#define FY_UFFDIO_UNREGISTER _IOR(0xAA, 1, struct fy_uffdio_range)
#define FY_UFFDIO_WRITEPROTECT _IOWR(0xAA, 6, uint64_t[3])

/* ---- Calls that the C library or the kernel may lack, and their substitutes. They set errno. ---- */

/* The kernel does the store, so memory that is read-only gives false. */
bool fy_getrandom(void *memory, size_t bytes, unsigned flags);

/* A descriptor that closes on exec, or -1. Before Linux 3.17 it is a file in /dev/shm or a temporary folder that has
 * been unlinked, takes no seals, and can run out of room. */
int fy_memfd_create(const char *name, unsigned flags);

void fy_closefrom(int lowest);

/* Has the kernel OR a zero into an aligned word. Where a store of ours would raise a signal, that fails with EFAULT. */
static inline bool fy_can_store(void *word) {
    int saved_errno = errno;
    bool can = syscall(SYS_futex, &(int){0}, FY_FUTEX_WAKE_OP_PRIVATE, 0, 0L, word, FY_FUTEX_OP_OR << 28) >= 0 ||
               errno != EFAULT;
    errno = saved_errno;
    return can;
}
