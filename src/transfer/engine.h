/* The one way by which bytes move: a table of routes, of which the first that can serve takes a span. Thread-safe. */
#pragma once

#include "memory/pin_cache.h"
#include "memory/registry.h"
#include "transfer/lanes.h"
#include "transfer/ring.h"

/* In order of preference. */
enum fy_route {
    FY_ROUTE_PINNED,  /* the driver moves memory that is pinned already */
    FY_ROUTE_CACHED,  /* the driver moves memory that the pin cache holds */
    FY_ROUTE_MAPPED,  /* threads copy through a mapping of the buffer */
    FY_ROUTE_STAGED,  /* threads copy through a pinned ring while the driver moves earlier chunks */
    FY_ROUTE_BOUNCED, /* the caller copies a small span through pinned memory */
    FY_ROUTE_DIRECT,  /* the driver moves pageable memory */
    FY_ROUTES,
};

struct fy_engine {
    ferry_device *dev;
    struct fy_copy_workers *workers;
    struct fy_ring rings[FY_DIRECTIONS];
    struct fy_lanes lanes;

    struct fy_pin_client pins;

    /* Relaxed: counts and hints. */
    _Atomic(enum fy_pin_outcome) pin_miss; /* the latest; FY_PIN_HIT until there is one */
    _Atomic uint64_t moved_bytes[FY_ROUTES];
    atomic_int bounces_to_skip; /* after a refusal to pin */
};

/* Sets `dev->engine`. Threads, queues and pinned memory come with the first transfer that needs them. */
ferry_status fy_engine_create(ferry_device *dev, ferry_error *err);
void fy_engine_destroy(struct fy_engine *engine);

uint64_t fy_moved_bytes(const ferry_device *dev, enum fy_route route);
size_t fy_ring_bytes(const ferry_device *dev);

/* ---- Choosing ---- */

/* Counts as a use of the host memory, which may pin it. */
enum fy_route fy_choose_route(ferry_device *dev, const struct fy_span *span);

/* Tells the pin cache of a use ahead of its spans, which then have `is_counted`. `flags` are fy_pin_flags. */
enum fy_pin_outcome fy_note_use(ferry_device *dev, const void *memory, size_t bytes, unsigned flags);

void fy_describe_pin_miss(const ferry_device *dev, char *text, size_t capacity);

const char *fy_route_name(enum fy_route route);

/* Such a route is no single command: it keeps its thread until the bytes have arrived. */
static inline bool fy_route_uses_workers(enum fy_route route) {
    return route == FY_ROUTE_MAPPED || route == FY_ROUTE_STAGED;
}

/* Gets the threads and pinned memory that the route needs. False if it would have to do without. */
bool fy_route_is_ready(ferry_device *dev, const struct fy_span *span, enum fy_route route);

/* True if the span is faster with a blocking call, even where the caller has no need to wait. */
bool fy_is_better_blocking(const ferry_device *dev, const struct fy_span *span, enum fy_route route);

/* True if a non-blocking start would take the source as it is now, before the commands that it follows have run. */
bool fy_would_be_read_early(const ferry_device *dev, const struct fy_span *span, enum fy_route route);

/* ---- Moving ---- */

/* A span on its way. The caller fills the first three fields and zeroes the rest. */
struct fy_transfer {
    ferry_device *dev;
    struct fy_span span;
    enum fy_route route; /* fy_transfer_start changes it if the route turns out to lack something */

    struct fy_host_range *held;
    void *bounce;
};

/* A route that uses workers returns once the bytes have arrived. It follows the commands on the device's queue, or with
 * a NULL `command.queue` none. The others enqueue `command`. The transfer may be started again in the other direction,
 * on the same queue. */
ferry_status fy_transfer_start(struct fy_transfer *transfer, struct fy_command command, ferry_error *err);

/* Call once its commands have ended, also after a failure. `has_arrived` puts a bounced download in place. */
void fy_transfer_finish(struct fy_transfer *transfer, bool has_arrived);

/* Starts and finishes at once, so `command` must block if the span is bounced. */
ferry_status fy_move_with(ferry_device *dev, const struct fy_span *span, enum fy_route route, struct fy_command command,
                          ferry_error *err);

/* Moves the span after the commands on the device's queue, and waits for it. */
ferry_status fy_move(ferry_device *dev, const struct fy_span *span, enum fy_route route, ferry_error *err);
