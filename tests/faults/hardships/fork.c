#include "hardships.h"

#include <unistd.h>

#define BYTES (1 * MiB)
#define FORKED(call) REFUSED(call, FERRY_UNSUPPORTED, "forked")

static ferry_device *dev;
static cl_mem mem;
static uint8_t *memory, result[BYTES];
static ferry_buffer *buffers[2];
static ferry_ticket *ticket;
static ferry_pipeline *pipeline;
static ferry_snapshot *snapshot;

static const struct ferry_array arrays[] = {{.role = FERRY_IN_OUT, .row_bytes = KiB}};
static const struct ferry_stage stages[] = {{do_nothing, NULL, NULL, FERRY_HOST, 1, 1, FERRY_THREADED}};
#define STREAM ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = 1)

static void use_transfers(void) {
    ferry_device *other;
    FORKED(ferry_open(NULL, &other, &err));
    FORKED(ferry_device_query(dev, &FERRY_INIT(ferry_device_info), &err));
    REQUIRE(!other && !ferry_cl_context(dev) && !ferry_cl_device(dev) && !ferry_cl_queue(dev), "the child has handles");
    FORKED(ferry_write(dev, mem, 0, BYTES, result, &err));
    FORKED(ferry_read(dev, mem, 0, BYTES, result, &err));
    FORKED(ferry_transfer(dev, ferry_transfer_params(.mem = mem, .bytes = BYTES, .to = result), &err));
    FORKED(
        ferry_copy(ferry_copy_params(.from_device = dev, .to_device = dev, .from = mem, .to = mem, .bytes = 1), &err));
    REQUIRE(ferry_ticket_done(ticket), "a ticket would be polled for ever");
    FORKED(ferry_ticket_wait(&ticket, &err));
    FORKED(ferry_alloc(dev, KiB, &err) ? FERRY_OK : err.status);
}

static void use_buffers(void) {
    ferry_buffer *other;
    void *pointer;
    cl_mem handed;
    const struct ferry_turn items[] = {{.buffer = buffers[0], .side = FERRY_DEVICE}};
    FORKED(ferry_buffer_create(dev, ferry_buffer_params(.bytes = KiB), &other, &err));
    FORKED(ferry_buffer_host(buffers[0], FERRY_READ, &pointer, &err));
    FORKED(ferry_buffer_device(buffers[0], FERRY_READ, &handed, &err));
    FORKED(ferry_buffer_external(buffers[0], FERRY_READ, &err));
    FORKED(ferry_handover(ferry_handover_params(FERRY_ITEMS(items)), &err));
    FORKED(ferry_buffer_query(buffers[0], &FERRY_INIT(ferry_buffer_info), &err));
    FORKED(ferry_buffer_rebind(buffers[0], ferry_rebind_params(.adopt = result), &err));
    FORKED(ferry_buffer_detach(buffers[0], &err));
    REQUIRE(!other && !pointer && !handed, "a call that failed has left a result");
}

static void use_flows(void) {
    const struct ferry_array whole[] = {{.data = result, .role = FERRY_IN, .row_bytes = KiB}};
    const struct ferry_call_params *work =
        ferry_call_params(.enqueue = do_nothing, .rows = 1, FERRY_ARRAYS(whole), .name = "nothing");
    FORKED(ferry_call(dev, work, &err));
    FORKED(ferry_tune(dev, ferry_tune_params(.call = work), &err));
    ferry_pipeline *other;
    const struct ferry_band *item;
    FORKED(ferry_pipeline_create(dev, STREAM, &other, &err));
    FORKED(ferry_pipeline_run(pipeline, &err));
    FORKED(ferry_pipeline_acquire(pipeline, &item, &err));
    FORKED(ferry_pipeline_submit(pipeline, &err));
    FORKED(ferry_pipeline_submit_part(pipeline, ferry_submit_params(.rows = 1), &err));
    FORKED(ferry_pipeline_collect(pipeline, 0, &item, &err));
    FORKED(ferry_pipeline_query(pipeline, &FERRY_INIT(ferry_flow_info), &err));

    struct ferry_field fields[] = {{.current = buffers[0], .spare = buffers[1]}};
    ferry_snapshot *second;
    const struct ferry_picture *picture;
    FORKED(ferry_swap(ferry_swap_params(FERRY_ITEMS(fields)), &err));
    FORKED(ferry_snapshot_create(dev, &second, &err));
    FORKED(ferry_snapshot_take(snapshot, ferry_snapshot_params(.buffers = buffers, .count = 1), &err));
    FORKED(ferry_snapshot_view(snapshot, 0, &picture, &err));
}

static void clean_up(void) {
    ferry_snapshot_release(snapshot);
    ferry_snapshot_end(snapshot);
    ferry_snapshot_destroy(&snapshot);
    ferry_pipeline_destroy(&pipeline);
    ferry_buffer_destroy(&buffers[0]);
    ferry_buffer_discard(&buffers[1]);
    OK(ferry_free(memory, &err));
    ferry_trim(dev);
    ferry_close(&dev);
    REQUIRE(!ticket && !snapshot && !pipeline && !buffers[0] && !dev, "a handle has not been cleared");
}

static void use_everything(void) {
    alarm(20);
    use_transfers();
    use_buffers();
    use_flows();
    ferry_pipeline *same = pipeline;
    ferry_pipeline_discard(&same);
    REQUIRE(!same, "a handle has not been cleared");
    clean_up();
    REQUIRE(*ferry_version() && *ferry_status_name(FERRY_UNSUPPORTED), "the names are gone");
    /* The leak checker cannot work without the parent's threads. */
    if (SANITIZED)
        _exit(0);
}

/* The fork comes with the device's locks held, and with a ticket, a stream and a picture in flight. */
void calls_after_fork(void) {
    struct job job = new_job((struct ferry_open_params){0}, BYTES);
    dev = job.dev;
    force_route(dev, FY_ROUTE_STAGED);
    const uint8_t *noise = any_noise(&job);
    mem = new_mem(dev, BYTES);
    OK(ferry_write(dev, mem, 0, BYTES, noise, &err));
    REQUIRE((memory = ferry_alloc(dev, BYTES, &err)), "%s", err.text);
    OK(ferry_buffer_create(dev, ferry_buffer_params(.bytes = BYTES, .adopt = memory), &buffers[0], &err));
    OK(ferry_buffer_create(dev, ferry_buffer_params(.bytes = BYTES), &buffers[1], &err));
    const struct ferry_band *item;
    OK(ferry_pipeline_create(dev, STREAM, &pipeline, &err));
    OK(ferry_pipeline_acquire(pipeline, &item, &err));
    OK(ferry_pipeline_submit(pipeline, &err));
    OK(ferry_snapshot_create(dev, &snapshot, &err));
    OK(ferry_snapshot_take(snapshot, ferry_snapshot_params(.buffers = buffers, .count = 1), &err));
    cl_event gate = clCreateUserEvent(ferry_cl_context(dev), NULL);
    OK(ferry_transfer(dev,
                      ferry_transfer_params(.mem = mem, .bytes = BYTES, .to = result, .wait_list = &gate,
                                            .wait_count = 1, .ticket = &ticket),
                      &err));

    pthread_mutex_lock(&dev->lock);
    pthread_mutex_lock(&dev->pool->lock);
    pid_t child = start_child(use_everything);
    pthread_mutex_unlock(&dev->pool->lock);
    pthread_mutex_unlock(&dev->lock);
    await_child(child);

    CL(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(ferry_ticket_wait(&ticket, &err));
    SAME(result, noise, BYTES);
    run_all_jobs(&job, 1);
    clean_up();
    CL(clReleaseEvent(gate));
}

static void work(void) {
    struct job job = new_job((struct ferry_open_params){0}, 64 * KiB);
    run_all_jobs(&job, 1);
}

void fork_before_opening(void) {
    REQUIRE(*ferry_version(), "there is no version");
    await_child(start_child(work));
}
