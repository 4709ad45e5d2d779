/* Limits under which a mapping can fail although memory is free. */
#pragma once

#include <stdbool.h>

/* As by `ulimit -v` or `ulimit -d`. It costs two system calls. */
bool fy_is_address_space_limited(void);

bool fy_is_overcommit_strict(void);
