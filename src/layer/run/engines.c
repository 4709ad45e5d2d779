#include "layer/run/engines.h"

#include "layer/run/host_memory.h"
#include "layer/run/offload.h"
#include "open/open.h"
#include "transfer/engine.h"

#include <stdlib.h>

/* clGetMemAllocInfoINTEL: with cl_intel_unified_shared_memory, a transfer's pointer may be one to device memory. */
typedef cl_int CL_API_CALL get_usm_info(cl_context, const void *, cl_uint, size_t, void *, size_t *);
enum { USM_TYPE_QUERY = 0x419A, USM_TYPE_UNKNOWN = 0x4196 };

/* Its last reference closes it, so it may outlive its record. */
struct engine {
    struct fy_job closing;
    ferry_device *dev;
    atomic_size_t counted_ring_bytes; /* relaxed: only for the stats */
    size_t references;                /* under the lock: the record's, and each transfer's */
};

struct fy_device_record {
    const struct fy_context *context;
    cl_device_id id;
    get_usm_info *get_usm_info; /* NULL without that extension */
    struct fy_blocking blocking;

    /* Under the lock. */
    struct engine *engine;
    bool is_opening;
    uint64_t seen_bytes[FY_DIRECTIONS];
    unsigned backoff; /* calls that are yet to pass for `failure` */
    enum fy_reason failure;
    struct fy_device_record *next;
};

/* Under the lock. */
static struct fy_device_record *devices;
static size_t open_engines, closing_engines;

static struct fy_device_record *find(const struct fy_context *context, cl_device_id id) {
    struct fy_device_record *device = devices;
    while (device && (device->context != context || device->id != id))
        device = device->next;
    return device;
}

static struct fy_device_record *find_or_add(struct fy_context *context, cl_device_id id) {
    fy_lock();
    struct fy_device_record *device = find(context, id);
    fy_unlock();
    if (device)
        return device;
    cl_platform_id platform;
    get_usm_info *usm = NULL;
    if (fy_next.clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL) == CL_SUCCESS &&
        !context->lacks_opencl_12 && fy_next.clGetExtensionFunctionAddressForPlatform)
        usm = (get_usm_info *)fy_next.clGetExtensionFunctionAddressForPlatform(platform, "clGetMemAllocInfoINTEL");
    fy_lock();
    if (!(device = find(context, id)) && (device = malloc(sizeof *device))) {
        *device = (struct fy_device_record){.context = context, .id = id, .get_usm_info = usm, .next = devices};
        devices = device;
    }
    fy_unlock();
    return device;
}

struct fy_blocking *fy_engines_blocking(struct fy_device_record *device) {
    return &device->blocking;
}

static enum fy_route choose_route(ferry_device *dev, const struct fy_span *span, bool blocks) {
    enum fy_route route = fy_choose_route(dev, span);
    route = fy_route_uses_workers(route) ? route : FY_ROUTE_DIRECT;
    if (fy_is_forced)
        return route == FY_ROUTE_DIRECT && fy_span_can_be_cut(dev, span) ? FY_ROUTE_STAGED : route;
    /* A mapped copy is the work of the same cores as the driver's, which can overlap it with the program's. */
    return route == FY_ROUTE_MAPPED && !blocks ? FY_ROUTE_DIRECT : route;
}

static enum fy_reason why_direct(const ferry_device *dev) {
    return fy_copy_workers_are_starved(dev->engine->workers) ? FY_PASS_CORES_BUSY : FY_PASS_NO_GAIN;
}

static enum fy_reason check_host_memory(const struct fy_device_record *device, const struct fy_span *span) {
    size_t extent = fy_span_host_extent(span);
    cl_uint usm_type = USM_TYPE_UNKNOWN;
    if (device->get_usm_info)
        device->get_usm_info(device->context->handle, span->host, USM_TYPE_QUERY, sizeof usm_type, &usm_type, NULL);
    if (span->is_direct_only || usm_type != USM_TYPE_UNKNOWN || fy_host_memory_overlaps_svm(span->host, extent))
        return FY_PASS_DRIVER_MEMORY;
    return fy_host_memory_is_pinned(span->host, extent) ? FY_PASS_PINNED : FY_NO_REASON;
}

enum fy_reason fy_engines_check(struct fy_context *context, cl_device_id id, const struct fy_span *span, bool blocks,
                                struct fy_device_record **found) {
    struct fy_device_record *device = *found = find_or_add(context, id);
    if (!device)
        return FY_PASS_NO_RESOURCES;
    fy_lock();
    bool is_direct = device->engine && choose_route(device->engine->dev, span, blocks) == FY_ROUTE_DIRECT;
    enum fy_reason reason = is_direct ? why_direct(device->engine->dev) : FY_NO_REASON;
    fy_unlock();
    if (reason || (reason = check_host_memory(device, span)))
        return reason;
    fy_lock();
    device->seen_bytes[span->direction] += span->bytes;
    if (device->backoff) {
        device->backoff--;
        reason = device->failure;
    } else if (!fy_is_warm(device->seen_bytes, span->direction) && !fy_is_forced) {
        reason = FY_PASS_WARMING_UP;
    }
    fy_unlock();
    return reason;
}

size_t fy_engines_smallest_gain(const struct fy_device_record *device) {
    size_t bytes = 0;
    fy_lock();
    if (device->engine && !fy_is_forced) {
        const size_t *staged = device->engine->dev->profile.stage_min_bytes;
        const size_t *mapped = device->engine->dev->profile.map_copy_min_bytes;
        bytes =
            fy_min(fy_min(staged[FY_TO_DEVICE], staged[FY_TO_HOST]), fy_min(mapped[FY_TO_DEVICE], mapped[FY_TO_HOST]));
    }
    fy_unlock();
    return bytes;
}

static enum fy_reason back_off(struct fy_device_record *device, enum fy_reason failure) {
    fy_lock();
    device->backoff = FY_RUN_CALLS_BETWEEN_TRIES;
    device->failure = failure;
    fy_unlock();
    return failure;
}

/* Gives the caller a reference to the device's engine, which it opens if need be. */
static enum fy_reason get_engine(struct fy_device_record *device, struct engine **got) {
    fy_lock();
    struct engine *engine = *got = device->engine;
    bool another_opens = device->is_opening;
    bool opens = !engine && !another_opens && open_engines < FY_RUN_MAX_ENGINES;
    if (engine)
        engine->references++;
    device->is_opening |= opens;
    open_engines += opens;
    fy_unlock();
    if (engine)
        return FY_NO_REASON;
    if (!opens)
        return another_opens ? FY_PASS_WARMING_UP : back_off(device, FY_PASS_NO_RESOURCES);

    ferry_status status = FERRY_NO_MEMORY;
    if ((engine = calloc(1, sizeof *engine))) {
        engine->references = 2;
        status = fy_device_open_for_transfers(&fy_next, device->context->handle, device->id, &engine->dev, NULL);
    }
    if (status != FERRY_OK) {
        free(engine);
        engine = NULL;
    } else {
        engine->dev->settings.ignores_load |= fy_is_forced;
    }
    fy_lock();
    device->engine = *got = engine;
    device->is_opening = false;
    open_engines -= !engine;
    fy_unlock();
    if (engine)
        return FY_NO_REASON;
    return back_off(device, status == FERRY_UNSUPPORTED ? FY_PASS_UNUSUAL : FY_PASS_NO_RESOURCES);
}

static void put_engine(void *argument) {
    struct engine *engine = argument;
    fy_lock();
    bool is_last = --engine->references == 0;
    fy_unlock();
    if (!is_last)
        return;
    fy_device_release(engine->dev);
    free(engine);
    fy_lock();
    open_engines--;
    closing_engines--;
    fy_unlock();
}

void fy_engines_prepare(struct fy_device_record *device, const struct fy_span *span) {
    fy_offload_prepare();
    fy_lock();
    /* An upload begins with its workers, which would otherwise wake only after the offload thread has. */
    struct fy_engine *started = device->engine && span->direction == FY_TO_DEVICE ? device->engine->dev->engine : NULL;
    if (started) {
        fy_copy_workers_begin(started->workers);
        fy_copy_workers_wake(started->workers, fy_min(FY_RUN_EARLY_WORKERS, fy_threads_for(started->dev, span->bytes)));
        fy_copy_workers_end(started->workers);
    }
    fy_unlock();
}

static enum fy_reason move(struct fy_device_record *device, struct engine *engine, const struct fy_span *span,
                           bool blocks) {
    enum fy_route route = choose_route(engine->dev, span, blocks);
    if (route == FY_ROUTE_DIRECT)
        return why_direct(engine->dev);
    bool is_ready = fy_route_is_ready(engine->dev, span, route);
    size_t ring_bytes = fy_ring_bytes(engine->dev);
    size_t counted_bytes = atomic_exchange_explicit(&engine->counted_ring_bytes, ring_bytes, memory_order_relaxed);
    fy_count(FY_PINNED_BYTES, (uint64_t)ring_bytes - counted_bytes);
    if (!is_ready)
        return back_off(device, FY_PASS_NO_RESOURCES);
    return fy_move(engine->dev, span, route, NULL) == FERRY_OK ? FY_NO_REASON : FY_PASS_DRIVER_ERROR;
}

enum fy_reason fy_engines_move(struct fy_device_record *device, const struct fy_span *span, bool blocks) {
    struct engine *engine;
    enum fy_reason reason = get_engine(device, &engine);
    if (!engine)
        return reason;
    reason = move(device, engine, span, blocks);
    put_engine(engine);
    return reason;
}

/* With the lock held. */
static struct fy_device_record *find_open(const struct fy_context *context) {
    struct fy_device_record *device = devices;
    while (device && (!device->engine || (context && device->context != context)))
        device = device->next;
    return device;
}

bool fy_engines_are_open(const struct fy_context *context) {
    fy_lock();
    bool is_open = find_open(context);
    fy_unlock();
    return is_open;
}

bool fy_engines_close(const struct fy_context *context) {
    fy_lock();
    bool was_open = closing_engines != 0;
    for (struct fy_device_record *device; (device = find_open(context)); was_open = true) {
        struct engine *engine = device->engine;
        device->engine = NULL;
        device->seen_bytes[FY_TO_DEVICE] = device->seen_bytes[FY_TO_HOST] = 0;
        closing_engines++;
        fy_unlock();
        engine->closing = (struct fy_job){.run = put_engine, .argument = engine};
        if (!fy_offload_start(&engine->closing))
            put_engine(engine);
        fy_lock();
    }
    fy_unlock();
    return was_open;
}

void fy_engines_await_closing(void) {
    fy_lock();
    for (double until = fy_seconds() + FY_RUN_SHUTDOWN_SECONDS; closing_engines && fy_seconds() < until;) {
        fy_unlock();
        fy_sleep(FY_RUN_POLL_SLEEP_SECONDS);
        fy_lock();
    }
    fy_unlock();
}

void fy_engines_free(const struct fy_context *context) {
    fy_lock();
    for (struct fy_device_record **link = &devices, *device; (device = *link);) {
        if (device->context != context) {
            link = &device->next;
        } else if (device->engine) {
            device->context = NULL;
        } else {
            *link = device->next;
            free(device);
        }
    }
    fy_unlock();
}
