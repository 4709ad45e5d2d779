/* An unwinder calls the personality routine of each frame that an exception passes. Ours do their work right there,
 * without a landing pad, so they need no function of the unwinder: the library does not load libgcc_s, and works with
 * whichever unwinder the program has, a statically linked one too.
 *
 * longjmp unwinds nothing, but glibc's runs the handlers of _pthread_cleanup_push in the frames that it leaves. */
#include "os/os.h"

#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <unwind.h>

#if FY_IS_GLIBC
/* Part of glibc's ABI and of the LSB, but no longer of its headers. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*routine)(void *), void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
typedef struct _pthread_cleanup_buffer cleanup_buffer;
#else
typedef struct __ptcb cleanup_buffer;
#endif

/* The C++ runtime's, if the program has one. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
__attribute__((weak, visibility("default"))) void *__cxa_begin_catch(void *exception);
__attribute__((weak, visibility("default"))) void __cxa_end_catch(void);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

struct guard {
    cleanup_buffer buffer;
    struct guard *outer;
    void (*cleanup)(void *);
    void *argument;
    int cancel_state; /* the program's */
};

static FY_THREAD_LOCAL struct guard *innermost;
static FY_THREAD_LOCAL jmp_buf *catcher;

void fy_cancel_allow(void) {
    pthread_setcancelstate(innermost->cancel_state, NULL);
}

void fy_cancel_forbid(void) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &innermost->cancel_state);
}

static void pop(struct guard *guard) {
    _pthread_cleanup_pop(&guard->buffer, 0);
    innermost = guard->outer;
}

static void run_cleanup(void *argument) {
    struct guard *guard = argument;
    pop(guard);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    guard->cleanup(guard->argument);
    pthread_setcancelstate(guard->cancel_state, NULL);
}

/* ---- Personality routines. They are global so that the assembler can name them under any optimisation. ---- */

#ifdef __ARM_EABI__
/* On 32-bit ARM a routine also has to unwind its frame, which does take libgcc_s. */
#define PERSONALITY(name)                                                                                 \
    __attribute__((used)) _Unwind_Reason_Code name(_Unwind_State state, _Unwind_Control_Block *exception, \
                                                   struct _Unwind_Context *context)
#define IS_SEARCHING ((state & _US_ACTION_MASK) == _US_VIRTUAL_UNWIND_FRAME)
#define IS_FORCED (state & _US_FORCE_UNWIND)
#define CONTINUE (__gnu_unwind_frame(exception, context) == _URC_OK ? _URC_CONTINUE_UNWIND : _URC_FAILURE)
#define SET_PERSONALITY(name) __asm__ volatile(".personality " #name)
#else
#define UNUSED __attribute__((unused))
#define PERSONALITY(name)                                                                                            \
    __attribute__((used)) _Unwind_Reason_Code name(int version UNUSED, _Unwind_Action actions, uint64_t kind UNUSED, \
                                                   struct _Unwind_Exception *exception UNUSED,                       \
                                                   struct _Unwind_Context *context UNUSED)
#define IS_SEARCHING (actions & _UA_SEARCH_PHASE)
#define IS_FORCED (actions & _UA_FORCE_UNWIND)
#define CONTINUE _URC_CONTINUE_UNWIND
/* 0x1b: a signed 32-bit offset from here. */
#define SET_PERSONALITY(name) __asm__ volatile(".cfi_personality 0x1b, " #name)
#endif

PERSONALITY(fy_cleanup_personality) {
    if (!IS_SEARCHING)
        run_cleanup(innermost);
    return CONTINUE;
}

/* C++ counts an exception as uncaught until its runtime has seen a catch. Only its exceptions have "C++" in their
 * class. */
static void destroy(struct _Unwind_Exception *exception) {
    if (__cxa_begin_catch && __cxa_end_catch && memchr(&exception->exception_class, '+', 8)) {
        __cxa_begin_catch(exception);
        __cxa_end_catch();
    } else if (exception->exception_cleanup) {
        exception->exception_cleanup(_URC_FOREIGN_EXCEPTION_CAUGHT, exception);
    }
}

/* A forced unwind ends the thread, and must not be stopped. */
PERSONALITY(fy_catch_personality) {
    if (IS_FORCED)
        return CONTINUE;
    if (IS_SEARCHING)
        return _URC_HANDLER_FOUND;
    destroy(exception);
    longjmp(*catcher, 1);
}

/* The directive follows the call, so that the call cannot become a jump that leaves no frame. */
__attribute__((noinline)) static void call_with_cleanup(void (*body)(void *), void *argument) {
    body(argument);
    SET_PERSONALITY(fy_cleanup_personality);
}

__attribute__((noinline)) static void call_with_catch(void (*body)(void *), void *argument) {
    body(argument);
    SET_PERSONALITY(fy_catch_personality);
}

/* glibc tells by a buffer's address whether a jump leaves it, so AddressSanitizer must not move it off the stack. */
__attribute__((noinline, no_sanitize_address)) void fy_with_cleanup(void (*body)(void *), void (*cleanup)(void *),
                                                                    void *argument) {
    struct guard guard = {.outer = innermost, .cleanup = cleanup, .argument = argument};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &guard.cancel_state);
    _pthread_cleanup_push(&guard.buffer, run_cleanup, &guard);
    innermost = &guard;
    call_with_cleanup(body, argument);
    pop(&guard);
    pthread_setcancelstate(guard.cancel_state, NULL);
}

bool fy_catch(void (*body)(void *), void *argument) {
    jmp_buf target;
    jmp_buf *outer = catcher;
    catcher = &target;
    if (setjmp(target)) {
        catcher = outer;
        return false;
    }
    call_with_catch(body, argument);
    catcher = outer;
    return true;
}
