/* fy_heap_room, with more blocks alive than its table has slots. */
#include "support/support.h"

#include <stdlib.h>

static void a_block_is_known_after_the_next_allocation_and_not_after_its_free(void **state) {
    (void)state;
    enum { BLOCKS = 200000 };
    static char *blocks[BLOCKS];
    fy_hook_frees();
    for (size_t i = 0; i < BLOCKS; i++) {
        blocks[i] = malloc((size_t)64 << (fy_scramble(i) >> 32) % 5);
        if (i)
            assert_true(fy_heap_room(blocks[i - 1] + 1) >= 63);
    }
    for (size_t i = 0; i < BLOCKS; i++) {
        char *volatile block = blocks[i];
        free(block);
        assert_int_equal(fy_heap_room(block), 0); /* NOLINT(clang-analyzer-unix.Malloc): only compared */
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_is_known_after_the_next_allocation_and_not_after_its_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
