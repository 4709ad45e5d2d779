/* The personality routines are partly assembly, so this runs them on other architectures, with no C++ and no driver. */
#include "os/os.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <unwind.h>

static int cleanups, deletions;
static jmp_buf target;

static void count_cleanup(void *unused) {
    (void)unused;
    cleanups++;
}

static void count_deletion(_Unwind_Reason_Code reason, struct _Unwind_Exception *exception) {
    (void)reason, (void)exception;
    deletions++;
}

static void raise_exception(void *unused) {
    static struct _Unwind_Exception exception = {.exception_cleanup = count_deletion};
    (void)unused;
    _Unwind_RaiseException(&exception);
}

static void jump(void *unused) {
    (void)unused;
    longjmp(target, 1);
}

static void exit_thread(void *unused) {
    pthread_exit(unused);
}

static void (*leave)(void *);

static void inner(void *unused) {
    fy_with_cleanup(leave, count_cleanup, unused);
}

static void outer(void *unused) {
    fy_with_cleanup(inner, count_cleanup, unused);
}

static void *catch_on_thread(void *unused) {
    fy_catch(outer, unused);
    return &cleanups;
}

int main(void) {
    leave = raise_exception;
    printf("exception: %s, ", fy_catch(outer, NULL) ? "missed" : "caught");
    printf("%d cleanups, %d deleted\n", cleanups, deletions);

    cleanups = 0;
    leave = jump;
    if (!setjmp(target))
        outer(NULL);
    printf("longjmp: %d cleanups\n", cleanups);

    cleanups = 0;
    leave = exit_thread;
    pthread_t thread;
    void *result = &thread;
    if (pthread_create(&thread, NULL, catch_on_thread, NULL) == 0)
        pthread_join(thread, &result);
    printf("pthread_exit: %s, %d cleanups\n", result ? "stopped" : "ended", cleanups);
    return 0;
}
