/* Where kernels' data lies by default. The strict driver counts atomics that would fail there as violations. */
#include "files.h"

#include <stdio.h>

enum { WORDS = 64 * 1024, SIZE = WORDS * 4, ROW = 4096, BINS = 64 };

static const char *source = "kernel void tally(global uint *words, uint first, global uint *bins) {\n"
                            "    uint old = atomic_xor(words + first + get_global_id(0), 0xFFFFFFFFu);\n"
                            "    atomic_max(bins + old % 64, old);\n"
                            "}\n";
static cl_kernel tally;

static int open_with_kernel(void **state) {
    int status = open_with_files(state);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    CL(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    tally = clCreateKernel(program, "tally", NULL);
    CL(clReleaseProgram(program));
    return status;
}

static int close_with_kernel(void **state) {
    CL(clReleaseKernel(tally));
    return close_with_files(state);
}

static void enqueue_tally(cl_mem words, size_t offset, size_t bytes, cl_mem bins) {
    CL(clSetKernelArg(tally, 0, sizeof(cl_mem), &words));
    CL(clSetKernelArg(tally, 1, sizeof(cl_uint), &(cl_uint){(cl_uint)offset / 4}));
    CL(clSetKernelArg(tally, 2, sizeof(cl_mem), &bins));
    CL(clEnqueueNDRangeKernel(queue, tally, 1, NULL, &(size_t){bytes / 4}, &(size_t){64}, 0, NULL, NULL));
}

static void apply_tally(uint32_t *words, uint32_t *bins) {
    for (size_t i = 0; i < WORDS; i++) {
        bins[words[i] % BINS] = (uint32_t)fy_max(bins[words[i] % BINS], words[i]);
        words[i] = ~words[i];
    }
}

static void check_buffers(enum ferry_use use, bool adopts) {
    void *memory = random_bytes(SIZE);
    void *model = copy_of(memory, SIZE);
    uint32_t model_bins[BINS] = {0};
    ferry_buffer *words = CREATE(.bytes = SIZE, .use = use, .adopt = adopts ? memory : NULL);
    ferry_buffer *bins = CREATE(.bytes = sizeof model_bins, .use = use);
    memcpy(on_host(words, FERRY_OVERWRITE), model, SIZE);
    memset(on_host(bins, FERRY_OVERWRITE), 0, sizeof model_bins);
    enqueue_tally(on_device(words, FERRY_READ_WRITE), 0, SIZE, on_device(bins, FERRY_READ_WRITE));
    apply_tally(model, model_bins);
    SAME(on_host(words, FERRY_READ), model, SIZE);
    SAME(on_host(bins, FERRY_READ), model_bins, sizeof model_bins);
    ferry_buffer_destroy(&words), ferry_buffer_destroy(&bins);
    free(memory), free(model);
}

static int tally_band(void *user, const struct ferry_band *band) {
    (void)user;
    enqueue_tally(band->views[0]->mem, band->views[0]->offset, band->rows * ROW, band->views[1]->mem);
    return 0;
}

static struct ferry_flow_info check_flow(bool tunes) {
    void *words = random_bytes(SIZE);
    void *bins = memset(random_bytes(ROW), 0, ROW);
    void *model = copy_of(words, SIZE);
    uint32_t model_bins[BINS] = {0};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    const struct ferry_array arrays[] = {{.data = words, .row_bytes = ROW, .role = FERRY_IN_OUT},
                                         {.data = bins, .row_bytes = ROW, .role = FERRY_ACCUMULATOR}};
    const struct ferry_call_params *call = ferry_call_params(.enqueue = tally_band, .rows = SIZE / ROW, .band_rows = 32,
                                                             FERRY_ARRAYS(arrays), .name = "blur", .info = &info);
    if (tunes)
        OK(ferry_tune(dev, ferry_tune_params(.call = call), &err));
    OK(ferry_call(dev, call, &err));
    apply_tally(model, model_bins);
    SAME(words, model, SIZE);
    SAME(bins, model_bins, sizeof model_bins);
    free(words), free(bins), free(model);
    return info;
}

static void check_every_use(void) {
    for (enum ferry_use use = FERRY_USE_REUSED; use <= FERRY_USE_RESIDENT; use++) {
        check_buffers(use, false);
        check_buffers(use, true);
    }
    check_flow(false);
}

/* Asks for host memory in every way that a file can. */
static void open_on_greedy_profile(const char *zero_copy, const char *svm_max_bytes, const char *tuned) {
    const char *text = replaced(format_1(), "zero_copy no", zero_copy);
    text = replaced(replaced(text, "svm_max_bytes 0", svm_max_bytes), "262144", "0");
    write_profile(replaced(text, "host 4194304", tuned));
    reopen_on(profile_path);
    REQUIRE(dev->profile_loaded, "%s", warnings);
}

TEST(atomics_are_right_on_every_default_placement) {
    check_every_use();
}

TEST(atomics_are_right_whatever_a_profile_chooses) {
    open_on_greedy_profile("zero_copy no", "svm_max_bytes 0", "host 0");
    check_every_use();
    open_on_greedy_profile("zero_copy no", "svm_max_bytes infinite", "svm 0");
    check_every_use();
    open_on_greedy_profile("zero_copy yes", "svm_max_bytes 0", "shared 0");
    check_every_use();
}

TEST(tuning_tries_only_memory_in_which_atomics_work) {
    check_flow(true);
}

static uint64_t host_bytes_of_kernels(enum ferry_use use, bool adopts) {
    uint64_t before = strict->counts().kernel_host_bytes;
    check_buffers(use, adopts);
    return strict->counts().kernel_host_bytes - before;
}

TEST(resident_data_is_in_the_devices_own_memory) {
    assert_int_equal(host_bytes_of_kernels(FERRY_USE_RESIDENT, false), 0);
    assert_int_equal(host_bytes_of_kernels(FERRY_USE_RESIDENT, true), 0);
    open_on_greedy_profile("zero_copy yes", "svm_max_bytes infinite", "auto 0");
    assert_int_equal(host_bytes_of_kernels(FERRY_USE_RESIDENT, false), 0);
    assert_int_equal(host_bytes_of_kernels(FERRY_USE_RESIDENT, true), 0);
}

TEST(reused_data_is_too_where_the_probe_found_that_faster_but_bands_stay_shared) {
    const char *bands = check_flow(false).strategy;
    uint64_t copied = check_flow(false).copied_bytes;
    bool shares = dev->profile.zero_copy;
    OK(fy_profile_save(profile_path, &dev->caps, &dev->profile, &err));
    write_profile(replaced(read_text(profile_path), "reuse_device_min_bytes infinite", "reuse_device_min_bytes 0"));
    reopen_on(profile_path);
    assert_int_equal(host_bytes_of_kernels(FERRY_USE_REUSED, false), 0);
    assert_int_equal(host_bytes_of_kernels(FERRY_USE_REUSED, true), 0);
    assert_true(!shares || host_bytes_of_kernels(FERRY_USE_STREAM_BOTH, false));
    struct ferry_flow_info info = check_flow(false);
    assert_string_equal(info.strategy, bands);
    /* Only the accumulator moves now, there and back. */
    assert_true(info.copied_bytes <= copied + (uint64_t)2 * ROW);
}

int main(void) {
#define WITH_KERNEL(test) cmocka_unit_test_setup_teardown(test, open_with_kernel, close_with_kernel)
    const struct CMUnitTest tests[] = {
        WITH_KERNEL(atomics_are_right_on_every_default_placement),
        WITH_KERNEL(atomics_are_right_whatever_a_profile_chooses),
        WITH_KERNEL(tuning_tries_only_memory_in_which_atomics_work),
        WITH_KERNEL(resident_data_is_in_the_devices_own_memory),
        WITH_KERNEL(reused_data_is_too_where_the_probe_found_that_faster_but_bands_stay_shared),
    };
    return RUN_WITH_CONTEXT(tests);
}
