/* The shared library on small stacks, and stages that leave their thread. It needs no kernel, so any driver will do. */
#include "cases.h"

#include <clferry.h>
#include <unistd.h>
#include <unwind.h>

#define OK(call) expect((call) == FERRY_OK, __LINE__, #call, err.text)

enum { ROWS = 64, ROW_BYTES = 96 << 10, BYTES = ROWS * ROW_BYTES };

static ferry_error err;
static ferry_device *dev;
static unsigned char source[BYTES], result[BYTES];

static void open_device(void) {
    for (size_t i = 0; i < BYTES; i++)
        source[i] = (unsigned char)(i * 2654435761U >> 13);
    OK(ferry_open(ferry_open_params(.profile = "none", .copy_threads = 3), &dev, &err));
}

static void transfer_both_ways(void) {
    ferry_ticket *ticket;
    cl_mem mem = clCreateBuffer(ferry_cl_context(dev), 0, BYTES, NULL, NULL);
    memset(result, 0, BYTES);
    OK(ferry_write(dev, mem, 0, BYTES, source, &err));
    OK(ferry_transfer(dev, ferry_transfer_params(.mem = mem, .bytes = BYTES, .to = result, .ticket = &ticket), &err));
    OK(ferry_ticket_wait(&ticket, &err));
    EXPECT(!memcmp(source, result, BYTES));
    clReleaseMemObject(mem);
}

/* ---- A flow: the device copies, and the CPU inverts ---- */

static void (*leave)(void);

static int copy_rows(void *user, const struct ferry_band *band) {
    (void)user;
    const struct ferry_view *from = band->views[0];
    const struct ferry_view *to = band->views[1];
    return clEnqueueCopyBuffer(band->queue, from->mem, to->mem, from->offset, to->offset, from->bytes, 0, NULL, NULL);
}

static int invert_rows(void *user, const struct ferry_band *band) {
    (void)user;
    if (leave && band->index == 2)
        leave();
    unsigned char *data = band->views[1]->data;
    for (size_t i = 0; i < band->views[1]->bytes; i++)
        data[i] = (unsigned char)~data[i];
    return 0;
}

static ferry_pipeline *pipeline;

static void create_pipeline(uint32_t flags, const char *strategy) {
    const struct ferry_array arrays[] = {{.data = source, .row_bytes = ROW_BYTES, .role = FERRY_IN},
                                         {.data = result, .row_bytes = ROW_BYTES, .role = FERRY_OUT}};
    const struct ferry_stage stages[] = {
        {.run = copy_rows, .side = FERRY_DEVICE, .reads = FERRY_BIT(0), .writes = FERRY_BIT(1)},
        {.run = invert_rows, .side = FERRY_HOST, .reads = FERRY_BIT(1), .writes = FERRY_BIT(1), .flags = flags}};
    OK(ferry_pipeline_create(dev,
                             ferry_pipeline_params(FERRY_STAGES(stages), FERRY_ARRAYS(arrays), .rows = ROWS,
                                                   .band_rows = ROWS / 8, .strategy = strategy),
                             &pipeline, &err));
}

static void run_and_destroy_pipeline(void) {
    leave = NULL;
    memset(result, 0, BYTES);
    OK(ferry_pipeline_run(pipeline, &err));
    for (size_t i = 0; i < BYTES; i++)
        EXPECT((result[i] ^ source[i]) == 0xFF);
    ferry_pipeline_destroy(&pipeline);
    EXPECT(!pipeline);
}

/* ---- Stacks ---- */

static void *do_everything(void *unused) {
    open_device();
    transfer_both_ways();
    create_pipeline(0, "staged");
    run_and_destroy_pipeline();
    create_pipeline(FERRY_THREADED, "pinned");
    run_and_destroy_pipeline();
    ferry_close(&dev);
    return unused;
}

static void on_the_default_stack(void) {
    on_thread(0, do_everything);
}

static void on_a_quarter_of_musls_stack(void) {
    /* PoCL needs more than that to find its devices. */
    cl_platform_id platform;
    cl_device_id device;
    EXPECT(!clGetPlatformIDs(1, &platform, NULL) && !clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    on_thread(32 << 10, do_everything);
}

/* ---- Stages that do not return. The pipeline must run again afterwards. ---- */

static void exit_thread(void) {
    pthread_exit(source);
}

static void cancel_thread(void) {
    pthread_cancel(pthread_self());
    pause();
}

static void throw_exception(void) {
    static struct _Unwind_Exception exception;
    _Unwind_RaiseException(&exception);
}

static void *run_pipeline(void *unused) {
    ferry_pipeline_run(pipeline, &err);
    return unused;
}

static void leave_callers_thread(void (*how)(void), const void *expected) {
    open_device();
    create_pipeline(0, "pinned");
    leave = how;
    EXPECT(on_thread(0, run_pipeline) == expected);
    run_and_destroy_pipeline();
    ferry_close(&dev);
}

static void leave_librarys_thread(void (*how)(void)) {
    open_device();
    create_pipeline(FERRY_THREADED, "pinned");
    leave = how;
    EXPECT(ferry_pipeline_run(pipeline, &err) != FERRY_OK);
    run_and_destroy_pipeline();
    ferry_close(&dev);
}

static void a_stage_exits(void) {
    leave_callers_thread(exit_thread, source);
}

static void a_stage_is_cancelled(void) {
    leave_callers_thread(cancel_thread, PTHREAD_CANCELED); /* NOLINT(performance-no-int-to-ptr) */
}

static void a_threaded_stage_exits(void) {
    leave_librarys_thread(exit_thread);
}

static void a_threaded_stage_throws(void) {
    leave_librarys_thread(throw_exception);
}

int main(int count, char **words) {
    static const struct test_case cases[] = {
        CASE(on_the_default_stack),
        CASE(on_a_quarter_of_musls_stack),
        CASE(a_stage_exits),
        CASE(a_stage_is_cancelled),
        CASE(a_threaded_stage_exits),
        CASE(a_threaded_stage_throws),
        {0},
    };
    return run_case(cases, count, words);
}
