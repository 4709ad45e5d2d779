/* Hooks on free and munmap. Exporting `free` would put it ahead of a sanitizer's or the program's own allocator, even
 * while that sets itself up. So the one that the program uses is redirected in place. */
#include "os/linux/elf.h"
#include "os/linux/guest/heap_blocks.h"
#include "os/linux/libc_patches.h"

#include <stdatomic.h>

static void (*real_free)(void *);
static int (*real_munmap)(void *, size_t);
static size_t (*usable_size)(void *); /* of the same allocator, or NULL */

/* Stored with release, for the acquire in current_observer. */
static _Atomic(fy_free_observer *) observer;

/* Initial-exec, since other models may allocate at a thread's first use. */
static _Thread_local __attribute__((tls_model("initial-exec"))) volatile bool is_in_observer;

void fy_observe_frees(fy_free_observer *function) {
    atomic_store_explicit(&observer, function, memory_order_release);
}

static fy_free_observer *current_observer(void) {
    return is_in_observer ? NULL : atomic_load_explicit(&observer, memory_order_acquire);
}

static void notify(fy_free_observer *function, const void *start, size_t bytes) {
    is_in_observer = true;
    function(start, bytes);
    is_in_observer = false;
}

static void hooked_free(void *memory) {
    fy_free_observer *function = current_observer();
    size_t bytes = memory && usable_size ? usable_size(memory) : 1;
    fy_heap_forget(memory, bytes);
    if (function && memory)
        notify(function, memory, bytes);
    real_free(memory);
}

static int hooked_munmap(void *start, size_t bytes) {
    fy_free_observer *function = current_observer();
    if (function)
        notify(function, start, bytes);
    return real_munmap(start, bytes);
}

static bool find_allocator(const struct fy_module *module, void *unused) {
    (void)unused;
    if (!fy_elf_definition(module, "free"))
        return false;
    /* AddressSanitizer would report the program's double free as our misuse of malloc_usable_size. */
    if (!fy_elf_definition(module, "__asan_init"))
        usable_size = (size_t(*)(void *))fy_module_function(module, "malloc_usable_size");
    return true;
}

void fy_hook_frees(void) {
    fy_modules_each(find_allocator, NULL);
    if (fy_hook_function("free", (void *)hooked_free, (void **)&real_free))
        fy_heap_hook();
    /* Open MPI up to 3.1 looks munmap up before it has patched anything, and so would get the hook. */
    if (!fy_elf_is_defined("opal_patcher"))
        fy_hook_until_patched("munmap", (void *)hooked_munmap, (void **)&real_munmap, NULL);
}
