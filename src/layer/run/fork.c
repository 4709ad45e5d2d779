/* The lock is not held across a fork: the program's own fork handlers may wait for a thread that needs it. */
#include "layer/run/fork.h"

#include "layer/run/callbacks.h"
#include "layer/run/contexts.h"
#include "layer/run/offload.h"

static cl_icd_dispatch wrappers;
static const cl_icd_dispatch *target = &wrappers; /* written only in a new child, while that has one thread */

#define DEFINE_ENTRY(result, name, ...)                                  \
    static result CL_API_CALL entry_##name(FY_PARAMETERS(__VA_ARGS__)) { \
        return target->name(FY_ARGUMENTS(__VA_ARGS__));                  \
    }
FY_WRAPPED_CALLS(DEFINE_ENTRY)

bool fy_is_bypassed(void) {
    return target != &wrappers;
}

/* The child has none of our threads or the driver's. One that is forked before the first context starts afresh. */
static void in_child(void) {
    if (fy_lock_reset_after_fork())
        target = &fy_next;
    if ((fy_is_forked_child = fy_has_seen_context() || fy_is_bypassed()))
        fy_disable(FY_PASS_LEAVING);
    fy_callbacks_reset_after_fork();
    fy_offload_reset();
    fy_private_row = (struct fy_stats_row){0};
    fy_critical_end();
}

void fy_fork_watch(cl_icd_dispatch *table) {
    if (fy_on_fork(fy_critical_begin, fy_critical_end, in_child) != 0)
        fy_disable(FY_PASS_NO_RESOURCES);
    wrappers = *table;
#define ENTER(result, name, ...) table->name = table->name ? entry_##name : NULL;
    FY_WRAPPED_CALLS(ENTER)
}
