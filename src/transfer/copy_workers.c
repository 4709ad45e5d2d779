#include "transfer/copy_workers.h"

#include "base/sanitizers.h"

#include <errno.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum { QUEUE_PIECES = 2048 };

struct fy_copy_workers { /* NOLINT(clang-analyzer-optin.performance.Padding): hot counters have a cache line each */
    /* Pieces that wait for a thread, first in first out. An entry is the right to one piece of its task. Raising `tail`
     * releases the entries and their task to claim, and raising `head` releases an entry to be written again. */
    alignas(FY_LINE_BYTES) atomic_size_t head;
    alignas(FY_LINE_BYTES) atomic_size_t tail;
    alignas(FY_LINE_BYTES) _Atomic(struct fy_task *) queue[QUEUE_PIECES];
    atomic_flag is_posting; /* a spin lock among those who post */

    alignas(FY_LINE_BYTES) atomic_size_t transfers; /* between begin and end. Relaxed: `lock` settles who sleeps */
    ferry_device *dev;
    const struct fy_copier *copier;
    double linger_seconds;

    fy_mutex lock;
    fy_semaphore wakeups; /* one post for each worker that is counted awake but still sleeps */
    size_t started, awake;
    size_t process_cpus; /* as counted when the workers last got their affinity */
    bool is_stopping;    /* set before the last wakeups */
    fy_thread threads[FY_MOST_COPY_THREADS];
};

static void relax(unsigned *spins) {
    if (++*spins % FY_SPINS_PER_YIELD == 0)
        fy_yield();
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static struct fy_task *claim(struct fy_copy_workers *workers) {
    size_t index = atomic_load_explicit(&workers->head, memory_order_acquire);
    while (index != atomic_load_explicit(&workers->tail, memory_order_acquire)) {
        struct fy_task *task = atomic_load_explicit(&workers->queue[index % QUEUE_PIECES], memory_order_relaxed);
        if (atomic_compare_exchange_weak_explicit(&workers->head, &index, index + 1, memory_order_acq_rel,
                                                  memory_order_acquire))
            return task;
    }
    return NULL;
}

bool fy_copy_workers_help(struct fy_copy_workers *workers) {
    struct fy_task *task = claim(workers);
    if (!task)
        return false;
    fy_annotate_acquire(workers);
    size_t start = atomic_fetch_add_explicit(&task->next_piece, 1, memory_order_relaxed) * task->piece_bytes;
    fy_span_copy(task->span, task->copier ? task->copier : workers->copier, task->offset + start,
                 fy_min(task->piece_bytes, task->bytes - start), task->packed + start);
    /* The fence and the count together publish the bytes to fy_copy_workers_join, after which the task may be gone. */
    fy_copy_fence();
    fy_annotate_release(workers);
    atomic_fetch_sub_explicit(&task->unfinished_pieces, 1, memory_order_release);
    return true;
}

void fy_copy_workers_post(struct fy_copy_workers *workers, struct fy_task *task) {
    size_t piece_bytes = fy_max(fy_min(fy_divide_up(task->bytes, FY_FEWEST_PIECES_A_TASK), FY_USUAL_PIECE_BYTES),
                                fy_divide_up(task->bytes, FY_MOST_PIECES_A_TASK));
    task->piece_bytes = fy_round_up(piece_bytes, FY_SMALLEST_PIECE_BYTES);
    size_t pieces = fy_divide_up(task->bytes, task->piece_bytes);
    atomic_store_explicit(&task->next_piece, 0, memory_order_relaxed);
    atomic_store_explicit(&task->unfinished_pieces, pieces, memory_order_relaxed);

    for (unsigned spins = 0; atomic_flag_test_and_set_explicit(&workers->is_posting, memory_order_acquire);)
        relax(&spins);
    size_t first = atomic_load_explicit(&workers->tail, memory_order_relaxed);
    while (first + pieces - atomic_load_explicit(&workers->head, memory_order_acquire) > QUEUE_PIECES)
        fy_copy_workers_help(workers);
    for (size_t i = 0; i < pieces; i++)
        atomic_store_explicit(&workers->queue[(first + i) % QUEUE_PIECES], task, memory_order_relaxed);
    fy_annotate_release(workers);
    atomic_store_explicit(&workers->tail, first + pieces, memory_order_release);
    atomic_flag_clear_explicit(&workers->is_posting, memory_order_release);
}

void fy_copy_workers_join(struct fy_copy_workers *workers, struct fy_task *task) {
    /* Once all its pieces are claimed, helping with a later task would only delay this one's next step. */
    for (unsigned spins = 0; !fy_task_is_done(task);)
        if (atomic_load_explicit(&task->next_piece, memory_order_relaxed) * task->piece_bytes >= task->bytes ||
            !fy_copy_workers_help(workers))
            relax(&spins);
    fy_annotate_acquire(workers);
}

static bool has_transfers(const struct fy_copy_workers *workers) {
    return atomic_load_explicit(&workers->transfers, memory_order_relaxed) != 0;
}

/* Decided under the lock, so that fy_copy_workers_wake never counts on a worker that is about to sleep. */
static bool may_sleep(struct fy_copy_workers *workers) {
    fy_mutex_lock(&workers->lock);
    bool sleeps = !has_transfers(workers);
    workers->awake -= sleeps;
    fy_mutex_unlock(&workers->lock);
    return sleeps;
}

static void work_until_idle(struct fy_copy_workers *workers) {
    do {
        unsigned spins = 0;
        while (has_transfers(workers))
            if (!fy_copy_workers_help(workers))
                relax(&spins);
        for (double until = fy_seconds() + workers->linger_seconds; !has_transfers(workers) && fy_seconds() < until;)
            relax(&spins);
    } while (has_transfers(workers) || !may_sleep(workers));
}

static void *work(void *argument) {
    struct fy_copy_workers *workers = argument;
    for (;;) {
        fy_semaphore_wait(&workers->wakeups);
        fy_mutex_lock(&workers->lock);
        bool is_stopping = workers->is_stopping;
        fy_mutex_unlock(&workers->lock);
        if (is_stopping)
            return NULL;
        work_until_idle(workers);
    }
}

size_t fy_threads_for(const ferry_device *dev, size_t bytes) {
    return fy_min(fy_copy_threads(dev), 1 + bytes / FY_BYTES_PER_WORKER);
}

/* With the lock held. */
static int start_thread(struct fy_copy_workers *workers) {
    int code = fy_thread_start(&workers->threads[workers->started], "clferry-copy", work, workers);
    workers->started += code == 0;
    return code;
}

bool fy_copy_workers_start(struct fy_copy_workers *workers) {
    fy_mutex_lock(&workers->lock);
    bool is_ready = workers->started || fy_copy_threads(workers->dev) < 2 || start_thread(workers) == 0;
    fy_mutex_unlock(&workers->lock);
    return is_ready;
}

size_t fy_copy_workers_started(struct fy_copy_workers *workers) {
    fy_mutex_lock(&workers->lock);
    size_t started = workers->started;
    fy_mutex_unlock(&workers->lock);
    return started;
}

void fy_copy_workers_begin(struct fy_copy_workers *workers) {
    atomic_fetch_add_explicit(&workers->transfers, 1, memory_order_relaxed);
}

void fy_copy_workers_wake(struct fy_copy_workers *workers, size_t threads) {
    int code = 0;
    fy_mutex_lock(&workers->lock);
    size_t process_cpus = atomic_load_explicit(&workers->dev->process_cpus, memory_order_relaxed);
    for (size_t i = 0; i < workers->started && workers->process_cpus != process_cpus; i++)
        fy_unpin_thread(workers->threads[i]);
    workers->process_cpus = process_cpus;
    while (workers->awake + 1 < threads) {
        if (workers->awake == workers->started && (code = start_thread(workers)) != 0)
            break;
        workers->awake++;
        fy_semaphore_post(&workers->wakeups);
    }
    size_t working = workers->awake + 1;
    fy_mutex_unlock(&workers->lock);
    if (code != 0) {
        errno = code;
        fy_fallback(workers->dev, "copying with %zu threads, since no more could start: %m", working);
    }
}

void fy_copy_workers_end(struct fy_copy_workers *workers) {
    atomic_fetch_sub_explicit(&workers->transfers, 1, memory_order_relaxed);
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
    workers->linger_seconds = dev->caps.type & CL_DEVICE_TYPE_CPU ? 0 : FY_LINGER_SECONDS;
    fy_mutex_init(&workers->lock);
    fy_semaphore_init(&workers->wakeups);
    return workers;
}

void fy_copy_workers_destroy(struct fy_copy_workers *workers) {
    fy_mutex_lock(&workers->lock);
    workers->is_stopping = true;
    fy_mutex_unlock(&workers->lock);
    for (size_t i = 0; i < workers->started; i++)
        fy_semaphore_post(&workers->wakeups);
    for (size_t i = 0; i < workers->started; i++)
        fy_thread_join(workers->threads[i]);
    fy_semaphore_destroy(&workers->wakeups);
    fy_mutex_destroy(&workers->lock);
    free(workers);
}
