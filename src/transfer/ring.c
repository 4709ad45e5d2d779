#include "transfer/ring.h"

#include "memory/pool.h"

struct slot {
    struct fy_span part; /* what the driver moves */
    struct fy_task task; /* what the workers copy */
    cl_event event;
};

/* Chunk n uses slot n % slot_count. It passes three counters in turn: begun, forwarded to the second side, ended. */
struct staging {
    ferry_device *dev;
    struct fy_copy_workers *workers;
    const struct fy_span *span;
    const struct fy_copier *copier;
    cl_command_queue queue;
    char *ring;
    size_t slot_bytes, slot_count;
    size_t cut_bytes;
    size_t threads; /* that have been woken */
    size_t begun, forwarded, ended;
    struct slot slots[FY_MOST_SLOTS];
};

static struct slot *slot_of(struct staging *staging, size_t chunk) {
    return &staging->slots[chunk % staging->slot_count];
}

static bool has_more(const struct staging *staging) {
    return staging->cut_bytes < staging->span->bytes;
}

static bool can_begin(const struct staging *staging) {
    return has_more(staging) && staging->begun - staging->ended < staging->slot_count;
}

/* The last chunk overlaps with nothing, so sizes ramp down at the end. An upload's also ramp up, to get the bus going
 * early; a download's first chunks arrive while the workers are still waking. */
static struct slot *begin_chunk(struct staging *staging) {
    size_t done = staging->cut_bytes;
    size_t ramp = (staging->span->bytes - done) / 2;
    if (staging->span->direction == FY_TO_DEVICE)
        ramp = fy_min(ramp, done);
    size_t most = fy_clamp(ramp - ramp % FY_CHUNK_STEP_BYTES, FY_SMALLEST_CHUNK_BYTES, staging->slot_bytes);
    char *memory = staging->ring + staging->begun % staging->slot_count * staging->slot_bytes;

    struct slot *slot = slot_of(staging, staging->begun++);
    slot->part = fy_span_part(staging->span, done, most, memory);
    slot->task.span = staging->span;
    slot->task.offset = done;
    slot->task.bytes = slot->part.bytes;
    slot->task.packed = memory;
    slot->task.copier = staging->copier;
    staging->cut_bytes += slot->part.bytes;
    return slot;
}

static ferry_status start_driver(struct staging *staging, struct slot *slot, ferry_error *err) {
    struct fy_command command = {.queue = staging->queue, .event = &slot->event};
    FY_TRY(fy_span_enqueue(staging->dev->cl, &slot->part, command, err));
    return fy_cl(staging->dev->cl->clFlush(staging->queue), "flush a queue", err);
}

static ferry_status await_driver(struct staging *staging, struct slot *slot, ferry_error *err) {
    ferry_status status = fy_events_wait(staging->dev, 1, &slot->event, "complete a transfer", err);
    staging->dev->cl->clReleaseEvent(slot->event);
    slot->event = NULL;
    return status;
}

/* Half the slots are with the workers and half with the driver. Whichever is slower always has work queued, so blocking
 * on the oldest chunk starves neither, and nothing needs polling. */
static bool should_forward(const struct staging *staging) {
    return staging->forwarded < staging->begun &&
           (staging->forwarded - staging->ended < staging->slot_count / 2 || !has_more(staging));
}

static void wake_workers(struct staging *staging, size_t most_threads) {
    size_t threads = fy_min(fy_threads_for(staging->dev, staging->span->bytes), most_threads);
    if (threads > staging->threads)
        fy_copy_workers_wake(staging->workers, staging->threads = threads);
}

static void await_workers(struct staging *staging, struct slot *slot) {
    if (!fy_task_is_done(&slot->task) &&
        staging->span->bytes - staging->cut_bytes >= FY_SMALLEST_REST_FOR_ALL_THREADS_BYTES)
        wake_workers(staging, FY_MOST_COPY_THREADS);
    fy_copy_workers_join(staging->workers, &slot->task);
}

static ferry_status upload(struct staging *staging, ferry_error *err) {
    wake_workers(staging, FY_FIRST_THREADS);
    while (has_more(staging) || staging->ended < staging->begun) {
        if (can_begin(staging)) {
            fy_copy_workers_post(staging->workers, &begin_chunk(staging)->task);
        } else if (should_forward(staging)) {
            struct slot *slot = slot_of(staging, staging->forwarded++);
            await_workers(staging, slot);
            FY_TRY(start_driver(staging, slot, err));
        } else {
            FY_TRY(await_driver(staging, slot_of(staging, staging->ended++), err));
        }
    }
    return FERRY_OK;
}

static ferry_status download(struct staging *staging, ferry_error *err) {
    while (can_begin(staging) && staging->cut_bytes < FY_HEAD_START_BYTES)
        FY_TRY(start_driver(staging, begin_chunk(staging), err));
    bool fits_the_ring = staging->span->bytes <= staging->slot_count * staging->slot_bytes;
    wake_workers(staging, fits_the_ring ? FY_THREADS_OF_A_SHORT_DOWNLOAD : FY_FIRST_THREADS);
    while (has_more(staging) || staging->ended < staging->begun) {
        if (can_begin(staging)) {
            FY_TRY(start_driver(staging, begin_chunk(staging), err));
        } else if (should_forward(staging)) {
            struct slot *slot = slot_of(staging, staging->forwarded++);
            FY_TRY(await_driver(staging, slot, err));
            fy_copy_workers_post(staging->workers, &slot->task);
        } else {
            await_workers(staging, slot_of(staging, staging->ended++));
        }
    }
    return FERRY_OK;
}

static void drain(struct staging *staging) {
    for (struct slot *slot = staging->slots; slot < staging->slots + staging->slot_count; slot++) {
        fy_copy_workers_join(staging->workers, &slot->task);
        if (slot->event)
            await_driver(staging, slot, NULL);
    }
}

static size_t wanted_bytes(const struct fy_ring *ring, size_t transfer_bytes) {
    size_t bytes = FY_SMALLEST_RING_BYTES;
    /* A download is a third slower through the smallest ring, which comes round while the cores still cache it. */
    if (ring->direction == FY_TO_HOST && transfer_bytes > bytes)
        bytes *= 2;
    while (bytes < FY_LARGEST_RING_BYTES && transfer_bytes > bytes &&
           ring->moved_bytes >= (uint64_t)FY_RING_PAYBACK * 2 * bytes)
        bytes *= 2;
    return bytes;
}

static void grow(struct fy_ring *ring, size_t transfer_bytes) {
    size_t bytes = wanted_bytes(ring, transfer_bytes);
    if (bytes <= ring->block.bytes || (ring->growths_to_skip && ring->growths_to_skip--))
        return;
    struct fy_block grown;
    ferry_error refusal;
    if (fy_pool_take(ring->dev, FY_BLOCK_PINNED, bytes, &grown, &refusal) != FERRY_OK) {
        ring->growths_to_skip = FY_TRANSFERS_BETWEEN_TRIES;
        fy_fallback(ring->dev, "%s: %s",
                    ring->block.bytes ? "the staging ring stays small" : "transfers are not staged", refusal.text);
        return;
    }
    fy_block_destroy(ring->dev, &ring->block);
    ring->block = grown;
    atomic_store_explicit(&ring->size, bytes, memory_order_relaxed);
}

void fy_ring_init(struct fy_ring *ring, ferry_device *dev, struct fy_copy_workers *workers,
                  enum fy_direction direction) {
    *ring = (struct fy_ring){
        .dev = dev, .workers = workers, .direction = direction, .sharing_copier = fy_sharing_copier(direction)};
    fy_mutex_init(&ring->lock);
}

void fy_ring_destroy(struct fy_ring *ring) {
    fy_block_destroy(ring->dev, &ring->block);
    fy_mutex_destroy(&ring->lock);
}

bool fy_ring_is_ready(struct fy_ring *ring, size_t bytes) {
    fy_mutex_lock(&ring->lock);
    grow(ring, bytes);
    bool is_ready = ring->block.bytes != 0;
    fy_mutex_unlock(&ring->lock);
    return is_ready;
}

bool fy_ring_caches_uploads(const struct fy_ring *ring) {
    return ring->sharing_copier && !ring->dev->profile.zero_copy &&
           fy_copy_threads(ring->dev) >= FY_FEWEST_CACHING_THREADS;
}

static void lay_out(struct staging *staging, const struct fy_ring *ring) {
    size_t bytes = staging->span->bytes;
    size_t room = ring->block.bytes;
    size_t slots = FY_FEWEST_SLOTS;
    if (staging->span->direction == FY_TO_HOST) {
        staging->copier = bytes > room && room <= FY_CORE_CACHED_RING_BYTES ? ring->sharing_copier : NULL;
    } else if (bytes >= FY_SMALLEST_CACHED_UPLOAD_BYTES && room >= FY_CACHED_RING_BYTES &&
               fy_ring_caches_uploads(ring)) {
        staging->copier = ring->sharing_copier;
        room = FY_CACHED_RING_BYTES;
        slots = FY_CACHED_SLOTS;
    }
    staging->ring = ring->block.host;
    staging->slot_bytes = fy_min(fy_round_up(fy_divide_up(bytes, FY_CHUNKS_A_TRANSFER), FY_CHUNK_STEP_BYTES),
                                 fy_max(room / slots, FY_SMALLEST_CHUNK_BYTES));
    staging->slot_count = fy_min(room / staging->slot_bytes, FY_MOST_SLOTS);
}

static ferry_status move_locked(struct fy_ring *ring, const struct fy_span *span, ferry_error *err) {
    ferry_device *dev = ring->dev;
    struct staging staging = {.dev = dev, .workers = ring->workers, .span = span};
    FY_TRY(fy_private_queue(dev, (enum fy_queue_role)(FY_QUEUE_STAGING + span->direction), &staging.queue, err));
    grow(ring, span->bytes);
    if (!ring->block.bytes) {
        FY_TRY(fy_span_enqueue(dev->cl, span, (struct fy_command){.queue = staging.queue, .blocks = true}, err));
        return fy_cl(dev->cl->clFinish(staging.queue), "complete a transfer", err);
    }

    lay_out(&staging, ring);
    fy_copy_workers_begin(ring->workers);
    ferry_status status = span->direction == FY_TO_DEVICE ? upload(&staging, err) : download(&staging, err);
    drain(&staging);
    fy_copy_workers_end(ring->workers);
    ring->moved_bytes += span->bytes;
    return status;
}

ferry_status fy_ring_move(struct fy_ring *ring, const struct fy_span *span, bool *is_staged, ferry_error *err) {
    fy_mutex_lock(&ring->lock);
    ferry_status status = move_locked(ring, span, err);
    *is_staged = ring->block.bytes != 0;
    fy_mutex_unlock(&ring->lock);
    return status;
}
