/* Two queues, or one that is out of order: unordered-access. */
#include "habits.h"

static void races_two_queues(void) {
    struct array in = new_input(0), out = new_array(CL_MEM_WRITE_ONLY);
    START(PLAINLY, "step", in, out);
    OK(clFlush(lane(0)));
    start_get(out, new_host(BYTES), HOW(.lane = 1, .blocks = manner == BLOCKING)); /* unordered-access */
    DROP(in, out);
}

static void launches_before_upload_ends(void) {
    struct array in = new_array(0), out = new_array(0);
    start_put(in, new_host(BYTES), PLAINLY);
    START(HOW(.lane = 1), "step", in, out); /* unordered-access */
    finish();
    get(out, new_host(BYTES));
    DROP(in, out);
}

static void races_two_kernels(void) {
    struct array in = new_input(0), between = new_array(0), out = new_array(0);
    START(PLAINLY, "step", in, between);
    START(HOW(.lane = 1), "step", between, out); /* unordered-access */
    finish();
    get(out, new_host(BYTES));
    DROP(in, between, out);
}

static void writes_halves_that_share_a_row(void) {
    struct array data = new_array(0);
    start_put(data, new_host(BYTES), HOW(.rows = HALF + 1));
    start_put(data, new_host(BYTES), HOW(.lane = 1, .first = HALF, .rows = HALF)); /* unordered-access */
    DROP(data);
}

static void *races_two_threads_thread(void *pair) {
    const struct array *arrays = pair;
    start_copy(arrays[0], arrays[1], HOW(.lane = 1)); /* unordered-access */
    return NULL;
}

static void races_two_threads(void) {
    struct array pair[2] = {new_array(0), new_array(0)};
    start_put(pair[0], new_host(BYTES), PLAINLY);
    call_on_thread(races_two_threads_thread, pair);
    drop(pair, 2);
}

static void orders_two_queues(void) {
    struct array in = new_input(0), out = new_array(CL_MEM_WRITE_ONLY);
    cl_event computed;
    START(HOW(.done = &computed), "step", in, out);
    OK(clFlush(lane(0)));
    start_get(out, new_host(BYTES), HOW(.lane = 1, .blocks = manner == BLOCKING, .after = computed));
    OK(clReleaseEvent(computed));
    DROP(in, out);
}

static void orders_through_marker_and_barrier(void) {
    struct array data = new_array(0);
    cl_event marked;
    start_put(data, new_host(BYTES), PLAINLY);
    OK(clEnqueueMarkerWithWaitList(lane(0), 0, NULL, &marked));
    OK(clFlush(lane(0)));
    OK(clEnqueueBarrierWithWaitList(lane(1), 1, &marked, NULL));
    OK(clReleaseEvent(marked));
    start_get(data, new_host(BYTES), HOW(.lane = 1));
    DROP(data);
}

static void orders_by_polling(void) {
    struct array data = new_array(0);
    cl_event written;
    start_put(data, new_host(BYTES), HOW(.done = &written));
    poll_until_complete(written);
    start_get(data, new_host(BYTES), HOW(.lane = 1));
    DROP(data);
}

/* The read is enqueued first, and runs last. */
static void orders_through_user_event(void) {
    NEEDS_TWO_QUEUES();
    struct array data = new_array(0);
    cl_event gate = new_gate(), written;
    start_get(data, new_host(BYTES), HOW(.lane = 1, .after = gate));
    start_put(data, new_host(BYTES), HOW(.done = &written));
    await(written);
    open_and_release(gate);
    DROP(data);
}

static void CL_CALLBACK relay(cl_event event, cl_int status, void *gate) {
    (void)event, (void)status;
    open_and_release(gate);
}

static void orders_through_callback(void) {
    struct array data = new_array(0);
    cl_event gate = new_gate(), written;
    start_put(data, new_host(BYTES), HOW(.done = &written));
    start_get(data, new_host(BYTES), HOW(.lane = 1, .after = gate));
    OK(clSetEventCallback(written, CL_COMPLETE, relay, gate));
    OK(clReleaseEvent(written));
    DROP(data);
}

static void moves_disjoint_halves(void) {
    struct array data = new_input(0);
    start_put(data, new_host(BYTES), HOW(.rows = HALF));
    start_get(data, new_host(BYTES), HOW(.lane = 1, .first = HALF, .rows = HALF));
    DROP(data);
}

static void writes_disjoint_columns(void) {
    ONLY(RECTANGLE | IMAGE);
    struct array data = new_array(0);
    size_t width = ROW_BYTES / (form == IMAGE ? 8 : 2);
    for (int side = 0; side < 2; side++) {
        const size_t origin[3] = {(size_t)side * width}, corner[3] = {0}, region[3] = {width, ROWS, 1};
        char *host = new_host(BYTES);
        OK(form == IMAGE
               ? clEnqueueWriteImage(lane(side), data.mem, CL_FALSE, origin, region, 0, 0, host, 0, NULL, NULL)
               : clEnqueueWriteBufferRect(lane(side), data.mem, CL_FALSE, origin, corner, region, ROW_BYTES, 0, 0, 0,
                                          host, 0, NULL, NULL));
    }
    DROP(data);
}

/* Only a scalar argument tells the launches apart. */
static void computes_disjoint_halves(void) {
    struct array in = new_input(0), out = new_array(CL_MEM_WRITE_ONLY);
    START(HOW(.rows = HALF), "step", in, out);
    START(HOW(.lane = 1, .first = HALF, .rows = HALF), "step", in, out);
    finish();
    get(out, new_host(BYTES));
    DROP(in, out);
}

static void uploads_next_band_during_kernel(void) {
    struct array in = new_input(0), out = new_array(0);
    START(HOW(.rows = HALF), "step", in, out);
    start_put(in, new_host(BYTES), HOW(.lane = 1, .first = HALF, .rows = HALF));
    finish();
    get(out, new_host(BYTES));
    DROP(in, out);
}

static void shares_loose_input(void) {
    EXCEPT(IMAGE);
    struct array in = new_input(0), first = new_array(0), second = new_array(0);
    START(PLAINLY, "without_const", in, first);
    START(HOW(.lane = 1), "without_const", in, second);
    start_get(in, new_host(BYTES), HOW(.lane = 1));
    finish();
    get(first, new_host(BYTES));
    get(second, new_host(BYTES));
    DROP(in, first, second);
}

const struct test_case order_cases[] = {
    CASE(races_two_queues),
    CASE(launches_before_upload_ends),
    CASE(races_two_kernels),
    CASE(writes_halves_that_share_a_row),
    CASE(races_two_threads),
    CASE(orders_two_queues),
    CASE(orders_through_marker_and_barrier),
    CASE(orders_by_polling),
    CASE(orders_through_user_event),
    CASE(orders_through_callback),
    CASE(moves_disjoint_halves),
    CASE(writes_disjoint_columns),
    CASE(computes_disjoint_halves),
    CASE(uploads_next_band_during_kernel),
    CASE(shares_loose_input),
    {0},
};
