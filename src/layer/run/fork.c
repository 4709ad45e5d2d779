/* The lock is not held across a fork: the program's own fork handlers may wait for a thread that needs it. */
#include "layer/run/fork.h"

#include "layer/run/callbacks.h"
#include "layer/run/contexts.h"
#include "layer/run/offload.h"

static cl_icd_dispatch wrappers;
static const cl_icd_dispatch *target = &wrappers; /* written only in a new child, while that has one thread */

/* The count's release publishes the id. */
static atomic_uint forks_under_way;
static _Atomic uint64_t forking_process;

/* The child has none of our threads or the driver's. One that is forked before the first context starts afresh. */
static void reset_child(void) {
    if (!atomic_exchange_explicit(&forks_under_way, 0, memory_order_relaxed))
        return;
    if (fy_lock_reset_after_fork()) {
        fy_is_bypassed = true;
        target = &fy_next;
    }
    if ((fy_is_forked_child = fy_has_seen_context() || fy_is_bypassed))
        fy_disable(FY_PASS_LEAVING);
    fy_callbacks_reset_after_fork();
    fy_offload_reset();
    fy_private_row = (struct fy_stats_row){0};
}

static void before_fork(void) {
    fy_critical_begin();
    atomic_store_explicit(&forking_process, fy_process_id(), memory_order_relaxed);
    atomic_fetch_add_explicit(&forks_under_way, 1, memory_order_release);
}

static void in_parent(void) {
    atomic_fetch_sub_explicit(&forks_under_way, 1, memory_order_relaxed);
    fy_critical_end();
}

static void in_child(void) {
    reset_child();
    fy_critical_end();
}

/* The program's own handlers may call OpenCL in the child before ours have run. */
__attribute__((cold, noinline)) static void reset_if_child(void) {
    if (fy_process_id() != atomic_load_explicit(&forking_process, memory_order_relaxed))
        reset_child();
}

#define DEFINE_ENTRY(result, name, ...)                                   \
    static result CL_API_CALL entry_##name(FY_PARAMETERS(__VA_ARGS__)) {  \
        if (atomic_load_explicit(&forks_under_way, memory_order_acquire)) \
            reset_if_child();                                             \
        return target->name(FY_ARGUMENTS(__VA_ARGS__));                   \
    }
FY_WRAPPED_CALLS(DEFINE_ENTRY)

void fy_fork_watch(cl_icd_dispatch *table) {
    if (fy_on_fork(before_fork, in_parent, in_child) != 0)
        fy_disable(FY_PASS_NO_RESOURCES);
    wrappers = *table;
#define ENTER(result, name, ...) table->name = table->name ? entry_##name : NULL;
    FY_WRAPPED_CALLS(ENTER)
}
