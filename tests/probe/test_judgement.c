/* The probe's verdicts, for devices that are only described. */
#include "probe/steps.h"
#include "support/support.h"

static ferry_device described = {.release_proof = FY_PROVED};

static struct fy_probe_report report;

/* The times are in milliseconds, at the larger of two sizes. */
static void describe_path(enum fy_data_path_id id, bool aliases, double handover, double kernel) {
    report.size_count = 2;
    report.sizes[0] = 4 * KiB, report.sizes[1] = 32 * MiB;
    report.paths[id] = (struct fy_path_report){.is_available = true, .aliases = aliases, .sample_count = 2};
    report.paths[id].samples[0] =
        (struct fy_sample){.bytes = 4 * KiB, .round_trip = 1e-5, .map = 1e-5, .kernel_read = 1e-5};
    report.paths[id].samples[1] = (struct fy_sample){.bytes = 32 * MiB,
                                                     .round_trip = (handover + kernel) * 1e-3,
                                                     .map = handover * 1e-3,
                                                     .kernel_read = kernel * 1e-3};
    for (struct fy_sample *sample = report.paths[id].samples; sample < report.paths[id].samples + 2; sample++) {
        sample->least_handover = sample->map;
        sample->least_kernels = sample->kernel_read;
    }
    fy_judge_path(&report, id);
}

static int forget_report(void **state) {
    (void)state;
    memset(&report, 0, sizeof report);
    return 0;
}

static bool judged_zero_copy(bool aliases, double handover, double kernel) {
    describe_path(FY_RW_PAGEABLE, false, 6, 0.1);
    describe_path(FY_RW_PINNED, false, 1.3, 0.1);
    describe_path(FY_MAP_ALLOC, aliases, handover, kernel);
    fy_judge_sharing(&report);
    return report.profile.zero_copy;
}

TEST(zero_copy_needs_aliasing_a_flat_map_time_and_full_speed) {
    assert_true(judged_zero_copy(true, 0.02, 0.11));
    assert_false(judged_zero_copy(false, 0.02, 0.11));
    assert_false(judged_zero_copy(true, 0.65, 0.11));
    CONTAINS(report.verdict, "Every path copies");
    assert_false(judged_zero_copy(true, 0.02, 0.7));
    CONTAINS(report.verdict, "7.0x");
    assert_true(report.paths[FY_MAP_ALLOC].zero_copy && report.profile.shares_alloc);
}

TEST(advice_follows_the_figures_and_drift_is_noticed) {
    judged_zero_copy(true, 0.02, 0.7);
    const double repeats[] = {1.1, 1.5, 0.6};
    for (size_t i = 0; i < FY_COUNT(repeats); i++) {
        report.first_seconds = 1, report.last_seconds = repeats[i];
        fy_conclude(&described, &report);
        assert_int_equal(report.drifted, i > 0);
    }
    assert_int_equal(report.advice[FY_NEED_STREAMED].raw_path, FY_MAP_ALLOC);
    assert_int_equal(report.advice[FY_NEED_REUSED].raw_path, FY_RW_PINNED);
    assert_int_equal(report.best_path, FY_MAP_ALLOC);
}

TEST(no_timing_takes_zero_copy_from_a_cpu) {
    report.caps.type = CL_DEVICE_TYPE_CPU;
    assert_true(judged_zero_copy(true, 50, 7));
    assert_false(judged_zero_copy(false, 0.02, 0.1));
}

TEST(kernels_that_are_all_launch_time_do_not_rule_out_a_bus) {
    for (int is_unified = 0; is_unified < 2; is_unified++) {
        report.caps.claims_unified_memory = is_unified;
        describe_path(FY_RW_PAGEABLE, false, 6, 0.012);
        describe_path(FY_MAP_ALLOC, true, 0.02, 0.015);
        fy_judge_sharing(&report);
        assert_int_equal(report.profile.zero_copy, is_unified);
    }
}

TEST(reused_data_leaves_shared_memory_where_kernels_gain_more_than_copies_cost) {
    report.caps.claims_unified_memory = true;
    describe_path(FY_RW_PAGEABLE, false, 3, 1);
    describe_path(FY_MAP_ALLOC, true, 0.02, 1.2);
    fy_judge_sharing(&report);
    assert_true(report.profile.zero_copy && report.profile.reuse_device_min_bytes == FY_NEVER);
    describe_path(FY_MAP_ALLOC, true, 0.02, 1.8);
    fy_judge_sharing(&report);
    assert_true(report.profile.zero_copy && report.profile.reuse_device_min_bytes == 32 * MiB);
}

/* Whatever load makes of the timings, and whichever paths alias. */
TEST(no_figures_make_a_profile_that_contradicts_itself_or_the_verdict) {
    seed_random(1);
    for (int round = 0; round < 5000; round++) {
        report.caps = (struct fy_caps){.type = random_below(4) ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU,
                                       .claims_unified_memory = random_below(2),
                                       .fine_svm = random_below(2)};
        report.profile.shares_use_alignment = random_below(2) ? 64 : FY_NEVER;
        report.profile.keeps_released_pages = random_below(2);
        for (enum fy_data_path_id id = 0; id < FY_RAW_PATHS; id++)
            describe_path(id, id > FY_RW_PINNED && !random_below(4), 0.01 * (double)(1 << random_below(8)),
                          0.01 * (double)(1 << random_below(6)));
        fy_judge_sharing(&report);
        const struct fy_profile *profile = &report.profile;
        assert_int_equal(profile->zero_copy, strstr(report.verdict, "Kernels and the host share") != NULL);
        assert_true(!profile->zero_copy || fy_shares_pages(profile));
        assert_true(!profile->shares_plain || profile->zero_copy);
        assert_null(fy_profile_reconcile(&report.caps, &report.profile));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zero_copy_needs_aliasing_a_flat_map_time_and_full_speed),
        cmocka_unit_test(advice_follows_the_figures_and_drift_is_noticed),
        cmocka_unit_test_setup(no_timing_takes_zero_copy_from_a_cpu, forget_report),
        cmocka_unit_test_setup(kernels_that_are_all_launch_time_do_not_rule_out_a_bus, forget_report),
        cmocka_unit_test_setup(reused_data_leaves_shared_memory_where_kernels_gain_more_than_copies_cost,
                               forget_report),
        cmocka_unit_test_setup(no_figures_make_a_profile_that_contradicts_itself_or_the_verdict, forget_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
