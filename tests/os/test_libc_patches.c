/* A library that patches the C library's code, as Open MPI and UCX do, after clferry has hooked its functions. */
#include "children.h"
#include "support/support.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *const names[] = {"mmap", "munmap", "mremap", "madvise"};
static void *in_libc[FY_COUNT(names)];

static bool protect(char *code, int rights) {
    return mprotect(code - (uintptr_t)code % fy_page_bytes(), fy_page_bytes(), rights | PROT_READ | PROT_EXEC) == 0;
}

/* Leaves the function unfit to be called. */
static bool patch(char *code) {
    if (!protect(code, PROT_WRITE))
        return false;
    *code = (char)~*code;
    return protect(code, 0);
}

/* Patches mmap and munmap, in that order. True if the functions from `first` on are the C library's own. */
static bool patch_finds_libc(size_t first) {
    bool finds = true;
    for (size_t i = 0; i < FY_COUNT(names); i++) {
        char *code = dlsym(RTLD_DEFAULT, names[i]);
        finds &= (i < first || code == in_libc[i]) && (i > 1 || patch(code));
    }
    return finds;
}

static bool is_hooked(size_t index) {
    return dlsym(RTLD_DEFAULT, names[index]) != in_libc[index];
}

static bool names_the_patch(const char *reason) {
    return reason && strstr(reason, "patched the C library");
}

static bool keeps_a_block(void) {
    char *block = malloc(MiB);
    fy_keep_block_at(block, MiB);
    free(block);
    return fy_kept_bytes() != 0;
}

static bool hooks_give_way_before_the_monitor_starts(void) {
    return fy_monitor_hook_libc() && is_hooked(2) && is_hooked(3) && patch_finds_libc(0) &&
           names_the_patch(fy_monitor_start());
}

static bool hooks_give_way_while_the_monitor_runs(void) {
    return !fy_monitor_start() && patch_finds_libc(0) && names_the_patch(fy_monitor_failure()) &&
           fy_monitor_has_changes();
}

/* mmap is looked up before anything shows that a patch is coming. */
static bool hooks_give_way_while_blocks_are_kept(void) {
    fy_keep_freed_blocks(4 * MiB);
    if (!fy_monitor_hook_libc() || !fy_watch_allocations())
        return false;
    /* From the heap, so that the allocator calls no patched function. */
    mallopt(M_MMAP_MAX, 0);
    return keeps_a_block() && patch_finds_libc(1) && !keeps_a_block();
}

static bool hooks_give_way_while_frees_are_observed(void) {
    fy_hook_frees();
    return is_hooked(1) && patch_finds_libc(0);
}

/* The order of Open MPI 3.1, when it is loaded late. */
static bool a_hook_that_has_the_patch_stays(void) {
    fy_hook_frees();
    return patch(dlsym(RTLD_DEFAULT, "munmap")) && patch(in_libc[0]) && is_hooked(1);
}

static bool other_patches_on_the_page_change_nothing(void) {
    return !fy_monitor_start() && protect(in_libc[0], PROT_WRITE) && protect(in_libc[0], 0) && is_hooked(2) &&
           !fy_monitor_failure();
}

/* In a child, since hooks stay. */
static void check_in_child(void **state) {
    pid_t child = fork();
    if (child == 0)
        _exit(!((bool (*)(void)) * state)());
    int status = status_of(child);
    assert_int_equal(status, 0);
}

#define IN_CHILD(condition) \
    { #condition, check_in_child, NULL, NULL, (void *)(condition) }

int main(void) {
    for (size_t i = 0; i < FY_COUNT(names); i++)
        in_libc[i] = dlsym(RTLD_DEFAULT, names[i]);
    const struct CMUnitTest tests[] = {
        IN_CHILD(hooks_give_way_before_the_monitor_starts), IN_CHILD(hooks_give_way_while_the_monitor_runs),
        IN_CHILD(hooks_give_way_while_blocks_are_kept),     IN_CHILD(hooks_give_way_while_frees_are_observed),
        IN_CHILD(a_hook_that_has_the_patch_stays),          IN_CHILD(other_patches_on_the_page_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
