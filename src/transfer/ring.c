#include "transfer/ring.h"

/* Pinning costs up to 1 ms a MiB, so the ring takes its next size only after carrying PAYBACK times as much. */
static const size_t ring_sizes[] = {4 * MiB, 8 * MiB, 16 * MiB, 32 * MiB};
enum { PAYBACK = 8 };

/* After a refusal to pin. */
enum { TRANSFERS_BETWEEN_TRIES = 32 };

/* Each chunk leaves the bus idle for about 4 us, in which it could move 200 KiB. */
#define CHUNK_STEP_BYTES (512 * KiB)
#define RAMP_FOOT_BYTES (1 * MiB)

/* Waking the workers keeps the caller busy for up to 50 us, so a download first gives the bus this much to do. */
#define HEAD_START_BYTES (4 * MiB)

/* These fill PCIe 5 x16 unless the host is busy or the pages are new. The others sleep on until the bus has to wait for
 * the workers, with enough left to pay for waking them. */
#define FIRST_THREADS ((size_t)8)
#define SMALLEST_REINFORCED_BYTES (4 * MiB)

/* A download that fits the ring is over before more could wake. At 8 MiB these gain a slower Xeon 7%. */
#define THREADS_OF_A_SHORT_DOWNLOAD ((size_t)12)

/* An upload through a ring that stays in the shared cache is a tenth faster on a Xeon than a streamed one, whose bytes
 * cross DRAM three times. A larger ring falls out of the cache, and more slots mean more chunks. */
#define SMALLEST_CACHED_UPLOAD_BYTES (32 * MiB)
#define CACHED_RING_BYTES (12 * MiB)
enum { CACHED_SLOTS = 4, FEWEST_CACHING_THREADS = 12 };

/* Up to this size the device has to take each line of a download's ring back from a core, unless the core yields it. */
#define CORE_CACHED_RING_BYTES (16 * MiB)

enum { CHUNKS_A_TRANSFER = 8, FEWEST_SLOTS = 8, MOST_SLOTS = 16 };

struct slot {
    struct fy_span part; /* what the driver moves */
    struct fy_task task; /* what the workers copies */
    cl_event event;
};

/* Chunk n uses slot n % slot_count. It passes three counters in turn: begun, handed on, ended. */
struct passage {
    ferry_device *dev;
    struct fy_copy_workers *workers;
    const struct fy_span *span;
    const struct fy_copier *copier;
    cl_command_queue queue;
    char *ring;
    size_t slot_bytes, slot_count;
    size_t cut_bytes;
    size_t threads; /* that have been woken */
    size_t begun, handed_on, ended;
    struct slot slots[MOST_SLOTS];
};

static struct slot *slot_of(struct passage *passage, size_t chunk) {
    return &passage->slots[chunk % passage->slot_count];
}

static bool has_more(const struct passage *passage) {
    return passage->cut_bytes < passage->span->bytes;
}

static bool can_begin(const struct passage *passage) {
    return has_more(passage) && passage->begun - passage->ended < passage->slot_count;
}

/* The last chunk overlaps with nothing, so sizes ramp down at the end. An upload's also ramp up, to get the bus going
 * early; a download's first chunks arrive while the workers are still waking. */
static struct slot *begin_chunk(struct passage *passage) {
    size_t done = passage->cut_bytes;
    size_t ramp = (passage->span->bytes - done) / 2;
    if (passage->span->direction == FY_TO_DEVICE)
        ramp = fy_min(ramp, done);
    size_t most = fy_clamp(ramp - ramp % CHUNK_STEP_BYTES, RAMP_FOOT_BYTES, passage->slot_bytes);
    char *memory = passage->ring + passage->begun % passage->slot_count * passage->slot_bytes;

    struct slot *slot = slot_of(passage, passage->begun++);
    slot->part = fy_span_part(passage->span, done, most, memory);
    slot->task.span = passage->span;
    slot->task.offset = done;
    slot->task.bytes = slot->part.bytes;
    slot->task.packed = memory;
    slot->task.copier = passage->copier;
    passage->cut_bytes += slot->part.bytes;
    return slot;
}

static ferry_status start_driver(struct passage *passage, struct slot *slot, ferry_error *err) {
    struct fy_command command = {.queue = passage->queue, .event = &slot->event};
    FY_TRY(fy_span_enqueue(passage->dev, &slot->part, command, err));
    return fy_cl(passage->dev->cl->clFlush(passage->queue), "flush a queue", err);
}

static ferry_status await_driver(struct passage *passage, struct slot *slot, ferry_error *err) {
    ferry_status status = fy_events_wait(passage->dev, 1, &slot->event, "complete a transfer", err);
    passage->dev->cl->clReleaseEvent(slot->event);
    slot->event = NULL;
    return status;
}

/* Half the slots are with the workers and half with the driver. Whichever is slower always has work queued, so blocking
 * on the oldest chunk starves neither, and nothing needs polling. */
static bool should_hand_on(const struct passage *passage) {
    return passage->handed_on < passage->begun &&
           (passage->handed_on - passage->ended < passage->slot_count / 2 || !has_more(passage));
}

static void wake_workers(struct passage *passage, size_t most_threads) {
    size_t threads = fy_min(fy_threads_for(passage->dev, passage->span->bytes), most_threads);
    if (threads > passage->threads)
        fy_copy_workers_wake(passage->workers, passage->threads = threads);
}

static void await_workers(struct passage *passage, struct slot *slot) {
    if (slot->task.unfinished_pieces && passage->span->bytes - passage->cut_bytes >= SMALLEST_REINFORCED_BYTES)
        wake_workers(passage, FY_MOST_COPY_THREADS);
    fy_copy_workers_join(passage->workers, &slot->task);
}

static ferry_status upload(struct passage *passage, ferry_error *err) {
    wake_workers(passage, FIRST_THREADS);
    while (has_more(passage) || passage->ended < passage->begun) {
        if (can_begin(passage)) {
            fy_copy_workers_post(passage->workers, &begin_chunk(passage)->task);
        } else if (should_hand_on(passage)) {
            struct slot *slot = slot_of(passage, passage->handed_on++);
            await_workers(passage, slot);
            FY_TRY(start_driver(passage, slot, err));
        } else {
            FY_TRY(await_driver(passage, slot_of(passage, passage->ended++), err));
        }
    }
    return FERRY_OK;
}

static ferry_status download(struct passage *passage, ferry_error *err) {
    while (can_begin(passage) && passage->cut_bytes < HEAD_START_BYTES)
        FY_TRY(start_driver(passage, begin_chunk(passage), err));
    bool fits_the_ring = passage->span->bytes <= passage->slot_count * passage->slot_bytes;
    wake_workers(passage, fits_the_ring ? THREADS_OF_A_SHORT_DOWNLOAD : FIRST_THREADS);
    while (has_more(passage) || passage->ended < passage->begun) {
        if (can_begin(passage)) {
            FY_TRY(start_driver(passage, begin_chunk(passage), err));
        } else if (should_hand_on(passage)) {
            struct slot *slot = slot_of(passage, passage->handed_on++);
            FY_TRY(await_driver(passage, slot, err));
            fy_copy_workers_post(passage->workers, &slot->task);
        } else {
            await_workers(passage, slot_of(passage, passage->ended++));
        }
    }
    return FERRY_OK;
}

static void drain(struct passage *passage) {
    for (struct slot *slot = passage->slots; slot < passage->slots + passage->slot_count; slot++) {
        fy_copy_workers_join(passage->workers, &slot->task);
        if (slot->event)
            await_driver(passage, slot, NULL);
    }
}

static size_t deserved_bytes(const struct fy_ring *ring, size_t transfer_bytes) {
    /* A download is a third slower through the smallest ring, which comes round while the cores still cache it. */
    size_t step = ring->direction == FY_TO_HOST && transfer_bytes > ring_sizes[0];
    while (step + 1 < FY_COUNT(ring_sizes) && transfer_bytes > ring_sizes[step] &&
           ring->carried_bytes >= (uint64_t)PAYBACK * ring_sizes[step + 1])
        step++;
    return ring_sizes[step];
}

static void grow(ferry_device *dev, struct fy_ring *ring, size_t transfer_bytes) {
    size_t bytes = deserved_bytes(ring, transfer_bytes);
    if (bytes <= ring->block.bytes || (ring->rest && ring->rest--))
        return;
    struct fy_block grown;
    ferry_error refusal;
    if (fy_pool_take(dev, FY_BLOCK_PINNED, bytes, &grown, &refusal) != FERRY_OK) {
        ring->rest = TRANSFERS_BETWEEN_TRIES;
        fy_fallback(dev, "%s: %s", ring->block.bytes ? "the staging ring stays small" : "transfers are not staged",
                    refusal.text);
        return;
    }
    dev->ring_bytes += bytes - ring->block.bytes;
    fy_block_destroy(dev, &ring->block);
    ring->block = grown;
}

bool fy_ring_is_ready(ferry_device *dev, struct fy_ring *ring, size_t bytes) {
    fy_mutex_lock(&ring->lock);
    grow(dev, ring, bytes);
    bool is_ready = ring->block.bytes != 0;
    fy_mutex_unlock(&ring->lock);
    return is_ready;
}

bool fy_ring_caches_uploads(const ferry_device *dev, const struct fy_ring *ring) {
    return ring->sharing_copier && !dev->profile.zero_copy && fy_copy_threads(dev) >= FEWEST_CACHING_THREADS;
}

static void lay_out(struct passage *passage, const struct fy_ring *ring) {
    size_t bytes = passage->span->bytes;
    size_t room = ring->block.bytes;
    size_t slots = FEWEST_SLOTS;
    if (passage->span->direction == FY_TO_HOST) {
        passage->copier = bytes > room && room <= CORE_CACHED_RING_BYTES ? ring->sharing_copier : NULL;
    } else if (bytes >= SMALLEST_CACHED_UPLOAD_BYTES && room >= CACHED_RING_BYTES &&
               fy_ring_caches_uploads(passage->dev, ring)) {
        passage->copier = ring->sharing_copier;
        room = CACHED_RING_BYTES;
        slots = CACHED_SLOTS;
    }
    passage->ring = ring->block.host;
    passage->slot_bytes = fy_min(fy_round_up(fy_divide_up(bytes, CHUNKS_A_TRANSFER), CHUNK_STEP_BYTES),
                                 fy_max(room / slots, RAMP_FOOT_BYTES));
    passage->slot_count = fy_min(room / passage->slot_bytes, MOST_SLOTS);
}

static ferry_status carry(ferry_device *dev, struct fy_ring *ring, struct fy_copy_workers *workers,
                          const struct fy_span *span, ferry_error *err) {
    struct passage passage = {.dev = dev, .workers = workers, .span = span};
    FY_TRY(fy_private_queue(dev, (enum fy_queue_role)(FY_QUEUE_STAGING + span->direction), &passage.queue, err));
    grow(dev, ring, span->bytes);
    if (!ring->block.bytes) {
        FY_TRY(fy_span_enqueue(dev, span, (struct fy_command){.queue = passage.queue, .blocks = true}, err));
        dev->moved_bytes[FY_ROUTE_DIRECT] += span->bytes;
        return fy_cl(dev->cl->clFinish(passage.queue), "complete a transfer", err);
    }

    lay_out(&passage, ring);
    fy_copy_workers_begin(workers);
    ferry_status status = span->direction == FY_TO_DEVICE ? upload(&passage, err) : download(&passage, err);
    drain(&passage);
    fy_copy_workers_end(workers);
    FY_TRY(status);
    ring->carried_bytes += span->bytes;
    dev->moved_bytes[FY_ROUTE_STAGED] += span->bytes;
    return FERRY_OK;
}

ferry_status fy_ring_carry(ferry_device *dev, struct fy_ring *ring, struct fy_copy_workers *workers,
                           const struct fy_span *span, ferry_error *err) {
    fy_mutex_lock(&ring->lock);
    ferry_status status = carry(dev, ring, workers, span, err);
    fy_mutex_unlock(&ring->lock);
    return status;
}
