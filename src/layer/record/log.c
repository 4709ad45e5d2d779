#include "layer/record/log.h"

#include "layer/common/entry.h"

#include <errno.h>

/* Kept free in each chunk, for the record that says why the log ends. */
enum { LOSS_RECORD_BYTES = 3 + sizeof(struct fy_loss_record) / sizeof(uint64_t) * FY_MOST_VARINT_BYTES };

/* The one part of the shared memory that is mapped besides the head. At first it is the page after that. */
static struct window {
    uint8_t *start;
    size_t first_page, pages;
} window = {NULL, 1, 1};

/* Both are under the log's lock. */
static struct log {
    uint32_t number; /* 0 until it has a chunk, which is then the window */
    size_t used, room;
    uint64_t commands;
} current;

/* Under the log's lock too: the flags of this process's record, and whether it or an ancestor has created a context. */
static uint64_t process_flags = FY_HAS_FLUSHES;
static bool has_had_context;

static _Atomic uint32_t log_number; /* a copy of the log's; relaxed, since it guards no data */

/* Returns the first page, or 0 if too few are left. It lowers `pages` to what is left. */
static uint32_t take_pages(size_t *pages) {
    uint32_t taken = atomic_load_explicit(&fy_logs->pages_taken, memory_order_relaxed);
    do {
        *pages = fy_min(*pages, fy_logs->page_count - fy_min(taken, fy_logs->page_count));
        if (*pages * fy_page_bytes() < FY_FIRST_CHUNK_BYTES)
            return 0;
    } while (!atomic_compare_exchange_weak_explicit(&fy_logs->pages_taken, &taken, taken + (uint32_t)*pages,
                                                    memory_order_relaxed, memory_order_relaxed));
    return taken;
}

/* Chunks ascend, so it only ever moves forwards. */
static bool move_window(size_t first_page, size_t pages) {
    size_t page = fy_page_bytes();
    uint8_t *start = fy_channel_advance(window.start ? window.start : (uint8_t *)fy_logs + page, window.pages * page,
                                        (first_page - window.first_page) * page, pages * page);
    if (start)
        window = (struct window){start, first_page, pages};
    return start;
}

/* The first byte is stored last, so a record is whole or not there, whenever the process dies or the command reads. */
static void put(enum fy_record_kind kind, const void *numbers, size_t numbers_bytes, const char *text,
                size_t text_bytes) {
    uint8_t *to = window.start + current.used;
    current.used += fy_record_encode(to, FY_RECORD_NONE, numbers, numbers_bytes, text, text_bytes);
    atomic_thread_fence(memory_order_release);
    *(volatile uint8_t *)to = (uint8_t)kind;
}

/* Returns false. The cause goes into this log if there is one, so that it casts no doubt on other processes. */
static bool end_log(enum fy_loss_cause cause) {
    if (current.number) {
        fy_recording_stop();
        put(FY_RECORD_LOSS, &(struct fy_loss_record){cause, fy_run_time(), 0}, sizeof(struct fy_loss_record), NULL, 0);
    } else {
        fy_recording_fail(cause);
    }
    return false;
}

static bool begin_chunk(void) {
    size_t page = fy_page_bytes();
    size_t pages = fy_divide_up(fy_clamp(2 * current.room, FY_FIRST_CHUNK_BYTES, FY_LARGEST_CHUNK_BYTES), page);
    uint32_t first_page = take_pages(&pages);
    if (!first_page || !move_window(first_page, pages))
        return end_log(first_page ? FY_LOST_TO_MEMORY : FY_LOST_TO_LIMIT);
    if (!fy_channel_commit(window.start, pages * page)) {
        fy_recording_fail(FY_LOST_TO_MEMORY);
        return false;
    }
    bool is_first = !current.number;
    current = (struct log){is_first ? first_page : current.number, sizeof(struct fy_chunk_head), pages * page,
                           current.commands};
    *(struct fy_chunk_head *)window.start = (struct fy_chunk_head){(uint32_t)pages, current.number};
    const char *name = fy_process_name();
    struct fy_process_record process = {fy_process_id(), process_flags | (fy_is_late ? FY_JOINED_LATE : 0)};
    if (is_first)
        put(FY_RECORD_PROCESS, &process, sizeof process, name, strlen(name));
    atomic_store_explicit(&log_number, current.number, memory_order_relaxed);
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
    if (!fy_is_recording() || !fy_lock_take(FY_LOG_LOCK))
        return 0;
    if (fy_is_recording() && make_room())
        put(kind, numbers, numbers_bytes, text, text_bytes);
    has_had_context |= kind == FY_RECORD_CONTEXT;
    uint64_t commands = current.commands += kind == FY_RECORD_COMMAND;
    fy_lock_release(FY_LOG_LOCK);
    return commands;
}

uint32_t fy_log_number(void) {
    return atomic_load_explicit(&log_number, memory_order_relaxed);
}

void fy_log_close(void) {
    fy_recording_stop();
    if (!fy_logs || !fy_lock_take(FY_LOG_LOCK))
        return;
    fy_channel_detach(window.start ? window.start : (uint8_t *)fy_logs + fy_page_bytes(),
                      window.pages * fy_page_bytes());
    fy_channel_detach(fy_logs, fy_page_bytes());
    fy_lock_release(FY_LOG_LOCK);
}

void fy_log_after_fork(void) {
    current = (struct log){0};
    atomic_store_explicit(&log_number, 0, memory_order_relaxed);
    process_flags |= FY_FORKED_AFTER_LOADING | (has_had_context ? FY_FORKED_AFTER_CONTEXT : 0);
}
