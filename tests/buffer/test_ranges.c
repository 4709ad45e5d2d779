/* The sets of byte ranges that track what is stale. */
#include "buffer/ranges.h"
#include "support/support.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(range_sets_agree_with_a_bitmap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
