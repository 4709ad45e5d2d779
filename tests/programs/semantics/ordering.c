/* In-order queues: when a transfer may touch host memory, and when its call has to return. */
#include "semantics.h"

#include <sys/mman.h>

static void source_filled_by_earlier_read(void) {
    void *relay = host_array(case_bytes, 9);
    for (int blocks = 0; blocks < 2; blocks++) {
        cl_mem first = new_filled(LINEAR, 0, 1);
        cl_mem second = new_buffer(0, case_bytes, NULL);
        for (int step = 0; step < 20; step++)
            launch(queue, first, first, case_bytes);
        OK(READ(.mem = first, .host = fill(relay, case_bytes, 9)));
        OK(WRITE(.mem = second, .host = relay, .blocks = blocks));
        EXPECT(object_holds(LINEAR, second, 1, 20));
        release(first, second);
    }
}

/* A gated read on `reader` fills the source of a blocking write on `queue`. */
static void relay_through(cl_command_queue reader) {
    void *relay = host_array(case_bytes, 9);
    for (enum shape shape = LINEAR; shape < shape_count(); shape++) {
        cl_mem first = new_filled(shape, 0, 1);
        cl_mem second = new_filled(shape, 0, 2);
        cl_event gate = new_gate();
        cl_event filled;
        OK(READ(.on = reader, .shape = shape, .mem = first, .host = fill(relay, case_bytes, 9), AFTER(gate),
                .event = &filled));
        OK(clFlush(reader));
        pthread_t opener = open_soon(gate);
        OK(WRITE(.shape = shape, .mem = second, .host = relay, .blocks = true, .wait_count = reader != queue,
                 .wait_list = reader != queue ? &filled : NULL));
        join_thread(opener);
        EXPECT(object_holds(shape, second, 1, 0));
        wait_and_release(filled);
        OK(clReleaseEvent(gate));
        release(first, second);
    }
}

static void source_filled_behind_gate(void) {
    relay_through(queue);
}

static void source_filled_by_other_queue(void) {
    cl_command_queue other = new_queue(0);
    relay_through(other);
    OK(clReleaseCommandQueue(other));
}

static void destination_still_read_by_earlier_write(void) {
    void *host = host_array(case_bytes, 1);
    cl_mem target = new_filled(LINEAR, 0, 9);
    cl_mem other = new_filled(LINEAR, 0, 2);
    keep_busy(queue, 30, NULL);
    OK(WRITE(.mem = target, .host = host));
    download(queue, other, host, case_bytes);
    EXPECT(holds(host, case_bytes, 2, 0) && object_holds(LINEAR, target, 1, 0));
    release(target, other);
}

static void write_waits_for_earlier_kernel_to_read(void) {
    cl_mem in = new_filled(LINEAR, 0, 1);
    cl_mem out = new_buffer(0, case_bytes, NULL);
    void *next = host_array(case_bytes, 2);
    keep_busy(queue, 30, NULL);
    launch(queue, in, out, case_bytes);
    upload(queue, in, next, case_bytes);
    EXPECT(object_holds(LINEAR, out, 1, 1) && object_holds(LINEAR, in, 2, 0));
    release(in, out);
}

static void non_blocking_calls_return_while_gated(void) {
    void *source = host_array(case_bytes, 1);
    void *result = host_array(case_bytes, 9);
    cl_mem data = new_buffer(0, case_bytes, NULL);
    cl_event gate = new_gate();
    OK(WRITE(.mem = data, .host = source, AFTER(gate)));
    launch(queue, data, data, case_bytes);
    OK(READ(.mem = data, .host = result));
    open_and_release(gate);
    OK(clFinish(queue));
    EXPECT(holds(result, case_bytes, 1, 1));
    release(data, NULL);
}

static void check_behind_distant_gate(struct transfer call) {
    if (call.blocks)
        return;
    cl_command_queue other = new_queue(0);
    cl_event gate = new_gate();
    cl_event passed;
    OK(clEnqueueMarkerWithWaitList(other, 1, &gate, &passed));
    OK(clFlush(other));
    OK(clEnqueueBarrierWithWaitList(queue, 1, &passed, NULL));
    OK(transfer(call));
    OK(clFlush(queue));
    EXPECT(holds(call.host, case_bytes, 2, 0));
    open_and_release(gate);
    OK(clFinish(queue));
    EXPECT(has_moved(call));
    wait_and_release(passed);
    OK(clReleaseCommandQueue(other));
}

static void non_blocking_calls_return_behind_another_queues_gate(void) {
    for_each_transfer(check_behind_distant_gate);
}

static atomic_int may_go, saw_go;

static void CL_CALLBACK wait_for_host(void *unused) {
    (void)unused;
    saw_go = wait_for(&may_go);
}

/* Earlier work may be waiting for the host even when no user event is pending. */
static void non_blocking_call_returns_behind_running_work(void) {
    QUERY(clGetDeviceInfo, device, CL_DEVICE_EXECUTION_CAPABILITIES, cl_device_exec_capabilities, capabilities);
    SKIP_UNLESS(capabilities & CL_EXEC_NATIVE_KERNEL, "no native kernels");
    cl_mem data = new_buffer(0, case_bytes, NULL);
    void *host = host_array(case_bytes, 1);
    may_go = saw_go = 0;
    OK(clEnqueueNativeKernel(queue, wait_for_host, &capabilities, sizeof capabilities, 0, NULL, NULL, 0, NULL, NULL));
    OK(WRITE(.mem = data, .host = host));
    cl_mem filled = new_buffer(CL_MEM_COPY_HOST_PTR, case_bytes, host);
    may_go = 1;
    release(data, filled);
    EXPECT(wait_for(&saw_go));
}

enum ending { BY_FINISH, BY_EVENT, BY_READ, BY_MAP, BY_MARKER, BY_OTHER_QUEUE, BY_POLLING, ENDINGS };

static void end_read(enum ending ending, cl_mem data, cl_event done, cl_command_queue other) {
    uint32_t word;
    cl_event marker;
    switch (ending) {
    case BY_FINISH:
        OK(clFinish(queue));
        break;
    case BY_READ:
        download(queue, data, &word, sizeof word);
        break;
    case BY_MAP:
        unmap(data, map(data, CL_MAP_READ, sizeof word));
        break;
    case BY_MARKER:
        OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker));
        wait_and_release(marker);
        break;
    case BY_OTHER_QUEUE:
        OK(clFlush(queue));
        OK(clEnqueueBarrierWithWaitList(other, 1, &done, NULL));
        OK(clFinish(other));
        break;
    case BY_POLLING:
        OK(clFlush(queue));
        while (status_of(done) > CL_COMPLETE)
            sleep_milliseconds(0);
        OK(clWaitForEvents(1, &done));
        break;
    default:
        OK(clWaitForEvents(1, &done));
    }
}

/* Untouched pages slow the copy-out, and nothing slow follows the read. */
static void finish_implies_earlier_read(void) {
    cl_command_queue other = new_queue(0);
    cl_mem data = new_filled(LINEAR, 0, 1);
    for (unsigned round = 0; round < 3 * ENDINGS; round++) {
        void *result = fresh_pages(case_bytes);
        cl_event done;
        OK(READ(.mem = data, .host = result, .event = &done));
        end_read(round % ENDINGS, data, done, other);
        EXPECT(holds(result, case_bytes, 1, 0));
        OK(clReleaseEvent(done));
        munmap(result, case_bytes);
    }
    OK(clReleaseCommandQueue(other));
    release(data, NULL);
}

static void blocking_transfer_implies_earlier_commands(void) {
    void *early = host_array(case_bytes, 9);
    void *late = host_array(case_bytes, 2);
    cl_mem first = new_filled(LINEAR, 0, 1);
    cl_mem second = new_filled(LINEAR, 0, 3);
    keep_busy(queue, 30, NULL);
    OK(READ(.mem = first, .host = early));
    download(queue, second, late, case_bytes);
    EXPECT(holds(early, case_bytes, 1, 0));
    release(first, second);
}

static void source_is_free_once_write_returns(void) {
    void *host = host_array(case_bytes, 1);
    for (enum shape shape = LINEAR; shape < shape_count(); shape++) {
        cl_mem data = new_filled(shape, 0, 9);
        keep_busy(queue, 10, NULL);
        OK(WRITE(.shape = shape, .mem = data, .host = fill(host, case_bytes, 1), .blocks = true));
        memset(host, 0, case_bytes);
        EXPECT(object_holds(shape, data, 1, 0));
        release(data, NULL);
    }
}

static void other_queue_sees_write_through_its_event(void) {
    cl_command_queue other = new_queue(0);
    void *host = host_array(case_bytes, 0);
    cl_mem data = new_buffer(0, case_bytes, NULL);
    for (uint32_t round = 0; round < 4; round++) {
        cl_event written;
        OK(WRITE(.on = other, .mem = data, .host = fill(host, case_bytes, round), .blocks = round % 2,
                 .event = &written));
        OK(clFlush(other));
        launch_after(queue, data, data, case_bytes, 1, &written, NULL);
        OK(clReleaseEvent(written));
        EXPECT(object_holds(LINEAR, data, round, 1));
    }
    OK(clReleaseCommandQueue(other));
    release(data, NULL);
}

static void initial_data_is_there_for_any_queue(void) {
    cl_command_queue busy = new_queue(0);
    keep_busy(busy, 30, NULL);
    cl_mem data = new_filled(LINEAR, 0, 1);
    launch(queue, data, data, case_bytes);
    EXPECT(object_holds(LINEAR, data, 1, 1));
    OK(clFinish(busy));
    OK(clReleaseCommandQueue(busy));
    release(data, NULL);
}

static void creation_returns_while_queue_is_gated(void) {
    cl_event gate = new_gate();
    OK(clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL));
    cl_mem data = new_filled(LINEAR, 0, 1);
    open_and_release(gate);
    EXPECT(object_holds(LINEAR, data, 1, 0));
    release(data, NULL);
}

static void many_non_blocking_transfers_keep_their_order(void) {
    enum { ROUNDS = 4 };
    void *results[ROUNDS];
    cl_mem data = new_buffer(0, case_bytes, NULL);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        OK(WRITE(.shape = round % 2, .mem = data, .host = host_array(case_bytes, round)));
        launch(queue, data, data, case_bytes);
        results[round] = host_array(case_bytes, 9);
        OK(READ(.shape = round / 2, .mem = data, .host = results[round]));
    }
    release(data, NULL);
    for (uint32_t round = 0; round < ROUNDS; round++)
        EXPECT(holds(results[round], case_bytes, round, 1));
}

const struct test_case ordering_cases[] = {
    CASE(source_filled_by_earlier_read),
    CASE(source_filled_behind_gate),
    CASE(source_filled_by_other_queue),
    CASE(destination_still_read_by_earlier_write),
    CASE(write_waits_for_earlier_kernel_to_read),
    CASE(non_blocking_calls_return_while_gated),
    CASE(non_blocking_calls_return_behind_another_queues_gate),
    CASE(non_blocking_call_returns_behind_running_work),
    CASE(finish_implies_earlier_read),
    CASE(blocking_transfer_implies_earlier_commands),
    CASE(source_is_free_once_write_returns),
    CASE(other_queue_sees_write_through_its_event),
    CASE(initial_data_is_there_for_any_queue),
    CASE(creation_returns_while_queue_is_gated),
    CASE(many_non_blocking_transfers_keep_their_order),
    {0},
};
