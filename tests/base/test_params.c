/* Structs that carry their size. */
#include "base/params.h"
#include "support/support.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(structs_from_older_and_newer_headers_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
