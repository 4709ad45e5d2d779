/* Call stacks, and the modules that their addresses lie in. */
#include "os/linux/elf.h"

#include <stdlib.h>
#include <unwind.h>

struct walk {
    bool (*visit)(const struct fy_stack_frame *, void *);
    void *argument;
};

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument) {
    const struct walk *walk = argument;
    int is_interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &is_interrupted);
#ifdef __arm__
    uintptr_t top = _Unwind_GetGR(context, 13); /* its _Unwind_GetCFA answers only while an exception is thrown */
#else
    uintptr_t top = _Unwind_GetCFA(context);
#endif
    struct fy_stack_frame frame = {address, top, is_interrupted};
    return walk->visit(&frame, walk->argument) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void fy_backtrace(bool (*visit)(const struct fy_stack_frame *, void *), void *argument) {
    fy_fork_block(); /* the unwinder may call dl_iterate_phdr */
    _Unwind_Backtrace(visit_frame, &(struct walk){visit, argument});
    fy_fork_unblock();
}

struct search {
    uintptr_t address; /* becomes the offset */
    const char *name;
};

static int match_module(struct dl_phdr_info *object, size_t size, void *argument) {
    (void)size;
    struct search *search = argument;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD && search->address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            *search = (struct search){search->address - object->dlpi_addr, fy_elf_path(object)};
            return 1;
        }
    return 0;
}

const char *fy_module_at(uintptr_t address, uintptr_t *offset) {
    struct search search = {address, NULL};
    fy_fork_block();
    dl_iterate_phdr(match_module, &search);
    fy_fork_unblock();
    *offset = search.address;
    return search.name;
}

char *fy_module_file(const char *name) {
    return realpath(*name ? name : "/proc/self/exe", NULL);
}
