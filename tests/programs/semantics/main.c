/* Programs that work on a bare driver and that a careless accelerator breaks. Each case checks itself. Some mistakes
 * show as a hang, so run it under a time limit. */
#include "semantics.h"

int main(int argc, char **argv) {
    static const struct test_case *const groups[] = {
        ordering_cases, out_of_order_cases, event_cases,  shape_cases,    image_cases,   error_cases,
        lifetime_cases, context_cases,      thread_cases, callback_cases, process_cases, NULL,
    };
    save_environment();
    choose_size(3 * MiB, MiB);
    return run_cases(groups, argc, argv);
}
