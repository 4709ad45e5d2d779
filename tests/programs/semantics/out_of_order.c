/* Out-of-order queues: a transfer waits for barriers and its wait list, and for nothing else. */
#include "semantics.h"

#define NEEDS_OUT_OF_ORDER_QUEUES() SKIP_UNLESS(has_out_of_order_queues(), "no out-of-order queues")

static cl_command_queue new_unordered_queue(void) {
    return new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
}

static void finish_and_release(cl_command_queue unordered) {
    OK(clFinish(unordered));
    OK(clReleaseCommandQueue(unordered));
}

static void out_of_order_barriers_order_transfers(void) {
    NEEDS_OUT_OF_ORDER_QUEUES();
    cl_command_queue unordered = new_unordered_queue();
    void *source = host_array(case_bytes, 1);
    void *result = host_array(case_bytes, 9);
    for (int blocks = 0; blocks < 2; blocks++) {
        cl_mem data = new_filled(LINEAR, 0, 9);
        keep_busy(unordered, 20, NULL);
        OK(clEnqueueBarrierWithWaitList(unordered, 0, NULL, NULL));
        launch(unordered, data, data, case_bytes);
        OK(clEnqueueBarrierWithWaitList(unordered, 0, NULL, NULL));
        OK(WRITE(.on = unordered, .mem = data, .host = source, .blocks = blocks));
        OK(clEnqueueBarrierWithWaitList(unordered, 0, NULL, NULL));
        launch(unordered, data, data, case_bytes);
        OK(clEnqueueBarrierWithWaitList(unordered, 0, NULL, NULL));
        OK(READ(.on = unordered, .mem = data, .host = fill(result, case_bytes, 9), .blocks = blocks));
        if (!blocks)
            OK(clFinish(unordered));
        EXPECT(holds(result, case_bytes, 1, 1));
        release(data, NULL);
    }
    finish_and_release(unordered);
}

static void out_of_order_wait_lists_order_transfers(void) {
    NEEDS_OUT_OF_ORDER_QUEUES();
    cl_command_queue unordered = new_unordered_queue();
    void *source = host_array(case_bytes, 1);
    void *result = host_array(case_bytes, 9);
    for (int blocks = 0; blocks < 2; blocks++) {
        cl_mem data = new_filled(LINEAR, 0, 9);
        cl_event steps[5];
        keep_busy(unordered, 20, &steps[0]);
        launch_after(unordered, data, data, case_bytes, 1, &steps[0], &steps[1]);
        OK(WRITE(.on = unordered, .mem = data, .host = source, .blocks = blocks, AFTER(steps[1]), .event = &steps[2]));
        launch_after(unordered, data, data, case_bytes, 1, &steps[2], &steps[3]);
        OK(READ(.on = unordered, .mem = data, .host = fill(result, case_bytes, 9), .blocks = blocks, .wait_count = 4,
                .wait_list = steps, .event = &steps[4]));
        OK(clWaitForEvents(1, &steps[4]));
        EXPECT(holds(result, case_bytes, 1, 1));
        for (size_t i = 0; i < COUNT(steps); i++)
            OK(clReleaseEvent(steps[i]));
        release(data, NULL);
    }
    finish_and_release(unordered);
}

static void check_behind_gated_barrier(struct transfer call) {
    cl_event gate = new_gate();
    cl_event done;
    call.on = new_unordered_queue();
    call.event = &done;
    OK(clEnqueueBarrierWithWaitList(call.on, 1, &gate, NULL));
    pthread_t opener = open_soon(gate);
    OK(transfer(call));
    wait_and_release(done);
    OK(status_of(gate));
    join_thread(opener);
    EXPECT(has_moved(call));
    OK(clReleaseEvent(gate));
    finish_and_release(call.on);
}

static void out_of_order_transfer_waits_for_gated_barrier(void) {
    NEEDS_OUT_OF_ORDER_QUEUES();
    for_each_transfer(check_behind_gated_barrier);
}

static cl_event enqueue_gated_fill(cl_command_queue unordered, cl_mem unrelated) {
    cl_event gate = new_gate();
    OK(clEnqueueFillBuffer(unordered, unrelated, &(cl_uint){0}, sizeof(cl_uint), 0, KiB, 1, &gate, NULL));
    return gate;
}

/* A driver may run an out-of-order queue in order. A small fill tells, since nothing would accelerate that. */
static bool commands_overtake(cl_mem unrelated) {
    static atomic_int completions;
    cl_command_queue unordered = new_unordered_queue();
    cl_event gate = enqueue_gated_fill(unordered, unrelated);
    cl_event done;
    completions = 0;
    OK(clEnqueueFillBuffer(unordered, unrelated, &(cl_uint){0}, sizeof(cl_uint), KiB, KiB, 0, NULL, &done));
    OK(clSetEventCallback(done, CL_COMPLETE, count_event, &completions));
    OK(clFlush(unordered));
    bool overtook = wait_for(&completions);
    open_and_release(gate);
    wait_and_release(done);
    finish_and_release(unordered);
    return overtook;
}

static void check_overtakes(struct transfer call) {
    /* A driver may block by finishing the whole queue, as PoCL does. */
    if (call.blocks && !is_strict_driver())
        return;
    cl_mem unrelated = new_buffer(0, KiB, NULL);
    cl_event done;
    call.on = new_unordered_queue();
    call.event = &done;
    cl_event gate = enqueue_gated_fill(call.on, unrelated);
    OK(transfer(call));
    wait_and_release(done);
    EXPECT(has_moved(call));
    open_and_release(gate);
    finish_and_release(call.on);
    release(unrelated, NULL);
}

static void out_of_order_transfer_overtakes_gated_command(void) {
    NEEDS_OUT_OF_ORDER_QUEUES();
    cl_mem unrelated = new_buffer(0, 2 * KiB, NULL);
    bool overtakes = commands_overtake(unrelated);
    release(unrelated, NULL);
    SKIP_UNLESS(overtakes, "the driver runs out-of-order queues in order");
    for_each_transfer(check_overtakes);
}

static void out_of_order_marker_covers_all_transfers(void) {
    NEEDS_OUT_OF_ORDER_QUEUES();
    cl_command_queue unordered = new_unordered_queue();
    cl_mem data = new_filled(LINEAR, 0, 1);
    void *results[3];
    cl_event marker;
    for (size_t i = 0; i < COUNT(results); i++)
        results[i] = host_array(case_bytes, 9);
    for (size_t i = 0; i < COUNT(results); i++)
        OK(READ(.on = unordered, .mem = data, .host = results[i]));
    OK(clEnqueueMarkerWithWaitList(unordered, 0, NULL, &marker));
    wait_and_release(marker);
    for (size_t i = COUNT(results); i--;)
        EXPECT(holds(results[i], case_bytes, 1, 0));
    finish_and_release(unordered);
    release(data, NULL);
}

const struct test_case out_of_order_cases[] = {
    CASE(out_of_order_barriers_order_transfers),         CASE(out_of_order_wait_lists_order_transfers),
    CASE(out_of_order_transfer_waits_for_gated_barrier), CASE(out_of_order_transfer_overtakes_gated_command),
    CASE(out_of_order_marker_covers_all_transfers),      {0},
};
