/* What flows, uploads and snapshots wait for, and what they leave alone meanwhile. */
#include "support/buffers.h"

#include <signal.h>

enum { ROW = 4096 };

static int change(void *user, const struct ferry_band *band) {
    (void)user;
    const struct ferry_view *view = band->views[0];
    assert_true(band->struct_size == sizeof *band && view->struct_size == sizeof *view);
    enqueue_affine(view->mem, view->offset, view->rows * ROW, 3, 1);
    return 0;
}

static void call_on(void *data, size_t bytes, size_t band_rows, const char *strategy) {
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN_OUT}};
    OK(ferry_call(dev,
                  ferry_call_params(.enqueue = change, .rows = bytes / ROW, FERRY_ARRAYS(arrays),
                                    .band_rows = band_rows, .strategy = strategy),
                  &err));
}

TEST(a_call_of_any_size_sees_what_the_queue_has_yet_to_write) {
    force_route(FY_ROUTE_STAGED);
    dev->profile.stage_min_bytes[FY_TO_DEVICE] = dev->profile.stage_min_bytes[FY_TO_HOST] = MiB;
    for (size_t bytes = 4 * KiB; bytes <= 2 * MiB; bytes *= 8) {
        FOR_EACH_STRATEGY (strategy) {
            for (size_t band_rows = 0; band_rows <= 48; band_rows += 48) {
                uint8_t *data = random_bytes(bytes);
                uint8_t *model = random_bytes(bytes);
                cl_mem source = new_buffer(CL_MEM_COPY_HOST_PTR, bytes, model);
                CL(clEnqueueReadBuffer(queue, source, CL_FALSE, 0, bytes, data, 0, NULL, NULL));
                call_on(data, bytes, band_rows, strategy);
                apply_affine(model, bytes, 3, 1);
                SAME(data, model, bytes);
                CL(clReleaseMemObject(source));
                free(data), free(model);
            }
        }
    }
}

enum follower { PLAIN_TICKET, UNORDERED_TICKET, HAND_OVER, HAND_OVER_TICKET, FOLLOWERS };

static void upload_behind(cl_event filled, enum follower follower, uint8_t *data, const uint8_t *model, size_t bytes) {
    ferry_ticket *ticket = NULL;
    ferry_buffer *buf = NULL;
    cl_mem own = new_buffer(0, bytes, NULL);
    cl_mem mem = own;
    if (follower == PLAIN_TICKET) {
        OK(ferry_transfer(dev, ferry_transfer_params(.mem = mem, .bytes = bytes, .from = data, .ticket = &ticket),
                          &err));
    } else if (follower == UNORDERED_TICKET) {
        OK(ferry_transfer(dev,
                          ferry_transfer_params(.mem = mem, .bytes = bytes, .from = data, .ticket = &ticket,
                                                .flags = FERRY_UNORDERED, .wait_list = &filled, .wait_count = 1),
                          &err));
    } else {
        buf = CREATE(.bytes = bytes, .adopt = data, .strategy = "staged");
        const struct ferry_turn items[] = {{.buffer = buf, .side = FERRY_DEVICE, .access = FERRY_READ, .mem = &mem}};
        OK(ferry_handover(ferry_handover_params(FERRY_ITEMS(items), .wait_list = &filled, .wait_count = 1,
                                                .ticket = follower == HAND_OVER ? NULL : &ticket),
                          &err));
    }
    OK(ferry_ticket_wait(&ticket, &err));
    uint8_t *found = random_bytes(bytes);
    plain_read(mem, bytes, found);
    SAME(found, model, bytes);
    free(found);
    ferry_buffer_destroy(&buf);
    CL(clReleaseMemObject(own));
}

TEST(an_upload_of_any_size_sees_what_it_follows) {
    const size_t sizes[] = {1, 4 * KiB, 64 * KiB, 64 * KiB + 1};
    for (size_t i = 0; i < FY_COUNT(sizes); i++) {
        for (enum follower follower = 0; follower < FOLLOWERS; follower++) {
            uint8_t *data = random_bytes(sizes[i]);
            uint8_t *model = random_bytes(sizes[i]);
            cl_mem source = new_buffer(CL_MEM_COPY_HOST_PTR, sizes[i], model);
            cl_event filled;
            CL(clEnqueueReadBuffer(queue, source, CL_FALSE, 0, sizes[i], data, 0, NULL, &filled));
            CL(clFlush(queue));
            upload_behind(filled, follower, data, model, sizes[i]);
            CL(clReleaseEvent(filled) | clReleaseMemObject(source));
            free(data), free(model);
        }
    }
}

static void picture(const uint8_t *model, size_t bytes) {
    ferry_buffer *buf = CREATE(.bytes = bytes);
    memcpy(on_host(buf, FERRY_OVERWRITE), model, bytes);
    ferry_snapshot *snapshot;
    const struct ferry_picture *seen;
    OK(ferry_snapshot_create(dev, &snapshot, &err));
    OK(ferry_snapshot_take(snapshot, ferry_snapshot_params(.buffers = &buf, .count = 1), &err));
    OK(ferry_snapshot_view(snapshot, 0, &seen, &err));
    assert_int_equal(seen->struct_size, sizeof *seen);
    SAME(seen->data[0], model, bytes);
    ferry_snapshot_destroy(&snapshot);
    ferry_buffer_destroy(&buf);
}

/* The mistake shows as a hang. */
TEST(flows_and_snapshots_pass_a_ticket_behind_its_gate) {
    const size_t bytes = 512 * KiB;
    for (int is_staged = 0; is_staged < 2; is_staged++) {
        enum fy_route route = is_staged ? FY_ROUTE_STAGED : FY_ROUTE_DIRECT;
        force_route(route);
        uint8_t *data = random_bytes(bytes);
        uint8_t *model = copy_of(data, bytes);
        uint8_t *ends[2] = {random_bytes(bytes), random_bytes(bytes)};
        cl_mem mems[2];
        ferry_ticket *tickets[2];
        cl_event gate = clCreateUserEvent(context, NULL);
        for (size_t i = 0; i < 2; i++)
            mems[i] = new_buffer(CL_MEM_COPY_HOST_PTR, bytes, model);
        for (size_t i = 0; i < 2; i++)
            OK(ferry_transfer(dev,
                              ferry_transfer_params(.mem = mems[i], .bytes = bytes, .from = i ? NULL : ends[i],
                                                    .to = i ? ends[i] : NULL, .wait_list = &gate, .wait_count = 1,
                                                    .flags = FERRY_UNORDERED, .ticket = &tickets[i]),
                              &err));
        call_on(data, bytes, 32, "staged");
        picture(model, bytes);
        open_gate(gate);
        for (size_t i = 0; i < 2; i++)
            OK(ferry_ticket_wait(&tickets[i], &err));
        SAME(ends[1], model, bytes);
        apply_affine(model, bytes, 3, 1);
        SAME(data, model, bytes);
        for (size_t i = 0; i < 2; i++) {
            CL(clReleaseMemObject(mems[i]));
            free(ends[i]);
        }
        free(data), free(model);
    }
}

static int look_at_signals(void *blocked, const struct ferry_band *band) {
    (void)band;
    return pthread_sigmask(SIG_BLOCK, NULL, blocked);
}

TEST(a_threaded_stage_gets_its_own_faults_and_no_other_signal) {
    uint8_t data[ROW] = {0};
    sigset_t blocked;
    const struct ferry_array arrays[] = {{.data = data, .row_bytes = ROW, .role = FERRY_IN}};
    const struct ferry_stage stages[] = {{look_at_signals, &blocked, NULL, FERRY_HOST, 1, 0, FERRY_THREADED}};
    ferry_pipeline *pipeline;
    OK(ferry_pipeline_create(dev, ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = 1),
                             &pipeline, &err));
    OK(ferry_pipeline_run(pipeline, &err));
    ferry_pipeline_destroy(&pipeline);
    assert_true(sigismember(&blocked, SIGINT));
    assert_false(sigismember(&blocked, SIGSEGV) || sigismember(&blocked, SIGFPE) || sigismember(&blocked, SIGILL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(a_call_of_any_size_sees_what_the_queue_has_yet_to_write),
        WITH_DEVICE(an_upload_of_any_size_sees_what_it_follows),
        WITH_DEVICE(flows_and_snapshots_pass_a_ticket_behind_its_gate),
        WITH_DEVICE(a_threaded_stage_gets_its_own_faults_and_no_other_signal),
    };
    return RUN_WITH_CONTEXT(tests);
}
