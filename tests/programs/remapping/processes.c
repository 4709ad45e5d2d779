/* Children. The parent's pages must not move away from a pin, and each side keeps its own bytes. */
#include "remapping.h"

#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>

typedef pid_t fork_fn(void);
typedef bool action_fn(char *host);

/* No handler of pthread_atfork runs. */
static pid_t fork_by_system_call(void) {
    return (pid_t)syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);
}

static bool stays_idle(char *host) {
    return host != NULL;
}

static bool writes(char *host) {
    return memset(host, 0x5A, case_bytes) != NULL;
}

static bool unmaps(char *host) {
    return munmap(host, case_bytes) == 0;
}

static bool remaps(char *host) {
    return map_over(host, case_bytes) != NULL;
}

/* The child lives through the parent's action and transfers, and only then looks at its own copy. */
static void beside_a_child(char *host, fork_fn *start, action_fn *parent_acts, action_fn *child_acts) {
    uint32_t seed = new_seed();
    int go[2];
    char byte;
    fill(host, case_bytes, seed);
    EXPECT(pipe(go) == 0);
    pid_t child = start();
    if (!child) {
        close(go[1]);
        _exit(!(read(go[0], &byte, 1) == 1 && holds(host, case_bytes, seed, 0) && child_acts(host)));
    }
    EXPECT(parent_acts(host));
    expect_transfers(host, case_bytes);
    seed = round_trip(host, case_bytes);
    EXPECT(write(go[1], "", 1) == 1 && close(go[0]) == 0 && close(go[1]) == 0);
    expect_success(child);
    EXPECT(holds(host, case_bytes, seed, 1));
    check_and_unmap(host);
}

static void parent_writes_after_fork(void) {
    beside_a_child(used_pages(), fork, writes, stays_idle);
}

static void parent_remaps_after_fork(void) {
    beside_a_child(used_pages(), fork, remaps, stays_idle);
}

static void child_writes_after_fork(void) {
    beside_a_child(used_pages(), fork, stays_idle, writes);
}

static void child_unmaps_after_fork(void) {
    beside_a_child(used_pages(), fork, stays_idle, unmaps);
}

static void both_remap_after_fork_by_system_call(void) {
    beside_a_child(used_pages(), fork_by_system_call, remaps, remaps);
}

static void first_used_while_shared_with_a_child(void) {
    beside_a_child(fresh_pages(case_bytes), fork, stays_idle, writes);
}

static void remapped_after_a_child_has_exited(void) {
    char *host = used_pages();
    pid_t child = fork();
    if (!child)
        _exit(!unmaps(host));
    expect_success(child);
    check_and_unmap(map_over(use_often(host, case_bytes), case_bytes));
}

static void remapped_after_posix_spawn(void) {
    char *host = used_pages();
    pid_t child;
    EXPECT(posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
    expect_transfers(host, case_bytes);
    expect_success(child);
    check_and_unmap(map_over(host, case_bytes));
}

static void remapped_after_system(void) {
    char *host = used_pages();
    EXPECT(system("exit 0") == 0);
    expect_transfers(host, case_bytes);
    check_and_unmap(map_over(host, case_bytes));
}

const struct test_case process_cases[] = {
    CASE(parent_writes_after_fork),
    CASE(parent_remaps_after_fork),
    CASE(child_writes_after_fork),
    CASE(child_unmaps_after_fork),
    CASE(both_remap_after_fork_by_system_call),
    CASE(first_used_while_shared_with_a_child),
    CASE(remapped_after_a_child_has_exited),
    CASE(remapped_after_posix_spawn),
    CASE(remapped_after_system),
    {0},
};
