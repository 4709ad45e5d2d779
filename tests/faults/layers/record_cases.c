/* record_cases CASE: how a process can end under the recorder. A hang is the failure of those with a signal. */
#include "attach.h"

#include "layer/record/lock.h"
#include "layer/record/recording.h"

#include <signal.h>
#include <unistd.h>

cl_int clDeinitLayer(void);

static cl_context context;
static cl_command_queue queue;
static cl_mem mem;
static char host[4 * KiB];

static void leave(int number) {
    (void)number;
    exit(0); /* NOLINT(bugprone-signal-handler): programs do it all the same */
}

static void begin(void (*change)(cl_icd_dispatch *driver)) {
    attach(change);
    context = cl.clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = cl.clCreateCommandQueue(context, device, 0, NULL);
    mem = cl.clCreateBuffer(context, 0, sizeof host, NULL, NULL);
    signal(SIGINT, leave);
    alarm(20);
}

static void write_later(void) {
    CL(cl.clEnqueueWriteBuffer(queue, mem, CL_FALSE, 0, sizeof host, host, 0, NULL, NULL));
}

static void clean_up(void) {
    CL(cl.clFinish(queue));
    CL(cl.clReleaseMemObject(mem));
    CL(cl.clReleaseCommandQueue(queue));
    CL(cl.clReleaseContext(context));
}

/* ---- The handler interrupts the holder of a lock of the recorder's ---- */

static void clean_up_everything(void) {
    clean_up();
    REQUIRE(held_objects() == 0, "%ld OpenCL objects are left", held_objects());
}

static void *work(void *unused) {
    write_later();
    clean_up_everything();
    return unused;
}

static void join_worker(void) {
    pthread_t worker;
    REQUIRE(pthread_create(&worker, NULL, work, NULL) == 0 && pthread_join(worker, NULL) == 0, "no thread");
    REQUIRE(!fy_is_recording(), "the recording goes on with calls missing");
}

static void exit_under(enum fy_lock lock, void (*at_exit)(void)) {
    begin(NULL);
    atexit(at_exit);
    REQUIRE(fy_lock_take(lock), "the lock is taken");
    raise(SIGINT);
}

/* ---- It interrupts a call that holds a lock of the driver's ---- */

static cl_icd_dispatch driver;
static pthread_mutex_t event_lock = PTHREAD_MUTEX_INITIALIZER;

static cl_int CL_API_CALL interrupted_query(cl_event event, cl_event_info what, size_t room, void *to, size_t *needed) {
    pthread_mutex_lock(&event_lock);
    raise(SIGINT);
    pthread_mutex_unlock(&event_lock);
    return driver.clGetEventInfo(event, what, room, to, needed);
}

static void lock_in_queries(cl_icd_dispatch *table) {
    driver = *table;
    table->clGetEventInfo = interrupted_query;
}

static void exit_in_the_driver(void) {
    cl_event event;
    begin(lock_in_queries);
    atexit(clean_up);
    CL(cl.clEnqueueWriteBuffer(queue, mem, CL_FALSE, 0, sizeof host, host, 0, NULL, &event));
    cl.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(cl_int), &(cl_int){0}, NULL);
}

/* ---- The loader stops the layer ---- */

static void stop_layer(void) {
    begin(NULL);
    long programs_objects = held_objects();
    write_later();
    CL(clFinish(queue));
    REQUIRE(held_objects() > programs_objects, "the recorder holds no event");
    CL(clDeinitLayer());
    REQUIRE(held_objects() == programs_objects, "the recorder keeps an event");
    exit(0);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2, "Usage: %s CASE", argv[0]);
    if (!strcmp(argv[1], "exit-under-lists"))
        exit_under(FY_LISTS_LOCK, clean_up_everything);
    else if (!strcmp(argv[1], "join-under-lists"))
        exit_under(FY_LISTS_LOCK, join_worker);
    else if (!strcmp(argv[1], "join-under-log"))
        exit_under(FY_LOG_LOCK, join_worker);
    else if (!strcmp(argv[1], "exit-in-driver"))
        exit_in_the_driver();
    else if (!strcmp(argv[1], "stop"))
        stop_layer();
    return 1;
}
