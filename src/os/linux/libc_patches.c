#include "os/linux/libc_patches.h"

#include "os/linux/elf.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

enum { MOST_HOOKS = 4 };

struct entry_point {
    const char *code;
    char as_found[8];
};

static struct hook {
    struct fy_redirection way_back;
    struct entry_point replacement;
    void (*withdrawn)(void);
} hooks[MOST_HOOKS];
static atomic_size_t hook_count; /* stored with release, for the acquire in withdraw_hooks */
static atomic_bool is_patched;   /* relaxed: it publishes nothing */

/* Both libraries begin with one of these, and protect a patched function again before they look the next one up. */
static struct entry_point mmap_entry, munmap_entry;
static int (*real_mprotect)(void *, size_t, int);

static struct entry_point entry_point_at(const void *code) {
    struct entry_point entry = {code, {0}};
    if (code)
        memcpy(entry.as_found, code, sizeof entry.as_found);
    return entry;
}

static bool has_changed(const struct entry_point *entry) {
    return !fy_elf_equal(entry->code, entry->as_found, sizeof entry->as_found);
}

bool fy_is_libc_patched(void) {
    return atomic_load_explicit(&is_patched, memory_order_relaxed);
}

static bool restore_export(const struct fy_module *module, void *argument) {
    const struct fy_redirection *way_back = argument;
    if (!fy_elf_definition(module, way_back->name))
        return false;
    fy_elf_redirect_exports(module, way_back, 1);
    return true;
}

/* A hook that has been patched itself stays, or the patch would go with it. */
static void withdraw_hooks(void) {
    int saved_errno = errno;
    size_t count = atomic_load_explicit(&hook_count, memory_order_acquire);
    for (struct hook *hook = hooks; hook < hooks + count; hook++) {
        if (hook->withdrawn)
            hook->withdrawn();
        if (!has_changed(&hook->replacement))
            fy_modules_each(restore_export, &hook->way_back);
    }
    errno = saved_errno;
}

static bool is_patched_within(const struct entry_point *entry, const void *start, size_t bytes) {
    return fy_overlaps(entry->code, 1, start, bytes) && has_changed(entry);
}

/* Before the call is passed on, so that the hooks of several copies of this code go in the reverse of their order. */
static int hook_mprotect(void *start, size_t bytes, int rights) {
    if ((is_patched_within(&mmap_entry, start, bytes) || is_patched_within(&munmap_entry, start, bytes)) &&
        !atomic_exchange_explicit(&is_patched, true, memory_order_relaxed))
        withdraw_hooks();
    return real_mprotect(start, bytes, rights);
}

static bool find_entry_points(const struct fy_module *module, void *unused) {
    (void)unused;
    if (!fy_elf_definition(module, "__libc_start_main") || !fy_elf_definition(module, "shmdt"))
        return false;
    mmap_entry = entry_point_at(fy_module_function(module, "mmap"));
    munmap_entry = entry_point_at(fy_module_function(module, "munmap"));
    return true;
}

bool fy_hook_until_patched(const char *name, void *replacement, void **original, void (*withdrawn)(void)) {
    size_t index = atomic_load_explicit(&hook_count, memory_order_relaxed);
    /* A sanitizer in the program may own mprotect, which is no reason to go without the hook. */
    if (!mmap_entry.code && fy_modules_each(find_entry_points, NULL))
        fy_hook_function("mprotect", (void *)hook_mprotect, (void **)&real_mprotect);
    if (index == MOST_HOOKS || fy_is_libc_patched() || !fy_hook_function(name, replacement, original))
        return false;
    hooks[index] = (struct hook){{name, replacement, *original}, entry_point_at(replacement), withdrawn};
    atomic_store_explicit(&hook_count, index + 1, memory_order_release);
    return true;
}
