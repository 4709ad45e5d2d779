/* The statistics and the data checks of the probe and the benchmarks. */
#include "measure/random_data.h"
#include "measure/timing.h"
#include "support/support.h"

TEST(a_crossover_is_not_moved_by_one_noisy_size) {
    const size_t sizes[] = {1, 2, 4, 8, 16};
    const double level[] = {10, 10, 10, 10, 10};
    assert_int_equal(fy_crossover(sizes, level, (double[]){30, 12, 5, 10.5, 2}, 5, 1), 4);
    assert_int_equal(fy_crossover(sizes, level, (double[]){9, 9, 9, 9, 9}, 5, 1), 0);
    assert_true(fy_crossover(sizes, level, (double[]){9, 9, 9, 9, 9}, 5, 1.2) == FY_NEVER);
}

TEST(the_data_check_finds_any_wrong_byte_and_stale_data) {
    uint8_t memory[256];
    fy_random_data_fill(memory, sizeof memory, 7);
    OK(fy_random_data_check(memory, sizeof memory, 7, 0, "it", &err));
    REFUSED(fy_random_data_check(memory, sizeof memory, 8, 0, "it", &err), FERRY_FAILED, "wrong data");
    REFUSED(fy_random_data_check(memory, sizeof memory, 7, 1, "it", &err), FERRY_FAILED, "wrong data");
    for (size_t i = 0; i < sizeof memory; i++) {
        memory[i] ^= 1;
        REFUSED(fy_random_data_check(memory, sizeof memory, 7, 0, "it", &err), FERRY_FAILED, "wrong data");
        memory[i] ^= 1;
    }
}

struct counted {
    unsigned runs;
    double seconds;
};

/* The first run reports a hundred times as long. */
static ferry_status run_counted(void *argument, double *seconds, ferry_error *unused) {
    (void)unused;
    struct counted *counted = argument;
    *seconds = counted->runs++ ? counted->seconds : 100 * counted->seconds;
    return FERRY_OK;
}

TEST(each_case_gets_its_own_median_without_the_warm_up) {
    struct counted counted[] = {{.seconds = 1}, {.seconds = 2}};
    struct fy_case cases[] = {{run_counted, &counted[0], 0}, {run_counted, &counted[1], 0}};
    OK(fy_time_cases(cases, 2, (struct fy_repeats){.least = 1, .most = 1}, &err));
    assert_true(cases[0].median_seconds == 1 && cases[1].median_seconds == 2);
    assert_true(counted[0].runs == 2 && counted[1].runs == 2);
    REFUSED(fy_time_cases(cases, 2, (struct fy_repeats){.least = FY_MOST_RUNS + 1}, &err), FERRY_INVALID, "too many");
    REFUSED(fy_time_cases(cases, FY_MOST_CASES + 1, (struct fy_repeats){.least = 1}, &err), FERRY_INVALID, "too many");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crossover_is_not_moved_by_one_noisy_size),
        cmocka_unit_test(the_data_check_finds_any_wrong_byte_and_stale_data),
        cmocka_unit_test(each_case_gets_its_own_median_without_the_warm_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
