#include "layer/run/ports.h"

#include "layer/run/host_memory.h"
#include "layer/run/offload.h"
#include "open/open.h"
#include "transfer/engine.h"

#include <stdlib.h>

/* Each has threads and pinned memory of its own. */
enum { MOST_OPEN_PORTS = 8 };

/* After a failure. */
enum { CALLS_BETWEEN_TRIES = 32 };

/* Closing takes some milliseconds, unless the program has meanwhile filled the device with work. */
#define CLOSING_PATIENCE_SECONDS 2.0

/* As many as an upload starts with. */
#define PREPARED_THREADS ((size_t)8)

/* An open device. Its last user closes it, so it may outlive its port. */
struct engine {
    struct fy_job closing;
    ferry_device *dev;
    atomic_size_t counted_ring_bytes;
    size_t users; /* under the lock: the port, and each transfer */
};

struct fy_port {
    const struct fy_context *owner;
    cl_device_id id;
    fy_ask_usm *ask_usm;
    struct fy_blocking blocking;

    /* Under the lock. */
    struct engine *engine;
    bool is_opening;
    uint64_t seen_bytes[FY_DIRECTIONS];
    unsigned rest;
    enum fy_reason reason_to_rest;
    struct fy_port *next;
};

/* Under the lock. */
static struct fy_port *ports;
static size_t open_ports, closing_engines;

static struct fy_port *find(const struct fy_context *context, cl_device_id id) {
    struct fy_port *port = ports;
    while (port && (port->owner != context || port->id != id))
        port = port->next;
    return port;
}

static struct fy_port *find_or_add(struct fy_context *context, cl_device_id id) {
    fy_lock();
    struct fy_port *port = find(context, id);
    fy_unlock();
    if (port)
        return port;
    fy_ask_usm *ask_usm = fy_find_ask_usm(id);
    fy_lock();
    if (!(port = find(context, id)) && (port = malloc(sizeof *port))) {
        *port = (struct fy_port){.owner = context, .id = id, .ask_usm = ask_usm, .next = ports};
        ports = port;
    }
    fy_unlock();
    return port;
}

struct fy_blocking *fy_port_blocking(struct fy_port *port) {
    return &port->blocking;
}

static enum fy_route choose_route(ferry_device *dev, const struct fy_span *span, bool blocks) {
    enum fy_route route = fy_choose_route(dev, span);
    route = fy_route_uses_workers(route) ? route : FY_ROUTE_DIRECT;
    if (fy_is_forced)
        return route == FY_ROUTE_DIRECT && fy_span_can_be_cut(dev, span) ? FY_ROUTE_STAGED : route;
    /* A mapped copy is the work of the same cores as the driver's, which can overlap it with the program's. */
    return route == FY_ROUTE_MAPPED && !blocks ? FY_ROUTE_DIRECT : route;
}

static enum fy_reason count_in(struct fy_port *port, const struct fy_span *span) {
    uint64_t *seen = port->seen_bytes;
    seen[span->direction] += span->bytes;
    if (port->rest) {
        port->rest--;
        return port->reason_to_rest;
    }
    return fy_is_warm(seen, span->direction) || fy_is_forced ? FY_NO_REASON : FY_PASS_WARMING_UP;
}

enum fy_reason fy_port_judge(struct fy_context *context, cl_device_id id, const struct fy_span *span, bool blocks,
                             struct fy_port **judged) {
    struct fy_port *port = *judged = find_or_add(context, id);
    if (!port)
        return FY_PASS_NO_RESOURCES;
    fy_lock();
    bool is_direct = port->engine && choose_route(port->engine->dev, span, blocks) == FY_ROUTE_DIRECT;
    fy_unlock();
    if (is_direct)
        return FY_PASS_NO_GAIN;
    enum fy_reason reason = fy_judge_host_memory(span, context->handle, port->ask_usm);
    if (reason)
        return reason;
    fy_lock();
    reason = count_in(port, span);
    fy_unlock();
    return reason;
}

size_t fy_port_smallest_gain(const struct fy_port *port) {
    size_t bytes = 0;
    fy_lock();
    if (port->engine && !fy_is_forced) {
        const size_t *staged = port->engine->dev->profile.stage_min_bytes;
        const size_t *mapped = port->engine->dev->profile.map_copy_min_bytes;
        bytes =
            fy_min(fy_min(staged[FY_TO_DEVICE], staged[FY_TO_HOST]), fy_min(mapped[FY_TO_DEVICE], mapped[FY_TO_HOST]));
    }
    fy_unlock();
    return bytes;
}

static enum fy_reason rest(struct fy_port *port, enum fy_reason reason) {
    fy_lock();
    port->rest = CALLS_BETWEEN_TRIES;
    port->reason_to_rest = reason;
    fy_unlock();
    return reason;
}

/* Gives the caller a use of the port's engine, which it opens if need be. */
static enum fy_reason use_engine(struct fy_port *port, struct engine **used) {
    fy_lock();
    struct engine *engine = *used = port->engine;
    bool is_anothers = port->is_opening;
    bool opens = !engine && !is_anothers && open_ports < MOST_OPEN_PORTS;
    if (engine)
        engine->users++;
    port->is_opening |= opens;
    open_ports += opens;
    fy_unlock();
    if (engine)
        return FY_NO_REASON;
    if (!opens)
        return is_anothers ? FY_PASS_WARMING_UP : rest(port, FY_PASS_NO_RESOURCES);

    ferry_status status = FERRY_NO_MEMORY;
    if ((engine = calloc(1, sizeof *engine))) {
        engine->users = 2;
        status = fy_device_open_for_transfers(&fy_next, port->owner->handle, port->id, &engine->dev, NULL);
    }
    if (status != FERRY_OK) {
        free(engine);
        engine = NULL;
    }
    fy_lock();
    port->engine = *used = engine;
    port->is_opening = false;
    open_ports -= !engine;
    fy_unlock();
    return engine ? FY_NO_REASON : rest(port, status == FERRY_UNSUPPORTED ? FY_PASS_UNUSUAL : FY_PASS_NO_RESOURCES);
}

static void leave_engine(struct fy_job *closing) {
    struct engine *engine = (struct engine *)closing;
    fy_lock();
    bool is_last = --engine->users == 0;
    fy_unlock();
    if (!is_last)
        return;
    fy_device_release(engine->dev);
    free(engine);
    fy_lock();
    open_ports--;
    closing_engines--;
    fy_unlock();
}

void fy_port_prepare(struct fy_port *port, const struct fy_span *span) {
    fy_offload_prepare();
    fy_lock();
    /* An upload begins with its workers, which would otherwise wake only after the offload thread has. */
    struct fy_engine *started = port->engine && span->direction == FY_TO_DEVICE ? port->engine->dev->engine : NULL;
    if (started) {
        fy_copy_workers_begin(started->workers);
        fy_copy_workers_wake(started->workers, fy_min(PREPARED_THREADS, fy_threads_for(started->dev, span->bytes)));
        fy_copy_workers_end(started->workers);
    }
    fy_unlock();
}

static enum fy_reason move(struct fy_port *port, struct engine *engine, const struct fy_span *span, bool blocks) {
    enum fy_route route = choose_route(engine->dev, span, blocks);
    if (route == FY_ROUTE_DIRECT)
        return FY_PASS_NO_GAIN;
    bool is_ready = fy_route_is_ready(engine->dev, span, route);
    size_t ring_bytes = fy_ring_bytes(engine->dev);
    fy_count(FY_PINNED_BYTES, (uint64_t)ring_bytes - atomic_exchange(&engine->counted_ring_bytes, ring_bytes));
    if (!is_ready)
        return rest(port, FY_PASS_NO_RESOURCES);
    return fy_move(engine->dev, span, route, NULL) == FERRY_OK ? FY_NO_REASON : FY_PASS_DRIVER_ERROR;
}

enum fy_reason fy_port_move(struct fy_port *port, const struct fy_span *span, bool blocks) {
    struct engine *engine;
    enum fy_reason reason = use_engine(port, &engine);
    if (!engine)
        return reason;
    reason = move(port, engine, span, blocks);
    leave_engine(&engine->closing);
    return reason;
}

/* With the lock held. */
static struct fy_port *find_open(const struct fy_context *context) {
    struct fy_port *port = ports;
    while (port && (!port->engine || (context && port->owner != context)))
        port = port->next;
    return port;
}

bool fy_ports_are_open(const struct fy_context *context) {
    fy_lock();
    bool is_open = find_open(context);
    fy_unlock();
    return is_open;
}

bool fy_ports_close(const struct fy_context *context) {
    fy_lock();
    bool was_open = closing_engines != 0;
    for (struct fy_port *port; (port = find_open(context)); was_open = true) {
        struct fy_job *closing = &port->engine->closing;
        port->engine = NULL;
        port->seen_bytes[FY_TO_DEVICE] = port->seen_bytes[FY_TO_HOST] = 0;
        closing_engines++;
        fy_unlock();
        closing->run = leave_engine;
        if (!fy_offload_start(closing))
            leave_engine(closing);
        fy_lock();
    }
    fy_unlock();
    return was_open;
}

void fy_ports_await_closing(void) {
    for (double until = fy_seconds() + CLOSING_PATIENCE_SECONDS;;
         nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL)) {
        fy_lock();
        bool is_closing = closing_engines != 0;
        fy_unlock();
        if (!is_closing || fy_seconds() > until)
            return;
    }
}

void fy_ports_free(const struct fy_context *context) {
    fy_lock();
    for (struct fy_port **link = &ports; *link;) {
        struct fy_port *port = *link;
        if (port->owner != context) {
            link = &port->next;
        } else if (port->engine) {
            port->owner = NULL;
        } else {
            *link = port->next;
            free(port);
        }
    }
    fy_unlock();
}
