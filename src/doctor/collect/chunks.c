#include "doctor/collect/chunks.h"

#include "doctor/table.h"

#include <stdlib.h>
#include <unistd.h>

static int compare(const void *left, const void *right) {
    const struct fy_chunk *a = left;
    const struct fy_chunk *b = right;
    return a->log != b->log ? (a->log > b->log) - (a->log < b->log) : (a->page > b->page) - (a->page < b->page);
}

struct fy_chunks fy_chunks_collect(int memory, struct fy_logs_head *head) {
    struct fy_chunks chunks = {0};
    uint32_t end = atomic_exchange_explicit(&head->pages_taken, UINT32_MAX, memory_order_relaxed);
    struct fy_chunk_head chunk;
    for (uint32_t page = 1;
         page < end && pread(memory, &chunk, sizeof chunk, (off_t)page * (off_t)fy_page_bytes()) == sizeof chunk;) {
        if (!chunk.pages || chunk.pages > end - page || !chunk.log ||
            chunk.pages > FY_LARGEST_CHUNK_BYTES / fy_page_bytes()) {
            page++;
            continue;
        }
        chunks.list = fy_grow(chunks.list, chunks.count, sizeof *chunks.list);
        chunks.list[chunks.count++] = (struct fy_chunk){chunk.log, page, chunk.pages};
        page += chunk.pages;
    }
    if (chunks.count)
        qsort(chunks.list, chunks.count, sizeof *chunks.list, compare);
    return chunks;
}
