/* Sizes as text. */
#include "base/text.h"
#include "support/support.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(other_text_is_no_size),
        cmocka_unit_test(sizes_are_written_in_their_largest_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
