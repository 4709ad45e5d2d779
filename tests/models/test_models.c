/* On each model of a driver, the experiments and the probe find the truth, and the library's own choice copies least.
 */
#include "buffer/strategy.h"
#include "probe/probe.h"
#include "support/buffers.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define SIZE (256 * KiB)
#define NO FY_NEVER

static const struct truth {
    const char *model;
    bool zero_copy, shares_plain, shares_alloc;
    size_t use_alignment;
    const char *verdict;
    /* The strategies, without a profile. */
    const char *own, *own_streamed, *adopted, *adopted_streamed, *from_malloc, *dma_buf;
} truths[] = {
#define SHARES "share pages at full speed"
#define SLOW "host memory, but slowly"
#define COPIES "Every path copies"
    /* clang-format off */
    {"discrete",     false, false, false, NO, SLOW,   "pinned", "host",   "staged", "staged", "staged", "staged"},
    {"bare",         false, false, false, NO, COPIES, "pinned", "pinned", "staged", "staged", "staged", "staged"},
    {"mali",         true,  false, true,  NO, SHARES, "shared", "shared", "import", "import", "staged", "import"},
    {"mali-old",     true,  false, true,  NO, SHARES, "svm",    "svm",    "staged", "staged", "staged", "staged"},
    {"mali-incoherent", true, false, true, NO, SHARES, "shared", "shared", "staged", "staged", "staged", "staged"},
    {"mali-plain",   true,  false, true,  NO, SHARES, "shared", "shared", "staged", "staged", "staged", "staged"},
    {"intel-old",    true,  true,  true,  64, SHARES, "shared", "shared", "shared", "shared", "staged", "import"},
    {"intel-new",    true,  false, false, 64, SHARES, "shared", "shared", "shared", "shared", "staged", "import"},
    {"intel-arc",    false, false, false, NO, SLOW,   "pinned", "pinned", "staged", "staged", "staged", "import"},
    {"amd-apu",      true,  false, true,  1,  SHARES, "svm",    "svm",    "shared", "shared", "shared", "staged"},
    {"amd-discrete", false, false, true,  1,  SLOW,   "pinned", "pinned", "staged", "staged", "staged", "staged"},
    {"rusticl-gpu",  false, false, false, 4096, SLOW, "pinned", "pinned", "staged", "staged", "staged", "staged"},
    {"old-apu",      false, false, false, NO, COPIES, "staged", "staged", "staged", "staged", "staged", "staged"},
    {"shadow",       false, false, false, NO, COPIES, "staged", "staged", "staged", "staged", "staged", "staged"},
    /* clang-format on */
};

static const struct truth *truth;

static void require_true_profile(void) {
    assert_int_equal(dev->profile.zero_copy, truth->zero_copy);
    assert_int_equal(dev->profile.shares_plain, truth->shares_plain);
    assert_int_equal(dev->profile.shares_alloc, truth->shares_alloc);
    assert_int_equal(dev->profile.shares_use_alignment, truth->use_alignment);
}

static const char *chosen(void *adopt, enum ferry_use use) {
    ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = adopt, .use = use, .type_bytes = 16);
    const char *strategy = buffer_info(buf).strategy;
    ferry_buffer_destroy(&buf);
    return strategy;
}

TEST(the_quick_experiments_find_the_truth) {
    require_true_profile();
    uint8_t *memory = random_bytes(SIZE + 16);
    assert_string_equal(chosen(NULL, FERRY_USE_REUSED), truth->own);
    assert_string_equal(chosen(NULL, FERRY_USE_STREAM_BOTH), truth->own_streamed);
    assert_string_equal(chosen(memory, FERRY_USE_REUSED), truth->adopted);
    assert_string_equal(chosen(memory, FERRY_USE_STREAM_BOTH), truth->adopted_streamed);
    assert_string_equal(chosen(memory + 16, FERRY_USE_REUSED), truth->from_malloc);
    assert_int_equal(device_info().fallbacks, 0);
    free(memory);

    int frame = memfd_create("frame", 0);
    assert_int_equal(ftruncate(frame, SIZE), 0);
    ferry_buffer *buf = CREATE(.bytes = SIZE, .dma_buf = &frame);
    assert_string_equal(buffer_info(buf).strategy, truth->dma_buf);
    ferry_buffer_destroy(&buf);
    close(frame);
}

/* ---- Bytes, by the driver's count ---- */

/* A kernel that works across a bus moves the bytes as surely as a copy does, and twice if it works in place. */
static uint64_t traffic(enum ferry_use use) {
    uint64_t crossings = use == FERRY_USE_STREAM_IN || use == FERRY_USE_STREAM_OUT ? 1 : 2;
    return strict->counts().moved_bytes + crossings * strict->counts().kernel_bus_bytes;
}

static void use_once(ferry_buffer *buf, enum ferry_use use, uint8_t *model) {
    if (use == FERRY_USE_STREAM_OUT) {
        enqueue_affine(on_device(buf, FERRY_OVERWRITE), 0, SIZE, 0, 7);
        memset(model, 7, SIZE);
    } else {
        memcpy(on_host(buf, FERRY_OVERWRITE), model, SIZE);
        for (int pass = 0; pass < (use == FERRY_USE_REUSED ? 3 : 1); pass++)
            run_kernel(buf, model);
    }
    if (use != FERRY_USE_STREAM_IN)
        SAME(on_host(buf, FERRY_READ), model, SIZE);
}

/* Of a round that comes after all setting up, pinning in place included. */
static uint64_t steady_traffic(struct ferry_buffer_params params, const char *strategy, uint8_t *model) {
    params.strategy = strategy;
    ferry_buffer *buf = create_buffer(&params);
    uint64_t before = 0;
    for (int round = 0; round < (params.adopt && !strcmp(strategy, "auto") ? 6 : 2); round++) {
        before = traffic(params.use);
        use_once(buf, params.use, model);
    }
    uint64_t moved = traffic(params.use) - before;
    ferry_buffer_destroy(&buf);
    return moved;
}

static void require_least_traffic(void *adopt, uint32_t flags) {
    uint8_t *model = random_bytes(SIZE);
    for (uint32_t use = FERRY_USE_REUSED; use <= FERRY_USE_STREAM_BOTH; use++) {
        struct ferry_buffer_params params =
            *ferry_buffer_params(.bytes = SIZE, .adopt = adopt, .use = use, .type_bytes = 16, .flags = flags);
        uint64_t own_choice = steady_traffic(params, "auto", model);
        for (size_t i = 0; strcmp(strategies[i], "auto") != 0; i++) {
            /* Where atomics fail in host memory, being right may cost bytes. */
            if (fy_strategy_hazard(dev, (enum fy_strategy)i))
                continue;
            uint64_t forced = steady_traffic(params, strategies[i], model);
            REQUIRE(own_choice <= forced, "for use %u at %p, %s moves %zu bytes and auto %zu", use, adopt,
                    strategies[i], (size_t)forced, (size_t)own_choice);
        }
        if (truth->zero_copy && !adopt)
            assert_int_equal(own_choice, 0);
    }
    free(model);
}

TEST(no_strategy_moves_fewer_bytes_than_the_librarys_choice) {
    uint8_t *memory = random_bytes(SIZE + 16);
    require_least_traffic(NULL, 0);
    require_least_traffic(memory, 0);
    require_least_traffic(memory + 16, 0);
    if (dev->caps.import_host)
        require_least_traffic(memory + 16, FERRY_KERNELS_ONLY);
    free(memory);

    memory = ferry_alloc(dev, SIZE, &err);
    require_least_traffic(memory, FERRY_KERNELS_ONLY);
    OK(ferry_free(memory, &err));
}

TEST(an_adoption_counts_the_bytes_that_the_driver_does) {
    uint8_t *memory = random_bytes(SIZE + 16);
    for (size_t offset = 0; offset <= 16; offset += 16) {
        FOR_EACH_STRATEGY (strategy) {
            /* What pinning in place copies is the driver's own affair. */
            if (!strcmp(strategy, "pinned"))
                continue;
            uint8_t *model = copy_of(memory + offset, SIZE);
            uint64_t before = strict->counts().moved_bytes;
            ferry_buffer *buf = CREATE(.bytes = SIZE, .adopt = memory + offset, .strategy = strategy, .type_bytes = 16);
            run_kernel(buf, model);
            OK(ferry_buffer_detach(buf, &err));
            SAME(memory + offset, model, SIZE);
            assert_int_equal(buffer_info(buf).copied_bytes, strict->counts().moved_bytes - before);
            ferry_buffer_destroy(&buf);
            free(model);
        }
    }
    free(memory);
}

static int leave_alone(void *user, const struct ferry_band *band) {
    (void)user, (void)band;
    return 0;
}

/* Staging and pinning buy speed on a bus with a further copy. */
TEST(without_a_bus_no_byte_is_copied_twice) {
    if (!dev->caps.claims_unified_memory)
        skip();
    const size_t bytes = 2 * MiB;
    uint8_t *memory = random_bytes(bytes + 16);
    uint64_t before = strict->counts().moved_bytes;
    ferry_buffer *buf = CREATE(.bytes = bytes, .adopt = memory + 16);
    for (int round = 0; round < 3; round++)
        on_device(buf, FERRY_READ_WRITE), on_host(buf, FERRY_READ_WRITE);
    ferry_buffer_destroy(&buf);
    assert_int_equal(strict->counts().moved_bytes - before, 6 * bytes);

    const struct ferry_array arrays[] = {{.data = memory + 16, .row_bytes = KiB, .role = FERRY_IN_OUT}};
    struct ferry_flow_info info = FERRY_INIT(ferry_flow_info);
    before = strict->counts().moved_bytes;
    OK(ferry_call(dev,
                  ferry_call_params(.enqueue = leave_alone, .rows = bytes / KiB, .band_rows = 512, FERRY_ARRAYS(arrays),
                                    .info = &info),
                  &err));
    assert_int_equal(strict->counts().moved_bytes - before + info.host_copied_bytes, 2 * bytes);
    assert_int_equal(device_info().staged_bytes, 0);
    free(memory);
}

/* ---- The probe ---- */

/* The linker sends the library's clock here. This thread sees the driver's modelled time, and a tick for each look so
 * that its spins end. No verdict then rests on how busy the machine is. */
static _Thread_local bool has_modelled_clock;
int __real_clock_gettime(clockid_t clock, struct timespec *now); /* NOLINT(bugprone-reserved-identifier) */

/* The device is `slowness` times as slow as its model. On a loaded machine, one look in eight finds that its commands
 * took up to five times as long again. */
static uint64_t slowness = 1;
static bool is_loaded;

static uint64_t modelled_nanoseconds(void) {
    static uint64_t now;
    static uint64_t driver_before;
    uint64_t driver = strict->counts().nanoseconds;
    uint64_t load = is_loaded && !random_below(8) ? 1 + random_below(5) : 1;
    now += (driver - driver_before) * slowness * load + 1000;
    driver_before = driver;
    return now;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now) { /* NOLINT(bugprone-reserved-identifier) */
    if (!has_modelled_clock || clock != CLOCK_MONOTONIC)
        return __real_clock_gettime(clock, now);
    uint64_t nanoseconds = modelled_nanoseconds();
    *now = (struct timespec){(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
    return 0;
}

static struct fy_probe_report report;

static void probe(size_t most_bytes) {
    /* Threads have no price in modelled time, so there is nothing to tune. */
    dev->usable_cpus = 1;
    has_modelled_clock = true;
    ferry_status status = fy_probe(dev, most_bytes, FY_PROBE_BUDGET_SECONDS, NULL, &report, &err);
    has_modelled_clock = false;
    OK(status);
}

TEST(the_probe_gives_the_true_verdict) {
    probe(SIZE);
    assert_false(report.kept_defaults);
    CONTAINS(report.verdict, truth->verdict);
    require_true_profile();

    const struct fy_path_report *paths = report.paths;
    for (enum fy_data_path_id id = 0; id < FY_DATA_PATHS; id++)
        REQUIRE(!strstr(paths[id].reason, "wrong data"), "%s", paths[id].reason);
    assert_int_equal(paths[FY_MAP_MISALIGNED].zero_copy, truth->use_alignment <= 16);
    bool imports = dev->caps.import_host != NULL;
    assert_true(paths[FY_ARM_IMPORT].full_speed == imports && paths[FY_FERRY_IMPORT].full_speed == imports);
    assert_true(imports ? dev->profile.import_min_bytes < SIZE : dev->profile.import_min_bytes == FY_NEVER);
    if (truth->zero_copy)
        assert_int_equal(dev->profile.svm_max_bytes, dev->caps.fine_svm ? FY_NEVER : 0);
    assert_int_equal(paths[FY_INTEL_HOST].zero_copy, dev->caps.forces_host_memory);
    assert_int_equal(paths[FY_FERRY_AUTO].full_speed, truth->zero_copy);

    for (const struct fy_advice *advice = report.advice; advice < report.advice + FY_NEEDS; advice++) {
        const char *recipe = fy_data_paths[advice->raw_path].recipe;
        if (strstr(recipe, "CL_MEM_ALLOC_HOST_PTR"))
            CONTAINS(recipe, "CL_MEM_READ_WRITE");
    }
    assert_int_equal(paths[report.advice[FY_NEED_REUSED].raw_path].zero_copy, truth->zero_copy);

    /* Memory that just meets what the probe asks for gets what it promises. */
    const struct fy_adoption_advice *adoption = &report.adoption;
    uint8_t *memory = random_bytes(2 * SIZE);
    ferry_buffer *buf = CREATE(.bytes = SIZE + adoption->alignment, .adopt = memory + adoption->alignment,
                               .type_bytes = 1, .flags = adoption->needs_kernels_only ? FERRY_KERNELS_ONLY : 0);
    assert_string_equal(buffer_info(buf).strategy, adoption->strategy);
    assert_string_equal(adoption->strategy, imports ? "import" : truth->adopted);
    ferry_buffer_destroy(&buf);
    require_least_traffic(NULL, 0);
    require_least_traffic(memory, 0);
    free(memory);
}

/* A small round trip takes 8 ms, 75 ms and 2 s, and no size is given. The last cannot fit, but has to end well. */
TEST(the_probe_fits_a_slow_or_loaded_device_into_its_time) {
    static const uint64_t slownesses[] = {10, 100, 3000};
    const struct fy_profile unprobed = dev->profile;
    for (size_t i = 0; i < 2 * FY_COUNT(slownesses); i++) {
        slowness = slownesses[i / 2];
        is_loaded = i % 2;
        dev->profile = unprobed;
        probe(64 * MiB);
        slowness = 1;
        bool is_hopeless = i / 2 == FY_COUNT(slownesses) - 1;
        REQUIRE(report.elapsed_seconds < 30 || is_hopeless, "round %zu takes %.0f s", i, report.elapsed_seconds);
        assert_true(report.profile.probed);
        assert_null(fy_profile_reconcile(&dev->caps, &report.profile));
        assert_int_equal(report.profile.zero_copy, strstr(report.verdict, SHARES) != NULL);
        if (!is_loaded)
            require_true_profile();
        /* What it had no time to tune is no worse than without a probe. */
        if (!is_loaded && is_hopeless) {
            assert_int_equal(report.profile.import_min_bytes, unprobed.import_min_bytes);
            assert_int_equal(report.profile.svm_max_bytes, unprobed.svm_max_bytes);
            assert_int_equal(report.profile.host_min_bytes[FY_TO_HOST], unprobed.host_min_bytes[FY_TO_HOST]);
        }
        is_loaded = false;
    }
}

int main(void) {
    const char *model = getenv("STRICT_MODEL");
    for (size_t i = 0; model && i < FY_COUNT(truths); i++)
        if (!strcmp(model, truths[i].model))
            truth = &truths[i];
    if (!truth)
        return fputs("STRICT_MODEL names no model that this suite knows\n", stderr), EXIT_FAILURE;
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(the_quick_experiments_find_the_truth),
        WITH_DEVICE(no_strategy_moves_fewer_bytes_than_the_librarys_choice),
        WITH_DEVICE(an_adoption_counts_the_bytes_that_the_driver_does),
        WITH_DEVICE(without_a_bus_no_byte_is_copied_twice),
        WITH_DEVICE(the_probe_gives_the_true_verdict),
        WITH_DEVICE(the_probe_fits_a_slow_or_loaded_device_into_its_time),
    };
    return RUN_WITH_CONTEXT(tests);
}
