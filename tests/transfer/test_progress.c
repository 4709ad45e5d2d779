/* No call hangs behind an event that its caller is about to set. A hang ends in CTest's time limit. */
#include "support/buffers.h"

#define SIZE (2 * MiB)

struct pending {
    cl_mem mem;
    uint8_t *host, *expected;
    size_t bytes;
    cl_event gate;
    ferry_ticket *ticket;
};

static struct pending start(size_t bytes, bool reads, bool is_gated, uint32_t flags) {
    struct pending transfer = {.host = random_bytes(bytes), .expected = random_bytes(bytes), .bytes = bytes};
    transfer.mem = new_buffer(CL_MEM_COPY_HOST_PTR, bytes, transfer.expected);
    if (!reads)
        memcpy(transfer.expected, transfer.host, bytes);
    transfer.gate = is_gated ? clCreateUserEvent(context, NULL) : NULL;
    OK(ferry_transfer(dev,
                      ferry_transfer_params(.mem = transfer.mem, .bytes = bytes, .from = reads ? NULL : transfer.host,
                                            .to = reads ? transfer.host : NULL, .wait_count = is_gated,
                                            .wait_list = is_gated ? &transfer.gate : NULL, .flags = flags,
                                            .ticket = &transfer.ticket),
                      &err));
    return transfer;
}

static void finish(struct pending *transfer) {
    if (transfer->gate)
        open_gate(transfer->gate);
    OK(ferry_ticket_wait(&transfer->ticket, &err));
}

static void check(const struct pending *transfer) {
    SAME(transfer->host, transfer->expected, transfer->bytes);
    plain_read(transfer->mem, transfer->bytes, transfer->host);
    SAME(transfer->host, transfer->expected, transfer->bytes);
    CL(clReleaseMemObject(transfer->mem));
    free(transfer->host), free(transfer->expected);
}

TEST(tickets_end_in_the_order_of_their_own_events) {
    enum { COUNT = 24 };
    for (int round = 0; round < 4; round++) {
        force_route(round % 2 ? FY_ROUTE_STAGED : FY_ROUTE_DIRECT);
        struct pending transfers[COUNT];
        for (size_t i = 0; i < COUNT; i++)
            transfers[i] = start(random_below(2) ? 100 : 100 * KiB, round / 2, random_below(6) != 0,
                                 random_below(2) ? FERRY_UNORDERED : 0);
        for (size_t i = COUNT; i--;)
            finish(&transfers[i]);
        for (size_t i = 0; i < COUNT; i++)
            check(&transfers[i]);
    }
}

TEST(an_unordered_ticket_passes_one_that_waits_for_the_queue) {
    for (int round = 0; round < 4; round++) {
        force_route(round % 2 ? FY_ROUTE_STAGED : FY_ROUTE_DIRECT);
        cl_event gate = close_gate();
        struct pending held = start(SIZE, round / 2, false, 0);
        struct pending unordered = start(SIZE, round / 2, false, FERRY_UNORDERED);
        finish(&unordered);
        assert_false(ferry_ticket_done(held.ticket));
        open_gate(gate);
        finish(&held);
        check(&held), check(&unordered);
    }
}

TEST(polling_a_ticket_synchronises_as_waiting_does) {
    force_route(FY_ROUTE_DIRECT);
    struct pending transfer = start(SIZE, true, false, 0);
    while (!ferry_ticket_done(transfer.ticket))
        continue;
    if (strict)
        assert_int_equal(strict->counts().polled_events, 0);
    SAME(transfer.host, transfer.expected, SIZE);
    finish(&transfer);
    check(&transfer);
}

static ferry_ticket *hand_over(ferry_buffer *buf, enum ferry_side side, cl_event gate, void **pointer) {
    ferry_ticket *ticket;
    struct ferry_turn items[] = {{.buffer = buf, .side = side, .pointer = side == FERRY_HOST ? pointer : NULL}};
    OK(ferry_handover(ferry_handover_params(FERRY_ITEMS(items), .wait_list = gate ? &gate : NULL,
                                            .wait_count = gate != NULL, .ticket = &ticket),
                      &err));
    return ticket;
}

static ferry_buffer *filled(const char *strategy, const uint8_t *model) {
    ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = strategy);
    memcpy(on_host(buf, FERRY_OVERWRITE), model, SIZE);
    return buf;
}

TEST(a_hand_over_with_a_ticket_follows_the_previous_one_without_waiting) {
    uint8_t *model = random_bytes(SIZE);
    FOR_EACH_STRATEGY (strategy) {
        ferry_buffer *buf = filled(strategy, model);
        run_kernel(buf, model);
        cl_event gate = clCreateUserEvent(context, NULL);
        void *pointer;
        ferry_ticket *tickets[] = {hand_over(buf, FERRY_HOST, gate, &pointer), NULL, NULL};
        tickets[1] = hand_over(buf, FERRY_DEVICE, NULL, NULL);
        tickets[2] = hand_over(buf, FERRY_HOST, NULL, &pointer);
        assert_false(ferry_ticket_done(tickets[2]));
        open_gate(gate);
        OK(ferry_ticket_wait(&tickets[2], &err));
        SAME(pointer, model, SIZE);
        OK(ferry_ticket_wait(&tickets[0], &err));
        OK(ferry_ticket_wait(&tickets[1], &err));
        run_kernel(buf, model);
        SAME(on_host(buf, FERRY_READ), model, SIZE);
        ferry_buffer_destroy(&buf);
    }
    free(model);
}

TEST(a_failure_takes_back_the_hand_overs_that_followed_it) {
    if (!strict)
        skip();
    uint8_t *model = random_bytes(SIZE);
    force_route(FY_ROUTE_STAGED);
    ferry_buffer *buf = filled("staged", model);
    run_kernel(buf, model);
    cl_event gate = clCreateUserEvent(context, NULL);
    void *pointer;
    ferry_ticket *download = hand_over(buf, FERRY_HOST, gate, &pointer);
    ferry_ticket *upload = hand_over(buf, FERRY_DEVICE, NULL, NULL);
    strict->inject((struct strict_faults){.call = "clEnqueueReadBuffer", .times = 1, .code = CL_OUT_OF_RESOURCES});
    open_gate(gate);
    REFUSED(ferry_ticket_wait(&upload, &err), FERRY_FAILED, "CL_OUT_OF_RESOURCES");
    REFUSED(ferry_ticket_wait(&download, &err), FERRY_FAILED, "CL_OUT_OF_RESOURCES");
    SAME(on_host(buf, FERRY_READ), model, SIZE);
    ferry_buffer_destroy(&buf);
    free(model);
}

/* Buffers that were destroyed behind a gate end on threads of their own. */
static void await_destruction(void) {
    while (dev->references > 1)
        fy_nap();
}

TEST(buffers_go_to_the_device_and_end_while_the_queue_is_held_up) {
    enum { COUNT = FY_COUNT(strategies) };
    uint8_t *model = random_bytes(SIZE);
    uint8_t *found = random_bytes(SIZE);
    ferry_buffer *buffers[COUNT];
    cl_mem copies[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        buffers[i] = filled(strategies[i], model);
    cl_event gate = close_gate();
    for (size_t i = 0; i < COUNT; i++) {
        copies[i] = new_buffer(0, SIZE, NULL);
        CL(clEnqueueCopyBuffer(queue, on_device(buffers[i], FERRY_READ), copies[i], 0, 0, SIZE, 0, NULL, NULL));
        ferry_buffer_destroy(&buffers[i]);
        ferry_trim(dev);
    }
    open_gate(gate);
    for (size_t i = 0; i < COUNT; i++) {
        plain_read(copies[i], SIZE, found);
        SAME(found, model, SIZE);
        CL(clReleaseMemObject(copies[i]));
    }
    await_destruction();
    free(model), free(found);
}

TEST(a_buffer_ends_before_its_ticket) {
    ferry_buffer *buf = CREATE(.bytes = SIZE, .strategy = "staged");
    enqueue_affine(on_device(buf, FERRY_OVERWRITE), 0, SIZE, 0, 1);
    cl_event gate = clCreateUserEvent(context, NULL);
    void *pointer;
    ferry_ticket *ticket = hand_over(buf, FERRY_HOST, gate, &pointer);
    ferry_buffer_destroy(&buf);
    open_gate(gate);
    OK(ferry_ticket_wait(&ticket, &err));
    await_destruction();
}

TEST(an_adoption_that_no_command_uses_ends_while_the_queue_is_held_up) {
    FOR_EACH_STRATEGY (strategy) {
        uint8_t *memory = random_bytes(SIZE);
        uint8_t *model = copy_of(memory, SIZE);
        ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = memory, .strategy = strategy);
        run_kernel(buf, model);
        on_host(buf, FERRY_READ_WRITE);
        cl_event gate = close_gate();
        ferry_buffer_destroy(&buf);
        buf = CREATE(.bytes = SIZE, .adopt = memory, .strategy = strategy);
        ferry_buffer_destroy(&buf);
        SAME(memory, model, SIZE);
        open_gate(gate);
        free(memory), free(model);
    }
}

TEST(memory_is_freed_and_a_device_closed_while_the_queue_is_held_up) {
    FOR_EACH_STRATEGY (strategy) {
        ferry_device *own;
        ferry_buffer *buf;
        OK(ferry_open(ferry_open_params(.queue = queue, .profile = "none", .pool_bytes = 3 * MiB), &own, &err));
        void *memory = ferry_alloc(own, SIZE, &err);
        cl_event gate = close_gate();
        for (int round = 0; round < 2; round++) {
            OK(ferry_buffer_create(own, ferry_buffer_params(.bytes = SIZE, .strategy = strategy), &buf, &err));
            ferry_buffer_destroy(&buf);
            OK(ferry_free(round ? NULL : memory, &err));
        }
        ferry_close(&own);
        open_gate(gate);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(tickets_end_in_the_order_of_their_own_events),
        WITH_DEVICE(an_unordered_ticket_passes_one_that_waits_for_the_queue),
        WITH_DEVICE(polling_a_ticket_synchronises_as_waiting_does),
        WITH_DEVICE(a_hand_over_with_a_ticket_follows_the_previous_one_without_waiting),
        WITH_DEVICE(a_failure_takes_back_the_hand_overs_that_followed_it),
        WITH_DEVICE(buffers_go_to_the_device_and_end_while_the_queue_is_held_up),
        WITH_DEVICE(a_buffer_ends_before_its_ticket),
        WITH_DEVICE(an_adoption_that_no_command_uses_ends_while_the_queue_is_held_up),
        WITH_DEVICE(memory_is_freed_and_a_device_closed_while_the_queue_is_held_up),
    };
    return RUN_WITH_CONTEXT(tests);
}
