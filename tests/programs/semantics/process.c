/* Exit, fork and signals. */
#include "semantics.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

struct traffic {
    cl_mem data;
    void *host;
    atomic_int rounds, should_stop;
};

static void *keep_transferring(void *argument) {
    struct traffic *traffic = argument;
    while (!traffic->should_stop) {
        upload(queue, traffic->data, traffic->host, case_bytes);
        download(queue, traffic->data, traffic->host, case_bytes);
        traffic->rounds++;
    }
    return NULL;
}

static struct traffic new_traffic(void) {
    return (struct traffic){.data = new_buffer(0, case_bytes, NULL), .host = host_array(case_bytes, 1)};
}

static void fork_and_exit(void) {
    int status;
    fflush(stdout);
    pid_t child = fork();
    EXPECT(child >= 0);
    if (!child) {
        alarm(10);
        exit(0);
    }
    EXPECT(waitpid(child, &status, 0) == child);
    EXPECT_CODE(status, 0);
}

static void forked_child_calls_exit(void) {
    if (ran_in_child(NO_LEAK_CHECK))
        return;
    struct traffic traffic = new_traffic();
    upload(queue, traffic.data, traffic.host, case_bytes);
    fork_and_exit();
    EXPECT(object_holds(LINEAR, traffic.data, 1, 0));
    release(traffic.data, NULL);
}

static void fork_during_other_threads_transfer(void) {
    if (ran_in_child(NO_LEAK_CHECK))
        return;
    struct traffic traffic = new_traffic();
    pthread_t thread = start_thread(keep_transferring, &traffic);
    EXPECT(wait_for(&traffic.rounds));
    for (int round = 0; round < 4; round++)
        fork_and_exit();
    traffic.should_stop = 1;
    join_thread(thread);
    EXPECT(holds(traffic.host, case_bytes, 1, 0));
    release(traffic.data, NULL);
}

/* As a library does that is not thread-safe. It adds its handlers before OpenCL is used, so they run last. */
static pthread_mutex_t device_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int forks_begun, forks_done;
static cl_mem used_in_child;

static void lock_for_fork(void) {
    forks_begun++;
    pthread_mutex_lock(&device_mutex);
}

static void unlock_after_fork(void) {
    pthread_mutex_unlock(&device_mutex);
}

static void unlock_in_child(void) {
    for (int round = 0; used_in_child && round < 1000; round++) {
        OK(clRetainMemObject(used_in_child));
        OK(clReleaseMemObject(used_in_child));
    }
    unlock_after_fork();
}

__attribute__((constructor)) static void add_fork_handlers(void) {
    pthread_atfork(lock_for_fork, unlock_after_fork, unlock_in_child);
}

static void *use_device_during_fork(void *has_locked) {
    pthread_mutex_lock(&device_mutex);
    ++*(atomic_int *)has_locked;
    EXPECT(wait_for(&forks_begun));
    cl_mem data = new_filled(LINEAR, 0, 4);
    EXPECT(object_holds(LINEAR, data, 4, 0));
    release(data, NULL);
    pthread_mutex_unlock(&device_mutex);
    EXPECT(wait_for(&forks_done)); /* ThreadSanitizer would report a thread that has ended as the child's leak */
    return NULL;
}

static void fork_handler_waits_for_other_threads_calls(void) {
    if (ran_in_child(NO_LEAK_CHECK))
        return;
    atomic_int has_locked = 0;
    pthread_t thread = start_thread(use_device_during_fork, &has_locked);
    EXPECT(wait_for(&has_locked));
    fork_and_exit();
    forks_done++;
    join_thread(thread);
}

static void fork_handler_calls_opencl_in_the_child(void) {
    if (ran_in_child(NO_LEAK_CHECK))
        return;
    cl_mem data = used_in_child = new_buffer(0, case_bytes, NULL);
    fork_and_exit();
    used_in_child = NULL;
    release(data, NULL);
}

static void *exit_after_first_round(void *argument) {
    struct traffic *traffic = argument;
    EXPECT(wait_for(&traffic->rounds));
    exit(0);
}

/* A driver that is shutting down may refuse the last calls, so their codes do not count. */
static void thread_calls_exit_during_a_transfer(void) {
    if (ran_in_child(NO_LEAK_CHECK))
        return;
    struct traffic traffic = new_traffic();
    pthread_detach(start_thread(exit_after_first_round, &traffic));
    for (;; traffic.rounds++) {
        WRITE(.mem = traffic.data, .host = traffic.host, .blocks = true);
        READ(.mem = traffic.data, .host = traffic.host, .blocks = true);
    }
}

static void exit_while_other_thread_waits_at_a_gate(void) {
    static struct background waiter;
    static cl_event gate;
    if (ran_in_child(NO_LEAK_CHECK))
        return;
    struct traffic traffic = new_traffic();
    upload(queue, traffic.data, traffic.host, case_bytes);
    gate = new_gate();
    start_background(&waiter, (struct transfer){.mem = traffic.data, .host = traffic.host, AFTER(gate)});
    pthread_detach(waiter.thread);
    sleep_milliseconds(50);
    exit(0);
}

static struct traffic left_for_exit;

static void transfer_and_release_everything(void) {
    upload(queue, left_for_exit.data, fill(left_for_exit.host, case_bytes, 2), case_bytes);
    EXPECT(object_holds(LINEAR, left_for_exit.data, 2, 0));
    release(left_for_exit.data, new_filled(LINEAR, 0, 3));
    close_device();
}

/* Handlers run newest first, so this one follows any that the first transfer registers. */
static void atexit_handler_transfers_and_releases(void) {
    if (ran_in_child(NULL))
        return;
    EXPECT(atexit(transfer_and_release_everything) == 0);
    left_for_exit = new_traffic();
    upload(queue, left_for_exit.data, left_for_exit.host, case_bytes);
    for (uint32_t round = 0; round < 3; round++)
        release(new_filled(LINEAR, 0, round), NULL);
    exit(0);
}

static atomic_int interruptions;

static void count_interruption(int number) {
    (void)number;
    interruptions++;
}

static void signals_do_not_disturb_a_transfer(void) {
    struct sigaction before;
    EXPECT(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_interruption}, &before) == 0);
    struct traffic traffic = new_traffic();
    pthread_t thread = start_thread(keep_transferring, &traffic);
    interruptions = 0;
    while (traffic.rounds < 8 || !interruptions) {
        EXPECT(pthread_kill(thread, SIGUSR1) == 0);
        usleep(200);
    }
    traffic.should_stop = 1;
    join_thread(thread);
    EXPECT(sigaction(SIGUSR1, &before, NULL) == 0);
    EXPECT(holds(traffic.host, case_bytes, 1, 0));
    release(traffic.data, NULL);
}

const struct test_case process_cases[] = {
    CASE(forked_child_calls_exit),
    CASE(fork_during_other_threads_transfer),
    CASE(fork_handler_waits_for_other_threads_calls),
    CASE(fork_handler_calls_opencl_in_the_child),
    CASE(thread_calls_exit_during_a_transfer),
    CASE(exit_while_other_thread_waits_at_a_gate),
    CASE(atexit_handler_transfers_and_releases),
    CASE(signals_do_not_disturb_a_transfer),
    {0},
};
