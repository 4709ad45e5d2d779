#include "os/linux/guest/channel.h"

#include "os/linux/kernel.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

/* The answer takes microseconds. This is for a server that has been stopped. */
enum { TIMEOUT_SECONDS = 10 };

struct sockaddr_un fy_channel_address(enum fy_address_kind kind, uint64_t name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + (kind == FY_ABSTRACT_ADDRESS), sizeof address.sun_path - 1, "%sclferry-%016" PRIx64,
             kind == FY_PATH_ADDRESS ? "/dev/shm/" : "", name);
    return address;
}

union control {
    struct cmsghdr head;
    char room[CMSG_SPACE(sizeof(int))];
};

int fy_channel_send(int socket, const struct sockaddr_un *to, uint64_t number, int descriptor) {
    union control control;
    memset(&control, 0, sizeof control);
    control.head =
        (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.head), &descriptor, sizeof descriptor);
    const struct msghdr message = {.msg_name = (void *)to,
                                   .msg_namelen = to ? sizeof *to : 0,
                                   .msg_iov = &(struct iovec){&number, sizeof number},
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = sizeof control};
    return FY_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0 ? -1 : 0;
}

int fy_channel_receive(int socket, uint64_t *number) {
    union control control;
    int descriptor = -1;
    *number = 0;
    /* With room for exactly one descriptor, the kernel closes any others. */
    struct msghdr message = {.msg_iov = &(struct iovec){number, sizeof *number},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    if (FY_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) >= 0 && message.msg_controllen >= CMSG_LEN(sizeof(int)) &&
        control.head.cmsg_type == SCM_RIGHTS)
        memcpy(&descriptor, CMSG_DATA(&control.head), sizeof descriptor);
    return descriptor;
}

static bool send_request(const struct fy_channel_key *key, int reply_socket) {
    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0)
        return false;
    setsockopt(sender, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){TIMEOUT_SECONDS, 0}, sizeof(struct timeval));
    bool is_sent = false;
    for (int kind = 0; kind < FY_ADDRESS_KINDS && !is_sent; kind++) {
        struct sockaddr_un address = fy_channel_address((enum fy_address_kind)kind, key->name);
        is_sent = fy_channel_send(sender, &address, key->password, reply_socket) == 0;
    }
    close(sender);
    return is_sent;
}

/* If the server ends without an answer, its end of the pair closes. */
static int fetch_memory(const struct fy_channel_key *key) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){TIMEOUT_SECONDS, 0}, sizeof(struct timeval));
    bool is_sent = send_request(key, ends[1]);
    close(ends[1]);
    int memory = is_sent ? fy_channel_receive(ends[0], &(uint64_t){0}) : -1;
    close(ends[0]);
    return memory;
}

static void *map_memory(const struct fy_channel_key *key, size_t bytes) {
    int memory = fetch_memory(key);
    if (memory < 0)
        return NULL;
    uint64_t proof;
    void *start = pread(memory, &proof, sizeof proof, 0) == sizeof proof && proof == key->proof
                      ? mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0)
                      : MAP_FAILED;
    close(memory);
    return start == MAP_FAILED ? NULL : start;
}

void *fy_channel_map(const char *variable, size_t bytes) {
    const char *value = fy_getenv(variable);
    char *text;
    if (!value)
        return NULL;
    int saved_errno = errno;
    struct fy_channel_key key;
    key.name = strtoull(value, &text, 16);
    key.password = strtoull(text + (*text == '-'), &text, 16);
    key.proof = strtoull(text + (*text == '-'), NULL, 16);
    int cancellation = fy_cancellation_disable();
    void *start = map_memory(&key, bytes);
    fy_cancellation_restore(cancellation);
    errno = saved_errno;
    return start;
}

/* mremap needs no descriptor. The mapping grows over the new pages, and then drops what lies before them. */
void *fy_channel_advance(void *window, size_t bytes, size_t distance, size_t new_bytes) {
    char *grown = mremap(window, bytes, distance + new_bytes, MREMAP_MAYMOVE);
    if (grown == MAP_FAILED)
        return NULL;
    if (distance)
        munmap(grown, distance);
    return grown + distance;
}

/* False where a store of ours would raise SIGBUS. */
static bool touch_pages(char *window, size_t bytes) {
    for (size_t offset = 0; offset < bytes; offset += fy_page_bytes())
        if (!fy_can_store(window + offset))
            return false;
    return true;
}

/* Kernels before 5.14 do not know the advice. */
bool fy_channel_commit(void *window, size_t bytes) {
    return madvise(window, bytes, FY_MADV_POPULATE_WRITE) == 0 || (errno == EINVAL && touch_pages(window, bytes));
}

void fy_channel_detach(void *window, size_t bytes) {
    (void)mmap(window, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}
