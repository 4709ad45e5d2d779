/* A snapshot's picture is a device-to-device copy, in the queue's order, which is downloaded while later kernels run.
 */
#include "base/params.h"
#include "buffer/buffer.h"
#include "buffer/wait.h"

#include <stdlib.h>

enum { MOST_BUFFERS = 64 };

/* The thread that sets TAKING or VIEWING owns the picture, without the lock, until it changes the state again. */
enum state { EMPTY, TAKING, TAKEN, VIEWING };

struct ferry_snapshot {
    ferry_device *dev;
    ferry_buffer *copies[MOST_BUFFERS];
    void *data[MOST_BUFFERS];
    ferry_ticket *ticket;
    struct ferry_picture picture;

    fy_mutex lock; /* guards what follows */
    fy_cond changed;
    enum state state;
    bool has_ended;
    uint64_t creator, taker, viewer; /* the latest thread of each kind, or 0 */
};

ferry_status ferry_snapshot_create(ferry_device *dev, ferry_snapshot **snapshot, ferry_error *err) {
    if (snapshot)
        *snapshot = NULL;
    FY_TRY(fy_refuse_if_forked(err));
    if (!dev || !snapshot)
        return fy_fail(err, FERRY_INVALID, "snapshot: the %s is NULL", dev ? "place for it" : "device");
    ferry_snapshot *made = calloc(1, sizeof *made);
    if (!made)
        return fy_no_host_memory(sizeof *made, err);
    made->dev = fy_device_retain(dev);
    fy_mutex_init(&made->lock);
    fy_cond_init(&made->changed);
    made->creator = fy_thread_id();
    *snapshot = made;
    return FERRY_OK;
}

void ferry_snapshot_destroy(ferry_snapshot **snapshot) {
    if (!snapshot || !*snapshot)
        return;
    ferry_snapshot *ended = *snapshot;
    *snapshot = NULL;
    if (fy_is_forked)
        return;
    ferry_ticket_wait(&ended->ticket, NULL);
    for (size_t i = 0; i < MOST_BUFFERS; i++)
        ferry_buffer_destroy(&ended->copies[i]);
    fy_cond_destroy(&ended->changed);
    fy_mutex_destroy(&ended->lock);
    fy_device_release(ended->dev);
    free(ended);
}

static void set_state(ferry_snapshot *snapshot, enum state state) {
    fy_mutex_lock(&snapshot->lock);
    snapshot->state = state;
    fy_cond_broadcast(&snapshot->changed);
    fy_mutex_unlock(&snapshot->lock);
}

static bool wait_for(ferry_snapshot *snapshot, bool (*is_over)(const void *), const uint64_t *partner) {
    return fy_wait_for_partner(
        &(struct fy_wait){&snapshot->lock, &snapshot->changed, is_over, snapshot, partner, snapshot->creator});
}

static bool has_room_or_ended(const void *object) {
    const ferry_snapshot *snapshot = object;
    return snapshot->state == EMPTY || snapshot->has_ended;
}

/* Called with the lock held. */
static ferry_status begin_taking(ferry_snapshot *snapshot, bool tries, ferry_error *err) {
    snapshot->taker = fy_thread_id();
    if (!has_room_or_ended(snapshot) && tries)
        return fy_fail(err, FERRY_BUSY, "snapshot: the previous picture has not been released");
    if (!has_room_or_ended(snapshot) && snapshot->viewer == snapshot->taker)
        return fy_fail(err, FERRY_INVALID,
                       "snapshot: this thread would wait for itself; view and release the previous picture first");
    if (!wait_for(snapshot, has_room_or_ended, &snapshot->viewer))
        return fy_fail(err, FERRY_BUSY,
                       "snapshot: this call waits for the previous picture to be viewed and released, and no other "
                       "thread is there to do that");
    if (snapshot->has_ended)
        return fy_fail(err, FERRY_ENDED, "snapshot: it has ended");
    snapshot->state = TAKING;
    return FERRY_OK;
}

static ferry_status copy_on_device(ferry_snapshot *snapshot, ferry_buffer *source, ferry_buffer **copy,
                                   ferry_error *err) {
    ferry_device *dev = snapshot->dev;
    const struct fy_image *image = &source->request.image;
    size_t bytes = fy_device_block_for(&source->request).bytes;
    if (source->request.is_for_kernels_only)
        return fy_fail(err, FERRY_INVALID, "snapshot: a buffer that is FERRY_KERNELS_ONLY cannot be copied");
    if (*copy && (*copy)->request.bytes != bytes)
        ferry_buffer_destroy(copy);
    if (!*copy)
        FY_TRY(ferry_buffer_create(dev, ferry_buffer_params(.bytes = bytes, .name = "snapshot", .flags = FERRY_RECYCLE),
                                   copy, err));
    cl_mem from;
    cl_mem to;
    FY_TRY(ferry_buffer_device(source, FERRY_READ, &from, err));
    FY_TRY(ferry_buffer_device(*copy, FERRY_OVERWRITE, &to, err));
    const size_t origin[3] = {0, 0, 0};
    const size_t region[3] = {image->width, image->height, 1};
    cl_int code = fy_is_image(image)
                      ? dev->cl->clEnqueueCopyImageToBuffer(dev->queue, from, to, origin, region, 0, 0, NULL, NULL)
                      : dev->cl->clEnqueueCopyBuffer(dev->queue, from, to, 0, 0, bytes, 0, NULL, NULL);
    FY_TRY(fy_cl(code, "copy a buffer for a snapshot", err));
    return fy_queue_order(dev, dev->queue, err);
}

static ferry_status take(ferry_snapshot *snapshot, const struct ferry_snapshot_params *params, ferry_error *err) {
    struct ferry_turn items[MOST_BUFFERS];
    for (size_t i = 0; i < params->count; i++) {
        FY_TRY(copy_on_device(snapshot, params->buffers[i], &snapshot->copies[i], err));
        items[i] = (struct ferry_turn){
            .buffer = snapshot->copies[i], .side = FERRY_HOST, .access = FERRY_READ, .pointer = &snapshot->data[i]};
    }
    snapshot->picture = (struct ferry_picture){sizeof snapshot->picture, params->step, params->count,
                                               (const void *const *)snapshot->data};
    return fy_hand_over(ferry_handover_params(.items = items, .count = params->count, .stride = sizeof *items,
                                              .ticket = &snapshot->ticket),
                        FY_LANE_FLOWS, err);
}

ferry_status ferry_snapshot_take(ferry_snapshot *snapshot, const struct ferry_snapshot_params *params,
                                 ferry_error *err) {
    FY_TRY(fy_refuse_if_forked(err));
    struct ferry_snapshot_params given;
    FY_TRY(fy_params_read(FY_LAYOUT(ferry_snapshot_params, reserved), params, &given, err));
    FY_TRY(fy_flags_check(given.flags, FERRY_TRY, given.reserved, err));
    if (!snapshot)
        return fy_fail(err, FERRY_INVALID, "snapshot: it is NULL");
    if (!given.buffers || !given.count || given.count > MOST_BUFFERS)
        return fy_fail(err, fy_count_status(given.count, MOST_BUFFERS), "snapshot: a picture is of 1 to %d buffers",
                       MOST_BUFFERS);
    for (size_t i = 0; i < given.count; i++)
        if (!given.buffers[i] || given.buffers[i]->dev != snapshot->dev)
            return fy_fail(err, FERRY_INVALID, "snapshot: buffer %zu is NULL or of another device", i);

    fy_mutex_lock(&snapshot->lock);
    ferry_status status = begin_taking(snapshot, given.flags & FERRY_TRY, err);
    fy_mutex_unlock(&snapshot->lock);
    FY_TRY(status);
    status = take(snapshot, &given, err);
    set_state(snapshot, status == FERRY_OK ? TAKEN : EMPTY);
    return status;
}

static bool has_picture_or_ended(const void *object) {
    const ferry_snapshot *snapshot = object;
    return snapshot->state == TAKEN || (snapshot->state == EMPTY && snapshot->has_ended);
}

/* Called with the lock held. */
static ferry_status begin_viewing(ferry_snapshot *snapshot, bool tries, ferry_error *err) {
    if (snapshot->state == VIEWING)
        return fy_fail(err, FERRY_INVALID, "snapshot: the picture is being viewed; release it first");
    snapshot->viewer = fy_thread_id();
    if (tries && (!has_picture_or_ended(snapshot) || !ferry_ticket_done(snapshot->ticket)))
        return fy_fail(err, FERRY_BUSY, "snapshot: no picture is ready");
    if (!wait_for(snapshot, has_picture_or_ended, &snapshot->taker))
        return fy_fail(err, FERRY_BUSY,
                       "snapshot: this call waits for a picture to be taken, and no other thread is there to do that");
    if (snapshot->state == EMPTY)
        return fy_fail(err, FERRY_ENDED, "snapshot: it has ended");
    snapshot->state = VIEWING;
    return FERRY_OK;
}

ferry_status ferry_snapshot_view(ferry_snapshot *snapshot, uint32_t flags, const struct ferry_picture **picture,
                                 ferry_error *err) {
    if (picture)
        *picture = NULL;
    FY_TRY(fy_refuse_if_forked(err));
    FY_TRY(fy_flags_check(flags, FERRY_TRY, 0, err));
    if (!snapshot || !picture)
        return fy_fail(err, FERRY_INVALID, "snapshot: it or the place for the picture is NULL");
    fy_mutex_lock(&snapshot->lock);
    ferry_status status = begin_viewing(snapshot, flags & FERRY_TRY, err);
    fy_mutex_unlock(&snapshot->lock);
    FY_TRY(status);
    status = ferry_ticket_wait(&snapshot->ticket, err);
    if (status == FERRY_OK)
        *picture = &snapshot->picture;
    else
        set_state(snapshot, EMPTY);
    return status;
}

void ferry_snapshot_release(ferry_snapshot *snapshot) {
    if (!snapshot || fy_is_forked)
        return;
    fy_mutex_lock(&snapshot->lock);
    if (snapshot->state == VIEWING)
        snapshot->state = EMPTY;
    fy_cond_broadcast(&snapshot->changed);
    fy_mutex_unlock(&snapshot->lock);
}

void ferry_snapshot_end(ferry_snapshot *snapshot) {
    if (!snapshot || fy_is_forked)
        return;
    fy_mutex_lock(&snapshot->lock);
    snapshot->has_ended = true;
    fy_cond_broadcast(&snapshot->changed);
    fy_mutex_unlock(&snapshot->lock);
}
