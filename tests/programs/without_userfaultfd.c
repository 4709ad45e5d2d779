/* Runs a command as a container with Docker's default profile would: userfaultfd fails with EPERM. */
#include "remapping/remapping.h"

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: %s COMMAND...\n", *argv);
        return 2;
    }
    if (!forbid_userfaultfd()) {
        puts("skipped: no seccomp filters");
        return SKIPPED;
    }
    execvp(argv[1], argv + 1);
    perror(argv[1]);
    return 127;
}
