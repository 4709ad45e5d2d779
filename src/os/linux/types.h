/* The types and constants of os.h on Linux. */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>

/* The other C library is musl, which has no macro. For src/os alone. */
#ifdef __GLIBC__
#define FY_IS_GLIBC 1
#else
#define FY_IS_GLIBC 0
#endif

typedef pthread_t fy_thread;
typedef pthread_mutex_t fy_mutex;
typedef pthread_cond_t fy_cond;
typedef sem_t fy_semaphore;
typedef pthread_once_t fy_once_flag;
typedef int fy_descriptor;
typedef sigset_t fy_signal_mask;

struct fy_channel_handles {
    int memory;        /* a memfd, or -1 */
    pid_t server;      /* the process that hands the memfd out */
    int server_socket; /* the server ends when this closes, however the command ends */
};

#define FY_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#define FY_COND_INIT PTHREAD_COND_INITIALIZER
#define FY_ONCE_INIT PTHREAD_ONCE_INIT

/* This model spares the library a dependency on the dynamic linker, for __tls_get_addr. But musl's dlopen refuses a
 * library that uses it, and so does glibc's before 2.22 once many others have thread-local variables. */
#if FY_IS_GLIBC && __GLIBC_MINOR__ >= 22
#define FY_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define FY_THREAD_LOCAL _Thread_local
#endif

#define FY_PATH_BYTES PATH_MAX
#define FY_PATH_SEPARATOR "/"
#define FY_LIST_SEPARATOR ":"    /* between the paths in a variable */
#define FY_OWN_FOLDER "$ORIGIN/" /* begins the path of a library beside the calling one */

#define FY_NO_CACHE_FOLDER "neither XDG_CACHE_HOME nor HOME is set"

#define FY_PRINTF_STYLE printf

#define FY_IS_WINDOWS false
#define FY_CAN_PIN_IN_PLACE true
#define FY_LIBRARY_SUFFIX ".so"

/* Threads live until the last exit handler has returned. */
#define FY_EXIT_KILLS_THREADS false
static inline bool fy_exit_has_killed_threads(void) {
    return false;
}

#define FY_EXPORT __attribute__((visibility("default")))
#define FY_HIDDEN __attribute__((visibility("hidden")))

/* Declares a function without a result that is NULL unless the program defines the symbol. */
#define FY_WEAK(name, symbol, ...) void name(__VA_ARGS__) __asm__(symbol) __attribute__((weak, visibility("default")))

#define FY_LOAD_HOOK_SYMBOL "__gmon_start__"
#define FY_LOAD_HOOK(name)                                                                        \
    __attribute__((constructor)) static void name(void);                                          \
    FY_EXPORT void fy_load_hook(void) __asm__(FY_LOAD_HOOK_SYMBOL) __attribute__((alias(#name))); \
    static void name(void)
