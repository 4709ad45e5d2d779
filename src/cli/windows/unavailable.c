/* `run` and `doctor` need the layers, which exist only for Linux. */
#include "cli/command.h"

static int refuse(const char *name) {
    complain("%s is not available on Windows; devices, probe and bench are", name);
    return EXIT_FAILURE;
}

int run_program(const struct arguments *arguments) {
    (void)arguments;
    return refuse("run");
}

int run_doctor(const struct arguments *arguments) {
    (void)arguments;
    return refuse("doctor");
}
