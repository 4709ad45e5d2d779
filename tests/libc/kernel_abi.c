/* It compiles if src/os/linux/kernel.h agrees with the kernel's own headers. */
#include "os/linux/kernel.h"

#include <linux/close_range.h>
#include <linux/dma-buf.h>
#include <linux/falloc.h>
#include <linux/fcntl.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <linux/memfd.h>
#include <linux/mman.h>
#include <linux/random.h>
#include <linux/userfaultfd.h>
#include <stddef.h>

#define EQUAL(a, b) _Static_assert((unsigned)(a) == (unsigned)(b), #a " differs from " #b)
#define SAME(name) EQUAL(FY_##name, name)

EQUAL(FY_SYS_CLOSE_RANGE, __NR_close_range);
EQUAL(FY_SYS_PROCESS_MADVISE, __NR_process_madvise);
SAME(GRND_NONBLOCK);
SAME(MFD_CLOEXEC);
SAME(MFD_ALLOW_SEALING);
SAME(CLOSE_RANGE_UNSHARE);
SAME(F_ADD_SEALS);
SAME(F_SEAL_SEAL);
SAME(F_SEAL_SHRINK);
SAME(F_SEAL_GROW);
SAME(FALLOC_FL_KEEP_SIZE);
SAME(FALLOC_FL_PUNCH_HOLE);
SAME(PROC_SUPER_MAGIC);
SAME(MADV_WIPEONFORK);
SAME(MADV_POPULATE_READ);
SAME(MADV_POPULATE_WRITE);
SAME(MREMAP_DONTUNMAP);
SAME(FUTEX_WAKE_OP_PRIVATE);
SAME(FUTEX_OP_OR);
SAME(O_TMPFILE);
SAME(DMA_BUF_SYNC_READ);
SAME(DMA_BUF_SYNC_RW);
SAME(DMA_BUF_SYNC_START);
SAME(DMA_BUF_SYNC_END);
SAME(DMA_BUF_IOCTL_SYNC);
SAME(UFFD_API);
SAME(UFFD_USER_MODE_ONLY);
SAME(UFFD_EVENT_REMAP);
SAME(UFFD_FEATURE_EVENT_REMAP);
SAME(UFFD_FEATURE_EVENT_REMOVE);
SAME(UFFD_FEATURE_EVENT_UNMAP);
SAME(UFFDIO_REGISTER_MODE_WP);
SAME(UFFDIO_API);
SAME(UFFDIO_REGISTER);
SAME(UFFDIO_UNREGISTER);
SAME(UFFDIO_WRITEPROTECT);
EQUAL(sizeof(struct fy_uffd_msg), sizeof(struct uffd_msg));
EQUAL(offsetof(struct fy_uffd_msg, remap.bytes), offsetof(struct uffd_msg, arg.remap.len));
EQUAL(offsetof(struct fy_uffd_msg, remove.end), offsetof(struct uffd_msg, arg.remove.end));
