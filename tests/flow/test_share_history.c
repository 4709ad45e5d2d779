/* Whether a flow is shared, on a simulated clock. */
#include "flow/share_history.h"
#include "support/support.h"

enum { ROWS = 1000, RUNS = 20000, THIRD = 2 };

struct job {
    double shared, alone; /* seconds */
    size_t busiest;
    uint64_t busiest_rows;
    double third_band; /* what a third device takes for its only band, or 0 if there is none */
    struct fy_share_record record;
};

static struct job job_of(double shared, double alone, uint64_t busiest_rows) {
    return (struct job){.shared = shared, .alone = alone, .busiest = 1, .busiest_rows = busiest_rows};
}

static double share(struct job *job, double delay) {
    struct fy_shared_run run = {.rows = ROWS, .seconds = job->shared};
    run.device_rows[job->busiest] = job->busiest_rows;
    for (uint64_t d = THIRD + 1, left = ROWS - job->busiest_rows; left; left -= run.device_rows[d++])
        run.device_rows[d] = left < job->busiest_rows ? left : job->busiest_rows;
    if (job->third_band > 0 && !(fy_paused_devices(&job->record) & FERRY_BIT(THIRD))) {
        run.device_rows[THIRD] = 1;
        run.only_band_seconds[THIRD] = job->third_band;
        run.seconds = job->third_band > job->shared ? job->third_band : job->shared;
    }
    run.seconds += delay;
    fy_note_shared_run(&job->record, &run);
    return run.seconds;
}

/* Returns the seconds of that many runs, each of which is held up by `delay`. */
static double run(struct job *job, size_t runs, double delay) {
    double total = 0;
    while (runs--) {
        if (fy_should_share(&job->record, ROWS)) {
            total += share(job, delay);
        } else {
            fy_note_run_alone(&job->record, ROWS, job->alone + delay);
            total += job->alone + delay;
        }
    }
    return total;
}

static void require_near(struct job *job, double best) {
    double mean = run(job, RUNS, 0) / RUNS;
    REQUIRE(mean < 1.03 * best, "a run takes %g s, where the faster way takes %g s", mean, best);
}

TEST(the_faster_way_wins_at_any_scale) {
    for (int scale = 1; scale <= 100000; scale *= 10)
        for (unsigned percent = 25; percent <= 6400; percent *= 2) {
            struct job job =
                job_of(1e-6 * scale * percent, 1e-4 * scale, percent < 100 ? ROWS * percent / 100 : ROWS - 1);
            run(&job, FY_BENCH_CALLS_TO_SHARE, 0);
            require_near(&job, job.shared < job.alone ? job.shared : job.alone);
            assert_int_equal(job.record.device, 1);
        }
}

TEST(a_long_job_that_gains_is_not_tried_alone_at_once) {
    struct job job = job_of(1, 2, ROWS / 2);
    assert_true(run(&job, 20, 0) == 20);
}

TEST(devices_that_only_compete_are_found_out) {
    struct job job = job_of(1, 0.6, ROWS / 2);
    require_near(&job, job.alone);
}

TEST(a_compile_or_one_late_run_changes_nothing) {
    struct job job = job_of(1e-3, 2e-3, ROWS / 2);
    run(&job, 1, 5);
    run(&job, 10, 0);
    run(&job, 1, 5);
    assert_true(run(&job, 10, 0) < 1.25 * 10 * job.shared);
}

TEST(two_slow_first_runs_are_soon_forgotten) {
    struct job job = job_of(20e-3, 40e-3, ROWS / 2);
    job.record = (struct fy_share_record){.shared = {0.3 / ROWS, 0.3 / ROWS}};
    run(&job, 50, 0);
    assert_true(run(&job, 10, 0) < 1.25 * 10 * job.shared);
}

TEST(a_slow_third_device_does_not_spoil_what_two_gain) {
    for (int scale = 1; scale <= 1000; scale *= 10)
        for (int slowness = 2; slowness <= 200; slowness *= 10) {
            struct job job = job_of(1e-3 * scale, 2e-3 * scale, ROWS / 2);
            job.third_band = slowness * job.shared;
            run(&job, FY_BENCH_CALLS_TO_SHARE, 0);
            double mean = run(&job, (size_t)10 * RUNS, 0) / (10 * RUNS);
            REQUIRE(mean < 1.05 * job.shared, "a run takes %g s, and %g s on the two", mean, job.shared);
        }
}

TEST(a_device_that_was_left_out_comes_back) {
    struct job job = job_of(1, 2, ROWS / 2);
    job.third_band = 3;
    run(&job, 1, 0);
    assert_int_equal(fy_paused_devices(&job.record), 0);
    run(&job, 1, 0);
    assert_int_equal(fy_paused_devices(&job.record), FERRY_BIT(THIRD));
    job.third_band = 0;
    run(&job, (size_t)3 * FY_FIRST_PAUSE_PER_LOSS, 0);
    assert_int_equal(fy_paused_devices(&job.record), 0);
}

TEST(the_choice_follows_a_job_that_changes) {
    struct job job = job_of(40e-3, 1e-3, ROWS - 1);
    run(&job, 10, 0);
    job.shared = 0.5, job.alone = 1;
    run(&job, 10, 0);
    require_near(&job, job.shared);
    job.shared = 40e-3, job.alone = 1e-3;
    run(&job, 2000, 0);
    require_near(&job, job.alone);
}

TEST(the_device_that_runs_alone_may_change) {
    struct job job = job_of(2e-3, 4e-3, ROWS / 2);
    run(&job, 10, 0);
    job.busiest = 0, job.busiest_rows = ROWS - 1, job.alone = 1e-3;
    run(&job, 3, 0);
    assert_true(job.record.device == 0 && !fy_should_share(&job.record, ROWS));
}

TEST(each_key_has_its_record_until_newer_ones_replace_it) {
    static struct fy_share_history history;
    for (uint64_t key = 1; key <= FY_SHARE_RECORDS; key++)
        fy_share_record_of(&history, key)->device = (size_t)key;
    assert_int_equal(fy_share_record_of(&history, 1)->device, 1);
    assert_int_equal(fy_share_record_of(&history, 99)->device, 0);
    assert_int_equal(fy_share_record_of(&history, 2)->device, 2);
    assert_int_equal(fy_share_record_of(&history, 1)->device, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_faster_way_wins_at_any_scale),
        cmocka_unit_test(a_long_job_that_gains_is_not_tried_alone_at_once),
        cmocka_unit_test(devices_that_only_compete_are_found_out),
        cmocka_unit_test(a_compile_or_one_late_run_changes_nothing),
        cmocka_unit_test(two_slow_first_runs_are_soon_forgotten),
        cmocka_unit_test(a_slow_third_device_does_not_spoil_what_two_gain),
        cmocka_unit_test(a_device_that_was_left_out_comes_back),
        cmocka_unit_test(the_choice_follows_a_job_that_changes),
        cmocka_unit_test(the_device_that_runs_alone_may_change),
        cmocka_unit_test(each_key_has_its_record_until_newer_ones_replace_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
