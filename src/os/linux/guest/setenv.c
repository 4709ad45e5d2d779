#include "os/os.h"

#include <stdlib.h>

bool fy_setenv(const char *name, const char *value) {
    return (value ? setenv(name, value, 1) : unsetenv(name)) == 0;
}
