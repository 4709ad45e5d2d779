/* Applies SKIPPED_TESTS to a suite that calls cmocka itself, and not through run_with_context. */
#include "posix.h"

#include "support/support.h"

TEST(skipped) {
    skip();
}

/* The suite is compiled with this name in the place of _cmocka_run_group_tests. */
int run_unless_skipped(const char *group, const struct CMUnitTest *tests, size_t count, CMFixtureFunction set_up,
                       CMFixtureFunction tear_down) {
    const char *names = getenv("SKIPPED_TESTS");
    struct CMUnitTest chosen[count];
    for (size_t i = 0; i < count; i++) {
        char word[256];
        snprintf(word, sizeof word, " %s ", tests[i].name);
        chosen[i] = tests[i];
        if (names && strstr(names, word))
            chosen[i].test_func = skipped;
    }
    return _cmocka_run_group_tests(group, chosen, count, set_up, tear_down);
}
