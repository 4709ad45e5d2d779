/* The remapping cases through the library. The first argument says how:
 *   transfers  ferry_write and ferry_read
 *   call       ferry_call for every round trip
 *   mixed      ferry_write and ferry_read until the pages change, and then the program's own OpenCL calls */
#include "library_movers.h"
#include "remapping/remapping.h"

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "";
    if (!strcmp(way, "transfers")) {
        repeating = checking = library_movers[BY_TRANSFERS];
    } else if (!strcmp(way, "call")) {
        repeating = checking = library_movers[BY_CALL];
    } else if (!strcmp(way, "mixed")) {
        repeating = library_movers[BY_TRANSFERS];
    } else {
        fprintf(stderr, "usage: %s transfers|call|mixed [all|CASE...]\n", *argv);
        return 2;
    }
    choose_device();
    int status = run_remapping_cases(argc - 1, argv + 1);
    close_library();
    return status;
}
