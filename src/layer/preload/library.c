/* Takes no lock: callers may hold the dynamic linker's. */
#include "layer/preload/library.h"

#include "core/base.h"
#include "layer/attach/protocol.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

/* Every OpenCL library has it, and we do not. */
#define LANDMARK "clGetPlatformIDs"

_Atomic(const struct fy_library *) fy_library;

fy_look_up *fy_real_dlsym(void) {
    /* The current version, then the first on x86-64, AArch64, 32-bit ARM, RISC-V and x86. */
    static const char *const versions[] = {"GLIBC_2.34", "GLIBC_2.2.5", "GLIBC_2.17",
                                           "GLIBC_2.4",  "GLIBC_2.27",  "GLIBC_2.0"};
    static _Atomic(fy_look_up *) real;
    for (size_t i = 0; !real && i < FY_COUNT(versions); i++)
        real = (fy_look_up *)dlvsym(RTLD_NEXT, "dlsym", versions[i]);
    return real;
}

/* On entry the extent's start is an address in the object. */
static int measure(struct dl_phdr_info *object, size_t size, void *result) {
    (void)size;
    struct fy_extent *wanted = result;
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++) {
        struct fy_extent extent = {object->dlpi_addr + segment->p_vaddr, segment->p_memsz};
        if (segment->p_type == PT_LOAD && wanted->start - extent.start < extent.bytes) {
            *wanted = extent;
            return 1;
        }
    }
    return 0;
}

static struct fy_extent code_around(const void *function) {
    struct fy_extent extent = {(uintptr_t)function, 0};
    dl_iterate_phdr(measure, &extent);
    return extent;
}

static void *handle_of(const void *address, int flags) {
    Dl_info object;
    return dladdr(address, &object) ? dlopen(object.dli_fname, RTLD_LAZY | RTLD_NOLOAD | flags) : NULL;
}

const struct fy_library *fy_library_of_handle(void *handle) {
    fy_look_up *look_up = fy_real_dlsym();
    void *landmark = fy_library ? NULL : look_up(handle, LANDMARK);
    struct fy_library *found = landmark ? calloc(1, sizeof *found) : NULL;
    if (!found)
        return fy_library;
    found->code = code_around(landmark);
    found->is_global = look_up(RTLD_NEXT, LANDMARK) == landmark;
    found->our_code = code_around((void *)code_around);
    handle_of(landmark, RTLD_NODELETE);

#define FIND(name) found->calls.name = (__typeof__(found->calls.name))look_up(handle, #name);
#define FIND_WRAPPED(result, name, ...) FIND(name)
    FY_UNWRAPPED_CALLS(FIND)
    FY_WRAPPED_CALLS(FIND_WRAPPED)
    dlerror(); /* a call that the library lacks is no error of the program's */

    if (!atomic_compare_exchange_strong(&fy_library, &(const struct fy_library *){NULL}, found))
        free(found);
    return fy_library;
}

static void try_handle(void *handle) {
    if (handle) {
        fy_library_of_handle(handle);
        dlclose(handle);
    }
}

const struct fy_library *fy_library_of_caller(const void *caller) {
    /* The global scope comes first, then the dependencies of a plug-in or Python module. */
    if (!fy_library_of_handle(RTLD_NEXT))
        try_handle(handle_of(caller, 0));
    /* A tail call hides the caller, and some programs find our calls through RTLD_DEFAULT before they load OpenCL. */
    if (!fy_library)
        try_handle(dlopen("libOpenCL.so.1", RTLD_LAZY));
    if (!fy_library)
        try_handle(dlopen("libOpenCL.so", RTLD_LAZY));
    return fy_library;
}

void *fy_foreign_call(const void *caller, const char *name) {
    if (fy_library->is_global)
        return NULL;
    fy_look_up *look_up = fy_real_dlsym();
    void *handle = handle_of(caller, 0);
    void *call = handle ? look_up(handle, name) : NULL;
    if (handle)
        dlclose(handle);
    dlerror();
    /* The last case is a stub that defines the call itself and forwards it to us. */
    bool is_foreign = call && !fy_extent_holds(fy_library->code, call) &&
                      !fy_extent_holds(fy_library->our_code, call) && !fy_extent_holds(code_around(call), caller);
    return is_foreign ? call : NULL;
}

/* ---- Modules that we cannot stand in for ---- */

/* Past this many at once, the oldest goes unchecked. */
enum { MOST_DEEP_MODULES = 16 };

static _Atomic(char *) deep_modules[MOST_DEEP_MODULES];
atomic_bool fy_has_deep_modules;

__attribute__((noinline)) static void note_deep_module(const char *file) {
    static atomic_size_t count;
    free(atomic_exchange(&deep_modules[count++ % MOST_DEEP_MODULES], strdup(file)));
    fy_has_deep_modules = true;
}

/* It searches by its return address as dlsym does, so it ends in a jump too. */
FY_EXPORT void *dlopen(const char *file, int mode) {
    static _Atomic(void *(*)(const char *, int)) real;
    if (!real)
        real = (void *(*)(const char *, int))fy_real_dlsym()(RTLD_NEXT, "dlopen");
    if (mode & RTLD_DEEPBIND && file)
        note_deep_module(file);
    return real(file, mode);
}

bool fy_deep_module_links_opencl(void) {
    bool links = false;
    fy_has_deep_modules = false;
    for (size_t i = 0; i < MOST_DEEP_MODULES; i++) {
        char *file = atomic_exchange(&deep_modules[i], NULL);
        void *handle = file ? dlopen(file, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        free(file);
        if (!handle)
            continue;
        /* The library itself may be opened in that way, and then its calls are looked up through us. */
        void *landmark = fy_real_dlsym()(handle, LANDMARK);
        void *library = landmark && fy_extent_holds(fy_library->code, landmark) ? handle_of(landmark, 0) : NULL;
        links |= library && library != handle;
        if (library)
            dlclose(library);
        dlclose(handle);
    }
    dlerror();
    return links;
}
