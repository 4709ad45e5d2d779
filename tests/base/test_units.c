/* The parts that need no device. */
#include "base/params.h"
#include "base/text.h"
#include "buffer/ranges.h"
#include "measure/random_data.h"
#include "measure/timing.h"
#include "os/linux/cpus.h"
#include "support/support.h"
#include "transfer/span.h"

#include <sched.h>
#include <stdio.h>

TEST(sizes_are_read_as_people_type_them) {
    static const struct {
        const char *text;
        size_t bytes;
    } cases[] = {
        {"4096", 4096},           {"64M", 64 * MiB}, {"64MiB", 64 * MiB},  {"64 mb", 64 * MiB},
        {" 64 Mi\r\n", 64 * MiB}, {"4k", 4 * KiB},   {"1.5G", 1536 * MiB}, {".5M", 512 * KiB},
        {"100 bytes", 100},       {"0", 0},          {"010K", 10 * KiB},
    };
    for (size_t i = 0; i < FY_COUNT(cases); i++) {
        size_t bytes;
        OK(fy_parse_size(cases[i].text, &bytes, &err));
        assert_int_equal(bytes, cases[i].bytes);
    }
}

TEST(other_text_is_no_size) {
    static const char *const cases[] = {"", "M", "-4K", "4X", "4 MiBs", "1.5", "1e6", "0x10", "4K 4K", ".", "1.2.3M"};
    size_t bytes;
    for (size_t i = 0; i < FY_COUNT(cases); i++)
        REFUSED(fy_parse_size(cases[i], &bytes, &err), FERRY_INVALID, "is not a size");
    REFUSED(fy_parse_size("1,5M", &bytes, &err), FERRY_INVALID, "comma");
    REFUSED(fy_parse_size("18446744073709551616", &bytes, &err), FERRY_OUT_OF_RANGE, "address");
    REFUSED(fy_parse_size("16777216T", &bytes, &err), FERRY_OUT_OF_RANGE, "address");
}

TEST(sizes_are_written_in_their_largest_unit) {
    assert_string_equal(fy_format_size(100).text, "100 B");
    assert_string_equal(fy_format_size(64 * MiB).text, "64 MiB");
    assert_string_equal(fy_format_size(1536 * KiB).text, "1.5 MiB");
}

static void check_copier(const struct fy_copier *copier) {
    enum { ROOM = 80 * 1024 };
    uint8_t *from = random_bytes(ROOM);
    uint8_t *to = random_bytes(ROOM);
    uint8_t *expected = copy_of(to, ROOM);
    print_message("%s\n", copier->name);
    for (int round = 0; round < 400; round++) {
        size_t bytes = random_below(round % 2 ? 1500 : ROOM - 256);
        size_t source = random_below(256);
        size_t target = random_below(256);
        fy_copy(copier, to + target, from + source, bytes);
        fy_copy_fence();
        memcpy(expected + target, from + source, bytes);
        SAME(to, expected, ROOM);
    }
    free(from), free(to), free(expected);
}

TEST(every_copier_acts_like_memcpy) {
    for (size_t i = 0; i < fy_copier_count; i++)
        if (fy_copiers[i].is_supported())
            check_copier(&fy_copiers[i]);
    for (int direction = 0; direction < FY_DIRECTIONS; direction++)
        if (fy_sharing_copier((enum fy_direction)direction))
            check_copier(fy_sharing_copier((enum fy_direction)direction));
}

TEST(range_sets_agree_with_a_bitmap) {
    enum { SIZE = 200 };
    struct fy_ranges set = {0};
    bool expected[SIZE] = {false};
    for (int round = 0; round < 20000; round++) {
        size_t start = random_below(SIZE - 8);
        struct fy_range range = {start, start + 1 + random_below(round % 50 ? 8 : SIZE - start)};
        bool adds = random_below(2);
        if (fy_ranges_are_full(&set))
            range = (struct fy_range){0, SIZE / 2}, adds = true;
        (adds ? fy_ranges_add : fy_ranges_remove)(&set, range);
        memset(expected + range.start, adds, range.end - range.start);

        bool found[SIZE] = {false};
        for (size_t i = 0; i < set.count; i++) {
            assert_true(set.items[i].start < set.items[i].end && (!i || set.items[i - 1].end < set.items[i].start));
            memset(found + set.items[i].start, true, set.items[i].end - set.items[i].start);
        }
        SAME(found, expected, sizeof found);
    }
}

TEST(the_parts_of_a_span_are_boxes_that_tile_it_in_order) {
    for (int round = 0; round < 2000; round++) {
        struct fy_span span = {.element_bytes = 1 + random_below(6), .origin = {0, 3, 5}};
        span.region[0] = span.element_bytes * (1 + random_below(9));
        span.region[1] = 1 + random_below(9);
        span.region[2] = 1 + random_below(9);
        span.bytes = span.region[0] * span.region[1] * span.region[2];
        for (size_t offset = 0; offset < span.bytes;) {
            size_t most = span.element_bytes + random_below(round % 2 ? 40 : 1000);
            struct fy_span part = fy_span_part(&span, offset, most, NULL);
            assert_in_range(part.bytes, 1, most);
            assert_int_equal(part.region[0] % span.element_bytes, 0);
            assert_int_equal(part.bytes, part.region[0] * part.region[1] * part.region[2]);
            size_t first =
                ((part.origin[2] - 5) * span.region[1] + part.origin[1] - 3) * span.region[0] + part.origin[0];
            size_t last =
                first + ((part.region[2] - 1) * span.region[1] + part.region[1] - 1) * span.region[0] + part.region[0];
            assert_int_equal(first, offset);
            assert_int_equal(last, offset + part.bytes);
            for (int axis = 0; axis < 3; axis++)
                assert_true(part.origin[axis] + part.region[axis] <= span.origin[axis] + span.region[axis]);
            offset = last;
        }
    }
}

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

TEST(structs_from_older_and_newer_headers_are_read) {
    const struct fy_layout layout = {"sample", 2 * sizeof(size_t), 3 * sizeof(size_t)};
    size_t ours[3] = {9, 9, 9};
    OK(fy_params_read(layout, (size_t[]){2 * sizeof(size_t), 7}, ours, &err));
    assert_true(ours[1] == 7 && ours[2] == 0);
    OK(fy_params_read(layout, (size_t[]){4 * sizeof(size_t), 7, 8, 0}, ours, &err));
    assert_int_equal(ours[2], 8);
    REFUSED(fy_params_read(layout, (size_t[]){4 * sizeof(size_t), 7, 8, 1}, ours, &err), FERRY_UNSUPPORTED, "newer");
    REFUSED(fy_params_read(layout, (size_t[]){0, 7, 8}, ours, &err), FERRY_INVALID, "macros");

    size_t older[3] = {2 * sizeof(size_t), 0, 5};
    OK(fy_info_write(layout, (size_t[]){0, 1, 2}, older, &err));
    assert_true(older[0] == 2 * sizeof(size_t) && older[1] == 1 && older[2] == 5);
}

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
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(other_text_is_no_size),
        cmocka_unit_test(sizes_are_written_in_their_largest_unit),
        cmocka_unit_test(every_copier_acts_like_memcpy),
        cmocka_unit_test(range_sets_agree_with_a_bitmap),
        cmocka_unit_test(the_parts_of_a_span_are_boxes_that_tile_it_in_order),
        cmocka_unit_test_setup_teardown(the_tightest_cpu_quota_up_the_hierarchy_counts, make_scratch, remove_scratch),
        cmocka_unit_test_setup_teardown(version_1_quotas_count_too, make_scratch, remove_scratch),
        cmocka_unit_test(the_affinity_mask_limits_the_cpus),
        cmocka_unit_test(structs_from_older_and_newer_headers_are_read),
        cmocka_unit_test(a_crossover_is_not_moved_by_one_noisy_size),
        cmocka_unit_test(the_noise_check_finds_any_wrong_byte_and_stale_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
