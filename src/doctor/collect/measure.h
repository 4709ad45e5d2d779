/* Times, on the program's device and just after its run, the few operations that savings are estimated from. A saved
 * figure would not do: pageable transfers take twice as long on a busy host. */
#pragma once

#include "device/device.h"
#include "trace/format.h"

enum { FY_MOST_MEASURED_SIZES = 5 };

struct fy_measurement {
    uint64_t sharing, use_alignment;
    struct fy_run_facts_record run;
    struct fy_costs_record costs[FY_MOST_MEASURED_SIZES];
    size_t cost_count;
};

/* Sizes go up to about `largest_bytes`. One that fails or would take too long ends the list. */
void fy_measure(ferry_device *dev, uint64_t largest_bytes, struct fy_measurement *measurement);
