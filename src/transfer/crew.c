#include "transfer/crew.h"

#include "core/cpus.h"
#include "core/sanitizers.h"

#include <errno.h>
#include <sched.h>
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

struct fy_crew { /* NOLINT(clang-analyzer-optin.performance.Padding): hot counters have a cache line each */
    /* Pieces waiting for a thread, first in first out. An entry is the right to one piece of its task. */
    alignas(FY_LINE_BYTES) atomic_size_t claimed;
    alignas(FY_LINE_BYTES) atomic_size_t posted;
    alignas(FY_LINE_BYTES) _Atomic(struct fy_task *) board[BOARD_PIECES];
    atomic_flag is_posting;

    alignas(FY_LINE_BYTES) atomic_size_t shifts;
    ferry_device *dev;
    const struct fy_copier *copier;
    double linger_seconds;

    pthread_mutex_t lock;
    sem_t alarm; /* one post for each worker that is counted awake but still sleeps */
    size_t started, awake;
    size_t process_cpus; /* as counted when the workers last got their affinity */
    atomic_bool is_stopping;
    pthread_t workers[FY_MOST_COPY_THREADS];
};

/* Yields now and then: the thread being waited for may be waiting for this CPU. */
static void relax(unsigned *spins) {
    if (++*spins % SPINS_PER_YIELD == 0)
        sched_yield();
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static struct fy_task *claim(struct fy_crew *crew) {
    size_t index = crew->claimed;
    while (index != crew->posted) {
        struct fy_task *task = atomic_load_explicit(&crew->board[index % BOARD_PIECES], memory_order_relaxed);
        if (atomic_compare_exchange_weak(&crew->claimed, &index, index + 1))
            return task;
    }
    return NULL;
}

bool fy_crew_help(struct fy_crew *crew) {
    struct fy_task *task = claim(crew);
    if (!task)
        return false;
    fy_annotate_acquire(crew);
    size_t start = atomic_fetch_add(&task->next_piece, 1) * task->piece_bytes;
    fy_span_copy(task->span, task->copier ? task->copier : crew->copier, task->offset + start,
                 fy_min(task->piece_bytes, task->bytes - start), task->packed + start);
    /* The fence and the count together publish the bytes to fy_crew_join, after which the task may be gone. */
    fy_copy_fence();
    fy_annotate_release(crew);
    atomic_fetch_sub(&task->unfinished_pieces, 1);
    return true;
}

void fy_crew_post(struct fy_crew *crew, struct fy_task *task) {
    size_t piece_bytes = fy_max(fy_min(fy_divide_up(task->bytes, FEWEST_PIECES_A_TASK), USUAL_PIECE_BYTES),
                                fy_divide_up(task->bytes, MOST_PIECES_A_TASK));
    task->piece_bytes = fy_round_up(piece_bytes, SMALLEST_PIECE_BYTES);
    size_t pieces = fy_divide_up(task->bytes, task->piece_bytes);
    atomic_store_explicit(&task->next_piece, 0, memory_order_relaxed);
    atomic_store_explicit(&task->unfinished_pieces, pieces, memory_order_relaxed);

    for (unsigned spins = 0; atomic_flag_test_and_set(&crew->is_posting);)
        relax(&spins);
    size_t first = crew->posted;
    while (first + pieces - crew->claimed > BOARD_PIECES)
        fy_crew_help(crew);
    for (size_t i = 0; i < pieces; i++)
        atomic_store_explicit(&crew->board[(first + i) % BOARD_PIECES], task, memory_order_relaxed);
    fy_annotate_release(crew);
    crew->posted = first + pieces; /* publishes the entries and the task to claim */
    atomic_flag_clear(&crew->is_posting);
}

void fy_crew_join(struct fy_crew *crew, struct fy_task *task) {
    /* Once all its pieces are claimed, helping with a later task would only delay this one's next step. */
    for (unsigned spins = 0; task->unfinished_pieces;)
        if (task->next_piece * task->piece_bytes >= task->bytes || !fy_crew_help(crew))
            relax(&spins);
    fy_annotate_acquire(crew);
}

/* Decided under the lock, so that fy_crew_wake never counts on a worker that is about to sleep. */
static bool try_to_retire(struct fy_crew *crew) {
    pthread_mutex_lock(&crew->lock);
    bool retires = crew->shifts == 0;
    crew->awake -= retires;
    pthread_mutex_unlock(&crew->lock);
    return retires;
}

static void work_until_idle(struct fy_crew *crew) {
    do {
        unsigned spins = 0;
        while (crew->shifts)
            if (!fy_crew_help(crew))
                relax(&spins);
        for (double until = fy_seconds() + crew->linger_seconds; !crew->shifts && fy_seconds() < until;)
            relax(&spins);
    } while (crew->shifts || !try_to_retire(crew));
}

static void *work(void *argument) {
    struct fy_crew *crew = argument;
    for (;;) {
        while (sem_wait(&crew->alarm) != 0)
            continue;
        if (crew->is_stopping)
            return NULL;
        work_until_idle(crew);
    }
}

size_t fy_threads_for(const ferry_device *dev, size_t bytes) {
    return fy_min(fy_copy_threads(dev), 1 + bytes / BYTES_PER_WORKER);
}

/* With the lock held. */
static int hire(struct fy_crew *crew) {
    int code = fy_thread_start(&crew->workers[crew->started], "clferry-copy", work, crew);
    crew->started += code == 0;
    return code;
}

bool fy_crew_is_staffed(struct fy_crew *crew) {
    pthread_mutex_lock(&crew->lock);
    bool is_staffed = crew->started || fy_copy_threads(crew->dev) < 2 || hire(crew) == 0;
    pthread_mutex_unlock(&crew->lock);
    return is_staffed;
}

void fy_crew_begin_shift(struct fy_crew *crew) {
    crew->shifts++;
}

void fy_crew_wake(struct fy_crew *crew, size_t threads) {
    int code = 0;
    pthread_mutex_lock(&crew->lock);
    size_t process_cpus = crew->dev->process_cpus;
    for (size_t i = 0; i < crew->started && crew->process_cpus != process_cpus; i++)
        fy_unpin_thread(crew->workers[i]);
    crew->process_cpus = process_cpus;
    while (crew->awake + 1 < threads) {
        if (crew->awake == crew->started && (code = hire(crew)) != 0)
            break;
        crew->awake++;
        sem_post(&crew->alarm);
    }
    size_t working = crew->awake + 1;
    pthread_mutex_unlock(&crew->lock);
    if (code != 0) {
        errno = code;
        fy_fallback(crew->dev, "copying with %zu threads, since no more could start: %m", working);
    }
}

void fy_crew_end_shift(struct fy_crew *crew) {
    crew->shifts--;
}

void fy_crew_copy(struct fy_crew *crew, const struct fy_span *span, void *packed) {
    struct fy_task task = {.span = span, .bytes = span->bytes, .packed = packed};
    fy_crew_begin_shift(crew);
    fy_crew_post(crew, &task);
    fy_crew_wake(crew, fy_threads_for(crew->dev, span->bytes));
    fy_crew_join(crew, &task);
    fy_crew_end_shift(crew);
}

struct fy_crew *fy_crew_create(ferry_device *dev) {
    struct fy_crew *crew = aligned_alloc(alignof(struct fy_crew), sizeof *crew);
    if (!crew)
        return NULL;
    memset(crew, 0, sizeof *crew);
    crew->dev = dev;
    crew->copier = fy_best_copier();
    /* A CPU device's kernels need the cores at once. */
    crew->linger_seconds = dev->caps.type & CL_DEVICE_TYPE_CPU ? 0 : LINGER_SECONDS;
    pthread_mutex_init(&crew->lock, NULL);
    sem_init(&crew->alarm, 0, 0);
    return crew;
}

void fy_crew_destroy(struct fy_crew *crew) {
    crew->is_stopping = true;
    for (size_t i = 0; i < crew->started; i++)
        sem_post(&crew->alarm);
    for (size_t i = 0; i < crew->started; i++)
        pthread_join(crew->workers[i], NULL);
    sem_destroy(&crew->alarm);
    pthread_mutex_destroy(&crew->lock);
    free(crew);
}
