/* The random walk, with the library's calls and plain OpenCL's on the same memory. */
#include "library_movers.h"
#include "random_remapping/walk.h"

int main(int argc, char **argv) {
    choose_device();
    open_device();
    int status = walk(argc, argv, library_movers, LIBRARY_MOVERS);
    close_library();
    close_device();
    return status;
}
