/* Notices host memory that is shorter than a call says. */
#pragma once

#include "layer/record/host_memory.h"

/* Call before the driver, which may crash on it. True if it logged an overrun: the memory must then be left alone. */
bool fy_check_overrun(const struct fy_call *call, const struct fy_rows *rows, bool is_written);
