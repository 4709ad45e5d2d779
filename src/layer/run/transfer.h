/* Carries out a read or write that wrappers/transfers.c has decided on. To use the engine it enqueues a marker in the
 * transfer's place, waits for that, and then moves the bytes on the spot. */
#pragma once

#include "layer/run/engines.h"
#include "layer/run/queue_slot.h"

struct fy_run_transfer {
    const struct fy_request *request;
    struct fy_queue *queue;
    uint64_t turn; /* from fy_queue_enter */

    /* The decision. */
    enum fy_reason reason; /* why it passes through; one may still turn up later */
    struct fy_span span;
    struct fy_device_record *device;
    bool may_block;              /* on the marker, because the driver's call would wait for the same commands */
    double timeout_seconds;      /* for the marker otherwise */
    fy_blocking_score *to_score; /* if it passes through; may be NULL */

    /* The progress. */
    cl_event marker;
    struct fy_queue_slot slot;
    bool was_passed_by_slot;
    cl_int code;
};

/* Call in a critical section, with references to the queue and its context. Returns the call's code. */
cl_int fy_run_transfer(struct fy_run_transfer *transfer);
