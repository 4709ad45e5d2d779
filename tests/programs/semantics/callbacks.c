/* Callbacks run on the driver's threads, where nothing may wait. They bite hardest with POCL_MAX_PTHREAD_COUNT=1. */
#include "semantics.h"

struct errand {
    void (*run)(struct errand *errand);
    struct transfer call;
    cl_context context;
    atomic_int is_done;
};

static void CL_CALLBACK run_errand(cl_event event, cl_int status, void *argument) {
    struct errand *errand = argument;
    (void)event;
    OK(status);
    errand->run(errand);
    errand->is_done = 1;
}

/* The gate keeps the callback from running at once, on this thread. */
static void run_after_kernel(struct errand *errand, unsigned milliseconds) {
    cl_event gate = new_gate();
    cl_event done;
    OK(clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL));
    keep_busy(queue, milliseconds, &done);
    OK(clSetEventCallback(done, CL_COMPLETE, run_errand, errand));
    open_and_release(gate);
    OK(clFlush(queue));
    OK(clReleaseEvent(done));
}

static void prepare_kernel(void) {
    keep_busy(queue, 0, NULL);
    OK(clFinish(queue));
}

static void enqueue_transfer(struct errand *errand) {
    OK(transfer(errand->call));
    OK(clFlush(errand->call.on ? errand->call.on : queue));
}

static void check_enqueued_by_callback(struct transfer call) {
    if (call.blocks)
        return;
    struct errand errand = {.run = enqueue_transfer, .call = call};
    run_after_kernel(&errand, 5);
    EXPECT(wait_for(&errand.is_done));
    OK(clFinish(queue));
    EXPECT(has_moved(call));
}

static void callback_enqueues_transfer(void) {
    prepare_kernel();
    for_each_transfer(check_enqueued_by_callback);
}

static void look_at_result(struct errand *errand) {
    EXPECT(holds(errand->call.host, case_bytes, 1, 0));
}

static void wipe_source(struct errand *errand) {
    memset(errand->call.host, 0, case_bytes);
}

static void check_own_callback(struct transfer call) {
    struct errand errand = {.run = call.writes ? wipe_source : look_at_result, .call = call};
    cl_event done;
    call.event = &done;
    OK(transfer(call));
    OK(clSetEventCallback(done, CL_COMPLETE, run_errand, &errand));
    OK(clReleaseEvent(done));
    OK(clFlush(queue));
    EXPECT(wait_for(&errand.is_done));
    EXPECT(has_moved(call));
}

static void callback_owns_the_host_memory(void) {
    for_each_transfer(check_own_callback);
}

static pthread_mutex_t program_lock = PTHREAD_MUTEX_INITIALIZER;

static void take_lock(struct errand *errand) {
    (void)errand;
    pthread_mutex_lock(&program_lock);
    pthread_mutex_unlock(&program_lock);
}

static void check_under_lock(struct transfer call) {
    if (call.blocks)
        return;
    struct errand errand = {.run = take_lock};
    pthread_mutex_lock(&program_lock);
    run_after_kernel(&errand, 20);
    OK(transfer(call));
    pthread_mutex_unlock(&program_lock);
    EXPECT(wait_for(&errand.is_done));
    OK(clFinish(queue));
    EXPECT(has_moved(call));
}

static void callback_takes_mutex_that_enqueuing_thread_holds(void) {
    prepare_kernel();
    for_each_transfer(check_under_lock);
}

/* Runs the errand once while a blocking transfer waits for its kernel, and once while transfers are under way. */
static void run_during_transfers(void (*prepare)(struct errand *), void (*conclude)(struct errand *)) {
    void *host = host_array(case_bytes, 1);
    cl_mem data = new_buffer(0, case_bytes, NULL);
    cl_command_queue other = new_queue(0);
    prepare_kernel();
    for (int round = 0; round < 2; round++) {
        struct errand errand = {0};
        prepare(&errand);
        run_after_kernel(&errand, 20);
        do {
            upload(round ? other : queue, data, host, case_bytes);
            download(round ? other : queue, data, memset(host, 0, case_bytes), case_bytes);
        } while (!errand.is_done);
        EXPECT(holds(host, case_bytes, 1, 0));
        if (conclude)
            conclude(&errand);
    }
    OK(clReleaseCommandQueue(other));
    release(data, NULL);
}

static void prepare_read(struct errand *errand) {
    errand->run = enqueue_transfer;
    errand->call = (struct transfer){.mem = new_filled(LINEAR, 0, 3), .host = host_array(case_bytes, 9)};
}

static void conclude_read(struct errand *errand) {
    release(errand->call.mem, NULL);
    EXPECT(holds(errand->call.host, case_bytes, 3, 0));
}

static void callback_enqueues_during_a_transfer(void) {
    run_during_transfers(prepare_read, conclude_read);
}

static void replace_buffer(struct errand *errand) {
    OK(clReleaseMemObject(errand->call.mem));
    errand->call.mem = new_buffer(CL_MEM_COPY_HOST_PTR, case_bytes, errand->call.host);
}

static void prepare_replacement(struct errand *errand) {
    errand->run = replace_buffer;
    errand->call = (struct transfer){.mem = new_filled(LINEAR, 0, 3), .host = host_array(case_bytes, 4)};
}

static void conclude_replacement(struct errand *errand) {
    EXPECT(object_holds(LINEAR, errand->call.mem, 4, 0));
    release(errand->call.mem, NULL);
}

static void callback_releases_and_creates_buffer_during_a_transfer(void) {
    run_during_transfers(prepare_replacement, conclude_replacement);
}

static void release_everything(struct errand *errand) {
    OK(clReleaseMemObject(errand->call.mem));
    OK(clReleaseCommandQueue(errand->call.on));
    OK(clReleaseContext(errand->context));
}

static void prepare_used_objects(struct errand *errand) {
    cl_int code;
    errand->run = release_everything;
    errand->call.host = host_array(case_bytes, 3);
    errand->call.on = clCreateCommandQueue(errand->context, device, 0, &code);
    OK(code);
    errand->call.mem = clCreateBuffer(errand->context, CL_MEM_COPY_HOST_PTR, case_bytes, errand->call.host, &code);
    OK(code);
    download(errand->call.on, errand->call.mem, errand->call.host, case_bytes);
}

static void prepare_queue(struct errand *errand) {
    OK(clRetainContext(errand->context = context));
    prepare_used_objects(errand);
}

static void callback_releases_queue_during_a_transfer(void) {
    run_during_transfers(prepare_queue, NULL);
}

static void prepare_context(struct errand *errand) {
    cl_int code;
    errand->context = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    OK(code);
    prepare_used_objects(errand);
}

static void callback_releases_context_during_a_transfer(void) {
    run_during_transfers(prepare_context, NULL);
}

/* The queue and the context end on the driver's thread, inside a callback of their own last command. */
static void callback_releases_its_own_context(void) {
    struct errand errand = {0};
    cl_event done;
    cl_int code;
    prepare_context(&errand);
    cl_event gate = clCreateUserEvent(errand.context, &code);
    OK(code);
    OK(READ(.on = errand.call.on, .mem = errand.call.mem, .host = errand.call.host, AFTER(gate), .event = &done));
    OK(clSetEventCallback(done, CL_COMPLETE, run_errand, &errand));
    OK(clFlush(errand.call.on));
    open_and_release(gate);
    EXPECT(wait_for(&errand.is_done));
    wait_and_release(done);
}

static pthread_mutex_t registering = PTHREAD_MUTEX_INITIALIZER;

static void CL_CALLBACK count_under_mutex(cl_event event, cl_int status, void *count) {
    pthread_mutex_lock(&registering);
    count_event(event, status, count);
    pthread_mutex_unlock(&registering);
}

/* It relies on the transfer being incomplete, which only the strict driver makes sure of. */
static void callback_of_a_transfer_takes_mutex_held_while_it_is_set(void) {
    SKIP_UNLESS(is_strict_driver(), "a driver that is quick runs the callback at once");
    static atomic_int calls;
    cl_event done;
    cl_mem data = new_buffer(0, case_bytes, NULL);
    void *host = host_array(case_bytes, 1);
    calls = 0;
    pthread_mutex_lock(&registering);
    OK(WRITE(.mem = data, .host = host, .event = &done));
    OK(clSetEventCallback(done, CL_COMPLETE, count_under_mutex, &calls));
    pthread_mutex_unlock(&registering);
    wait_and_release(done);
    EXPECT(wait_for(&calls) == 1);
    release(data, NULL);
}

const struct test_case callback_cases[] = {
    CASE(callback_of_a_transfer_takes_mutex_held_while_it_is_set),
    CASE(callback_enqueues_transfer),
    CASE(callback_owns_the_host_memory),
    CASE(callback_takes_mutex_that_enqueuing_thread_holds),
    CASE(callback_enqueues_during_a_transfer),
    CASE(callback_releases_and_creates_buffer_during_a_transfer),
    CASE(callback_releases_queue_during_a_transfer),
    CASE(callback_releases_context_during_a_transfer),
    CASE(callback_releases_its_own_context),
    {0},
};
