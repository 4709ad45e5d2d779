#include "layer/record/library.h"

/* What the library would have called. A slot is set once, under the lock, before any table leads to it. */
static cl_icd_dispatch unmarked;

static void restore_depth(const unsigned *outer) {
    fy_thread_calls.library_depth = *outer;
}

#define DEFINE_MARKED(result, name, ...)                                                                \
    static result CL_API_CALL marked_##name(FY_PARAMETERS(__VA_ARGS__)) {                               \
        __attribute__((cleanup(restore_depth), unused)) unsigned outer = fy_thread_calls.library_depth; \
        fy_thread_calls.library_depth = fy_thread_calls.depth + 1;                                      \
        return unmarked.name(FY_ARGUMENTS(__VA_ARGS__));                                                \
    }
FY_WRAPPED_CALLS(DEFINE_MARKED)

static void mark(cl_icd_dispatch *table, size_t table_bytes, size_t offset, void *marked) {
    void **slot = (void **)((char *)table + offset);
    void **original = (void **)((char *)&unmarked + offset);
    if (offset >= table_bytes || !*slot)
        return;
    /* A process may hold several copies of the library. */
    if (!*original)
        *original = *slot;
    *slot = marked;
}

void fy_mark_library_calls(cl_icd_dispatch *table, size_t table_bytes) {
    if (!fy_lists_lock())
        return;
#define MARK(result, name, ...) mark(table, table_bytes, offsetof(cl_icd_dispatch, name), (void *)marked_##name);
    FY_WRAPPED_CALLS(MARK)
    fy_lists_unlock();
}
