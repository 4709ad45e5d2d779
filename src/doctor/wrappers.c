/* A line in a wrapper such as upload(buffer, data, bytes) is the same for every mistake, and the fix belongs in its
 * caller. A wrapper is a function that takes or returns an OpenCL object, does work at one line only, and is called
 * from several places. */
#include "doctor/diagnosis.h"

#include <stdlib.h>

/* What the run shows of a function. */
struct function {
    uint64_t working_line, caller;
    bool works_at_several_lines, has_several_callers;
};

static uint64_t line_key(const struct fy_frame *frame) {
    return fy_mix((uintptr_t)frame->file, frame->line);
}

static struct function *function_of(struct fy_table *functions, const struct fy_frame *frame) {
    return fy_table_ensure(functions, fy_mix((uintptr_t)frame->function, (uintptr_t)frame->file),
                           sizeof(struct function), SIZE_MAX);
}

static bool differs_from_first(uint64_t *first, uint64_t value) {
    *first = *first ? *first : value;
    return *first != value;
}

static void note_stack(struct fy_table *functions, const struct fy_stack *stack) {
    const struct fy_frame *caller;
    for (const struct fy_frame *frame = fy_stack_call(stack); (caller = fy_stack_caller(stack, frame));
         frame = caller) {
        struct function *function = function_of(functions, frame);
        function->has_several_callers |= differs_from_first(&function->caller, line_key(caller));
        if (stack->does_work)
            function->works_at_several_lines |= differs_from_first(&function->working_line, frame->line);
    }
}

/* A helper with one caller is passed over too if that caller is a wrapper. */
static void pass_wrappers(struct fy_table *functions, struct fy_stack *stack) {
    const struct fy_frame *caller;
    for (const struct fy_frame *frame = fy_stack_call(stack); (caller = fy_stack_caller(stack, frame));
         frame = caller) {
        const struct function *function = function_of(functions, frame);
        if (!frame->helper_mark || function->works_at_several_lines)
            return;
        if (frame->helper_mark == FY_SHARED_HELPER_MARK || function->has_several_callers)
            stack->first_candidate = (size_t)(caller - stack->frames);
    }
}

/* A forked child often runs the parent's own set-up, and the mistake is the line that sends it there. */
static void pass_parents_lines(const struct fy_table *lines, struct fy_stack *stack) {
    const struct fy_frame *frame = fy_stack_site(stack);
    while (frame && frame->line && fy_table_get(lines, line_key(frame)))
        frame = fy_stack_caller(stack, frame);
    if (frame)
        stack->first_candidate = (size_t)(frame - stack->frames);
}

void fy_find_wrappers(struct fy_stack *const *stacks, size_t count) {
    struct fy_table functions = {0};
    struct fy_table lines = {0};
    for (size_t i = 0; i < count; i++)
        note_stack(&functions, stacks[i]);
    for (size_t i = 0; i < count; i++)
        pass_wrappers(&functions, stacks[i]);
    /* A parent's stacks come before those of its children. */
    size_t noted = 0;
    for (; noted < count && !stacks[noted]->is_first_after_fork; noted++)
        for (size_t i = 0; i < stacks[noted]->count; i++)
            fy_table_put(&lines, line_key(&stacks[noted]->frames[i]), stacks[noted]);
    for (size_t i = noted; i < count; i++)
        if (stacks[i]->is_first_after_fork)
            pass_parents_lines(&lines, stacks[i]);
    fy_table_clear(&functions, free);
    fy_table_clear(&lines, NULL);
}
