#include "remapping.h"

int main(int argc, char **argv) {
    return run_remapping_cases(argc, argv);
}
