#include "transfer/copy_workers.h"

#include "base/sanitizers.h"

#include <errno.h>
#include <semaphore.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* A piece begins with nothing prefetched, which calls for long ones. The last of a task leaves the other threads idle,
 * which calls for two to each thread. Only a very long task has pieces beyond the usual size. */
#define SMALLEST_PIECE_BYTES (32 * KiB)
#define USUAL_PIECE_BYTES (128 * KiB)
enum { FEWEST_PIECES_A_TASK = 32, MOST_PIECES_A_TASK = 128 };

/* A sleeping worker needs about 100 us to start, in which the caller copies this much alone. */
#define BYTES_PER_WORKER (256 * KiB)

/* Workers stay awake this long after a shift, because transfers come in bursts. */
#define LINGER_SECONDS 200e-6

enum { BOARD_PIECES = 2048, SPINS_PER_YIELD = 128 };

struct fy_copy_workers { /* NOLINT(clang-analyzer-optin.performance.Padding): hot counters have a cache line each */
    /* Pieces waiting for a thread, first in first out. An entry is the right to one piece of its task. */
    alignas(FY_LINE_BYTES) atomic_size_t claimed;
    alignas(FY_LINE_BYTES) atomic_size_t posted;
    alignas(FY_LINE_BYTES) _Atomic(struct fy_task *) board[BOARD_PIECES];
    atomic_flag is_posting;

    alignas(FY_LINE_BYTES) atomic_size_t shifts;
    ferry_device *dev;
    const struct fy_copier *copier;
    double linger_seconds;

    fy_mutex lock;
    sem_t alarm; /* one post for each worker that is counted awake but still sleeps */
    size_t started, awake;
    size_t process_cpus; /* as counted when the workers last got their affinity */
    atomic_bool is_stopping;
    fy_thread workers[FY_MOST_COPY_THREADS];
};

/* Yields now and then: the thread being waited for may be waiting for this CPU. */
static void relax(unsigned *spins) {
    if (++*spins % SPINS_PER_YIELD == 0)
        fy_yield();
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static struct fy_task *claim(struct fy_copy_workers *workers) {
    size_t index = workers->claimed;
    while (index != workers->posted) {
        struct fy_task *task = atomic_load_explicit(&workers->board[index % BOARD_PIECES], memory_order_relaxed);
        if (atomic_compare_exchange_weak(&workers->claimed, &index, index + 1))
            return task;
    }
    return NULL;
}

bool fy_copy_workers_help(struct fy_copy_workers *workers) {
    struct fy_task *task = claim(workers);
    if (!task)
        return false;
    fy_annotate_acquire(workers);
    size_t start = atomic_fetch_add(&task->next_piece, 1) * task->piece_bytes;
    fy_span_copy(task->span, task->copier ? task->copier : workers->copier, task->offset + start,
                 fy_min(task->piece_bytes, task->bytes - start), task->packed + start);
    /* The fence and the count together publish the bytes to fy_copy_workers_join, after which the task may be gone. */
    fy_copy_fence();
    fy_annotate_release(workers);
    atomic_fetch_sub(&task->unfinished_pieces, 1);
    return true;
}

void fy_copy_workers_post(struct fy_copy_workers *workers, struct fy_task *task) {
    size_t piece_bytes = fy_max(fy_min(fy_divide_up(task->bytes, FEWEST_PIECES_A_TASK), USUAL_PIECE_BYTES),
                                fy_divide_up(task->bytes, MOST_PIECES_A_TASK));
    task->piece_bytes = fy_round_up(piece_bytes, SMALLEST_PIECE_BYTES);
    size_t pieces = fy_divide_up(task->bytes, task->piece_bytes);
    atomic_store_explicit(&task->next_piece, 0, memory_order_relaxed);
    atomic_store_explicit(&task->unfinished_pieces, pieces, memory_order_relaxed);

    for (unsigned spins = 0; atomic_flag_test_and_set(&workers->is_posting);)
        relax(&spins);
    size_t first = workers->posted;
    while (first + pieces - workers->claimed > BOARD_PIECES)
        fy_copy_workers_help(workers);
    for (size_t i = 0; i < pieces; i++)
        atomic_store_explicit(&workers->board[(first + i) % BOARD_PIECES], task, memory_order_relaxed);
    fy_annotate_release(workers);
    workers->posted = first + pieces; /* publishes the entries and the task to claim */
    atomic_flag_clear(&workers->is_posting);
}

void fy_copy_workers_join(struct fy_copy_workers *workers, struct fy_task *task) {
    /* Once all its pieces are claimed, helping with a later task would only delay this one's next step. */
    for (unsigned spins = 0; task->unfinished_pieces;)
        if (task->next_piece * task->piece_bytes >= task->bytes || !fy_copy_workers_help(workers))
            relax(&spins);
    fy_annotate_acquire(workers);
}

/* Decided under the lock, so that fy_copy_workers_wake never counts on a worker that is about to sleep. */
static bool try_to_retire(struct fy_copy_workers *workers) {
    fy_mutex_lock(&workers->lock);
    bool retires = workers->shifts == 0;
    workers->awake -= retires;
    fy_mutex_unlock(&workers->lock);
    return retires;
}

static void work_until_idle(struct fy_copy_workers *workers) {
    do {
        unsigned spins = 0;
        while (workers->shifts)
            if (!fy_copy_workers_help(workers))
                relax(&spins);
        for (double until = fy_seconds() + workers->linger_seconds; !workers->shifts && fy_seconds() < until;)
            relax(&spins);
    } while (workers->shifts || !try_to_retire(workers));
}

static void *work(void *argument) {
    struct fy_copy_workers *workers = argument;
    for (;;) {
        while (sem_wait(&workers->alarm) != 0)
            continue;
        if (workers->is_stopping)
            return NULL;
        work_until_idle(workers);
    }
}

size_t fy_threads_for(const ferry_device *dev, size_t bytes) {
    return fy_min(fy_copy_threads(dev), 1 + bytes / BYTES_PER_WORKER);
}

/* With the lock held. */
static int hire(struct fy_copy_workers *workers) {
    int code = fy_thread_start(&workers->workers[workers->started], "clferry-copy", work, workers);
    workers->started += code == 0;
    return code;
}

bool fy_copy_workers_start(struct fy_copy_workers *workers) {
    fy_mutex_lock(&workers->lock);
    bool is_staffed = workers->started || fy_copy_threads(workers->dev) < 2 || hire(workers) == 0;
    fy_mutex_unlock(&workers->lock);
    return is_staffed;
}

void fy_copy_workers_begin(struct fy_copy_workers *workers) {
    workers->shifts++;
}

void fy_copy_workers_wake(struct fy_copy_workers *workers, size_t threads) {
    int code = 0;
    fy_mutex_lock(&workers->lock);
    size_t process_cpus = workers->dev->process_cpus;
    for (size_t i = 0; i < workers->started && workers->process_cpus != process_cpus; i++)
        fy_unpin_thread(workers->workers[i]);
    workers->process_cpus = process_cpus;
    while (workers->awake + 1 < threads) {
        if (workers->awake == workers->started && (code = hire(workers)) != 0)
            break;
        workers->awake++;
        sem_post(&workers->alarm);
    }
    size_t working = workers->awake + 1;
    fy_mutex_unlock(&workers->lock);
    if (code != 0) {
        errno = code;
        fy_fallback(workers->dev, "copying with %zu threads, since no more could start: %m", working);
    }
}

void fy_copy_workers_end(struct fy_copy_workers *workers) {
    workers->shifts--;
}

void fy_copy_workers_copy(struct fy_copy_workers *workers, const struct fy_span *span, void *packed) {
    struct fy_task task = {.span = span, .bytes = span->bytes, .packed = packed};
    fy_copy_workers_begin(workers);
    fy_copy_workers_post(workers, &task);
    fy_copy_workers_wake(workers, fy_threads_for(workers->dev, span->bytes));
    fy_copy_workers_join(workers, &task);
    fy_copy_workers_end(workers);
}

struct fy_copy_workers *fy_copy_workers_create(ferry_device *dev) {
    struct fy_copy_workers *workers = aligned_alloc(alignof(struct fy_copy_workers), sizeof *workers);
    if (!workers)
        return NULL;
    memset(workers, 0, sizeof *workers);
    workers->dev = dev;
    workers->copier = fy_best_copier();
    /* A CPU device's kernels need the cores at once. */
    workers->linger_seconds = dev->caps.type & CL_DEVICE_TYPE_CPU ? 0 : LINGER_SECONDS;
    fy_mutex_init(&workers->lock);
    sem_init(&workers->alarm, 0, 0);
    return workers;
}

void fy_copy_workers_destroy(struct fy_copy_workers *workers) {
    workers->is_stopping = true;
    for (size_t i = 0; i < workers->started; i++)
        sem_post(&workers->alarm);
    for (size_t i = 0; i < workers->started; i++)
        fy_thread_join(workers->workers[i]);
    sem_destroy(&workers->alarm);
    fy_mutex_destroy(&workers->lock);
    free(workers);
}
