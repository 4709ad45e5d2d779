/* A library that patches the C library's code, as Open MPI and UCX do, after clferry has hooked its functions. */
#include "support/support.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *const names[] = {"mmap", "munmap", "mremap", "madvise"};
static void *in_libc[FY_COUNT(names)];

/* Goes through the functions in their order. True if those from `first` on were the C library's own. */
static bool patch_finds_libc(size_t first) {
    bool finds = true;
    for (size_t i = 0; i < FY_COUNT(names); i++) {
        char *code = dlsym(RTLD_DEFAULT, names[i]);
        char *page = code - (uintptr_t)code % fy_page_bytes();
        finds &= (i < first || code == in_libc[i]) &&
                 mprotect(page, fy_page_bytes(), PROT_READ | PROT_WRITE | PROT_EXEC) == 0 &&
                 mprotect(page, fy_page_bytes(), PROT_READ | PROT_EXEC) == 0;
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

static bool before_the_monitor_starts(void) {
    return fy_monitor_hook_libc() && is_hooked(2) && is_hooked(3) && patch_finds_libc(0) &&
           names_the_patch(fy_monitor_start());
}

static bool while_the_monitor_runs(void) {
    return !fy_monitor_start() && patch_finds_libc(0) && names_the_patch(fy_monitor_failure()) &&
           fy_monitor_has_changes();
}

/* mmap is looked up before anything shows that a patch is coming. */
static bool while_blocks_are_kept(void) {
    fy_keep_freed_blocks(4 * MiB);
    return fy_monitor_hook_libc() && fy_watch_allocations() && keeps_a_block() && patch_finds_libc(1) &&
           !keeps_a_block();
}

static bool while_frees_are_observed(void) {
    fy_hook_frees();
    return is_hooked(1) && patch_finds_libc(0);
}

/* In a child, since hooks stay. */
static void the_patch_reaches_the_c_library(void **state) {
    pid_t child = fork();
    if (child == 0)
        _exit(!((bool (*)(void)) * state)());
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

#define WHEN(condition) \
    { #condition, the_patch_reaches_the_c_library, NULL, NULL, (void *)(condition) }

int main(void) {
    for (size_t i = 0; i < FY_COUNT(names); i++)
        in_libc[i] = dlsym(RTLD_DEFAULT, names[i]);
    const struct CMUnitTest tests[] = {
        WHEN(before_the_monitor_starts),
        WHEN(while_the_monitor_runs),
        WHEN(while_blocks_are_kept),
        WHEN(while_frees_are_observed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
