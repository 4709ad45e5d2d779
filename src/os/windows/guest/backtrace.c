/* Call stacks, and the modules that their addresses lie in. */
#include "os/windows/system.h"

#include <stdlib.h>
#include <string.h>

/* A function that calls another has an entry in its module's table. The walk ends at generated code without one. */
void fy_backtrace(bool (*visit)(const struct fy_stack_frame *, void *), void *argument) {
    ULONG_PTR bottom;
    ULONG_PTR top;
    CONTEXT context;
    GetCurrentThreadStackLimits(&bottom, &top);
    RtlCaptureContext(&context);
    while (context.Rip && context.Rsp >= bottom && context.Rsp < top &&
           visit(&(struct fy_stack_frame){context.Rip, context.Rsp, false}, argument)) {
        DWORD64 base;
        RUNTIME_FUNCTION *function = RtlLookupFunctionEntry(context.Rip, &base, NULL);
        if (!function)
            return;
        bottom = context.Rsp + 1;
        RtlVirtualUnwind(UNW_FLAG_NHANDLER, base, context.Rip, function, &context, &(void *){0}, &(DWORD64){0}, NULL);
    }
}

/* Callers compare and keep the names, so each distinct one stays. Pushed with release, and read with acquire. */
static _Atomic(struct name {
    struct name *next;
    char *text;
} *) names;

/* Takes over `text`. */
static const char *intern(char *text) {
    struct name *first = atomic_load_explicit(&names, memory_order_acquire);
    struct name *added = NULL;
    do {
        for (const struct name *name = first; name; name = name->next)
            if (!strcmp(name->text, text)) {
                free(added);
                free(text);
                return name->text;
            }
        if (!added && !(added = malloc(sizeof *added))) {
            free(text);
            return NULL;
        }
        *added = (struct name){first, text};
    } while (!atomic_compare_exchange_weak_explicit(&names, &first, added, memory_order_acq_rel, memory_order_acquire));
    return text;
}

/* The name is the file's path, for the program too. */
const char *fy_module_at(uintptr_t address, uintptr_t *offset) {
    void *module = NULL;
    RtlPcToFileHeader((void *)address, &module); /* NOLINT(performance-no-int-to-ptr) */
    *offset = address - (uintptr_t)module;
    wchar_t *wide = module ? malloc(FY_PATH_BYTES * sizeof *wide) : NULL; /* too large for a small stack */
    DWORD length = wide ? GetModuleFileNameW(module, wide, FY_PATH_BYTES) : 0;
    char *path = length && length < FY_PATH_BYTES ? fy_trace_path(wide) : NULL;
    free(wide);
    return path ? intern(path) : NULL;
}

char *fy_module_file(const char *name) {
    return _strdup(name);
}
