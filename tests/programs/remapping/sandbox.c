/* Programs that enter a sandbox after they have opened the device. */
#include "remapping.h"

static void userfaultfd_forbidden_after_the_transfers(void) {
    char *host = used_pages();
    SKIP_UNLESS(forbid_userfaultfd(), "no seccomp filters");
    expect_transfers(map_over(host, case_bytes), case_bytes);
    check_and_unmap(map_over(host, case_bytes));
}

static void userfaultfd_forbidden_before_the_transfers(void) {
    SKIP_UNLESS(forbid_userfaultfd(), "no seccomp filters");
    check_and_unmap(map_over(used_pages(), case_bytes));
}

const struct test_case sandbox_cases[] = {
    CASE(userfaultfd_forbidden_after_the_transfers),
    CASE(userfaultfd_forbidden_before_the_transfers),
    {0},
};
