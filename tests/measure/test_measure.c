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

TEST(the_noise_check_finds_any_wrong_byte_and_stale_data) {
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crossover_is_not_moved_by_one_noisy_size),
        cmocka_unit_test(the_noise_check_finds_any_wrong_byte_and_stale_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
