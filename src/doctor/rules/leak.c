/* Objects that are alive at exit are no leak. A place that keeps making objects and leaving them behind is. */
#include "doctor/rules.h"

#include <stdlib.h>

/* Programs cache kernels and collect events. */
static const struct kind {
    const char *what;
    uint64_t least;
} kinds[FY_HANDLE_TYPES] = {
    [FY_CONTEXT] = {"contexts", 16}, [FY_QUEUE] = {"queues", 16},  [FY_MEMORY] = {"memory objects", 16},
    [FY_KERNEL] = {"kernels", 100},  [FY_EVENT] = {"events", 100},
};

struct heap {
    const struct fy_stack *stack;
    uint64_t count, bytes, oldest;
};

static bool is_growing(const struct fy_process *process, const struct heap *heap, const struct kind *kind) {
    const struct fy_stack *stack = heap->stack;
    /* Set-up ends early, and what is released in batches leaves only the last one. */
    return heap->count >= kind->least * (stack->releases ? 4 : 1) && stack->last_made_at > process->commands / 2 &&
           heap->oldest < (stack->first_made_at + stack->last_made_at) / 2;
}

static void on_command(struct fy_process *process, const struct fy_command *command) {
    uint64_t *first_launch = FY_NOTES(process, process, uint64_t);
    if (!*first_launch && command->operation == FY_OP_KERNEL)
        *first_launch = process->commands;
}

static void check(struct fy_process *process, enum fy_handle_type type) {
    struct fy_table heaps = {0};
    /* Loading data can take most of a run's commands, and is still set-up. */
    uint64_t set_up_end = type == FY_MEMORY ? *FY_NOTES(process, process, uint64_t) : 0;
    FOR_EACH_SLOT (&process->things[type], slot) {
        const struct fy_thing *thing = slot->value;
        /* Left behind: not used since its place made the last one. */
        if (!thing || thing->used_at >= thing->stack->last_made_at || thing->stack->last_made_at < set_up_end)
            continue;
        struct heap *heap = fy_table_get(&heaps, (uintptr_t)thing->stack);
        if (!heap) {
            *(heap = fy_allocate(sizeof *heap)) = (struct heap){.stack = thing->stack, .oldest = UINT64_MAX};
            fy_table_put(&heaps, (uintptr_t)thing->stack, heap);
        }
        heap->count++;
        heap->bytes += type == FY_MEMORY ? ((const struct fy_memory *)thing)->bytes : 0;
        heap->oldest = thing->made_at < heap->oldest ? thing->made_at : heap->oldest;
    }
    FOR_EACH_SLOT (&heaps, slot) {
        const struct heap *heap = slot->value;
        if (heap && is_growing(process, heap, &kinds[type]))
            FY_FOUND(process, .stack = heap->stack, .what = kinds[type].what, .count = heap->count,
                     .bytes = heap->bytes,
                     .is_suspected = process->is_cut || process->is_blind || heap->stack->releases);
    }
    fy_table_clear(&heaps, free);
}

static void on_exit_of(struct fy_process *process) {
    for (int type = 0; type < FY_HANDLE_TYPES; type++)
        check(process, (enum fy_handle_type)type);
}

const struct fy_rule fy_rule_leak = {
    .id = "leak",
    .severity = FY_ERROR,
    .summary = "Objects are made over and over and never released, so memory grows for as long as the program runs.",
    .fix_opencl = "Release each one after its last use. For an event that nobody waits for, pass NULL.",
    .fix_clferry = "clferry's calls hand out no events, and one ferry_buffer serves every round.",
    .on_command = on_command,
    .on_exit = on_exit_of,
};
