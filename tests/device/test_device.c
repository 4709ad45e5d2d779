/* Opening a device: which one, and with which settings. */
#include "device/discover.h"
#include "measure/round_trip.h"
#include "support/buffers.h"

#include <stdio.h>

TEST(a_device_joins_a_queue_or_makes_one_in_a_context) {
    assert_ptr_equal(ferry_cl_queue(dev), queue);
    assert_ptr_equal(ferry_cl_context(dev), context);
    ferry_close(&dev);
    assert_null(dev);
    ferry_close(&dev);

    OK(ferry_open(ferry_open_params(.context = context), &dev, &err));
    assert_ptr_not_equal(ferry_cl_queue(dev), queue);
    assert_ptr_equal(ferry_cl_context(dev), context);
    assert_ptr_equal(ferry_cl_device(dev), device_id);
    assert_string_equal(ferry_version(), FERRY_VERSION);
    assert_string_equal(ferry_status_name(FERRY_OK), "FERRY_OK");
    assert_string_equal(ferry_status_name(FERRY_ENDED), "FERRY_ENDED");
}

static void count_line(void *count, ferry_log_level level, const char *text) {
    (void)level, (void)text;
    ++*(int *)count;
}

TEST(the_log_gets_its_user_pointer) {
    int lines = 0;
    ferry_close(&dev);
    /* A folder is no profile. */
    OK(ferry_open(ferry_open_params(.queue = queue, .profile = "/", .log = count_line, .log_user = &lines), &dev,
                  &err));
    ferry_close(&dev);
    assert_true(lines > 0);
    OK(ferry_open(ferry_open_params(.queue = queue), &dev, &err));
}

TEST(bad_openings_name_their_cause) {
    ferry_device *other;
    REFUSED(ferry_open(ferry_open_params(.device = "abacus"), &other, &err), FERRY_NO_DEVICE, dev->caps.name);
    REFUSED(ferry_open(ferry_open_params(.queue = queue, .device = "0"), &other, &err), FERRY_INVALID, "both");
    REFUSED(ferry_open(ferry_open_params(.copy_threads = 1000), &other, &err), FERRY_OUT_OF_RANGE, "from 1 to 64");
    REFUSED(ferry_open(&(struct ferry_open_params){0}, &other, &err), FERRY_INVALID, "macros");
    REFUSED(ferry_open(NULL, NULL, &err), FERRY_INVALID, "is NULL");
    assert_null(other);
}

TEST(devices_are_picked_by_index_type_name_or_merit) {
#define DEVICE(...) \
    { .available = true, .meets_floor = true, __VA_ARGS__ }
    struct fy_caps devices[] = {
        DEVICE(.name = "cpu-znver3", .platform = "Portable Computing Language", .type = CL_DEVICE_TYPE_CPU,
               .compute_units = 64, .megahertz = 4000),
        DEVICE(.name = "Iris Xe", .vendor = "Intel", .type = CL_DEVICE_TYPE_GPU, .claims_unified_memory = true,
               .compute_units = 96, .megahertz = 1300),
        DEVICE(.name = "RTX 3060", .type = CL_DEVICE_TYPE_GPU, .compute_units = 28, .megahertz = 1700),
        DEVICE(.name = "RTX 4090", .type = CL_DEVICE_TYPE_GPU, .compute_units = 128, .megahertz = 2500),
        {.name = "RTX offline", .type = CL_DEVICE_TYPE_GPU, .compute_units = 999, .megahertz = 9999},
    };
    const struct fy_device_list list = {devices, FY_COUNT(devices)};
    static const struct {
        const char *wanted;
        size_t index;
    } cases[] = {{NULL, 3},  {"", 3},    {"1", 1},    {" 2\n", 2},  {"CPU", 0},
                 {"gpu", 3}, {"rtx", 3}, {"3060", 2}, {"intel", 1}, {"PoCL", 0}};
    size_t index;
    for (size_t i = 0; i < FY_COUNT(cases); i++) {
        OK(fy_devices_pick(&list, cases[i].wanted, &index, &err));
        assert_int_equal(index, cases[i].index);
    }
    REFUSED(fy_devices_pick(&list, "9", &index, &err), FERRY_NO_DEVICE, "3: RTX 4090");
}

/* Opens `dev` anew with the variable set meanwhile. */
static ferry_status reopen_with(const char *variable, const char *value, cl_command_queue on) {
    char before[PATH_MAX];
    snprintf(before, sizeof before, "%s", getenv(variable) ? getenv(variable) : "");
    ferry_close(&dev);
    warnings[0] = '\0';
    setenv(variable, value, 1);
    ferry_status status = ferry_open(ferry_open_params(.queue = on, .log = collect_warning), &dev, &err);
    setenv(variable, before, 1);
    return status;
}

TEST(the_environment_gives_defaults_that_params_override) {
    OK(reopen_with("CLFERRY_STRATEGY", " Staged ", queue));
    ferry_buffer *by_environment = CREATE(.bytes = 64);
    ferry_buffer *by_params = CREATE(.bytes = 64, .strategy = "pinned");
    assert_true(has_strategy(by_environment, "staged") && has_strategy(by_params, "pinned"));
    ferry_buffer_destroy(&by_environment), ferry_buffer_destroy(&by_params);

    OK(reopen_with("CLFERRY_STRATEGY", "turbo", queue));
    REFUSED(ferry_buffer_create(dev, ferry_buffer_params(.bytes = 64), &by_params, &err), FERRY_INVALID,
            "CLFERRY_STRATEGY");
    OK(reopen_with("CLFERRY_THREADS", "5", queue));
    assert_int_equal(device_info().copy_threads, 5);
    OK(reopen_with("CLFERRY_POOL", "64 mb", queue));
    assert_int_equal(dev->pool->limit_bytes, 64 * MiB);
    OK(reopen_with("CLFERRY_POOL", "0", queue));
    assert_int_equal(dev->pool->limit_bytes, 1);
    REFUSED(reopen_with("CLFERRY_POOL", "lots", queue), FERRY_INVALID, "CLFERRY_POOL: \"lots\"");
    REFUSED(reopen_with("CLFERRY_THREADS", "-1", queue), FERRY_INVALID, "CLFERRY_THREADS");
    REFUSED(reopen_with("CLFERRY_DEVICE", "abacus", NULL), FERRY_NO_DEVICE, "CLFERRY_DEVICE");
}

static void CL_CALLBACK note_end(cl_mem mem, void *has_ended) {
    (void)mem;
    *(atomic_bool *)has_ended = true;
}

/* rusticl's kernels retain their arguments, and each wait for such a buffer's end would cost the probe a second. */
TEST(the_probes_kernels_let_go_of_lent_memory) {
    static atomic_bool has_ended;
    struct fy_kernels kernels;
    struct fy_round_trip trip;
    double seconds;
    OK(fy_kernels_open(dev, &kernels, &err));
    OK(fy_round_trip_open(&kernels, &fy_data_paths[FY_MAP_USE], &fy_data_paths[FY_MAP_USE], FY_SIZE_STEP, &trip, &err));
    CL(clSetMemObjectDestructorCallback(trip.out.arg.mem, note_end, &has_ended));
    OK(fy_round_trip_run(&trip, &seconds, &err));
    fy_round_trip_close(&trip);
    assert_true(has_ended);
    fy_kernels_close(&kernels);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_DEVICE(a_device_joins_a_queue_or_makes_one_in_a_context),
        WITH_DEVICE(the_log_gets_its_user_pointer),
        WITH_DEVICE(bad_openings_name_their_cause),
        cmocka_unit_test(devices_are_picked_by_index_type_name_or_merit),
        WITH_DEVICE(the_environment_gives_defaults_that_params_override),
        WITH_DEVICE(the_probes_kernels_let_go_of_lent_memory),
    };
    return RUN_WITH_CONTEXT(tests);
}
