#include "harness.hpp"

#include <chrono>
#include <csetjmp>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <random>
#include <thread>

extern "C" {
#include <cmocka.h>
}

const strict_controls *strict;

namespace {

struct test_case {
    const char *name;
    void (*body)();
    bool needs_strict;
};

// A function, since tests are added before main.
std::vector<test_case> &test_cases() {
    static std::vector<test_case> all;
    return all;
}

constexpr std::size_t device_count = 2;
ferry_device *owners[device_count];
cl_kernel kernels[device_count];

std::mutex warnings_mutex;
std::string warnings;
std::minstd_rand generator;

void collect_warning(void *, ferry_log_level level, const char *text) {
    const std::lock_guard<std::mutex> lock(warnings_mutex);
    if (level == FERRY_LOG_WARNING)
        warnings.append(text).append("\n");
}

cl_kernel build_step(cl_context context) {
    const char *source =
        "kernel void step_on(global const uint *in, uint from, global uint *out, uint to, uint count) {"
        "    for (uint i = 0; i < count; i++)"
        "        out[to + i] = 3 * in[from + i] + 1;"
        "}";
    cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
    CL(clBuildProgram(program, 0, nullptr, "-w", nullptr, nullptr));
    cl_kernel kernel = clCreateKernel(program, "step_on", nullptr);
    CL(clReleaseProgram(program));
    return kernel;
}

void open_machine() {
    auto params = FERRY_INIT(ferry_open_params);
    params.profile = "none";
    for (std::size_t d = 0; d < device_count; d++) {
        params.device = d && std::getenv("DISTINCT_DEVICES") ? "1" : "0";
        ferry_error cause;
        if (ferry_open(&params, &owners[d], &cause) != FERRY_OK)
            throw ferry::error(cause);
        kernels[d] = build_step(ferry_cl_context(owners[d]));
    }
    if (const char *path = std::getenv("STRICT_DRIVER")) {
        void *driver = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
        CHECK(driver);
        strict = static_cast<const strict_controls *>(dlsym(driver, "strict_controls"));
        CHECK(strict);
    }
}

void close_machine() {
    for (std::size_t d = 0; d < device_count; d++) {
        CL(clReleaseKernel(kernels[d]));
        ferry_close(&owners[d]);
    }
}

void run_and_count(void (*body)()) {
    generator.seed(1);
    {
        const std::lock_guard<std::mutex> lock(warnings_mutex);
        warnings.clear();
    }
    const strict_counts before = strict ? strict->counts() : strict_counts{};
    body();
    for (const ferry_device *owner : owners)
        CL(clFinish(ferry_cl_queue(owner)));
    if (!strict)
        return;
    // Some objects end on the library's or the driver's threads.
    const auto until = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    while (strict->counts().live_objects > before.live_objects && std::chrono::steady_clock::now() < until)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    CHECK(strict->counts().live_objects == before.live_objects);
    CHECK(strict->counts().violations == before.violations);
}

bool passes(void (*body)()) {
    try {
        body();
        return true;
    } catch (const failed_check &failure) {
        print_error("%s\n", failure.text.c_str());
    } catch (const std::exception &failure) {
        print_error("unexpected exception: %s\n", failure.what());
    } catch (...) {
        print_error("unexpected exception\n");
    }
    return false;
}

void run_case(void **state) {
    static const test_case *current;
    current = static_cast<const test_case *>(*state);
    const bool has_passed = passes([] { run_and_count(current->body); });
    if (strict)
        strict->inject({});
    assert_true(has_passed);
}

} // namespace

bool add_test(const char *name, void (*body)(), bool needs_strict) noexcept {
    test_cases().push_back({name, body, needs_strict});
    return true;
}

void fail_check(const char *file, int line, const std::string &text) {
    throw failed_check{std::string(file) + ":" + std::to_string(line) + ": " + text};
}

void check_error(const char *file, int line, const ferry::error &found, ferry_status status, const char *cause) {
    if (found.status() != status || !std::strstr(found.what(), cause))
        fail_check(file, line, std::string("got ") + ferry_status_name(found.status()) + ": " + found.what());
}

ferry::device open_device(std::size_t index) {
    ferry_open_params params{};
    params.profile = "none";
    params.copy_threads = 2;
    params.log = collect_warning;
    return ferry::device(ferry_cl_queue(owners[index]), params);
}

bool was_logged(const char *text) {
    const std::lock_guard<std::mutex> lock(warnings_mutex);
    return warnings.find(text) != std::string::npos;
}

plain_mem new_buffer(const ferry::device &dev, const words &contents) {
    const std::size_t bytes = contents.size() * sizeof(cl_uint);
    plain_mem mem(clCreateBuffer(dev.context(), CL_MEM_READ_WRITE, bytes, nullptr, nullptr));
    CL(clEnqueueWriteBuffer(dev.queue(), mem.get(), CL_TRUE, 0, bytes, contents.data(), 0, nullptr, nullptr));
    return mem;
}

plain_mem new_image(const ferry::device &dev, cl_mem_object_type type, std::size_t width, std::size_t height,
                    std::size_t depth) {
    cl_image_desc shape{};
    shape.image_type = type;
    shape.image_width = width;
    (type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? shape.image_array_size : shape.image_height) = height;
    (type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? shape.image_array_size : shape.image_depth) = depth;
    plain_mem mem(clCreateImage(dev.context(), CL_MEM_READ_WRITE, &rgba, &shape, nullptr, nullptr));
    CHECK(mem);
    return mem;
}

words contents_of(const ferry::device &dev, cl_mem mem, std::size_t count) {
    words found(count);
    CL(clEnqueueReadBuffer(dev.queue(), mem, CL_TRUE, 0, count * sizeof(cl_uint), found.data(), 0, nullptr, nullptr));
    return found;
}

words random_words(std::size_t count) {
    words values(count);
    for (cl_uint &value : values)
        value = static_cast<cl_uint>(generator());
    return values;
}

void enqueue_step(cl_command_queue queue, cl_mem in, std::size_t in_offset, cl_mem out, std::size_t out_offset,
                  std::size_t count, std::size_t device_index) {
    cl_kernel kernel = kernels[device_index];
    const cl_uint from = static_cast<cl_uint>(in_offset), to = static_cast<cl_uint>(out_offset);
    const cl_uint all = static_cast<cl_uint>(count);
    const std::size_t one = 1; // PoCL compiles the kernel again for each kind of grid.
    CL(clSetKernelArg(kernel, 0, sizeof(cl_mem), &in));
    CL(clSetKernelArg(kernel, 1, sizeof from, &from));
    CL(clSetKernelArg(kernel, 2, sizeof(cl_mem), &out));
    CL(clSetKernelArg(kernel, 3, sizeof to, &to));
    CL(clSetKernelArg(kernel, 4, sizeof all, &all));
    CL(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &one, &one, 0, nullptr, nullptr));
}

words stepped(words values) {
    for (cl_uint &value : values)
        value = 3 * value + 1;
    return values;
}

void step_stage(const ferry::band &band, const ferry::device_view &in, const ferry::device_view &out) {
    enqueue_step(band.queue(), in.mem(), in.offset(), out.mem(), out.offset(), out.size(), band.device_index());
}

gate::gate(const ferry::device &dev) : event_(clCreateUserEvent(dev.context(), nullptr)) {
    CHECK(event_);
}

void gate::open() noexcept {
    if (!std::exchange(is_open_, true))
        clSetUserEventStatus(event_.get(), CL_COMPLETE);
}

// With an argument, it runs only the tests whose names contain that.
int main(int argc, char **argv) {
    if (!passes(open_machine))
        return 1;
    std::vector<CMUnitTest> tests;
    for (test_case &each : test_cases())
        if ((strict || !each.needs_strict) && (argc < 2 || std::strstr(each.name, argv[1])))
            tests.push_back({each.name, run_case, nullptr, nullptr, &each});
    const int failures = _cmocka_run_group_tests("tests", tests.data(), tests.size(), nullptr, nullptr);
    return !passes(close_machine) || failures || tests.empty();
}
