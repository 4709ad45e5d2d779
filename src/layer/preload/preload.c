/* The preloaded library. It exports no name of OpenCL's or of the C library's, so every lookup finds what it would find
 * without it, in the same object. Instead it edits an OpenCL library's own symbols as that library is loaded.
 *
 * The start-up code of every shared object (crti.o) calls __gmon_start__ if anything defines it. That happens when all
 * objects of a start or a dlopen have been relocated, and before the object's constructors. An rtld-audit module would
 * learn the same, but under one glibc cannot load a library with much static TLS, as GCC's TSan and LSan have. */
#include "layer/common/protocol.h"
#include "layer/preload/environment.h"
#include "layer/preload/frees.h"
#include "layer/preload/libraries.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static void on_load(void);

/* A program that is built with -pg has the name too, and comes first. It calls its own directly. */
static bool take_over_hook(const struct fy_elf *program, void *unused) {
    (void)unused;
    struct fy_redirection hook = {FY_LOAD_HOOK, fy_elf_function(program, FY_LOAD_HOOK), (void *)on_load};
    if (hook.from)
        fy_elf_redirect_exports(program, &hook, 1);
    return true;
}

static void start(void) {
    fy_read_environment();
    fy_elf_each(take_over_hook, NULL);
    if (strstr(fy_layer_path(), FY_RECORD_LIBRARY))
        fy_redirect_frees();
}

/* A callback of dl_iterate_phdr for the sake of its lock, which is recursive and holds the list of objects still. */
static int examine_new_objects(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)size, (void)unused;
    static unsigned long long examined;
    unsigned long long before = examined;
    /* A library that does not need the C library can start before that has found the environment. */
    if (info->dlpi_adds == before || (!before && !environ))
        return 1;
    examined = info->dlpi_adds;
    if (!before)
        start();
    fy_redirect_libraries((size_t)(examined - before), !before);
    return 1;
}

__attribute__((constructor)) static void on_load(void) {
    int programs_errno = errno;
    dl_iterate_phdr(examine_new_objects, NULL);
    errno = programs_errno;
}

FY_EXPORT void load_hook(void) __asm__(FY_LOAD_HOOK) __attribute__((alias("on_load")));

/* GCC's AddressSanitizer refuses to start behind any preloaded library, for fear that it replaces malloc. */
FY_EXPORT const char *asan_defaults(void) __asm__("__asan_default_options");
const char *asan_defaults(void) {
    return FY_ASAN_OPTION;
}
