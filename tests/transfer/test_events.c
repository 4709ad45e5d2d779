/* Transfers in a program's own graph of events, and the library on an out-of-order queue. */
#include "support/buffers.h"

static const size_t sizes[] = {100, 40 * KiB, 2 * MiB + 4};

static cl_command_queue in_order;

static int open_out_of_order(void **state) {
    in_order = queue;
    queue = clCreateCommandQueue(context, device_id, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    REQUIRE(queue, "the driver has no out-of-order queues");
    return open_device(state);
}

static int close_out_of_order(void **state) {
    close_device(state);
    CL(clReleaseCommandQueue(queue));
    queue = in_order;
    return 0;
}

static cl_int state_of(cl_event event) {
    cl_int state;
    CL(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL));
    return state;
}

static void wait_and_release(cl_event event) {
    CL(clWaitForEvents(1, &event));
    CL(clReleaseEvent(event));
}

/* ---- Events ---- */

/* A gate, a read into the host, an upload of that, a copy and a download, ordered by their events alone. */
static void pass_along(size_t bytes, uint32_t flags, bool has_tickets) {
    uint8_t *data = random_bytes(bytes);
    uint8_t *between = random_bytes(bytes);
    uint8_t *result = random_bytes(bytes);
    cl_mem mems[3];
    for (size_t i = 0; i < 3; i++)
        mems[i] = new_buffer(CL_MEM_COPY_HOST_PTR, bytes, i ? result : data);
    cl_event events[5] = {clCreateUserEvent(context, NULL)};
    ferry_ticket *tickets[2] = {NULL, NULL};
    CL(clEnqueueReadBuffer(queue, mems[0], CL_FALSE, 0, bytes, between, 1, &events[0], &events[1]));
    CL(clFlush(queue));
    OK(ferry_transfer(dev,
                      ferry_transfer_params(.mem = mems[1], .bytes = bytes, .from = between, .wait_list = &events[1],
                                            .wait_count = 1, .event = &events[2], .flags = flags,
                                            .ticket = has_tickets ? &tickets[0] : NULL),
                      &err));
    CL(clEnqueueCopyBuffer(queue, mems[1], mems[2], 0, 0, bytes, 1, &events[2], &events[3]));
    CL(clFlush(queue));
    OK(ferry_transfer(dev,
                      ferry_transfer_params(.mem = mems[2], .bytes = bytes, .to = result, .wait_list = &events[3],
                                            .wait_count = 1, .event = &events[4], .flags = flags,
                                            .ticket = has_tickets ? &tickets[1] : NULL),
                      &err));
    assert_true(state_of(events[2]) > CL_COMPLETE && state_of(events[4]) > CL_COMPLETE);
    CL(clSetUserEventStatus(events[0], CL_COMPLETE));
    CL(clWaitForEvents(1, &events[4]));
    SAME(result, data, bytes);
    for (size_t i = 0; i < 2; i++)
        OK(ferry_ticket_wait(&tickets[i], &err));
    for (size_t i = 0; i < sizeof events / sizeof(cl_event); i++)
        wait_and_release(events[i]);
    for (size_t i = 0; i < 3; i++)
        CL(clReleaseMemObject(mems[i]));
    free(data), free(between), free(result);
}

TEST(transfers_fit_into_a_graph_of_events) {
    for (size_t route = 0; route < FORCED_ROUTES; route++)
        for (size_t i = 0; i < FY_COUNT(sizes); i++) {
            force_route(nth_route(route));
            pass_along(sizes[i], 0, false);
            pass_along(sizes[i], 0, true);
            pass_along(sizes[i], FERRY_UNORDERED, true);
        }
}

TEST(on_an_in_order_queue_an_event_needs_no_wait_list) {
    for (size_t i = 0; i < FY_COUNT(sizes); i++) {
        size_t bytes = sizes[i];
        uint8_t *data = random_bytes(bytes);
        uint8_t *between = random_bytes(bytes);
        cl_mem first = new_buffer(CL_MEM_COPY_HOST_PTR, bytes, data);
        cl_mem second = new_buffer(0, bytes, NULL);
        cl_event gate = close_gate();
        cl_event events[2];
        OK(ferry_transfer(dev, ferry_transfer_params(.mem = first, .bytes = bytes, .to = between, .event = &events[0]),
                          &err));
        OK(ferry_transfer(
            dev, ferry_transfer_params(.mem = second, .bytes = bytes, .from = between, .event = &events[1]), &err));
        enqueue_affine(second, 0, bytes, 3, 1);
        open_gate(gate);
        uint8_t *result = random_bytes(bytes);
        plain_read(second, bytes, result);
        apply_affine(data, bytes, 3, 1);
        SAME(result, data, bytes);
        wait_and_release(events[0]), wait_and_release(events[1]);
        CL(clReleaseMemObject(first));
        CL(clReleaseMemObject(second));
        free(data), free(between), free(result);
    }
}

TEST(the_place_for_the_event_may_be_the_wait_list) {
    uint8_t data[64] = {7};
    cl_mem mem = new_buffer(0, sizeof data, NULL);
    cl_event event;
    CL(clEnqueueMarkerWithWaitList(queue, 0, NULL, &event));
    cl_event earlier = event;
    struct ferry_transfer_params *params = ferry_transfer_params(.mem = mem, .bytes = 65, .from = data,
                                                                 .wait_list = &event, .wait_count = 1, .event = &event);
    REFUSED(ferry_transfer(dev, params, &err), FERRY_OUT_OF_RANGE, "passes the end");
    assert_ptr_equal(event, earlier);
    params->bytes = 64;
    OK(ferry_transfer(dev, params, &err));
    assert_ptr_not_equal(event, earlier);
    wait_and_release(event), wait_and_release(earlier);
    CL(clReleaseMemObject(mem));
}

TEST(memory_with_an_event_gets_into_the_pin_cache) {
    if (!dev->engine->pins.limit_bytes)
        skip();
    uint8_t *data = random_bytes(FY_PIN_AT_ONCE_BYTES);
    cl_mem mem = new_buffer(0, FY_PIN_AT_ONCE_BYTES, NULL);
    cl_event event;
    OK(ferry_transfer(
        dev, ferry_transfer_params(.mem = mem, .bytes = FY_PIN_AT_ONCE_BYTES, .from = data, .event = &event), &err));
    wait_and_release(event);
    CL(clReleaseMemObject(mem));
    free(data);
    if (fy_monitor_failure())
        skip();
    assert_int_equal(device_info().cached_bytes, FY_PIN_AT_ONCE_BYTES);
}

/* ---- Out of order. Each test enqueues a fill that is held back, and the library has to wait for it. ---- */

struct late_fill {
    cl_event gate;
    pthread_t thread;
};

static struct late_fill fill_late(cl_mem mem, size_t bytes, uint8_t value) {
    struct late_fill fill = {.gate = clCreateUserEvent(context, NULL)};
    CL(clEnqueueFillBuffer(queue, mem, &value, 1, 0, bytes, 1, &fill.gate, NULL));
    assert_int_equal(pthread_create(&fill.thread, NULL, open_later, fill.gate), 0);
    return fill;
}

static void end_fill(struct late_fill fill) {
    pthread_join(fill.thread, NULL);
    CL(clFinish(queue));
    CL(clReleaseEvent(fill.gate));
}

static void require_filled(const uint8_t *memory, size_t bytes, uint8_t value) {
    for (size_t i = 0; i < bytes; i++)
        REQUIRE(memory[i] == value, "byte %zu is %d, not %d", i, memory[i], value);
}

TEST(a_transfer_with_an_event_waits_only_for_its_wait_list) {
    /* An out-of-order queue need not let a command pass one that is held back, and NVIDIA's does not. */
    if (dev->caps.workarounds.reads_sources_early)
        skip();
    uint8_t data[64] = {0};
    cl_mem mem = new_buffer(0, sizeof data, NULL);
    cl_mem other = new_buffer(0, sizeof data, NULL);
    cl_event gate = clCreateUserEvent(context, NULL);
    CL(clEnqueueFillBuffer(queue, other, data, 1, 0, sizeof data, 1, &gate, NULL));
    cl_event event;
    OK(ferry_transfer(dev, ferry_transfer_params(.mem = mem, .bytes = sizeof data, .from = data, .event = &event),
                      &err));
    wait_and_release(event);
    open_gate(gate);
    CL(clFinish(queue));
    CL(clReleaseMemObject(mem));
    CL(clReleaseMemObject(other));
}

TEST(a_source_is_read_after_an_earlier_barrier) {
    for (size_t i = 0; i < FY_COUNT(sizes); i++) {
        size_t bytes = sizes[i];
        uint8_t *data = random_bytes(bytes);
        cl_mem first = new_buffer(0, bytes, NULL);
        cl_mem second = new_buffer(0, bytes, NULL);
        struct late_fill fill = fill_late(first, bytes, 5);
        CL(clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL));
        CL(clEnqueueReadBuffer(queue, first, CL_FALSE, 0, bytes, data, 0, NULL, NULL));
        CL(clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL));
        cl_event event;
        OK(ferry_transfer(dev, ferry_transfer_params(.mem = second, .bytes = bytes, .from = data, .event = &event),
                          &err));
        wait_and_release(event);
        end_fill(fill);
        plain_read(second, bytes, data);
        require_filled(data, bytes, 5);
        CL(clReleaseMemObject(first) | clReleaseMemObject(second));
        free(data);
    }
}

TEST(a_transfer_with_an_event_follows_a_barrier) {
    for (size_t i = 0; i < FY_COUNT(sizes); i++) {
        size_t bytes = sizes[i];
        uint8_t *data = random_bytes(bytes);
        uint8_t *result = random_bytes(bytes);
        cl_mem mem = new_buffer(0, bytes, NULL);
        cl_event earlier;
        CL(clEnqueueMarkerWithWaitList(queue, 0, NULL, &earlier));
        CL(clWaitForEvents(1, &earlier));
        struct late_fill fill = fill_late(mem, bytes, 5);
        CL(clEnqueueBarrierWithWaitList(queue, 0, NULL, NULL));
        cl_event event;
        OK(ferry_transfer(dev,
                          ferry_transfer_params(.mem = mem, .bytes = bytes, .from = data, .wait_list = &earlier,
                                                .wait_count = 1, .event = &event),
                          &err));
        wait_and_release(event), wait_and_release(earlier);
        end_fill(fill);
        plain_read(mem, bytes, result);
        SAME(result, data, bytes);
        CL(clReleaseMemObject(mem));
        free(data), free(result);
    }
}

TEST(other_transfers_follow_earlier_commands) {
    for (size_t route = 0; route < FORCED_ROUTES; route++)
        for (size_t i = 0; i < 2 * FY_COUNT(sizes); i++) {
            force_route(nth_route(route));
            size_t bytes = sizes[i / 2];
            uint8_t *data = random_bytes(bytes);
            cl_mem mem = new_buffer(CL_MEM_COPY_HOST_PTR, bytes, data);
            ferry_ticket *ticket = NULL;
            struct late_fill fill = fill_late(mem, bytes, 5);
            OK(ferry_transfer(
                dev, ferry_transfer_params(.mem = mem, .bytes = bytes, .to = data, .ticket = i % 2 ? &ticket : NULL),
                &err));
            OK(ferry_ticket_wait(&ticket, &err));
            require_filled(data, bytes, 5);
            end_fill(fill);

            fill = fill_late(mem, bytes, 6);
            OK(ferry_transfer(
                dev, ferry_transfer_params(.mem = mem, .bytes = bytes, .from = data, .ticket = i % 2 ? &ticket : NULL),
                &err));
            OK(ferry_ticket_wait(&ticket, &err));
            end_fill(fill);
            plain_read(mem, bytes, data);
            require_filled(data, bytes, 5);
            CL(clReleaseMemObject(mem));
            free(data);
        }
}

TEST(hand_overs_and_snapshots_follow_earlier_commands_and_precede_later_ones) {
    enum { BYTES = 32 * 1024 };
    ferry_snapshot *snapshot;
    OK(ferry_snapshot_create(dev, &snapshot, &err));
    FOR_EACH_STRATEGY (strategy) {
        ferry_buffer *buf = CREATE(.bytes = BYTES, .strategy = strategy);
        memset(on_host(buf, FERRY_OVERWRITE), 1, BYTES);
        struct late_fill fill = fill_late(on_device(buf, FERRY_READ_WRITE), BYTES, 5);
        require_filled(on_host(buf, FERRY_READ), BYTES, 5);
        end_fill(fill);

        fill = fill_late(on_device(buf, FERRY_READ_WRITE), BYTES, 6);
        OK(ferry_snapshot_take(snapshot, ferry_snapshot_params(.buffers = &buf, .count = 1), &err));
        enqueue_affine(on_device(buf, FERRY_READ_WRITE), 0, BYTES, 3, 1);
        const struct ferry_picture *picture;
        OK(ferry_snapshot_view(snapshot, 0, &picture, &err));
        require_filled(picture->data[0], BYTES, 6);
        ferry_snapshot_release(snapshot);
        require_filled(on_host(buf, FERRY_READ), BYTES, 19);
        end_fill(fill);
        ferry_buffer_destroy(&buf);
    }
    ferry_snapshot_destroy(&snapshot);
}

enum { ROW = 1024, ROWS = 64, SIZE = ROW * ROWS };

static struct late_fill fills[ROWS];

static int fill_band_late(void *unused, const struct ferry_band *band) {
    (void)unused;
    fills[band->index] = fill_late(band->views[0]->mem, band->views[0]->bytes, 5);
    return 0;
}

static int change_band(void *unused, const struct ferry_band *band) {
    (void)unused;
    enqueue_affine(band->views[0]->mem, 0, band->views[0]->bytes, 3, 1);
    return 0;
}

TEST(stages_follow_each_other) {
    FOR_EACH_STRATEGY (strategy) {
        for (size_t bands = 1; bands <= 2; bands++) {
            uint8_t *data = random_bytes(SIZE);
            const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT}};
            const struct ferry_stage stages[] = {{.run = fill_band_late, .side = FERRY_DEVICE, .reads = 1, .writes = 1},
                                                 {.run = change_band, .side = FERRY_DEVICE, .reads = 1, .writes = 1}};
            ferry_pipeline *pipeline;
            OK(ferry_pipeline_create(dev,
                                     ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = ROWS,
                                                           .band_rows = ROWS / bands, .strategy = strategy),
                                     &pipeline, &err));
            OK(ferry_pipeline_run(pipeline, &err));
            require_filled(data, SIZE, 16);
            for (size_t band = 0; band < bands; band++)
                end_fill(fills[band]);
            ferry_pipeline_destroy(&pipeline);
            free(data);
        }
    }
}

#define OUT_OF_ORDER(test) \
    { #test " out of order", test, open_out_of_order, close_out_of_order, NULL }

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(transfers_fit_into_a_graph_of_events),
        WITH_DEVICE(on_an_in_order_queue_an_event_needs_no_wait_list),
        WITH_DEVICE(the_place_for_the_event_may_be_the_wait_list),
        WITH_DEVICE(memory_with_an_event_gets_into_the_pin_cache),
        OUT_OF_ORDER(transfers_fit_into_a_graph_of_events),
        OUT_OF_ORDER(a_transfer_with_an_event_waits_only_for_its_wait_list),
        OUT_OF_ORDER(a_transfer_with_an_event_follows_a_barrier),
        OUT_OF_ORDER(a_source_is_read_after_an_earlier_barrier),
        OUT_OF_ORDER(other_transfers_follow_earlier_commands),
        OUT_OF_ORDER(hand_overs_and_snapshots_follow_earlier_commands_and_precede_later_ones),
        OUT_OF_ORDER(stages_follow_each_other),
    };
    return RUN_WITH_CONTEXT(tests);
}
