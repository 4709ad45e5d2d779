/* Holds physical pages as a GPU does, by registering them as fixed buffers of an io_uring. Bytes reach them through a
 * pipe. One thread with a descriptor table of its own does all that, so the program can neither see nor close the ring.
 * It makes raw system calls, since sanitizers assume one table. */
#include "state.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/io_uring.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SLOTS = 4096, PIPE_BYTES = 256 * 1024 };

/* Only the ring's thread uses these. */
static long ring = -1;
static struct io_uring_params layout;
static char *queues;
static struct io_uring_sqe *submission;
static int pipe_ends[2];
static bool is_taken[SLOTS];

static void *map_ring(size_t bytes, off_t part) {
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, (int)ring, part);
}

static bool open_ring(void) {
    if (syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) != 0 || syscall(SYS_pipe2, pipe_ends, O_NONBLOCK) != 0)
        return false;
    /* Any size works. A larger pipe takes fewer calls. */
    syscall(SYS_fcntl, pipe_ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    ring = syscall(SYS_io_uring_setup, 1, &layout);
    struct io_uring_rsrc_register slots = {.nr = SLOTS, .flags = IORING_RSRC_REGISTER_SPARSE};
    if (ring < 0 || syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS2, &slots, sizeof slots) != 0)
        return false;
    /* With one entry, both queues fit in a page. */
    queues = map_ring((size_t)sysconf(_SC_PAGESIZE), IORING_OFF_SQ_RING);
    submission = map_ring(sizeof *submission, IORING_OFF_SQES);
    return queues != MAP_FAILED && submission != MAP_FAILED;
}

/* The kernel touches the queues only inside this thread's system calls, which order the accesses. */
static long submit_and_wait(struct io_uring_sqe entry) {
    uint32_t *head = (uint32_t *)(queues + layout.cq_off.head);
    const uint32_t *tail = (uint32_t *)(queues + layout.cq_off.tail);
    *submission = entry;
    ++*(uint32_t *)(queues + layout.sq_off.tail);
    while (*head == *tail)
        if (syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0L) < 0 && errno != EINTR)
            return -1;
    return ((struct io_uring_cqe *)(queues + layout.cq_off.cqes))[(*head)++ % layout.cq_entries].res;
}

/* ---- Requests, which run on the ring's thread ---- */

struct request {
    void (*run)(struct request *);
    int slot;
    struct host_range range;
    enum use use;
    char *copy;
};

static bool set_slot(int slot, struct iovec pages) {
    struct io_uring_rsrc_update2 update = {.offset = (uint32_t)slot, .data = (uintptr_t)&pages, .nr = 1};
    return syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS_UPDATE, &update, sizeof update) == 1;
}

static void fill_slot(struct request *request) {
    int slot = 0;
    while (slot < SLOTS && is_taken[slot])
        slot++;
    if (slot < SLOTS && set_slot(slot, (struct iovec){request->range.start, request->range.row_bytes})) {
        is_taken[slot] = true;
        request->slot = slot;
    }
}

static void empty_slot(struct request *request) {
    is_taken[request->slot] = !set_slot(request->slot, (struct iovec){0});
}

static void move_row(void *user, size_t offset, size_t bytes) {
    const struct request *request = user;
    for (size_t end = offset + bytes; offset < end;) {
        struct io_uring_sqe entry = {.addr = (uintptr_t)request->range.start + offset,
                                     .len = (uint32_t)(end - offset < PIPE_BYTES ? end - offset : PIPE_BYTES),
                                     .buf_index = (uint16_t)request->slot};
        long sent;
        long received;
        if (request->use == WRITES) {
            entry.opcode = IORING_OP_WRITE_FIXED, entry.fd = pipe_ends[1];
            sent = submit_and_wait(entry);
            received = syscall(SYS_read, pipe_ends[0], request->copy + offset, (size_t)entry.len);
        } else {
            sent = syscall(SYS_write, pipe_ends[1], request->copy + offset, (size_t)entry.len);
            entry.opcode = IORING_OP_READ_FIXED, entry.fd = pipe_ends[0];
            received = submit_and_wait(entry);
        }
        if (sent <= 0 || received != sent)
            abort();
        offset += (size_t)sent;
    }
}

static void move_rows(struct request *request) {
    for_each_row(request->range, move_row, request);
}

/* ---- The thread ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct request *pending;
static bool has_thread;

static void *serve(void *unused) {
    bool is_open = open_ring();
    pthread_mutex_lock(&lock);
    for (;;) {
        while (!pending)
            pthread_cond_wait(&changed, &lock);
        if (is_open)
            pending->run(pending);
        pending = NULL;
        pthread_cond_broadcast(&changed);
    }
    return unused;
}

/* It takes none of the program's signals. */
static bool start_thread(void) {
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(&thread, NULL, serve, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started && pthread_detach(thread) == 0;
}

/* Does nothing where there is no ring. Returns the request's slot. */
static int ask(struct request request) {
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_mutex_lock(&lock);
    has_thread = has_thread || start_thread();
    pending = has_thread ? &request : NULL;
    pthread_cond_broadcast(&changed);
    while (pending)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(cancellation, NULL);
    return request.slot;
}

int hold_pages(void *start, size_t bytes) {
    return ask((struct request){.run = fill_slot, .slot = NO_SLOT, .range = linear_range(start, bytes)});
}

void release_pages(int slot) {
    ask((struct request){.run = empty_slot, .slot = slot});
}

void move_held_pages(int slot, struct host_range range, enum use use, char *copy) {
    ask((struct request){move_rows, slot, range, use, copy});
}
