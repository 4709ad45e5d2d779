#pragma once

#include "flow/plan.h"
#include "transfer/span.h"

/* fy_check_writable for each array that the flow writes. Call when it is about to run: memory may change till then. */
static inline ferry_status fy_check_outputs(const struct fy_plan *plan, ferry_error *err) {
    for (const struct fy_array *array = plan->arrays; array < plan->arrays + plan->array_count; array++)
        if (array->data && fy_is_stored(array))
            FY_TRY(fy_check_writable(array->data, array->extent, err));
    return FERRY_OK;
}
