#include "layer/record/log.h"

#include "layer/record/lock.h"
#include "trace/logs.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

/* Older C libraries lack it. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* Kept free in each chunk, for the record that says why the log ends. */
enum { LOSS_RECORD_BYTES = 3 + sizeof(struct fy_loss_record) / sizeof(uint64_t) * FY_MOST_VARINT_BYTES };

atomic_bool fy_is_recording;

static struct fy_logs_head *head;

/* The one part of the shared memory that is mapped besides the head. It moves by mremap, which needs no descriptor, so
 * the program may close those, change its user or enter a sandbox at any time. */
static struct window {
    uint8_t *start;
    size_t first_page, pages;
} window;

static struct log {
    uint32_t number; /* 0 until it has a chunk, which is then the window */
    size_t used, room;
    uint64_t commands;
} current;

bool fy_is_appending(void) {
    return fy_lock_is_held(FY_LOG_LOCK);
}

uint64_t fy_log_time(void) {
    return fy_nanoseconds() - head->epoch;
}

void fy_log_stop(enum fy_loss_cause cause) {
    if (!atomic_exchange_explicit(&fy_is_recording, false, memory_order_relaxed))
        return;
    atomic_store_explicit(&head->loss_time, fy_log_time(), memory_order_relaxed);
    atomic_store_explicit(&head->loss_cause, cause, memory_order_relaxed);
}

/* Returns the first page, or 0 if too few are left. It lowers `pages` to what is left. */
static uint32_t take_pages(size_t *pages) {
    uint32_t taken = atomic_load_explicit(&head->pages_taken, memory_order_relaxed);
    do {
        *pages = fy_min(*pages, head->page_count - fy_min(taken, head->page_count));
        if (*pages * fy_page_bytes() < FY_FIRST_CHUNK_BYTES)
            return 0;
    } while (!atomic_compare_exchange_weak_explicit(&head->pages_taken, &taken, taken + (uint32_t)*pages,
                                                    memory_order_relaxed, memory_order_relaxed));
    return taken;
}

/* Chunks ascend, so the window grows over the new one and then drops what lies before. */
static bool move_window(size_t first_page, size_t pages) {
    size_t page = fy_page_bytes();
    size_t skipped = (first_page - window.first_page) * page;
    uint8_t *grown = mremap(window.start, window.pages * page, skipped + pages * page, MREMAP_MAYMOVE);
    if (grown == MAP_FAILED)
        return false;
    if (skipped)
        munmap(grown, skipped);
    window = (struct window){grown + skipped, first_page, pages};
    return true;
}

/* The first byte comes last, so a record is either whole or not there. */
static void put(enum fy_record_kind kind, const void *numbers, size_t numbers_bytes, const char *text,
                size_t text_bytes) {
    uint8_t *to = window.start + current.used;
    current.used += fy_record_encode(to, FY_RECORD_NONE, numbers, numbers_bytes, text, text_bytes);
    atomic_thread_fence(memory_order_release);
    *(volatile uint8_t *)to = (uint8_t)kind;
}

static bool end_log(enum fy_loss_cause cause) {
    if (current.number) {
        fy_is_recording = false;
        put(FY_RECORD_LOSS, &(struct fy_loss_record){cause, fy_log_time(), 0}, sizeof(struct fy_loss_record), NULL, 0);
    } else {
        fy_log_stop(cause);
    }
    return false;
}

static bool begin_chunk(void) {
    size_t page = fy_page_bytes();
    size_t pages = fy_divide_up(fy_clamp(2 * current.room, FY_FIRST_CHUNK_BYTES, FY_LARGEST_CHUNK_BYTES), page);
    uint32_t first_page = take_pages(&pages);
    if (!first_page || !move_window(first_page, pages))
        return end_log(first_page ? FY_LOST_TO_MEMORY : FY_LOST_TO_LIMIT);
    /* Where memory is not overcommitted, a store to a page that cannot be had would kill the program. Kernels before
     * 5.14 do not know the advice. */
    if (madvise(window.start, pages * page, MADV_POPULATE_WRITE) != 0 && errno != EINVAL) {
        fy_log_stop(FY_LOST_TO_MEMORY);
        return false;
    }
    bool is_first = !current.number;
    current = (struct log){is_first ? first_page : current.number, sizeof(struct fy_chunk_head), pages * page,
                           current.commands};
    *(struct fy_chunk_head *)window.start = (struct fy_chunk_head){(uint32_t)pages, current.number};
    const char *name = program_invocation_short_name;
    if (is_first)
        put(FY_RECORD_PROCESS, &(uint64_t){(uint64_t)getpid()}, sizeof(uint64_t), name, strlen(name));
    return true;
}

static bool make_room(void) {
    if (current.used + FY_MOST_RECORD_BYTES + LOSS_RECORD_BYTES <= current.room)
        return true;
    int programs_errno = errno;
    bool has_room = begin_chunk();
    errno = programs_errno;
    return has_room;
}

uint64_t fy_log_append(enum fy_record_kind kind, const void *numbers, size_t numbers_bytes, const char *text,
                       size_t text_bytes) {
    if (!fy_is_recording || !fy_lock_take(FY_LOG_LOCK))
        return 0;
    if (fy_is_recording && make_room())
        put(kind, numbers, numbers_bytes, text, text_bytes);
    uint64_t commands = current.commands += kind == FY_RECORD_COMMAND;
    fy_lock_release(FY_LOG_LOCK);
    return commands;
}

void fy_log_start(void) {
    size_t page = fy_page_bytes();
    if (!(head = fy_channel_map(FY_LOGS_VARIABLE, 2 * page)))
        return;
    window = (struct window){(uint8_t *)head + page, 1, 1};
    fy_is_recording = true;
}

void fy_log_restart(void) {
    current = (struct log){0};
}
