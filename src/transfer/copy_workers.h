/* Threads that share out copies. Any number of transfers may use a workers at once, and each one's own thread helps, so
 * a copy ends even if no worker ever wakes. Workers spin during a shift and sleep between shifts. */
#pragma once

#include "transfer/span.h"

/* Bytes `offset` onwards of a span, to or from `packed`. It must stay in place from post until join. */
struct fy_task {
    const struct fy_span *span;
    size_t offset, bytes;
    char *packed;
    const struct fy_copier *copier; /* default: the best streaming one */

    size_t piece_bytes;
    atomic_size_t next_piece, unfinished_pieces;
};

struct fy_copy_workers;

/* Starts no thread yet. NULL without memory. */
struct fy_copy_workers *fy_copy_workers_create(ferry_device *dev);
void fy_copy_workers_destroy(struct fy_copy_workers *workers);

/* How many threads a copy of `bytes` can keep busy. Like `threads` below, it counts the caller's. */
size_t fy_threads_for(const ferry_device *dev, size_t bytes);

/* Starts the first worker. False if one is wanted and none can start. */
bool fy_copy_workers_start(struct fy_copy_workers *workers);

void fy_copy_workers_begin(struct fy_copy_workers *workers);
void fy_copy_workers_wake(struct fy_copy_workers *workers, size_t threads); /* during a shift */
void fy_copy_workers_end(struct fy_copy_workers *workers);

void fy_copy_workers_post(struct fy_copy_workers *workers, struct fy_task *task);
void fy_copy_workers_join(struct fy_copy_workers *workers, struct fy_task *task);

/* Copies one piece of any task. False if none is waiting. */
bool fy_copy_workers_help(struct fy_copy_workers *workers);

/* A whole shift that copies all of a span to or from `packed`. */
void fy_copy_workers_copy(struct fy_copy_workers *workers, const struct fy_span *span, void *packed);
