/* The end of the process, or of the library, with work in flight. */
#include "hardships.h"

#include "../usage.h"

#include <dlfcn.h>
#include <unistd.h>

#define BYTES (4 * MiB)
enum { TICKETS = 8 };

static struct job job;
static const uint8_t *noise;
static cl_mem mem;
static uint8_t result[BYTES];
static ferry_ticket *tickets[TICKETS];

/* Handlers run newest first, so `at_exit` comes after the library's and before the driver's. */
static void set_up(void (*at_exit)(void)) {
    job = new_job((struct ferry_open_params){0}, BYTES);
    force_route(job.dev, FY_ROUTE_STAGED);
    noise = any_noise(&job);
    mem = new_mem(job.dev, BYTES);
    OK(ferry_write(job.dev, mem, 0, BYTES, noise, &err));
    REQUIRE(!at_exit || atexit(at_exit) == 0, "no memory");
}

static struct ferry_transfer_params download(ferry_ticket **ticket) {
    return *ferry_transfer_params(.mem = mem, .bytes = BYTES, .to = result, .ticket = ticket);
}

static void expect_no_thread_at_work(void) {
    for (size_t i = 0; i < TICKETS; i++)
        REQUIRE(ferry_ticket_done(tickets[i]), "a thread is calling the driver while that shuts down");
    OK(ferry_ticket_wait(&tickets[TICKETS - 1], &err));
    SAME(result, noise, BYTES);
}

void exit_in_flight(void) {
    set_up(expect_no_thread_at_work);
    for (size_t i = 0; i < TICKETS; i++) {
        struct ferry_transfer_params params = download(&tickets[i]);
        OK(ferry_transfer(job.dev, &params, &err));
    }
}

void exit_behind_gate(void) {
    static cl_event gate;
    set_up(NULL);
    gate = clCreateUserEvent(ferry_cl_context(job.dev), NULL);
    struct ferry_transfer_params params = download(tickets);
    params.wait_list = &gate;
    params.wait_count = 1;
    OK(ferry_transfer(job.dev, &params, &err));
    alarm(30);
}

static void download_and_check(void) {
    struct ferry_transfer_params params = download(tickets);
    memset(result, 0, BYTES);
    OK(ferry_transfer(job.dev, &params, &err));
    OK(ferry_ticket_wait(tickets, &err));
    SAME(result, noise, BYTES);
}

static void use_and_close(void) {
    download_and_check();
    REQUIRE(strstr(device_info(job.dev).last_fallback, "exiting"), "a thread was given work during exit");
    ferry_close(&job.dev);
}

void tickets_during_exit(void) {
    set_up(use_and_close);
    download_and_check();
}

/* The library's threads and the driver's callbacks outlive a dlclose, so its code has to as well. */
void dlclose_in_flight(void) {
    set_up(NULL);
    void *library = dlopen(SHARED_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(library, "%s", dlerror());
#define LOADED(name) ((__typeof__(name) *)dlsym(library, #name))
    __typeof__(ferry_ticket_wait) *wait = LOADED(ferry_ticket_wait);
    __typeof__(ferry_close) *close_device = LOADED(ferry_close);
    ferry_device *dev;
    size_t threads = thread_count();
    OK(LOADED(ferry_open)(ferry_open_params(.queue = ferry_cl_queue(job.dev), .profile = "none", .copy_threads = 3),
                          &dev, &err));
    force_route(dev, FY_ROUTE_STAGED);
    cl_event gate = clCreateUserEvent(ferry_cl_context(job.dev), NULL);
    struct ferry_transfer_params params = download(tickets);
    params.wait_list = &gate;
    params.wait_count = 1;
    OK(LOADED(ferry_transfer)(dev, &params, &err));
    REQUIRE(thread_count() > threads, "no thread has the transfer");

    REQUIRE(dlclose(library) == 0, "%s", dlerror());
    CL(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(wait(tickets, &err));
    SAME(result, noise, BYTES);
    close_device(&dev);
    CL(clReleaseEvent(gate));
}
