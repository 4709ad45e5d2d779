#include "walk.h"

int main(int argc, char **argv) {
    open_device();
    int status = walk(argc, argv, NULL, 0);
    close_device();
    return status;
}
