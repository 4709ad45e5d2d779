/* For the command, on every system. */
#include "os/os.h"

#include <stdio.h>
#include <stdlib.h>

bool fy_setenv_list(const char *name, const char *head, const char *tail) {
    char *value;
    head = head ? head : "";
    tail = tail ? tail : "";
    if (asprintf(&value, "%s%s%s", head, *head && *tail ? FY_LIST_SEPARATOR : "", tail) < 0)
        return false;
    bool is_set = fy_setenv(name, value);
    free(value);
    return is_set;
}
