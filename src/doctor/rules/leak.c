/* Objects that are alive at exit are no leak. A call site that keeps creating and abandoning them is. */
#include "doctor/rules.h"

#include <stdlib.h>

/* How many it takes. Correct programs cache kernels and collect events, so those need more. */
static const struct kind {
    const char *what;
    uint64_t least;
} kinds[FY_HANDLE_TYPES] = {
    [FY_CONTEXT] = {"contexts", 16}, [FY_QUEUE] = {"queues", 16},  [FY_MEMORY] = {"memory objects", 16},
    [FY_KERNEL] = {"kernels", 100},  [FY_EVENT] = {"events", 100}, [FY_PROGRAM] = {"programs", 100},
};

/* The abandoned objects of one call site. */
struct tally {
    const struct fy_stack *stack;
    uint64_t count, bytes, oldest;
};

static bool is_growing(const struct fy_check *check, const struct tally *tally, const struct kind *kind) {
    const struct fy_stack *stack = tally->stack;
    /* Set-up ends early, and what is released in batches leaves only the last one. */
    return tally->count >= kind->least * (stack->releases ? 4 : 1) &&
           stack->last_created_at > check->process->commands / 2 &&
           tally->oldest < (stack->first_created_at + stack->last_created_at) / 2;
}

static void on_command(struct fy_check *check, const struct fy_command *command) {
    uint64_t *first_launch = check->state;
    if (!*first_launch && command->operation == FY_OP_KERNEL)
        *first_launch = check->process->commands;
}

static void check_type(struct fy_check *check, enum fy_handle_type type) {
    struct fy_table tallies = {0};
    /* Loading data can take most of a run's commands, and is still set-up. */
    uint64_t set_up_end = type == FY_MEMORY ? *(uint64_t *)check->state : 0;
    FOR_EACH_SLOT (&check->process->objects[type], slot) {
        const struct fy_object *object = slot->value;
        /* Abandoned means not used since its call site created the last one. */
        if (object->used_at >= object->stack->last_created_at || object->stack->last_created_at < set_up_end)
            continue;
        struct tally *tally = fy_table_ensure(&tallies, (uintptr_t)object->stack, sizeof *tally, SIZE_MAX);
        tally->stack = object->stack;
        tally->oldest = tally->count++ ? fy_min64(tally->oldest, object->created_at) : object->created_at;
        tally->bytes += type == FY_MEMORY ? ((const struct fy_memory *)object)->bytes : 0;
    }
    FOR_EACH_SLOT (&tallies, slot) {
        const struct tally *tally = slot->value;
        if (is_growing(check, tally, &kinds[type]))
            FY_FOUND(
                check, .stack = tally->stack, .what = kinds[type].what, .count = tally->count, .bytes = tally->bytes,
                .is_suspected = check->process->is_cut || check->process->misses_commands || tally->stack->releases);
    }
    fy_table_clear(&tallies, free);
}

static void on_process_exit(struct fy_check *check) {
    for (int type = 0; type < FY_HANDLE_TYPES; type++)
        check_type(check, (enum fy_handle_type)type);
}

const struct fy_rule fy_rule_leak = {
    .id = "leak",
    .severity = FY_ERROR,
    .summary = "Objects are made over and over and never released, so memory grows for as long as the program runs.",
    .fix_opencl = "Release each one after its last use. For an event that nobody waits for, pass NULL.",
    .fix_clferry = "clferry's calls hand out no events, and one ferry_buffer serves every round.",
    .state_bytes = sizeof(uint64_t),
    .on_command = on_command,
    .on_exit = on_process_exit,
};
