/* How many CPUs the process may use. */
#include "os/linux/cpus.h"
#include "support/support.h"

#include <sched.h>

static const char *put(const char *name, const char *text) {
    return write_scratch_file(name, text, strlen(text));
}

TEST(the_tightest_cpu_quota_up_the_hierarchy_counts) {
    put("pod/job/cpu.max", "max 100000\n");
    put("pod/cpu.max", "350000 100000\n");
    put("cpu.max", "800000 100000\n");
    assert_int_equal(fy_cpu_quota(put("membership", "0::/pod/job\n"), scratch), 3);
    assert_int_equal(fy_cpu_quota(put("membership", "0::/outside/the/container\n"), scratch), 8);
}

TEST(version_1_quotas_count_too) {
    put("cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n");
    put("cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
    put("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    assert_int_equal(fy_cpu_quota(put("membership", "4:memory:/job\n2:cpu,cpuacct:/job\n"), scratch), 1);
    assert_true(fy_cpu_quota(put("membership", "2:cpu,cpuacct:/\ngarbage\n"), scratch) == FY_NEVER);
}

TEST(the_affinity_mask_limits_the_cpus) {
    cpu_set_t all;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(fy_usable_cpus(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_tightest_cpu_quota_up_the_hierarchy_counts, make_scratch, remove_scratch),
        cmocka_unit_test_setup_teardown(version_1_quotas_count_too, make_scratch, remove_scratch),
        cmocka_unit_test(the_affinity_mask_limits_the_cpus),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
