/* A fork, while another thread holds one of the C library's locks for clferry. */
#include "children.h"
#include "os/linux/elf.h"

#include <stdatomic.h>
#include <unistd.h>

enum { CHILD_SECONDS = 10 }; /* for a child that hangs */

static atomic_bool has_begun, should_stop;

static pthread_t start_and_await(void *(*run)(void *)) {
    pthread_t thread;
    has_begun = should_stop = false;
    assert_int_equal(pthread_create(&thread, NULL, run, NULL), 0);
    while (!has_begun)
        fy_yield();
    return thread;
}

/* ThreadSanitizer would report a thread that has ended as the child's leak. */
static void *await_stop(void) {
    while (!should_stop)
        fy_sleep(1e-3);
    return NULL;
}

static int status_after(bool (*in_child)(void)) {
    pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_SECONDS);
        _exit(!in_child());
    }
    return status_of(child);
}

static void do_nothing(void) {}

static bool add_exit_handler(void) {
    return fy_at_exit(do_nothing) == 0;
}

static void *add_exit_handlers(void *unused) {
    (void)unused;
    for (int count = 0; count < 50000 && !should_stop; count++)
        has_begun = add_exit_handler();
    return await_stop();
}

/* Exit takes the same lock. */
static void the_child_can_use_the_list_of_exit_handlers(void **state) {
    (void)state;
    for (int round = 0; round < 20; round++) {
        pthread_t thread = start_and_await(add_exit_handlers);
        int status = status_after(add_exit_handler);
        should_stop = true;
        pthread_join(thread, NULL);
        assert_int_equal(status, 0);
    }
}

static bool list_modules(void) {
    return fy_elf_is_defined("fork");
}

/* The inner walk comes while the fork is waiting. */
static bool visit_slowly(const struct fy_module *module, void *unused) {
    (void)module, (void)unused;
    has_begun = true;
    fy_sleep(0.05);
    return list_modules();
}

static void *list_modules_slowly(void *unused) {
    fy_modules_each(visit_slowly, unused);
    return await_stop();
}

/* dlopen takes the same lock. */
static void the_child_can_use_the_list_of_modules(void **state) {
    (void)state;
    pthread_t thread = start_and_await(list_modules_slowly);
    int status = status_after(list_modules);
    should_stop = true;
    pthread_join(thread, NULL);
    assert_int_equal(status, 0);
}

static fy_mutex shared_lock = FY_MUTEX_INIT;

static void *hold_lock_in_turns(void *unused) {
    while (!should_stop) {
        fy_fork_give_way();
        fy_fork_block();
        fy_mutex_lock(&shared_lock);
        has_begun = true;
        fy_sleep(1e-3);
        fy_mutex_unlock(&shared_lock);
        fy_fork_unblock();
    }
    return unused;
}

static bool take_lock(void) {
    return fy_mutex_lock_for(&shared_lock, 0);
}

static void sections_that_always_overlap_let_a_fork_in(void **state) {
    (void)state;
    pthread_t threads[4];
    for (size_t i = 0; i < FY_COUNT(threads); i++)
        threads[i] = start_and_await(hold_lock_in_turns);
    int status = status_after(take_lock);
    should_stop = true;
    for (size_t i = 0; i < FY_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(status, 0);
}

/* As from a signal handler. */
static void a_fork_inside_a_section_returns(void **state) {
    (void)state;
    fy_fork_block();
    int status = status_after(add_exit_handler);
    fy_fork_unblock();
    assert_int_equal(status, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_child_can_use_the_list_of_exit_handlers),
        cmocka_unit_test(the_child_can_use_the_list_of_modules),
        cmocka_unit_test(sections_that_always_overlap_let_a_fork_in),
        cmocka_unit_test(a_fork_inside_a_section_returns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
