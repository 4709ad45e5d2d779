/* Non-blocking transfers, often enough for the accelerator to warm up and to measure the driver. */
#include "semantics.h"

#include <signal.h>
#include <sys/mman.h>

enum { ROUNDS = 8 };

static void start(struct transfer call, bool is_expected_to_end) {
    cl_event done;
    call.event = &done;
    OK(transfer(call));
    EXPECT(is_expected_to_end || status_of(done) > CL_COMPLETE);
    wait_and_release(done);
}

/* The strict driver starts nothing before a flush, so a transfer that has ended was waited for. */
static void expect_unfinished(struct transfer call) {
    for (int round = 0; round < ROUNDS && !call.blocks; round++)
        start(call, false);
}

static void never_wait(void) {
    for_each_transfer(expect_unfinished);
}

static void repeat(struct transfer call) {
    for (int round = 0; round < ROUNDS && !call.blocks; round++)
        start(call, true);
    EXPECT(call.blocks || has_moved(call));
}

static void writes_never_wait(void) {
    struct transfer call = {.mem = new_buffer(0, case_bytes, NULL), .host = host_array(case_bytes, 1)};
    for (int round = 0; round < 2 * ROUNDS; round++) {
        call.writes = round % 2;
        start(call, !call.writes);
    }
    release(call.mem, NULL);
}

static void every_call(void) {
    for_each_transfer(repeat);
}

/* Prints how many of the last reads had ended when their calls returned. */
static void read_behind_kernels(void) {
    struct transfer call = {.mem = new_buffer(0, case_bytes, NULL), .host = host_array(case_bytes, 1)};
    int ended = 0;
    for (int round = 0; round < ROUNDS; round++)
        start(call, true);
    for (int round = 0; round < ROUNDS; round++) {
        cl_event done;
        keep_busy(queue, 200, NULL);
        OK(READ(.mem = call.mem, .host = call.host, .event = &done));
        ended += status_of(done) == CL_COMPLETE;
        wait_and_release(done);
    }
    printf("%d\n", ended);
    release(call.mem, NULL);
}

static void lent_memory(void) {
    void *host = host_array(case_bytes, 1);
    cl_mem lender = new_buffer(CL_MEM_USE_HOST_PTR, case_bytes, host);
    cl_mem data = new_buffer(0, case_bytes, NULL);
    repeat((struct transfer){.mem = data, .host = fill(host, case_bytes, 2), .writes = true});
    release(data, lender);
}

static void *slow_page;
static atomic_int is_copying;

static void hold_up_the_copy(int number) {
    (void)number;
    mprotect(slow_page, 1, PROT_READ);
    is_copying = 1;
    sleep_milliseconds(500);
}

static void two_threads_share_a_queue(void) {
    struct background uploader;
    struct transfer call = {.mem = new_buffer(0, case_bytes, NULL), .host = fresh_pages(case_bytes), .writes = true};
    for (int round = 0; round < ROUNDS; round++)
        upload(queue, call.mem, call.host, case_bytes);
    EXPECT(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = hold_up_the_copy}, NULL) == 0);
    EXPECT(mprotect(slow_page = call.host, 1, PROT_NONE) == 0);
    start_background(&uploader, call);
    EXPECT(wait_for(&is_copying));
    OK(clEnqueueMarkerWithWaitList(queue, 0, NULL, NULL));
    join_thread(uploader.thread);
    for (int round = 0; round < ROUNDS; round++)
        upload(queue, call.mem, call.host, case_bytes);
    release(call.mem, NULL);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(never_wait),
        CASE(writes_never_wait),
        CASE(every_call),
        CASE(read_behind_kernels),
        CASE(lent_memory),
        CASE(two_threads_share_a_queue),
        {0},
    };
    choose_size(16 * MiB, MiB);
    return run_cases((const struct test_case *[]){cases, NULL}, argc, argv);
}
