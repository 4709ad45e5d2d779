/* Exporting `free` would put it ahead of a sanitizer's or the program's own allocator, even while that sets itself up.
 * So the one that the program uses is redirected in place, and keeps its rank. */
#include "layer/preload/frees.h"

#include "layer/common/protocol.h"
#include "layer/preload/elf.h"

#include <stdatomic.h>

static void (*real_free)(void *);
static int (*real_munmap)(void *, size_t);
static size_t (*usable_size)(void *); /* of the same allocator, or NULL */

/* The store is a release, and pairs with the acquire in current_observer. */
static _Atomic(fy_free_observer *) observer;
static _Thread_local __attribute__((tls_model("initial-exec"))) volatile bool is_observing;

FY_EXPORT void fy_preload_observe_frees(fy_free_observer *function) {
    atomic_store_explicit(&observer, function, memory_order_release);
}

/* The observer's own frees are not shown to it. */
static fy_free_observer *current_observer(void) {
    return is_observing ? NULL : atomic_load_explicit(&observer, memory_order_acquire);
}

static void show(fy_free_observer *function, const void *start, size_t bytes) {
    is_observing = true;
    function(start, bytes);
    is_observing = false;
}

static void observed_free(void *memory) {
    fy_free_observer *function = current_observer();
    if (function && memory)
        show(function, memory, usable_size ? usable_size(memory) : 1);
    real_free(memory);
}

static int observed_munmap(void *start, size_t bytes) {
    fy_free_observer *function = current_observer();
    if (function)
        show(function, start, bytes);
    return real_munmap(start, bytes);
}

/* A definition in the program is left alone, since the program's own calls of it could not be redirected. */
static void redirect(const struct fy_elf *object, struct fy_redirection redirection) {
    if (*object->path && redirection.from && fy_elf_redirect_exports(object, &redirection, 1))
        fy_elf_redirect_imports(&redirection, 1, NULL);
}

static bool redirect_first_free(const struct fy_elf *object, void *unused) {
    (void)unused;
    if (!fy_elf_defines(object, "free"))
        return false;
    real_free = (void (*)(void *))fy_elf_function(object, "free");
    /* AddressSanitizer would report a double free as our misuse of this one. */
    if (!fy_elf_defines(object, "__asan_init"))
        usable_size = (size_t(*)(void *))fy_elf_function(object, "malloc_usable_size");
    redirect(object, (struct fy_redirection){"free", (void *)real_free, (void *)observed_free});
    return true;
}

static bool redirect_first_munmap(const struct fy_elf *object, void *unused) {
    (void)unused;
    if (!fy_elf_defines(object, "munmap"))
        return false;
    real_munmap = (int (*)(void *, size_t))fy_elf_function(object, "munmap");
    redirect(object, (struct fy_redirection){"munmap", (void *)real_munmap, (void *)observed_munmap});
    return true;
}

void fy_redirect_frees(void) {
    fy_elf_each(redirect_first_free, NULL);
    fy_elf_each(redirect_first_munmap, NULL);
}
