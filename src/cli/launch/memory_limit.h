#pragma once

#include "os/os.h"

#include <stdint.h>

/* How much memory a program that starts now can expect: what the machine has available, or its cgroup's limit. */
uint64_t memory_limit(void);
