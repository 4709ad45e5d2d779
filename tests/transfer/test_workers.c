/* When copy workers sleep, and when they are done without. */
#include "support/routes.h"
#include "support/support.h"
#include "transfer/spare_cores.h"

#include <stdlib.h>
#include <string.h>

#define SIZE (8 * MiB)

/* The linker puts this in the place of fy_idle_cpus. */
static long idle_cpus;
long fake_idle_cpus(void) __asm__("__wrap_fy_idle_cpus");
long fake_idle_cpus(void) {
    return idle_cpus;
}

/* And this in that of fy_seconds, which stands still within `upload`. */
static atomic_bool is_frozen;
double fake_seconds(void) __asm__("__wrap_fy_seconds");
double fake_seconds(void) {
    return is_frozen ? 1 : (double)fy_nanoseconds() * 1e-9;
}

/* The time for a minute's worth of transfers that take the driver a millisecond each, as a share of that minute. */
static double simulate(size_t idle, double worker_share, double stalled_seconds, double staged_seconds) {
    struct fy_spare_cores cores = {0};
    double now = 1;
    for (int i = 0; i < 60000; i++) {
        if (now >= cores.recount_at)
            fy_spare_cores_count(&cores, now, idle);
        bool stages = fy_spare_cores_at(&cores, now) != 0;
        now += stages ? staged_seconds + stalled_seconds : 1e-3;
        if (stages)
            fy_spare_cores_observe(&cores, now, 8e6 * worker_share, 8e6 * (1 - worker_share), stalled_seconds);
    }
    return (now - 1) / 60;
}

static void starved_workers_cost_under_three_percent(void **state) {
    (void)state;
    for (size_t idle = 0; idle <= 8; idle += 8) {
        assert_true(simulate(idle, 0.9, 3e-3, 0.2e-3) < 1.03);
        assert_true(simulate(idle, 0.5, 50e-3, 0.6e-3) < 1.03);
        assert_true(simulate(idle, 0, 0, 1.25e-3) < 1.03);
    }
}

static void workers_that_gain_are_used_whatever_the_count(void **state) {
    (void)state;
    assert_true(simulate(8, 0.9, 0, 0.2e-3) < 0.201);
    assert_true(simulate(1, 0.5, 0, 0.6e-3) < 0.601);
    assert_true(simulate(0, 0.9, 0, 0.2e-3) < 0.22);
}

static void savings_pay_for_one_stall_but_not_for_many(void **state) {
    (void)state;
    struct fy_spare_cores cores = {0};
    fy_spare_cores_count(&cores, 1, 3);
    assert_false(fy_spare_cores_observe(&cores, 1, 1e12, 0, 0));
    assert_false(fy_spare_cores_observe(&cores, 1, 0, 0, 8e-3));
    assert_int_equal(fy_spare_cores_at(&cores, 1), 3);
    assert_true(fy_spare_cores_observe(&cores, 1, 0, 0, 8e-3));
    assert_int_equal(fy_spare_cores_at(&cores, 1.1), 0);
    assert_int_equal(fy_spare_cores_at(&cores, 2), 3);
    assert_true(fy_spare_cores_observe(&cores, 2, 0, 0, 3600));
    assert_int_equal(fy_spare_cores_at(&cores, 2 + FY_LONGEST_PAUSE_SECONDS), 3);
}

/* A machine of eight CPUs, whatever this one has. */
static void heed_load(long idle) {
    idle_cpus = idle;
    dev->settings.ignores_load = false;
    dev->settings.copy_threads = 0;
    dev->profile.copy_threads = 8;
    dev->usable_cpus = 8;
    dev->process_cpus = SIZE_MAX;
}

/* Returns whether it was staged. */
static bool upload(void) {
    uint8_t *source = random_bytes(SIZE);
    cl_mem mem = new_buffer(0, SIZE, NULL);
    uint64_t before = device_info().staged_bytes;
    is_frozen = true;
    OK(ferry_transfer(dev, ferry_transfer_params(.mem = mem, .bytes = SIZE, .from = source), &err));
    is_frozen = false;
    CL(clReleaseMemObject(mem));
    free(source);
    return device_info().staged_bytes != before;
}

TEST(a_busy_machine_gets_no_worker_unless_one_is_asked_for) {
    heed_load(-1);
    assert_false(upload());
    assert_true(engine_is_unused(dev));
    assert_true(fy_copy_workers_are_starved(dev->engine->workers));
    assert_non_null(strstr(device_info().last_fallback, "no core is free"));
    dev->settings.copy_threads = 2;
    assert_true(upload());
    dev->settings.copy_threads = 0;
    dev->profile.stage_min_bytes[FY_TO_DEVICE] = 0;
    assert_true(upload());
}

TEST(no_more_workers_start_than_have_a_core) {
    heed_load(1);
    assert_true(upload());
    assert_int_equal(fy_copy_workers_started(dev->engine->workers), 2);
}

/* A failure of either wait is a hang. */
TEST(workers_sleep_within_a_transfer_and_a_post_wakes_them) {
    struct fy_copy_workers *workers = dev->engine->workers;
    dev->settings.ignores_load = true;
    uint8_t *source = random_bytes(SIZE);
    struct fy_span span = fy_linear_span(FY_TO_DEVICE, NULL, 0, SIZE, source);
    struct fy_task task = {.span = &span, .bytes = SIZE, .packed = malloc(SIZE)};
    fy_copy_workers_begin(workers);
    fy_copy_workers_wake(workers, 3);
    while (fy_copy_workers_awake(workers))
        fy_sleep(1e-3);
    fy_copy_workers_post(workers, &task);
    while (!fy_task_is_done(&task))
        fy_sleep(1e-3);
    fy_copy_workers_join(workers, &task);
    fy_copy_workers_end(workers);
    assert_memory_equal(task.packed, source, SIZE);
    free(task.packed);
    free(source);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(starved_workers_cost_under_three_percent),
        cmocka_unit_test(workers_that_gain_are_used_whatever_the_count),
        cmocka_unit_test(savings_pay_for_one_stall_but_not_for_many),
        WITH_DEVICE(a_busy_machine_gets_no_worker_unless_one_is_asked_for),
        WITH_DEVICE(no_more_workers_start_than_have_a_core),
        WITH_DEVICE(workers_sleep_within_a_transfer_and_a_post_wakes_them),
    };
    return RUN_WITH_CONTEXT(tests);
}
