#include "harness.h"

#include <pthread.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

const char *case_name = "set-up";
size_t case_bytes;
cl_platform_id platform;
cl_device_id device;
cl_context context;
cl_command_queue queue;

/* ---- Checks ---- */

/* Exit handlers are left out: after a failure they could hang, or bury the message under leaks. */
void fail(const char *file, int line, const char *expectation) {
    fflush(stdout);
    fprintf(stderr, "%s: %s:%d: expected %s\n", case_name, file, line, expectation);
    _Exit(1);
}

void expect_code(const char *file, int line, const char *call, cl_int found, cl_int wanted) {
    if (found != wanted && wanted != CL_SUCCESS && getenv("CASE_PRINTS_CODES")) {
        printf("%s: line %d gives %d\n", case_name, line, found);
        return;
    }
    if (found == wanted)
        return;
    char text[512];
    snprintf(text, sizeof text, "%d, not %d, from %s", wanted, found, call);
    fail(file, line, text);
}

/* ---- Host data ---- */

static void *host_arrays[128];
static size_t host_array_count;

double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

uint32_t word_at(size_t index, uint32_t seed) {
    return (uint32_t)index * 2654435761U + seed * 40503U;
}

/* Arrays are written and compared a block at a time. A sanitizer checks that many times faster than single words. */
enum { BLOCK_WORDS = 256 };
typedef uint32_t four_words __attribute__((vector_size(16)));

__attribute__((no_sanitize("address", "thread", "undefined"))) static void make_block(four_words *block, size_t first,
                                                                                      uint32_t seed, uint32_t added) {
    four_words next = {word_at(first, seed), word_at(first + 1, seed), word_at(first + 2, seed),
                       word_at(first + 3, seed)};
    uint32_t step = word_at(4, 0);
    for (size_t i = 0; i < BLOCK_WORDS / 4; i++, next += step)
        block[i] = next + added;
}

static size_t block_bytes(size_t words_left) {
    return (words_left < BLOCK_WORDS ? words_left : BLOCK_WORDS) * sizeof(uint32_t);
}

void *fill(void *memory, size_t bytes, uint32_t seed) {
    four_words block[BLOCK_WORDS / 4];
    for (size_t first = 0, count = bytes / sizeof(uint32_t); first < count; first += BLOCK_WORDS) {
        make_block(block, first, seed, 0);
        memcpy((uint32_t *)memory + first, block, block_bytes(count - first));
    }
    return memory;
}

bool holds(const void *memory, size_t bytes, uint32_t seed, uint32_t added) {
    four_words block[BLOCK_WORDS / 4];
    /* From the end, where a copy that is still running arrives last. */
    for (size_t first = bytes / sizeof(uint32_t); first;) {
        size_t length = block_bytes(first);
        first -= length / sizeof(uint32_t);
        make_block(block, first, seed, added);
        if (memcmp((const uint32_t *)memory + first, block, length) != 0)
            return false;
    }
    return true;
}

void *host_array(size_t bytes, uint32_t seed) {
    EXPECT(host_array_count < COUNT(host_arrays));
    void *memory = host_arrays[host_array_count++] = malloc(bytes);
    EXPECT(memory);
    return fill(memory, bytes, seed);
}

void *fresh_pages(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(pages != MAP_FAILED);
    return pages;
}

/* ---- Objects and commands ---- */

cl_command_queue new_queue(cl_command_queue_properties properties) {
    cl_int code;
    cl_command_queue made = clCreateCommandQueue(context, device, properties, &code);
    OK(code);
    return made;
}

cl_mem new_buffer(cl_mem_flags flags, size_t bytes, void *host) {
    cl_int code;
    cl_mem made = clCreateBuffer(context, flags, bytes, host, &code);
    OK(code);
    return made;
}

cl_mem new_sub_buffer(cl_mem parent, cl_mem_flags flags, size_t origin, size_t bytes) {
    cl_int code;
    cl_buffer_region region = {origin, bytes};
    cl_mem made = clCreateSubBuffer(parent, flags, CL_BUFFER_CREATE_TYPE_REGION, &region, &code);
    OK(code);
    return made;
}

cl_mem new_rgba_image(cl_mem_flags flags, size_t width, size_t height, void *host) {
    cl_int code;
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = width, .image_height = height};
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_mem made = is_opencl_11() ? clCreateImage2D(context, flags, &format, width, height, 0, host, &code)
                                 : clCreateImage(context, flags, &format, &shape, host, &code);
    OK(code);
    return made;
}

cl_event new_gate(void) {
    cl_int code;
    cl_event made = clCreateUserEvent(context, &code);
    OK(code);
    return made;
}

void open_and_release(cl_event gate) {
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clReleaseEvent(gate));
}

void upload(cl_command_queue on, cl_mem to, const void *from, size_t bytes) {
    OK(clEnqueueWriteBuffer(on, to, CL_TRUE, 0, bytes, from, 0, NULL, NULL));
}

void download(cl_command_queue on, cl_mem from, void *to, size_t bytes) {
    OK(clEnqueueReadBuffer(on, from, CL_TRUE, 0, bytes, to, 0, NULL, NULL));
}

void *map(cl_mem buffer, cl_map_flags flags, size_t bytes) {
    cl_int code;
    void *mapped = clEnqueueMapBuffer(queue, buffer, CL_TRUE, flags, 0, bytes, 0, NULL, NULL, &code);
    OK(code);
    return mapped;
}

void unmap(cl_mem buffer, void *mapped) {
    OK(clEnqueueUnmapMemObject(queue, buffer, mapped, 0, NULL, NULL));
}

void release(cl_mem first, cl_mem second) {
    OK(clFinish(queue));
    OK(clReleaseMemObject(first));
    if (second)
        OK(clReleaseMemObject(second));
}

/* ---- Kernels, built at their first use ---- */

static pthread_mutex_t kernel_lock = PTHREAD_MUTEX_INITIALIZER;
static cl_kernel add_one, spin;
static bool is_simulated;

cl_kernel new_kernel(const char *source, const char *name) {
    cl_int code;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &code);
    OK(code);
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel made = clCreateKernel(program, name, &code);
    OK(code);
    OK(clReleaseProgram(program));
    return made;
}

static const char *const add_one_by_word =
    "kernel void add_one(global const uint *in, global uint *out, uint words) {\n"
    "    size_t i = get_global_id(1) * get_global_size(0) + get_global_id(0);\n"
    "    if (i < words)\n"
    "        out[i] = in[i] + 1;\n"
    "}\n";

/* For a simulator, whose time goes by the instruction and the work-item. */
static const char *const add_one_by_vector =
    "kernel void add_one(global const uint *in, global uint *out, uint words) {\n"
    "    for (uint i = 0; i < words / 16; i++)\n"
    "        vstore16(vload16(i, in) + 1, i, out);\n"
    "    for (uint i = words / 16 * 16; i < words; i++)\n"
    "        out[i] = in[i] + 1;\n"
    "}\n";

void launch_after(cl_command_queue on, cl_mem in, cl_mem out, size_t bytes, cl_uint wait_count,
                  const cl_event *wait_list, cl_event *done) {
    /* One group size and no long axis, since PoCL compiles the kernel again for each kind of range. */
    const size_t width = 4096;
    const size_t group[2] = {64, 1};
    const size_t one[2] = {1, 1};
    cl_uint words = (cl_uint)(bytes / sizeof(cl_uint));
    const size_t items[2] = {width, (words + width - 1) / width};
    pthread_mutex_lock(&kernel_lock);
    if (!add_one)
        add_one = new_kernel(is_simulated ? add_one_by_vector : add_one_by_word, "add_one");
    OK(clSetKernelArg(add_one, 0, sizeof(cl_mem), &in));
    OK(clSetKernelArg(add_one, 1, sizeof(cl_mem), &out));
    OK(clSetKernelArg(add_one, 2, sizeof words, &words));
    OK(clEnqueueNDRangeKernel(on, add_one, 2, NULL, is_simulated ? one : items, is_simulated ? one : group, wait_count,
                              wait_list, done));
    pthread_mutex_unlock(&kernel_lock);
}

void launch(cl_command_queue on, cl_mem in, cl_mem out, size_t bytes) {
    launch_after(on, in, out, bytes, 0, NULL, NULL);
}

static void enqueue_spin(cl_command_queue on, cl_uint steps, cl_event *done) {
    const size_t one = 1;
    OK(clSetKernelArg(spin, 0, sizeof(cl_mem), NULL));
    OK(clSetKernelArg(spin, 1, sizeof steps, &steps));
    OK(clEnqueueNDRangeKernel(on, spin, 1, NULL, &one, &one, 0, NULL, done));
}

static double time_one_spin_step(void) {
    const cl_uint steps = is_simulated ? 4000 : 4000000;
    cl_command_queue own = new_queue(0);
    double best = 1;
    for (int round = 0; round < 3; round++) {
        double began = now();
        enqueue_spin(own, steps, NULL);
        OK(clFinish(own));
        double seconds = (now() - began) / steps;
        best = seconds < best ? seconds : best;
    }
    OK(clReleaseCommandQueue(own));
    return best;
}

void keep_busy(cl_command_queue on, unsigned milliseconds, cl_event *done) {
    static double step_seconds;
    pthread_mutex_lock(&kernel_lock);
    if (!spin) {
        /* An xorshift generator never reaches zero, which the compiler cannot know. */
        spin = new_kernel("kernel void spin(global uint *never, uint steps) {\n"
                          "    uint x = steps | 1;\n"
                          "    while (steps--)\n"
                          "        x ^= x << 13, x ^= x >> 17, x ^= x << 5;\n"
                          "    if (!x)\n"
                          "        *never = 1;\n"
                          "}\n",
                          "spin");
        step_seconds = time_one_spin_step();
    }
    enqueue_spin(on, (cl_uint)(milliseconds * 1e-3 / step_seconds), done);
    pthread_mutex_unlock(&kernel_lock);
}

/* ---- The device ---- */

void open_device(void) {
    const char *wanted = getenv("CASE_PLATFORM");
    cl_platform_id platforms[16];
    cl_uint count;
    OK(clGetPlatformIDs(COUNT(platforms), platforms, &count));
    for (cl_uint i = 0; i < count && i < COUNT(platforms) && !device; i++) {
        char name[256];
        platform = platforms[i];
        OK(clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL));
        is_simulated = !strcmp(name, "Oclgrind");
        if ((!wanted || strstr(name, wanted)) &&
            clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) != CL_SUCCESS)
            device = NULL;
    }
    EXPECT(device);
    cl_int code;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &code);
    OK(code);
    queue = new_queue(0);
}

void close_device(void) {
    OK(clFinish(queue));
    if (add_one)
        OK(clReleaseKernel(add_one));
    if (spin)
        OK(clReleaseKernel(spin));
    OK(clReleaseCommandQueue(queue));
    OK(clReleaseContext(context));
}

bool is_opencl_11(void) {
    char version[256];
    OK(clGetDeviceInfo(device, CL_DEVICE_VERSION, sizeof version, version, NULL));
    return strstr(version, "OpenCL 1.1 ") == version;
}

cl_event new_marker(cl_command_queue on) {
    cl_event marker;
    OK(is_opencl_11() ? clEnqueueMarker(on, &marker) : clEnqueueMarkerWithWaitList(on, 0, NULL, &marker));
    return marker;
}

void enqueue_barrier(cl_command_queue on, cl_event after) {
    if (is_opencl_11())
        OK(after ? clEnqueueWaitForEvents(on, 1, &after) : clEnqueueBarrier(on));
    else
        OK(clEnqueueBarrierWithWaitList(on, after != NULL, after ? &after : NULL, NULL));
}

bool has_images(void) {
    QUERY(clGetDeviceInfo, device, CL_DEVICE_IMAGE_SUPPORT, cl_bool, supported);
    return supported;
}

bool has_out_of_order_queues(void) {
    QUERY(clGetDeviceInfo, device, CL_DEVICE_QUEUE_PROPERTIES, cl_command_queue_properties, offered);
    return offered & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
}

/* ---- Cases ---- */

static size_t started, skipped;

void choose_size(size_t default_bytes, size_t least_bytes) {
    const char *kib = getenv("CASE_KIB");
    case_bytes = kib && *kib ? strtoul(kib, NULL, 10) * KiB : default_bytes;
    size_t step = least_bytes < 64 * KiB ? least_bytes : 64 * KiB;
    if (case_bytes < least_bytes || case_bytes % step) {
        fprintf(stderr, "CASE_KIB must be a multiple of %zu, and at least %zu\n", step / KiB, least_bytes / KiB);
        exit(2);
    }
}

void skip(const char *why) {
    printf("skipped: %s (%s)\n", why, case_name);
    skipped++;
}

static void run_case(const struct test_case *chosen) {
    if (!started++)
        open_device();
    case_name = chosen->name;
    const char *seconds = getenv("CASE_SECONDS");
    if (seconds) {
        printf("begins: %s\n", case_name);
        fflush(stdout);
        alarm((unsigned)strtoul(seconds, NULL, 10));
    }
    chosen->run();
    OK(clFinish(queue));
    fflush(stdout);
    while (host_array_count)
        free(host_arrays[--host_array_count]);
}

static void list_case(const struct test_case *chosen) {
    puts(chosen->name);
}

/* Returns how many cases go by the name. `visit` may be NULL. */
static size_t visit_cases(const struct test_case *const *groups, const char *name,
                          void (*visit)(const struct test_case *)) {
    size_t found = 0;
    for (; *groups; groups++) {
        for (const struct test_case *each = *groups; each->name; each++) {
            bool matches = !strcmp(name, "all") || !strcmp(name, each->name);
            found += matches;
            if (matches && visit)
                visit(each);
        }
    }
    return found;
}

int run_cases(const struct test_case *const *groups, int argc, char **argv) {
    if (argc < 2) {
        visit_cases(groups, "all", list_case);
        return 0;
    }
    for (int i = 1; i < argc; i++) {
        if (!visit_cases(groups, argv[i], NULL)) {
            fprintf(stderr, "there is no case named %s\n", argv[i]);
            return 2;
        }
    }
    for (int i = 1; i < argc; i++)
        visit_cases(groups, argv[i], run_case);
    close_device();
    return skipped == started ? SKIPPED : 0;
}
