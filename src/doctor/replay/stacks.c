/* Names and stacks, which outlive their process. */
#include "doctor/replay/replay.h"
#include "trace/hash.h"

const char *fy_intern(struct fy_diagnosis *diagnosis, const char *text) {
    size_t length = strlen(text);
    char *copy = fy_table_ensure(&diagnosis->texts, XXH3_64bits(text, length) | 1, length + 1, FY_REPLAY_MOST_TEXTS);
    return !copy ? "" : *copy ? copy : memcpy(copy, text, length + 1);
}

struct fy_stack *fy_stack_of(struct fy_process *process, uint64_t number) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    uint64_t key = number | (uint64_t)1 << 63;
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

void fy_stack_add_frame(struct fy_process *process, const struct fy_record *record) {
    struct fy_diagnosis *diagnosis = process->diagnosis;
    struct fy_stack *stack = fy_stack_of(process, record->frame.stack);
    if (stack == diagnosis->stacks[0] || stack->count == FY_REPLAY_MOST_FRAMES)
        return;
    stack->frames = fy_grow(stack->frames, stack->count, sizeof *stack->frames);
    stack->frames[stack->count++] =
        (struct fy_frame){fy_intern(diagnosis, fy_text_part(record, 0)), fy_intern(diagnosis, fy_text_part(record, 1)),
                          fy_intern(diagnosis, fy_text_part(record, 2)), record->frame.address, record->frame.line};
}

static bool has_any(const char *text, const char *const *parts) {
    for (; *parts; parts++)
        if (strstr(text, *parts))
            return true;
    return false;
}

/* Higher is nearer to what the program's author wrote. */
static int rank(const struct fy_frame *frame) {
    static const char *const runtimes[] = {"/libc.so", "/libc-",      "/libpthread", "/libstdc++", "/ld-linux",
                                           "/libffi",  "/libclferry", "/libasan",    "/libtsan",   NULL};
    static const char *const wrapper_modules[] = {"/libopencv_",  "/libclblast", "/libclBLAS", "/libclFFT",
                                                  "/pyopencl/",   "/libavutil",  "/libJOCL",   "/libsycl",
                                                  "/libafopencl", NULL};
    static const char *const wrapper_files[] = {
        "/usr/include/",   "/include/c++/", "/CL/cl.hpp", "/cl2.hpp",      "/opencl.hpp",
        "/boost/compute/", "/viennacl/",    "/vexcl/",    "/compiler-rt/", NULL};
    if (has_any(frame->module, runtimes) || !strcmp(frame->function, "_start"))
        return 0;
    if (has_any(frame->module, wrapper_modules) || has_any(frame->file, wrapper_files))
        return 1;
    if (!frame->line)
        return 2;
    const char *suffix = strrchr(frame->file, '.');
    return suffix && suffix[1] == 'h' ? 3 : 4;
}

const struct fy_frame *fy_stack_site(const struct fy_stack *stack) {
    const struct fy_frame *best = stack->frames;
    for (size_t i = 1; i < stack->count; i++)
        if (rank(&stack->frames[i]) > rank(best))
            best = &stack->frames[i];
    return best;
}
