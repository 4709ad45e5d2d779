/* The context, queue and device of a test, and plain OpenCL to check the library against. */
#include "support.h"

#include <dlfcn.h>
#include <stdio.h>

cl_context context;
cl_device_id device_id;
cl_command_queue queue;
ferry_device *dev;
char warnings[4096];
const struct strict_controls *strict;

/* More than this machine may have CPUs, so that the workers is at work everywhere. */
enum { COPY_THREADS = 3 };

/* A work-item changes 4 KiB, in the widest type where it can: a simulator's time goes by the instruction. */
enum { ITEM_BYTES = 4096 };
static const char *source =
    "#define EVEN 0x00FF00FF00FF00FFUL\n"
    "#define CHANGED(x) (((x) & EVEN) * factor + term * 0x0001000100010001UL & EVEN)\n"
    "kernel void affine(global uchar *data, uint offset, uint bytes, uchar factor, uchar term) {\n"
    "    uint first = get_global_id(0) * 4096;\n"
    "    global uchar *at = data + offset + first, *end = at + min(bytes - first, 4096U);\n"
    "    for (; at < end && (size_t)at % 8; at++)\n"
    "        *at = *at * factor + term;\n"
    "    for (; end - at >= 128; at += 128) {\n"
    "        ulong16 x = vload16(0, (global ulong *)at);\n"
    "        vstore16(CHANGED(x) | CHANGED(x >> 8) << 8, 0, (global ulong *)at);\n"
    "    }\n"
    "    for (global ulong *word; word = (global ulong *)at, end - at >= 8; at += 8)\n"
    "        *word = CHANGED(*word) | CHANGED(*word >> 8) << 8;\n"
    "    for (; at < end; at++)\n"
    "        *at = *at * factor + term;\n"
    "}\n";

static ferry_device *owner;
static cl_program program;
static cl_kernel affine;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct strict_counts before;

void collect_warning(void *user, ferry_log_level level, const char *text) {
    (void)user;
    pthread_mutex_lock(&lock);
    size_t used = strlen(warnings);
    if (level == FERRY_LOG_WARNING)
        snprintf(warnings + used, sizeof warnings - used, "%s\n", text);
    pthread_mutex_unlock(&lock);
}

int open_context(void **state) {
    (void)state;
    OK(ferry_open(ferry_open_params(.profile = "none"), &owner, &err));
    context = ferry_cl_context(owner);
    device_id = ferry_cl_device(owner);
    queue = ferry_cl_queue(owner);
    program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CL(clBuildProgram(program, 0, NULL, "-w", NULL, NULL));
    affine = clCreateKernel(program, "affine", NULL);

    const char *strict_path = getenv("STRICT_DRIVER");
    if (strict_path) {
        void *driver = dlopen(strict_path, RTLD_NOW | RTLD_NOLOAD);
        REQUIRE(driver && strstr(owner->caps.name, "Strict "), "the loader did not pick the strict driver");
        strict = dlsym(driver, "strict_controls");
        REQUIRE(strict, "the strict driver has no controls");
    }
    print_message("on %s\n", owner->caps.name);
    return 0;
}

int close_context(void **state) {
    (void)state;
    CL(clReleaseKernel(affine));
    CL(clReleaseProgram(program));
    ferry_close(&owner);
    return 0;
}

TEST(skipped) {
    skip();
}

int run_with_context(const struct CMUnitTest *tests, size_t count) {
    const char *names = getenv("SKIPPED_TESTS");
    struct CMUnitTest chosen[count];
    for (size_t i = 0; i < count; i++) {
        char word[256];
        snprintf(word, sizeof word, " %s ", tests[i].name);
        chosen[i] =
            names && strstr(names, word) ? (struct CMUnitTest){.name = tests[i].name, .test_func = skipped} : tests[i];
    }
    return _cmocka_run_group_tests("tests", chosen, count, open_context, close_context);
}

int open_device(void **state) {
    (void)state;
    seed_random(1);
    warnings[0] = '\0';
    if (strict)
        before = strict->counts();
    size_t threads = fy_max(owner->settings.copy_threads, COPY_THREADS);
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = "none", .copy_threads = threads, .log = collect_warning),
                  &dev, &err));
    return 0;
}

/* Two things end on other threads, perhaps after clFinish: SVM in its buffer's destructor callback, and the ticket
 * behind a user event. */
static void wait_for_late_releases(void) {
    for (double until = fy_seconds() + 5; strict->counts().live_objects > before.live_objects && fy_seconds() < until;)
        fy_nap();
}

int close_device(void **state) {
    (void)state;
    if (strict)
        strict->inject((struct strict_faults){0});
    CL(clFinish(queue));
    ferry_close(&dev);
    if (strict) {
        wait_for_late_releases();
        assert_int_equal(strict->counts().violations, before.violations);
        assert_int_equal(strict->counts().live_objects, before.live_objects);
        assert_int_equal(strict->counts().uncached_bytes, before.uncached_bytes);
    }
    return 0;
}

bool is_rusticl(void) {
    return !strcmp(dev->caps.platform, "rusticl");
}

bool is_simulated(void) {
    return !strcmp(owner->caps.platform, "Oclgrind");
}

struct ferry_device_info device_info(void) {
    struct ferry_device_info info = FERRY_INIT(ferry_device_info);
    OK(ferry_device_query(dev, &info, &err));
    return info;
}

struct ferry_buffer_info buffer_info(const ferry_buffer *buf) {
    struct ferry_buffer_info info = FERRY_INIT(ferry_buffer_info);
    OK(ferry_buffer_query(buf, &info, &err));
    return info;
}

void force_route(enum fy_route route) {
    dev->engine->pins.limit_bytes = 0;
    for (int direction = 0; direction < FY_DIRECTIONS; direction++) {
        dev->profile.stage_min_bytes[direction] = route == FY_ROUTE_STAGED ? 0 : FY_NEVER;
        dev->profile.map_copy_min_bytes[direction] = route == FY_ROUTE_MAPPED ? 0 : FY_NEVER;
    }
}

cl_mem new_buffer(cl_mem_flags flags, size_t bytes, void *host) {
    cl_int code;
    cl_mem mem = clCreateBuffer(context, flags, bytes, host, &code);
    CL(code);
    return mem;
}

void plain_write(cl_mem mem, size_t bytes, const void *from) {
    CL(clEnqueueWriteBuffer(queue, mem, CL_TRUE, 0, bytes, from, 0, NULL, NULL));
}

void plain_read(cl_mem mem, size_t bytes, void *to) {
    CL(clEnqueueReadBuffer(queue, mem, CL_TRUE, 0, bytes, to, 0, NULL, NULL));
}

void enqueue_affine(cl_mem mem, size_t offset, size_t bytes, uint8_t factor, uint8_t term) {
    size_t items = fy_divide_up(bytes, ITEM_BYTES);
    pthread_mutex_lock(&lock);
    cl_int code = clSetKernelArg(affine, 0, sizeof(cl_mem), &mem);
    code |= clSetKernelArg(affine, 1, sizeof(cl_uint), &(cl_uint){(cl_uint)offset});
    code |= clSetKernelArg(affine, 2, sizeof(cl_uint), &(cl_uint){(cl_uint)bytes});
    code |= clSetKernelArg(affine, 3, sizeof factor, &factor);
    code |= clSetKernelArg(affine, 4, sizeof term, &term);
    code |= clEnqueueNDRangeKernel(queue, affine, 1, NULL, &items, &(size_t){1}, 0, NULL, NULL);
    pthread_mutex_unlock(&lock);
    CL(code);
}

cl_event close_gate(void) {
    cl_event gate = clCreateUserEvent(context, NULL);
    CL(dev->cl->clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL));
    return gate;
}

void open_gate(cl_event gate) {
    CL(clSetUserEventStatus(gate, CL_COMPLETE));
    CL(clReleaseEvent(gate));
}
