/* Threads that share out copies. Thread-safe. Each transfer's own thread copies too, so a copy ends even if no worker
 * ever wakes. */
#pragma once

#include "transfer/span.h"

/* A copy of bytes `offset` onwards of a span, to or from `packed`. It must stay in place from post until join. */
struct fy_task {
    const struct fy_span *span;
    size_t offset, bytes;
    char *packed;
    const struct fy_copier *copier; /* default: the best streaming one */

    size_t piece_bytes;
    atomic_size_t next_piece;        /* relaxed: it only hands out numbers */
    atomic_size_t unfinished_pieces; /* lowered with release after a copy, and read with acquire */
};

static inline bool fy_task_is_done(const struct fy_task *task) {
    return atomic_load_explicit(&task->unfinished_pieces, memory_order_acquire) == 0;
}

struct fy_copy_workers;

/* Starts no thread yet. NULL without memory. */
struct fy_copy_workers *fy_copy_workers_create(ferry_device *dev);
void fy_copy_workers_destroy(struct fy_copy_workers *workers);

/* How many threads a copy of `bytes` can keep busy. Like `threads` below, it counts the caller's. */
size_t fy_threads_for(const ferry_device *dev, size_t bytes);

/* Starts the first worker. False if one is wanted and none can start. */
bool fy_copy_workers_start(struct fy_copy_workers *workers);
size_t fy_copy_workers_started(struct fy_copy_workers *workers);
size_t fy_copy_workers_awake(struct fy_copy_workers *workers);

/* False while workers would cost more than they save, for lack of cores; the device records that as a fallback. Always
 * true if the user has chosen the threads or forced a route. The second only recalls whether the answer was false. */
bool fy_copy_workers_have_cores(struct fy_copy_workers *workers);
bool fy_copy_workers_are_starved(struct fy_copy_workers *workers);

/* Begin and end enclose a transfer. Wake asks for threads until it ends, and gets those that have a core. Workers sleep
 * when they have had nothing to copy for a moment, and a post wakes them again. */
void fy_copy_workers_begin(struct fy_copy_workers *workers);
void fy_copy_workers_wake(struct fy_copy_workers *workers, size_t threads);
void fy_copy_workers_end(struct fy_copy_workers *workers);

void fy_copy_workers_post(struct fy_copy_workers *workers, struct fy_task *task);

/* Helps with the task until it is done. */
void fy_copy_workers_join(struct fy_copy_workers *workers, struct fy_task *task);

/* Copies one piece of any task. False if none is waiting. */
bool fy_copy_workers_help(struct fy_copy_workers *workers);

/* All of the above, for a whole span. */
void fy_copy_workers_copy(struct fy_copy_workers *workers, const struct fy_span *span, void *packed);
