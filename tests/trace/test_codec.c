/* The encoding of a record. */
#include "support/support.h"
#include "trace/codec.h"

TEST(records_come_back_as_they_were) {
    static struct fy_record back;
    uint8_t encoded[FY_MOST_RECORD_BYTES];
    for (int round = 0; round < 2000; round++) {
        uint64_t numbers[FY_MOST_NUMBERS] = {0};
        char text[64];
        size_t count = random_below(FY_MOST_NUMBERS + 1);
        size_t text_bytes = random_below(sizeof text);
        for (size_t i = 0; i < count; i++)
            numbers[i] = random_number();
        fill_random(text, sizeof text);
        size_t length =
            fy_record_encode(encoded, FY_RECORD_COMMAND, numbers, count * sizeof *numbers, text, text_bytes);
        assert_int_equal(fy_record_decode(encoded, random_below(length), &back), 0);
        assert_int_equal(fy_record_decode(encoded, length, &back), length);
        SAME(back.numbers, numbers, sizeof numbers);
        SAME(back.text, text, text_bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_come_back_as_they_were),
    };
    seed_random(1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
