#include "habits.h"

enum form form;
enum manner manner;

/* The first name is the default. */
static unsigned choose(const char *variable, const char *const *names) {
    const char *wanted = getenv(variable);
    for (unsigned i = 0; names[i]; i++)
        if (!wanted || !strcmp(wanted, names[i]))
            return i;
    fprintf(stderr, "%s cannot be %s\n", variable, wanted);
    exit(2);
}

int main(int argc, char **argv) {
    static const char *const forms[] = {"buffer", "sub-buffer", "rectangle", "image", "svm", NULL};
    static const char *const manners[] = {"blocking", "events", "out-of-order", NULL};
    static const struct test_case *const groups[] = {
        mapping_cases,  flight_cases,  order_cases,   declaration_cases, lifetime_cases, host_memory_cases,
        contents_cases, hashing_cases, traffic_cases, call_cases,        fatal_cases,    NULL};
    form = (enum form)(1U << choose("CASE_FORM", forms));
    manner = (enum manner)choose("CASE_MANNER", manners);
    return run_cases(groups, argc, argv);
}
