#include "os/linux/libc_patches.h"

#include "os/linux/elf.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

enum { MOST_HOOKS = 4 };

static struct {
    const char *name;
    void *original;
    void (*withdrawn)(void);
} hooks[MOST_HOOKS];
static atomic_size_t hook_count; /* stored with release, for the acquire in withdraw_hooks */
static atomic_bool is_patched;   /* relaxed: it publishes nothing */

/* Both libraries begin with mmap and munmap, and make a function writable before they look the next one up. */
static uintptr_t first_patched[2];
static int (*real_mprotect)(void *, size_t, int);

bool fy_is_libc_patched(void) {
    return atomic_load_explicit(&is_patched, memory_order_relaxed);
}

static void withdraw_hooks(void) {
    int saved_errno = errno;
    size_t count = atomic_load_explicit(&hook_count, memory_order_acquire);
    for (size_t i = 0; i < count; i++) {
        void *hook;
        if (hooks[i].withdrawn)
            hooks[i].withdrawn();
        fy_hook_function(hooks[i].name, hooks[i].original, &hook);
    }
    errno = saved_errno;
}

/* Before the call is passed on, so that the hooks of several copies of this code go in the reverse of their order. */
static int hook_mprotect(void *start, size_t bytes, int rights) {
    bool begins_patch = rights & PROT_WRITE &&
                        (first_patched[0] - (uintptr_t)start < bytes || first_patched[1] - (uintptr_t)start < bytes);
    if (begins_patch && !atomic_exchange_explicit(&is_patched, true, memory_order_relaxed))
        withdraw_hooks();
    return real_mprotect(start, bytes, rights);
}

static bool find_first_patched(const struct fy_module *module, void *unused) {
    (void)unused;
    if (!fy_elf_definition(module, "__libc_start_main") || !fy_elf_definition(module, "shmdt"))
        return false;
    first_patched[0] = (uintptr_t)fy_module_function(module, "mmap");
    first_patched[1] = (uintptr_t)fy_module_function(module, "munmap");
    return true;
}

bool fy_hook_until_patched(const char *name, void *replacement, void **original, void (*withdrawn)(void)) {
    size_t index = atomic_load_explicit(&hook_count, memory_order_relaxed);
    /* A sanitizer in the program may own mprotect, which is no reason to go without the hook. */
    if (!first_patched[0] && fy_modules_each(find_first_patched, NULL))
        fy_hook_function("mprotect", (void *)hook_mprotect, (void **)&real_mprotect);
    if (index == MOST_HOOKS || fy_is_libc_patched() || !fy_hook_function(name, replacement, original))
        return false;
    hooks[index].name = name;
    hooks[index].original = *original;
    hooks[index].withdrawn = withdrawn;
    atomic_store_explicit(&hook_count, index + 1, memory_order_release);
    return true;
}
