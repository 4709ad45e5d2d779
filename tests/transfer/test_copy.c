/* The copy routines, and the cutting of a transfer into chunks. */
#include "support/support.h"
#include "transfer/span.h"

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_copier_acts_like_memcpy),
        cmocka_unit_test(the_parts_of_a_span_are_boxes_that_tile_it_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
