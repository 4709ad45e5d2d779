/* Every device of the machine, each in a context of its own. The first is opened again until there are three. */
#pragma once

#include "support.h"

enum { DEVICES = 3 };
extern ferry_device *devices[DEVICES];

/* Like WITH_DEVICE, and `devices` are fresh too. */
#define WITH_DEVICES(test) cmocka_unit_test_setup_teardown(test, open_devices, close_devices)
int open_devices(void **state);
int close_devices(void **state);

/* Like RUN_WITH_CONTEXT. `source` may be NULL. DISTINCT_DEVICES in the environment says how many the machine must have.
 */
int run_with_devices(const struct CMUnitTest *tests, size_t count, const char *source, const char *name);

/* The kernel of that name, for each device. */
extern cl_kernel kernels[DEVICES];
