/* The records of the program's contexts and queues. contexts.h begins and ends those of contexts. */
#pragma once

#include "layer/run/state.h"
#include "memory/pin_cache.h"

struct fy_context {
    cl_context handle;
    uint64_t serial;           /* unlike a handle, it is never used again */
    cl_device_id only_device;  /* NULL if it has several */
    bool shares_host_memory;   /* as that device reports */
    bool is_from_first_loader; /* another loader's lookups of extensions are not seen */
    bool defers_writes;        /* its driver gains by deferred_writes.h */
    bool lacks_opencl_12;
    __typeof__(fy_next.clEnqueueMarkerWithWaitList) enqueue_marker; /* or what stands in for it */
    size_t cache_limit_bytes;
    struct fy_pin_client pins;
    _Atomic(cl_command_queue) own_queue; /* set with release, read with acquire */

    /* Under the lock. The record ends when it has no handle, reference or queue. */
    size_t handles, references; /* the program's, and the layer's */
    struct fy_queue *queues;
    struct fy_fences {
        struct fy_fence *oldest, *newest;
        uint64_t added, passed;
        bool is_polling;
    } fences;
    struct fy_context *next;
};

struct fy_queue {
    /* Counts of calls that may enqueue. They never go back, not even when the record is used for another queue. */
    alignas(64) _Atomic uint64_t entered; /* sequentially consistent with `slot`: see fy_queue_enter */
    _Atomic uint64_t left;                /* raised with release; an acquire sees all that those calls did */
    _Atomic uint64_t covered;             /* whose commands have ended or are behind a fence; release and acquire */
    _Atomic uint64_t ended;               /* whose commands the program has seen end; release and acquire */
    _Atomic(struct fy_queue_slot *) slot; /* written under the lock */
    _Atomic(cl_command_queue) handle;     /* NULL in a free record; its release publishes the plain fields */
    struct fy_queue *next_in_bucket;

    struct fy_context *context;
    cl_device_id device;
    bool is_in_order;

    /* Relaxed: they publish nothing. */
    atomic_bool was_flushed_by_layer;  /* since the last clFinish */
    atomic_bool is_contended;          /* a non-blocking call has had to wait for a slot, so none is reserved again */
    atomic_size_t smallest_gain_bytes; /* on its device; 0 until that is known */

    /* Transfers to pass before polling for a marker again. Only a call that is alone on the queue uses them. */
    unsigned backoff, next_backoff;
    uint64_t latest_idle_transfer; /* the number of the last with only transfers ahead of it; used likewise */

    /* Under the lock. The program's handles hold one reference between them, and so the driver's last release. */
    size_t handles, references;
    struct fy_queue *next_in_context;
};

/* Set once commands may be on a queue that no fence can reach. Relaxed: the program orders its commands before it
 * releases their buffers. */
extern atomic_bool fy_has_unseen_queue;

/* A queue on the only device for short commands of the layer's, or NULL. */
cl_command_queue fy_context_own_queue(struct fy_context *context);

/* Takes no lock. NULL for an unknown queue. */
struct fy_queue *fy_queue_find(cl_command_queue handle);

/* Without memory the queue stays unknown. */
void fy_queue_add(struct fy_context *context, cl_command_queue handle, cl_device_id device);

/* Drops a reference; the caller holds one to the context. Returns the handle if the caller has to release it now. */
cl_command_queue fy_queue_put(struct fy_queue *queue);

/* For a flush that the program has not asked for. */
void fy_queue_flush(struct fy_queue *queue);

/* Records that the commands of the first `calls` calls need no further fence. */
void fy_queue_cover(struct fy_queue *queue, uint64_t calls);

/* Records that they have ended. */
void fy_queue_end_calls(struct fy_queue *queue, uint64_t calls);
