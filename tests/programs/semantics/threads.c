/* Threads: a transfer is one command in its queue, and one that waits holds up nobody else. */
#include "semantics.h"

#include <sys/mman.h>

static void waiting_thread_blocks_nobody(void) {
    void *host = host_array(case_bytes, 1);
    cl_command_queue other = new_queue(0);
    cl_mem gated = new_buffer(0, case_bytes, NULL);
    cl_event gate = new_gate();
    struct background waiter;
    start_background(&waiter, (struct transfer){.on = other, .mem = gated, .host = host, .writes = true, AFTER(gate)});
    sleep_milliseconds(50);
    cl_mem data = new_filled(LINEAR, 0, 2);
    upload(queue, data, host, case_bytes);
    EXPECT(object_holds(LINEAR, data, 1, 0) && !waiter.has_ended);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    join_thread(waiter.thread);
    EXPECT(object_holds(LINEAR, gated, 1, 0));
    OK(clReleaseEvent(gate));
    OK(clReleaseCommandQueue(other));
    release(data, gated);
}

struct alternation {
    cl_mem data;
    void *patterns[2];
    atomic_int has_ended;
};

static void *alternate_uploads(void *argument) {
    struct alternation *job = argument;
    for (int round = 0; round < 20; round++)
        upload(queue, job->data, job->patterns[round % 2], case_bytes);
    job->has_ended = 1;
    return NULL;
}

/* Another thread's command must not land between the chunks of one write. */
static void shared_queue_sees_whole_writes(void) {
    const size_t zero[3] = {0};
    struct alternation job = {.patterns = {memset(host_array(case_bytes, 0), 1, case_bytes),
                                           memset(host_array(case_bytes, 0), 2, case_bytes)}};
    job.data = new_buffer(CL_MEM_COPY_HOST_PTR, case_bytes, job.patterns[1]);
    pthread_t writer = start_thread(alternate_uploads, &job);
    while (!job.has_ended) {
        char ends[2];
        OK(clEnqueueReadBufferRect(queue, job.data, CL_TRUE, zero, zero, (size_t[]){1, 2, 1}, case_bytes / 2, 0, 0, 0,
                                   ends, 0, NULL, NULL));
        EXPECT(ends[0] == ends[1]);
    }
    join_thread(writer);
    release(job.data, NULL);
}

/* Runs `follow` while another thread's blocking transfer waits behind a long kernel. Nothing tells when that thread has
 * reached the driver, so a failure is tried again with more time. */
static void follow_waiting_transfer(bool writes, bool (*follow)(struct transfer earlier)) {
    void *host = host_array(case_bytes, 2);
    bool came_after = false;
    for (unsigned pause = 20; pause < 2000 && !came_after; pause *= 4) {
        struct background job;
        struct transfer call = {.mem = new_filled(LINEAR, 0, 1), .host = fill(host, case_bytes, 2), .writes = writes};
        keep_busy(queue, 4 * pause, NULL);
        start_background(&job, call);
        sleep_milliseconds(pause);
        came_after = follow(call);
        join_thread(job.thread);
        came_after &= writes || holds(host, case_bytes, 1, 0);
        release(call.mem, NULL);
    }
    EXPECT(came_after);
}

static bool launch_and_read(struct transfer earlier) {
    launch(queue, earlier.mem, earlier.mem, case_bytes);
    return object_holds(LINEAR, earlier.mem, earlier.writes ? 2 : 1, 1);
}

static void kernel_follows_other_threads_waiting_write(void) {
    follow_waiting_transfer(true, launch_and_read);
}

static void kernel_follows_other_threads_waiting_read(void) {
    follow_waiting_transfer(false, launch_and_read);
}

static bool finish_and_look(struct transfer earlier) {
    OK(clFinish(queue));
    return holds(earlier.host, case_bytes, 1, 0);
}

static void finish_covers_other_threads_waiting_read(void) {
    follow_waiting_transfer(false, finish_and_look);
}

static bool mark_and_read_elsewhere(struct transfer earlier) {
    cl_command_queue other = new_queue(0);
    cl_event marker;
    uint32_t last;
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, &marker));
    OK(clFlush(queue));
    OK(clEnqueueReadBuffer(other, earlier.mem, CL_TRUE, case_bytes - 4, 4, &last, 1, &marker, NULL));
    OK(clReleaseEvent(marker));
    OK(clReleaseCommandQueue(other));
    return last == word_at(case_bytes / 4 - 1, 2);
}

static void marker_covers_other_threads_waiting_write(void) {
    follow_waiting_transfer(true, mark_and_read_elsewhere);
}

/* The thread that is to open the gate enqueues first, so its calls must not wait for the blocked one. */
static void enqueue_returns_while_other_thread_waits_on_same_queue(void) {
    void *result = host_array(case_bytes, 9);
    cl_mem gated = new_buffer(0, case_bytes, NULL);
    cl_mem data = new_filled(LINEAR, 0, 2);
    cl_event gate = new_gate();
    struct background waiter;
    start_background(&waiter,
                     (struct transfer){.mem = gated, .host = host_array(case_bytes, 1), .writes = true, AFTER(gate)});
    sleep_milliseconds(50);
    launch(queue, data, data, case_bytes);
    OK(READ(.mem = data, .host = result));
    OK(clFlush(queue));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    join_thread(waiter.thread);
    OK(clReleaseEvent(gate));
    release(data, gated);
    EXPECT(holds(result, case_bytes, 2, 1));
}

static void *make_round_trips(void *on) {
    static atomic_uint seeds;
    void *host = fresh_pages(case_bytes);
    for (int round = 0; round < 6; round++) {
        uint32_t seed = seeds++;
        cl_mem in = new_filled(LINEAR, CL_MEM_READ_ONLY, seed);
        cl_mem out = new_buffer(0, case_bytes, NULL);
        launch(on, in, out, case_bytes);
        OK(clReleaseMemObject(in));
        OK(READ(.on = on, .mem = out, .host = host, .blocks = round % 2));
        OK(clReleaseMemObject(out));
        OK(round % 2 ? CL_SUCCESS : clFinish(on));
        EXPECT(holds(host, case_bytes, seed, 1));
    }
    munmap(host, case_bytes);
    return NULL;
}

static void threads_create_transfer_and_release_at_once(void) {
    cl_command_queue queues[] = {queue, queue, new_queue(0), new_queue(0)};
    pthread_t threads[COUNT(queues)];
    for (size_t i = 0; i < COUNT(queues); i++)
        threads[i] = start_thread(make_round_trips, queues[i]);
    for (size_t i = 0; i < COUNT(queues); i++) {
        join_thread(threads[i]);
        if (queues[i] != queue)
            OK(clReleaseCommandQueue(queues[i]));
    }
}

static void *enqueue_and_end(void *call) {
    OK(transfer(*(struct transfer *)call));
    return NULL;
}

static void transfer_outlives_the_thread_that_enqueued_it(void) {
    struct transfer call = {.mem = new_filled(LINEAR, 0, 1), .host = host_array(case_bytes, 2)};
    keep_busy(queue, 30, NULL);
    join_thread(start_thread(enqueue_and_end, &call));
    release(call.mem, NULL);
    EXPECT(holds(call.host, case_bytes, 1, 0));
}

const struct test_case thread_cases[] = {
    CASE(waiting_thread_blocks_nobody),
    CASE(shared_queue_sees_whole_writes),
    CASE(kernel_follows_other_threads_waiting_write),
    CASE(kernel_follows_other_threads_waiting_read),
    CASE(finish_covers_other_threads_waiting_read),
    CASE(marker_covers_other_threads_waiting_write),
    CASE(enqueue_returns_while_other_thread_waits_on_same_queue),
    CASE(threads_create_transfer_and_release_at_once),
    CASE(transfer_outlives_the_thread_that_enqueued_it),
    {0},
};
