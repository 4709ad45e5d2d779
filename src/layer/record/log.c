#include "layer/record/log.h"

#include "layer/attach/channel.h"
#include "layer/attach/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* Windows grow, so that a short process leaves a short file. The largest page size divides them all. */
#define FIRST_WINDOW_BYTES (128 * KiB)
#define LARGEST_WINDOW_BYTES (4 * MiB)

/* Kept free in each window, for the record that says why the log ends. */
enum { LOSS_RECORD_BYTES = 3 };

atomic_bool fy_is_recording;

static char folder[PATH_MAX / 2];
static uint64_t epoch;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct log {
    char path[PATH_MAX]; /* opened for each window, since a program may close descriptors that are not its own */
    uint8_t *window;
    uint64_t window_start, commands;
    size_t window_bytes, used;
} current;

static _Thread_local volatile bool is_appending;

bool fy_is_appending(void) {
    return is_appending;
}

uint64_t fy_log_time(void) {
    return fy_nanoseconds() - epoch;
}

static int open_file(void) {
    if (*current.path)
        return open(current.path, O_RDWR | O_CLOEXEC);
    /* The time puts the logs in order, and tells apart the programs that one process runs in turn. */
    snprintf(current.path, sizeof current.path, "%s/" FY_LOG_PREFIX "%020" PRIu64 "-%ld", folder, fy_log_time(),
             (long)getpid());
    return open(current.path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static bool move_window(void) {
    size_t page = fy_page_bytes();
    size_t kept = current.used % page;
    uint64_t start = current.window_start + current.used - kept;
    size_t bytes = fy_clamp(2 * current.window_bytes, FIRST_WINDOW_BYTES, LARGEST_WINDOW_BYTES);
    /* Passing the limit on a file's size, or storing to a hole on a full disk, would kill the program. */
    struct rlimit limit;
    if (start + bytes > FY_MOST_TRACE_BYTES || (getrlimit(RLIMIT_FSIZE, &limit) == 0 && start + bytes > limit.rlim_cur))
        return false;
    int file = open_file();
    if (file < 0)
        return false;
    void *window = posix_fallocate(file, (off_t)start, (off_t)bytes)
                       ? MAP_FAILED
                       : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, (off_t)start);
    close(file);
    if (window == MAP_FAILED)
        return false;
    if (current.window)
        munmap(current.window, current.window_bytes);
    current.window = window;
    current.window_start = start;
    current.window_bytes = bytes;
    current.used = kept;
    return true;
}

/* The first byte comes last, so a record is either whole or not there. */
static void put(enum fy_record_kind kind, const void *numbers, size_t numbers_bytes, const char *text,
                size_t text_bytes) {
    uint8_t *to = current.window + current.used;
    current.used += fy_record_encode(to, FY_RECORD_NONE, numbers, numbers_bytes, text, text_bytes);
    atomic_thread_fence(memory_order_release);
    *(volatile uint8_t *)to = (uint8_t)kind;
}

static bool make_room(void) {
    if (current.window && current.used + FY_MOST_RECORD_BYTES + LOSS_RECORD_BYTES <= current.window_bytes)
        return true;
    int programs_errno = errno;
    int cancel_state;
    bool is_new = !current.window;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    bool has_room = move_window();
    fy_is_recording = has_room;
    pthread_setcancelstate(cancel_state, NULL);
    errno = programs_errno;
    const char *name = program_invocation_short_name;
    if (has_room && is_new)
        put(FY_RECORD_PROCESS, &(uint64_t){(uint64_t)getpid()}, sizeof(uint64_t), name, strlen(name));
    else if (!has_room && !is_new)
        put(FY_RECORD_LOSS, NULL, 0, NULL, 0);
    return has_room;
}

uint64_t fy_log_append(enum fy_record_kind kind, const void *numbers, size_t numbers_bytes, const char *text,
                       size_t text_bytes) {
    /* A signal handler that calls exit gets here again, through the program's clean-up. */
    if (is_appending)
        return 0;
    is_appending = true;
    pthread_mutex_lock(&lock);
    if (fy_is_recording && make_room())
        put(kind, numbers, numbers_bytes, text, text_bytes);
    uint64_t commands = current.commands += kind == FY_RECORD_COMMAND;
    pthread_mutex_unlock(&lock);
    is_appending = false;
    return commands;
}

void fy_log_start(void) {
    const char *where = secure_getenv(FY_FOLDER_VARIABLE);
    const char *when = secure_getenv(FY_EPOCH_VARIABLE);
    if (!where || !when)
        return;
    snprintf(folder, sizeof folder, "%s", where);
    epoch = strtoull(when, NULL, 10);
    fy_is_recording = true;
}

void fy_log_restart(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    current = (struct log){0};
}
