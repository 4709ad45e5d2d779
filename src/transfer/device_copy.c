/* ferry_copy. Between contexts the bytes pass through host memory in chunks: a thread reads them from one device while
 * the caller writes earlier ones to the other. Both block, since some drivers would in any case. */
#include "base/params.h"
#include "transfer/engine.h"

struct side {
    const char *name; /* for messages */
    ferry_device *dev;
    struct fy_span span; /* all of the range */
    ferry_error error;
};

struct relay {
    struct side sides[FY_DIRECTIONS]; /* [FY_TO_HOST] is the source */
    size_t chunk_bytes, chunk_count;
    char *slots;

    fy_mutex lock; /* guards what follows */
    fy_cond changed;
    size_t moved[FY_DIRECTIONS]; /* chunks */
    bool has_failed;
};

static ferry_status on_side(const char *name, const ferry_device *dev, ferry_status status, ferry_error *err) {
    if (status != FERRY_OK)
        fy_error_prefix(err, "the %s, on %.80s", name, dev->caps.name);
    return status;
}

static bool move_chunk(struct relay *relay, enum fy_direction direction, size_t chunk) {
    struct side *side = &relay->sides[direction];
    struct fy_span span = fy_span_part(&side->span, chunk * relay->chunk_bytes, relay->chunk_bytes,
                                       relay->slots + chunk % FY_COPY_SLOTS * relay->chunk_bytes);
    ferry_status status = fy_move(side->dev, &span, fy_choose_route(side->dev, &span), &side->error);
    return on_side(side->name, side->dev, status, &side->error) == FERRY_OK;
}

/* Moves one side's chunks, each once the other side has filled or emptied its slot. */
static void move_chunks(struct relay *relay, enum fy_direction direction) {
    size_t lead = direction == FY_TO_HOST ? FY_COPY_SLOTS : 0;
    fy_mutex_lock(&relay->lock);
    while (!relay->has_failed && relay->moved[direction] < relay->chunk_count) {
        size_t chunk = relay->moved[direction];
        if (chunk >= relay->moved[!direction] + lead) {
            fy_cond_wait(&relay->changed, &relay->lock);
            continue;
        }
        fy_mutex_unlock(&relay->lock);
        bool has_moved = move_chunk(relay, direction, chunk);
        fy_mutex_lock(&relay->lock);
        relay->has_failed |= !has_moved;
        relay->moved[direction]++;
        fy_cond_broadcast(&relay->changed);
    }
    fy_mutex_unlock(&relay->lock);
}

static void *read_chunks(void *relay) {
    move_chunks(relay, FY_TO_HOST);
    return NULL;
}

static bool move_at_once(struct relay *relay) {
    ferry_device *source = relay->sides[FY_TO_HOST].dev;
    if (relay->chunk_count == 1 || (source->caps.workarounds.needs_one_thread &&
                                    relay->sides[FY_TO_DEVICE].dev->caps.workarounds.needs_one_thread))
        return false;
    fy_thread reader;
    fy_mutex_init(&relay->lock);
    fy_cond_init(&relay->changed);
    int code = fy_thread_start(&reader, "clferry-relay", read_chunks, relay);
    if (code == 0) {
        move_chunks(relay, FY_TO_DEVICE);
        fy_thread_join(reader);
    } else {
        fy_fallback(source, "a copy between devices uses one link at a time, since a thread could not start");
    }
    fy_cond_destroy(&relay->changed);
    fy_mutex_destroy(&relay->lock);
    return code == 0;
}

static void move_in_turns(struct relay *relay) {
    for (size_t chunk = 0; chunk < relay->chunk_count; chunk++)
        if (!move_chunk(relay, FY_TO_HOST, chunk) || !move_chunk(relay, FY_TO_DEVICE, chunk))
            return;
}

/* Memory is pinned for one context. A device that shares the host's memory has no use for that. */
static ferry_status allocate_slots(struct relay *relay, ferry_error *err) {
    struct side *pinner = &relay->sides[relay->sides[FY_TO_HOST].dev->profile.zero_copy ? FY_TO_DEVICE : FY_TO_HOST];
    const struct side *other = &relay->sides[pinner == relay->sides];
    size_t bytes = fy_min(relay->chunk_count, FY_COPY_SLOTS) * relay->chunk_bytes;
    if (!(relay->slots = ferry_alloc(pinner->dev, bytes, err)))
        return (ferry_status)err->status;
    /* A pin of that driver's serves all its contexts. */
    if (pinner->dev->caps.workarounds.pins_at_creation && pinner->dev->caps.platform_id == other->dev->caps.platform_id)
        relay->sides[FY_TO_HOST].span.is_direct_only = relay->sides[FY_TO_DEVICE].span.is_direct_only =
            fy_is_pinned(pinner->dev->context, relay->slots, bytes);
    return FERRY_OK;
}

static ferry_status describe_side(struct side *side, const struct ferry_transfer_params *params, ferry_error *err) {
    ferry_device *dev = side->dev;
    FY_TRY(on_side(side->name, dev, fy_span_build(dev->cl, dev->context, params, &side->span, err), err));
    side->span.is_direct_only = side->span.is_mappable = false;
    /* The slots are not the program's memory, and the pin cache must not keep them. */
    side->span.is_counted = true;
    return FERRY_OK;
}

static ferry_status copy_through_host(const struct ferry_copy_params *params, ferry_error *err) {
    size_t bytes = params->bytes;
    struct relay relay = {.sides = {[FY_TO_HOST] = {.name = "source", .dev = params->from_device},
                                    [FY_TO_DEVICE] = {.name = "destination", .dev = params->to_device}}};
    size_t share = fy_round_up(bytes / FY_CHUNKS_PER_COPY, FY_COPY_CHUNK_MIN_BYTES);
    relay.chunk_bytes = fy_min(bytes, fy_clamp(share, FY_COPY_CHUNK_MIN_BYTES, FY_COPY_CHUNK_MAX_BYTES));
    relay.chunk_count = fy_divide_up(bytes, relay.chunk_bytes);

    /* Each chunk gets a host side of its own. */
    static char nowhere;
    FY_TRY(describe_side(
        &relay.sides[FY_TO_HOST],
        ferry_transfer_params(.mem = params->from, .offset = params->from_offset, .bytes = bytes, .to = &nowhere),
        err));
    FY_TRY(describe_side(
        &relay.sides[FY_TO_DEVICE],
        ferry_transfer_params(.mem = params->to, .offset = params->to_offset, .bytes = bytes, .from = &nowhere), err));
    FY_TRY(allocate_slots(&relay, err));
    if (!move_at_once(&relay))
        move_in_turns(&relay);
    ferry_free(relay.slots, NULL);
    for (int direction = 0; direction < FY_DIRECTIONS; direction++)
        if (relay.sides[direction].error.status) {
            *err = relay.sides[direction].error;
            return (ferry_status)err->status;
        }
    return FERRY_OK;
}

static ferry_status copy_within_context(const struct ferry_copy_params *params, ferry_error *err) {
    ferry_device *source = params->from_device;
    const ferry_device *dev = params->to_device;
    if (source->queue != dev->queue)
        FY_TRY(on_side("source", source, fy_queue_finish(source, err), err));
    FY_TRY(fy_queue_order(dev, dev->queue, err));
    cl_int code = dev->cl->clEnqueueCopyBuffer(dev->queue, params->from, params->to, params->from_offset,
                                               params->to_offset, params->bytes, 0, NULL, NULL);
    if (code == CL_MEM_COPY_OVERLAP)
        return fy_fail(err, FERRY_INVALID, "the source and the destination overlap");
    return on_side("destination", dev, fy_cl(code, "copy a buffer", err), err);
}

static ferry_status check_side(const char *name, const ferry_device *dev, cl_mem mem, size_t offset, size_t bytes,
                               ferry_error *err) {
    if (!dev)
        return fy_fail(err, FERRY_INVALID, "the device of the %s is NULL", name);
    return on_side(name, dev, fy_check_buffer_range(dev->cl, dev->context, mem, offset, bytes, err), err);
}

static ferry_status copy(const struct ferry_copy_params *params, ferry_error *err) {
    struct ferry_copy_params given;
    FY_TRY(fy_refuse_if_forked(err));
    FY_TRY(fy_params_read(FY_LAYOUT(ferry_copy_params, bytes), params, &given, err));
    FY_TRY(check_side("source", given.from_device, given.from, given.from_offset, given.bytes, err));
    FY_TRY(check_side("destination", given.to_device, given.to, given.to_offset, given.bytes, err));
    bool is_within_context = given.from_device->context == given.to_device->context;
    FY_TRY(is_within_context ? copy_within_context(&given, err) : copy_through_host(&given, err));
    return on_side("destination", given.to_device, fy_queue_finish(given.to_device, err), err);
}

ferry_status ferry_copy(const struct ferry_copy_params *params, ferry_error *err) {
    ferry_error cause;
    /* A cancellation in one of the waits would leave the reader with this thread's stack. */
    int cancellation = fy_cancellation_disable();
    ferry_status status = copy(params, &cause);
    fy_cancellation_restore(cancellation);
    if (status != FERRY_OK && err) {
        *err = cause;
        fy_error_prefix(err, "copy");
    }
    return status;
}
