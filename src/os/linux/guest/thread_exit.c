/* Runs a function when a thread calls exit, ahead of the program's exit handlers. */
#include "os/os.h"

#include <stdatomic.h>

/* How C++ registers the destructor of a thread_local. */
__attribute__((weak)) int at_thread_exit(void (*run)(void *), void *argument,
                                         void *module) __asm__("__cxa_thread_atexit_impl");

/* musl lacks it, as does glibc before 2.18. */
bool fy_on_loading_thread_exit(void (*run)(void *unused)) {
    static char in_this_module;
    return at_thread_exit && at_thread_exit(run, NULL, &in_this_module) == 0;
}

/* For all other threads, where at_thread_exit would wait for the dynamic linker's lock. The key's value is the
 * function to run. */
static pthread_key_t exit_key;
static bool has_exit_key;
static void (*real_exit)(int);

static void run_exit_function(void *function) {
    if (function)
        ((void (*)(void *))function)(NULL);
}

static void at_thread_end(void *function) {
    if (!fy_is_main_thread())
        run_exit_function(function);
}

static void make_exit_key(void) {
    has_exit_key = pthread_key_create(&exit_key, at_thread_end) == 0;
}

static void at_process_end(void) {
    run_exit_function(pthread_getspecific(exit_key));
}

/* With atexit alone, the handlers that the program adds later would come first. */
static void hooked_exit(int status) {
    at_process_end();
    real_exit(status);
}

/* Once the last handler has run, musl's atexit never returns. Relaxed: it publishes nothing. */
static atomic_bool have_handlers_run;

static void note_that_handlers_have_run(void) {
    atomic_store_explicit(&have_handlers_run, true, memory_order_relaxed);
}

__attribute__((constructor)) static void add_first_exit_handler(void) {
    fy_at_exit(note_that_handlers_have_run);
}

/* The hook misses errx, and signal(SIGINT, exit). Handlers cannot be removed, so new ones come ever more rarely. */
static void renew_exit_handler(void) {
    static _Atomic uint64_t calls, next_renewal; /* relaxed: only counts */
    uint64_t call = atomic_fetch_add_explicit(&calls, 1, memory_order_relaxed);
    if (call >= atomic_load_explicit(&next_renewal, memory_order_relaxed) &&
        !atomic_load_explicit(&have_handlers_run, memory_order_relaxed)) {
        atomic_store_explicit(&next_renewal, call + call / 8 + 1, memory_order_relaxed);
        fy_at_exit(at_process_end);
    }
}

void fy_on_thread_exit(void (*run)(void *unused)) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static atomic_flag has_hooked = ATOMIC_FLAG_INIT;
    pthread_once(&once, make_exit_key);
    if (!has_exit_key || pthread_setspecific(exit_key, (void *)run) != 0)
        return;
    renew_exit_handler();
    /* A second caller does not wait: it may be a constructor, and hooking can wait for those. */
    if (!atomic_flag_test_and_set_explicit(&has_hooked, memory_order_relaxed))
        fy_hook_function("exit", (void *)hooked_exit, (void **)&real_exit);
}
