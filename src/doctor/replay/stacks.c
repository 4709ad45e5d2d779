/* Names and stacks, which outlive their process. */
#include "doctor/replay/replay.h"
#include "trace/hash.h"

#include <stdarg.h>

const char *fy_intern(struct fy_diagnosis *diagnosis, const char *text) {
    size_t length = strlen(text);
    char *copy = fy_table_ensure(&diagnosis->texts, XXH3_64bits(text, length) | 1, length + 1, FY_REPLAY_MOST_TEXTS);
    return !copy ? "" : *copy ? copy : memcpy(copy, text, length + 1);
}

const char *fy_format(struct fy_diagnosis *diagnosis, const char *format, ...) {
    char text[384];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return fy_intern(diagnosis, text);
}

static uint64_t key_of(uint64_t number) {
    return number | (uint64_t)1 << 63;
}

static struct fy_stack *ensure_stack(struct fy_process *process, uint64_t number) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    uint64_t key = key_of(number);
    struct fy_stack *stack = fy_table_get(&process->stacks, key);
    if (stack)
        return stack;
    /* The first has no frames, and stands in for those past the limit. */
    if (diagnosis->stack_count == FY_REPLAY_MOST_STACKS)
        return diagnosis->stacks[0];
    diagnosis->stacks = fy_grow(diagnosis->stacks, diagnosis->stack_count, sizeof(struct fy_stack *));
    stack = diagnosis->stacks[diagnosis->stack_count++] = fy_allocate(sizeof *stack);
    stack->number = diagnosis->stack_count;
    fy_table_put(&process->stacks, key, stack);
    return stack;
}

/* The recorder numbers a stack anew on each thread. At its first use its frames are complete, and it gives way to an
 * earlier one with the same. */
struct fy_stack *fy_stack_of(struct fy_process *process, uint64_t number) {
    struct fy_stack *stack = ensure_stack(process, number);
    if (stack->is_in_use || !stack->count)
        return stack;
    uint64_t key = stack->is_library;
    for (const struct fy_frame *frame = stack->frames; frame < stack->frames + stack->count; frame++)
        key = fy_mix(fy_mix(key, (uintptr_t)(frame->is_python ? frame->file : frame->module)),
                     frame->is_python ? frame->line : frame->address);
    struct fy_stack *earlier = fy_table_get(&process->stacks, key);
    fy_table_put(&process->stacks, earlier ? key_of(number) : key, earlier ? earlier : stack);
    stack->is_in_use = true;
    return earlier ? earlier : stack;
}

void fy_stack_add_frame(struct fy_process *process, const struct fy_record *record) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    struct fy_stack *stack = ensure_stack(process, record->frame.stack);
    if (stack == diagnosis->stacks[0] || stack->count == FY_REPLAY_MOST_FRAMES)
        return;
    if (record->frame.kind > FY_PYTHON_FRAME) {
        stack->is_library |= record->frame.kind == FY_LIBRARY_MARK;
        if (stack->count && (record->frame.kind == FY_HELPER_MARK || record->frame.kind == FY_SHARED_HELPER_MARK))
            stack->frames[stack->count - 1].helper_mark = (enum fy_frame_kind)record->frame.kind;
        return;
    }
    stack->frames = fy_grow(stack->frames, stack->count, sizeof *stack->frames);
    stack->frames[stack->count++] = (struct fy_frame){fy_intern(diagnosis, fy_text_part(record, 0)),
                                                      fy_intern(diagnosis, fy_text_part(record, 1)),
                                                      fy_intern(diagnosis, fy_text_part(record, 2)),
                                                      record->frame.address,
                                                      record->frame.line,
                                                      record->frame.kind == FY_PYTHON_FRAME,
                                                      FY_NATIVE_FRAME};
}
