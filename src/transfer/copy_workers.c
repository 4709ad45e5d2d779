#include "transfer/copy_workers.h"

#include "base/sanitizers.h"
#include "transfer/spare_cores.h"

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

    /* Relaxed. `lock` settles who sleeps, and `wakeups` publishes `is_stopping`. */
    alignas(FY_LINE_BYTES) atomic_size_t transfers; /* between begin and end */
    atomic_uint short_gaps; /* a bit for each of the last transfers, set if it came soon after another */
    atomic_bool is_paused;  /* workers leave even if there is work */
    atomic_bool is_stopping;
    ferry_device *dev;
    const struct fy_copier *copier;
    bool is_cpu_device;

    alignas(FY_LINE_BYTES) atomic_size_t helped_bytes; /* by callers, since the last observation. Relaxed */
    fy_semaphore wakeups; /* one post for each worker that is counted awake but still sleeps */

    fy_mutex lock; /* guards what follows, and posting */
    size_t started, awake;
    size_t wanted;       /* by the transfers under way */
    size_t allowed;      /* by `cores`, when last asked */
    size_t posted_bytes; /* since the last observation */
    struct fy_spare_cores cores;
    double ended_at;
    size_t process_cpus; /* as counted when the workers last got their affinity */
    fy_thread threads[FY_MOST_COPY_THREADS];
};

static void relax(void) {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* ---- Whether workers get cores ---- */

static bool ignores_load(const ferry_device *dev) {
    bool is_forced = dev->settings.ignores_load || dev->settings.copy_threads;
    for (int direction = 0; direction < FY_DIRECTIONS; direction++)
        is_forced |= !dev->profile.stage_min_bytes[direction] || !dev->profile.map_copy_min_bytes[direction];
    return is_forced;
}

/* Threads that are about to make room count as idle CPUs: the workers, one that waits for the caller, and those of a
 * CPU device, whose kernels end before a copy begins. */
static size_t count_idle_cpus(const struct fy_copy_workers *workers) {
    long idle = workers->is_cpu_device ? (long)FY_MOST_COPY_THREADS : fy_idle_cpus() + (long)workers->awake + 1;
    return idle > 0 ? (size_t)idle : 0;
}

bool fy_copy_workers_have_cores(struct fy_copy_workers *workers) {
    if (ignores_load(workers->dev) || fy_copy_threads(workers->dev) < 2)
        return true;
    fy_mutex_lock(&workers->lock);
    double now = fy_seconds();
    if (now >= workers->cores.recount_at)
        fy_spare_cores_count(&workers->cores, now, count_idle_cpus(workers));
    size_t before = workers->allowed;
    size_t allowed = workers->allowed = fy_spare_cores_at(&workers->cores, now);
    fy_mutex_unlock(&workers->lock);
    if (before && !allowed)
        fy_fallback(workers->dev, "copying on one thread while no core is free");
    return allowed != 0;
}

bool fy_copy_workers_are_starved(struct fy_copy_workers *workers) {
    fy_mutex_lock(&workers->lock);
    bool are_starved = !workers->allowed;
    fy_mutex_unlock(&workers->lock);
    return are_starved;
}

/* With the lock held. */
static void observe(struct fy_copy_workers *workers, double stalled_seconds) {
    double helped = (double)atomic_exchange_explicit(&workers->helped_bytes, 0, memory_order_relaxed);
    double others = (double)workers->posted_bytes - helped;
    workers->posted_bytes = 0;
    if (workers->wanted && !ignores_load(workers->dev) &&
        fy_spare_cores_observe(&workers->cores, fy_seconds(), others, helped, stalled_seconds)) {
        workers->wanted = 0;
        atomic_store_explicit(&workers->is_paused, true, memory_order_relaxed);
    }
}

/* ---- Tasks ---- */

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

/* Returns its size, or 0 if none is waiting. */
static size_t copy_piece(struct fy_copy_workers *workers) {
    struct fy_task *task = claim(workers);
    if (!task)
        return 0;
    fy_annotate_acquire(workers);
    size_t start = atomic_fetch_add_explicit(&task->next_piece, 1, memory_order_relaxed) * task->piece_bytes;
    size_t bytes = fy_min(task->piece_bytes, task->bytes - start);
    fy_span_copy(task->span, task->copier ? task->copier : workers->copier, task->offset + start, bytes,
                 task->packed + start);
    /* The fence and the count together publish the bytes to fy_copy_workers_join, after which the task may be gone. */
    fy_copy_fence();
    fy_annotate_release(workers);
    atomic_fetch_sub_explicit(&task->unfinished_pieces, 1, memory_order_release);
    return bytes;
}

bool fy_copy_workers_help(struct fy_copy_workers *workers) {
    size_t bytes = copy_piece(workers);
    atomic_fetch_add_explicit(&workers->helped_bytes, bytes, memory_order_relaxed);
    return bytes != 0;
}

/* With the lock held. */
static void wake_sleepers(struct fy_copy_workers *workers) {
    for (; workers->awake < fy_min(workers->wanted, workers->started); workers->awake++)
        fy_semaphore_post(&workers->wakeups);
}

void fy_copy_workers_post(struct fy_copy_workers *workers, struct fy_task *task) {
    size_t piece_bytes = fy_max(fy_min(fy_divide_up(task->bytes, FY_FEWEST_PIECES_A_TASK), FY_USUAL_PIECE_BYTES),
                                fy_divide_up(task->bytes, FY_MOST_PIECES_A_TASK));
    task->piece_bytes = fy_round_up(piece_bytes, FY_SMALLEST_PIECE_BYTES);
    size_t pieces = fy_divide_up(task->bytes, task->piece_bytes);
    atomic_store_explicit(&task->next_piece, 0, memory_order_relaxed);
    atomic_store_explicit(&task->unfinished_pieces, pieces, memory_order_relaxed);

    fy_mutex_lock(&workers->lock);
    size_t first = atomic_load_explicit(&workers->tail, memory_order_relaxed);
    while (first + pieces - atomic_load_explicit(&workers->head, memory_order_acquire) > QUEUE_PIECES)
        fy_copy_workers_help(workers);
    for (size_t i = 0; i < pieces; i++)
        atomic_store_explicit(&workers->queue[(first + i) % QUEUE_PIECES], task, memory_order_relaxed);
    fy_annotate_release(workers);
    atomic_store_explicit(&workers->tail, first + pieces, memory_order_release);
    workers->posted_bytes += task->bytes;
    wake_sleepers(workers);
    fy_mutex_unlock(&workers->lock);
}

/* It never yields: on a busy machine that gives a whole time slice away. */
void fy_copy_workers_join(struct fy_copy_workers *workers, struct fy_task *task) {
    /* Once all its pieces are claimed, helping with a later task would only delay this one's next step. */
    while (!fy_task_is_done(task) &&
           atomic_load_explicit(&task->next_piece, memory_order_relaxed) * task->piece_bytes < task->bytes &&
           fy_copy_workers_help(workers))
        continue;
    double began = fy_seconds();
    double patience = FY_PIECE_SECONDS + (double)task->piece_bytes / FY_FAULTED_BYTES_A_SECOND;
    double waited = 0;
    for (; !fy_task_is_done(task); waited = fy_seconds() - began)
        if (waited > patience)
            fy_sleep(FY_STALL_SLEEP_SECONDS);
        else
            relax();
    fy_annotate_acquire(workers);
    if (waited > patience) {
        fy_mutex_lock(&workers->lock);
        observe(workers, waited);
        fy_mutex_unlock(&workers->lock);
    }
}

/* ---- Threads ---- */

static bool is_paused(const struct fy_copy_workers *workers) {
    return atomic_load_explicit(&workers->is_paused, memory_order_relaxed);
}

/* Decided under the lock, so that a post never counts on a worker that is about to sleep. */
static bool may_sleep(struct fy_copy_workers *workers) {
    if (!fy_mutex_lock_for(&workers->lock, 0))
        return false;
    bool sleeps = is_paused(workers) || atomic_load_explicit(&workers->head, memory_order_relaxed) ==
                                            atomic_load_explicit(&workers->tail, memory_order_relaxed);
    workers->awake -= sleeps;
    fy_mutex_unlock(&workers->lock);
    return sleeps;
}

/* A worker that has yet to copy may have been woken ahead of its transfer. A CPU device needs the cores at once. */
static bool expects_work(const struct fy_copy_workers *workers, bool has_copied) {
    return atomic_load_explicit(&workers->transfers, memory_order_relaxed) ||
           (!workers->is_cpu_device &&
            (!has_copied || atomic_load_explicit(&workers->short_gaps, memory_order_relaxed)));
}

static void work_until_idle(struct fy_copy_workers *workers) {
    bool has_copied = false;
    double idle_since = 0;
    for (unsigned spins = 1;; spins++) {
        if (!is_paused(workers) && copy_piece(workers)) {
            has_copied = true;
            spins = 0;
        } else if (spins % FY_SPINS_PER_YIELD) {
            relax();
        } else {
            double now = fy_seconds();
            idle_since = spins == FY_SPINS_PER_YIELD ? now : idle_since;
            if ((now - idle_since > FY_LINGER_SECONDS || is_paused(workers) || !expects_work(workers, has_copied)) &&
                may_sleep(workers))
                return;
            fy_yield();
        }
    }
}

static void *work(void *argument) {
    struct fy_copy_workers *workers = argument;
    for (;;) {
        fy_semaphore_wait(&workers->wakeups);
        if (atomic_load_explicit(&workers->is_stopping, memory_order_relaxed))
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

size_t fy_copy_workers_awake(struct fy_copy_workers *workers) {
    fy_mutex_lock(&workers->lock);
    size_t awake = workers->awake;
    fy_mutex_unlock(&workers->lock);
    return awake;
}

size_t fy_copy_workers_started(struct fy_copy_workers *workers) {
    fy_mutex_lock(&workers->lock);
    size_t started = workers->started;
    fy_mutex_unlock(&workers->lock);
    return started;
}

void fy_copy_workers_begin(struct fy_copy_workers *workers) {
    fy_mutex_lock(&workers->lock);
    if (atomic_fetch_add_explicit(&workers->transfers, 1, memory_order_relaxed) == 0) {
        unsigned gaps = atomic_load_explicit(&workers->short_gaps, memory_order_relaxed) << 1;
        gaps |= fy_seconds() - workers->ended_at < FY_LINGER_SECONDS;
        atomic_store_explicit(&workers->short_gaps, gaps % (1U << FY_REMEMBERED_GAPS), memory_order_relaxed);
    }
    fy_mutex_unlock(&workers->lock);
}

void fy_copy_workers_wake(struct fy_copy_workers *workers, size_t threads) {
    int code = 0;
    fy_mutex_lock(&workers->lock);
    size_t process_cpus = atomic_load_explicit(&workers->dev->process_cpus, memory_order_relaxed);
    for (size_t i = 0; i < workers->started && workers->process_cpus != process_cpus; i++)
        fy_unpin_thread(workers->threads[i]);
    workers->process_cpus = process_cpus;
    size_t allowed = workers->allowed;
    if (ignores_load(workers->dev))
        allowed = SIZE_MAX;
    else if (fy_seconds() < workers->cores.paused_until)
        allowed = 0;
    workers->wanted = fy_max(workers->wanted, fy_min(threads - 1, allowed));
    if (workers->wanted && is_paused(workers))
        atomic_store_explicit(&workers->is_paused, false, memory_order_relaxed);
    do
        wake_sleepers(workers);
    while (workers->started < workers->wanted && (code = start_thread(workers)) == 0);
    size_t working = workers->started + 1;
    fy_mutex_unlock(&workers->lock);
    if (code != 0)
        fy_fallback(workers->dev, "copying with %zu threads, since no more could start: %s", working, strerror(code));
}

void fy_copy_workers_end(struct fy_copy_workers *workers) {
    fy_mutex_lock(&workers->lock);
    if (workers->posted_bytes)
        workers->ended_at = fy_seconds();
    observe(workers, 0);
    if (atomic_fetch_sub_explicit(&workers->transfers, 1, memory_order_relaxed) == 1)
        workers->wanted = 0;
    fy_mutex_unlock(&workers->lock);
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
    struct fy_copy_workers *workers = fy_aligned_alloc(alignof(struct fy_copy_workers), sizeof *workers);
    if (!workers)
        return NULL;
    memset(workers, 0, sizeof *workers);
    workers->dev = dev;
    workers->copier = fy_best_copier();
    workers->is_cpu_device = dev->caps.type & CL_DEVICE_TYPE_CPU;
    workers->allowed = SIZE_MAX;
    fy_mutex_init(&workers->lock);
    fy_semaphore_init(&workers->wakeups);
    return workers;
}

void fy_copy_workers_destroy(struct fy_copy_workers *workers) {
    atomic_store_explicit(&workers->is_stopping, true, memory_order_relaxed);
    for (size_t i = 0; i < workers->started; i++)
        fy_semaphore_post(&workers->wakeups);
    for (size_t i = 0; i < workers->started; i++)
        fy_thread_join(workers->threads[i]);
    fy_semaphore_destroy(&workers->wakeups);
    fy_mutex_destroy(&workers->lock);
    fy_aligned_free(workers);
}
