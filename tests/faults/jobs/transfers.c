/* Jobs on devices, transfers and host memory. */
#include "job.h"

static ferry_status transfer(struct job *job, struct ferry_transfer_params params) {
    ferry_ticket *ticket = NULL;
    size_t manner = below(job, 4);
    if (manner == 0 && params.bytes)
        return params.from ? ferry_write(job->dev, params.mem, params.offset, params.bytes, params.from, &err)
                           : ferry_read(job->dev, params.mem, params.offset, params.bytes, params.to, &err);
    if (below(job, 2)) {
        if (job->things.event)
            CL(clReleaseEvent(job->things.event));
        CL(clEnqueueMarkerWithWaitList(ferry_cl_queue(job->dev), 0, NULL, &job->things.event));
        CL(clFlush(ferry_cl_queue(job->dev)));
        params.wait_list = &job->things.event;
        params.wait_count = 1;
        params.flags = manner == 3 ? FERRY_UNORDERED : 0;
    }
    params.ticket = manner >= 2 ? &ticket : NULL;
    ferry_status status = ferry_transfer(job->dev, &params, &err);
    REQUIRE(status == FERRY_OK || !ticket, "a transfer that failed gave a ticket");
    FY_TRY(status);
    ferry_ticket_done(ticket);
    return ferry_ticket_wait(&ticket, &err);
}

static cl_mem new_mem(struct job *job, size_t bytes) {
    cl_int code;
    job->things.mem = clCreateBuffer(ferry_cl_context(job->dev), CL_MEM_READ_WRITE, bytes, NULL, &code);
    CL(code);
    return job->things.mem;
}

void move_line(struct job *job) {
    size_t bytes = any_size(job);
    size_t offset = below(job, 3) ? 0 : below(job, 4 * KiB);
    cl_mem mem = new_mem(job, offset + bytes);
    const uint8_t *noise = any_noise(job);
    uint8_t *source = NULL;
    uint8_t *result;
    if (below(job, 2))
        STEP(new_input(job, bytes, noise, &source));
    STEP(new_array(job, bytes, NULL, &result));

    STEP(transfer(
        job, *ferry_transfer_params(.mem = mem, .offset = offset, .bytes = bytes, .from = source ? source : noise)));
    size_t added = job->kernel && below(job, 2);
    if (added)
        add_one(job, mem, offset, mem, offset, bytes);
    STEP(transfer(job, *ferry_transfer_params(.mem = mem, .offset = offset, .bytes = bytes, .to = result)));
    SAME(result, plus(noise, added), bytes);
}

/* The event reports a failure that comes after the call. */
static ferry_status transfer_with_event(struct job *job, struct ferry_transfer_params params) {
    ferry_ticket *ticket = NULL;
    cl_event event = NULL;
    params.event = &event;
    /* Without a ticket, a marker would wait for the user event of a small write. PoCL crashes when such a one fails. */
    params.ticket = below(job, 2) || (params.from && job->dev->caps.workarounds.reads_sources_early) ? &ticket : NULL;
    ferry_status status = ferry_transfer(job->dev, &params, &err);
    REQUIRE((status == FERRY_OK) == (event != NULL), "the event does not match the status");
    FY_TRY(status);
    status = fy_events_wait(job->dev, 1, &event, "complete a transfer", &err);
    job->dev->cl->clReleaseEvent(event);
    /* A wait for a failed event does not tell the cause, and the ticket does. */
    FY_TRY(ferry_ticket_wait(&ticket, &err));
    return status;
}

void move_with_event(struct job *job) {
    size_t bytes = any_size(job);
    cl_mem mem = new_mem(job, bytes);
    const uint8_t *noise = any_noise(job);
    uint8_t *result;
    STEP(new_array(job, bytes, NULL, &result));
    STEP(transfer_with_event(job, *ferry_transfer_params(.mem = mem, .bytes = bytes, .from = noise)));
    STEP(transfer_with_event(job, *ferry_transfer_params(.mem = mem, .bytes = bytes, .to = result)));
    SAME(result, noise, bytes);
}

/* To a device in another context, or in the same. */
void copy_across(struct job *job) {
    size_t bytes = any_size(job);
    const uint8_t *noise = any_noise(job);
    cl_mem from = new_mem(job, bytes);
    STEP(ferry_write(job->dev, from, 0, bytes, noise, &err));
    cl_context context = below(job, 3) ? NULL : ferry_cl_context(job->dev);
    STEP(open_second_device(job, *ferry_open_params(.context = context)));
    ferry_device *other = job->things.own_device;
    ferry_buffer **buffer = job->things.buffers;
    cl_mem to;
    void *result;
    STEP(ferry_buffer_create(other, ferry_buffer_params(.bytes = bytes, .strategy = "staged"), buffer, &err));
    STEP(ferry_buffer_device(*buffer, FERRY_OVERWRITE, &to, &err));
    STEP(ferry_copy(
        ferry_copy_params(.from_device = job->dev, .from = from, .to_device = other, .to = to, .bytes = bytes), &err));
    STEP(ferry_buffer_host(*buffer, FERRY_READ, &result, &err));
    SAME(result, noise, bytes);
}

/* Rows go up from adopted memory, and come back by a transfer. */
void use_image(struct job *job) {
    static const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    size_t width = 1 + below(job, 16);
    size_t height = 1 + below(job, 16);
    size_t bytes = 4 * width * height;
    const uint8_t *noise = any_noise(job);
    uint8_t *adopted;
    uint8_t *result;
    cl_mem image;
    STEP(new_array(job, bytes, noise, &adopted));
    STEP(new_array(job, bytes, NULL, &result));
    STEP(ferry_buffer_create(job->dev,
                             ferry_buffer_params(.image = &format, .width = width, .height = height, .adopt = adopted),
                             job->things.buffers, &err));
    STEP(ferry_buffer_device(job->things.buffers[0], FERRY_READ, &image, &err));
    STEP(transfer(job, *ferry_transfer_params(.mem = image, .to = result)));
    SAME(result, noise, bytes);
}

/* NULL on a device without images. */
static cl_mem new_image(struct job *job, size_t width, size_t height) {
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = width, .image_height = height};
    return job->things.mem = clCreateImage(ferry_cl_context(job->dev), CL_MEM_READ_WRITE, &format, &shape, NULL, NULL);
}

/* Rows with gaps go into the middle of a buffer or an image, and come back packed. */
void move_box(struct job *job) {
    enum { PIXEL_BYTES = 4, MOST_ROWS = 4096 };
    size_t bytes = any_size(job);
    size_t width = 1 + fy_max(below(job, fy_min(bytes / PIXEL_BYTES + 1, 1024)), bytes / PIXEL_BYTES / MOST_ROWS);
    size_t row_bytes = width * PIXEL_BYTES;
    size_t pitch = row_bytes + PIXEL_BYTES * below(job, 3);
    size_t rows = fy_max(bytes / pitch, 1);
    struct ferry_transfer_params box = *ferry_transfer_params(.origin = {1, 2, 0}, .region = {width, rows, 1});
    if (below(job, 2) || !(box.mem = new_image(job, width + 1, rows + 2))) {
        box.region[0] = row_bytes;
        box.row_pitch = row_bytes + 1;
        box.mem = new_mem(job, box.row_pitch * (rows + 2));
    }
    const uint8_t *noise = any_noise(job);
    uint8_t *result;
    STEP(new_array(job, rows * row_bytes, NULL, &result));

    struct ferry_transfer_params up = box;
    up.from = noise;
    up.host_row_pitch = pitch;
    box.to = result;
    STEP(transfer(job, up));
    STEP(transfer(job, box));
    for (size_t row = 0; row < rows; row++)
        SAME(result + row * row_bytes, noise + row * pitch, row_bytes);
}

/* Memory that overlapped another's, on any thread, would show as a changed input. */
void allocate(struct job *job) {
    job->origin = FROM_FERRY;
    for (size_t count = 1 + below(job, 4); count--;) {
        size_t bytes = any_size(job);
        const uint8_t *noise = any_noise(job);
        uint8_t *memory;
        STEP(new_input(job, bytes, noise, &memory));
    }
    if (!below(job, 256))
        ferry_trim(job->dev);
    struct ferry_device_info info = FERRY_INIT(ferry_device_info);
    STEP(ferry_device_query(job->dev, &info, &err));
    REQUIRE(info.pooled_bytes <= job->dev->pool->limit_bytes, "the pool has passed its bound");
}

/* Opens a device on the same queue, in the same context or afresh, and runs another job there. */
void open_device(struct job *job) {
    struct ferry_open_params params =
        *ferry_open_params(.profile = "none", .copy_threads = 1 + below(job, 4), .log = job->log);
    size_t manner = below(job, 16);
    if (manner % 2)
        params.queue = ferry_cl_queue(job->dev);
    else if (manner)
        params.context = ferry_cl_context(job->dev);
    STEP(ferry_open(&params, &job->things.own_device, &err));
    job->dev = job->things.own_device;
    force_route(job->dev, nth_route(below(job, FORCED_ROUTES)));
    REQUIRE(ferry_cl_device(job->dev), "the device has no id");

    const struct job_kind *kind = any_kind(job);
    if (!manner)
        job->kernel = NULL;
    (manner && kind->run != open_device && kind->run != tune && kind->run != copy_across && kind->run != share_flow
         ? kind->run
         : move_line)(job);
}
