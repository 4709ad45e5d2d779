/* On 64-bit Windows, exceptions of every compiler and longjmp all unwind through the system, which calls the handler
 * of each frame that they leave. Ours does its work right there, so it needs nothing of the program's runtime.
 *
 * ExitThread unwinds nothing, but runs the callbacks of fiber-local storage while the thread's frames are intact. */
#include "os/windows/system.h"

#include <unwind.h>

#ifndef __x86_64__
#error "clferry supports Windows on x86-64 only"
#endif

/* The codes of a C++ exception from gcc or clang for mingw-w64, and from a compiler with Microsoft's ABI. */
#define GNU_THROW 0x20474343U
#define MICROSOFT_THROW 0xE06D7363U

struct guard {
    struct guard *outer;
    void (*cleanup)(void *); /* NULL in fy_catch */
    void *argument;
    bool has_caught;
    struct _Unwind_Exception *caught; /* if it is of the first kind */
};

/* Calls body(argument) in a frame that has our handler, and `guard` in its fifth word. The first four are the
 * callee's. The nop keeps the return address out of the epilogue, where the system would call no handler. */
void fy_call_guarded(void *argument, void (*body)(void *), struct guard *guard);
__asm__(".text\n"
        ".globl fy_call_guarded\n"
        ".def fy_call_guarded; .scl 2; .type 32; .endef\n"
        ".seh_proc fy_call_guarded\n"
        "fy_call_guarded:\n"
        "    sub $40, %rsp\n"
        "    .seh_stackalloc 40\n"
        "    .seh_endprologue\n"
        "    .seh_handler fy_guard_handler, @unwind, @except\n"
        "    mov %r8, 32(%rsp)\n"
        "    call *%rdx\n"
        "    nop\n"
        "    add $40, %rsp\n"
        "    ret\n"
        ".seh_endproc\n");

/* ---- Cleaning up ---- */

/* Holds the innermost guard that has a cleanup. If Windows has no slot left, only ExitThread goes unnoticed. */
static DWORD slot;

static void run_cleanup(const struct guard *guard) {
    FlsSetValue(slot, guard->outer);
    guard->cleanup(guard->argument);
}

static void WINAPI on_thread_exit(void *innermost) {
    if (fy_exit_has_killed_threads())
        return;
    for (const struct guard *guard = innermost; guard; guard = guard->outer)
        run_cleanup(guard);
}

static void allocate_slot(void) {
    slot = FlsAlloc(on_thread_exit);
}

void fy_with_cleanup(void (*body)(void *), void (*cleanup)(void *), void *argument) {
    static fy_once_flag once = FY_ONCE_INIT;
    fy_once(&once, allocate_slot);
    struct guard guard = {.outer = FlsGetValue(slot), .cleanup = cleanup, .argument = argument};
    FlsSetValue(slot, &guard);
    fy_call_guarded(argument, body, &guard);
    FlsSetValue(slot, guard.outer);
}

/* ---- Catching ---- */

/* Unwinds to the guarded call, as if that had returned. */
static void catch_at(void *frame, EXCEPTION_RECORD *exception, DISPATCHER_CONTEXT *dispatcher, struct guard *guard) {
    guard->has_caught = true;
    if (exception->ExceptionCode == GNU_THROW) {
        /* After each destructor on the way, _Unwind_Resume finds the target in these words. */
        guard->caught = (struct _Unwind_Exception *)exception->ExceptionInformation[0]; /* NOLINT(performance-*) */
        guard->caught->private_[1] = exception->ExceptionInformation[1] = (uintptr_t)frame;
        guard->caught->private_[2] = exception->ExceptionInformation[2] = dispatcher->ControlPc;
        guard->caught->private_[3] = exception->ExceptionInformation[3] = 0;
        exception->NumberParameters = 4;
    }
    CONTEXT scratch;
    void *target = (void *)dispatcher->ControlPc; /* NOLINT(performance-no-int-to-ptr) */
    RtlUnwindEx(frame, target, exception, NULL, &scratch, dispatcher->HistoryTable);
}

/* The object lies in the thrower's frame. The parameters are a version, the object, its description, and the base that
 * the description's offsets start from. */
static void destroy_microsoft_exception(const EXCEPTION_RECORD *exception) {
    struct description {
        uint32_t attributes, destructor_offset;
    };
    /* NOLINTBEGIN(performance-no-int-to-ptr) */
    const ULONG_PTR *parameters = exception->ExceptionInformation;
    const struct description *description = (const struct description *)parameters[2];
    if (exception->NumberParameters == 4 && description && description->destructor_offset)
        ((void (*)(void *))(parameters[3] + description->destructor_offset))((void *)parameters[1]);
    /* NOLINTEND(performance-no-int-to-ptr) */
}

/* Global so that the assembler can name it under any optimisation. Faults pass, as on other systems. */
__attribute__((used)) EXCEPTION_DISPOSITION fy_guard_handler(EXCEPTION_RECORD *exception, void *frame, CONTEXT *context,
                                                             DISPATCHER_CONTEXT *dispatcher) {
    (void)context;
    struct guard *guard = ((struct guard **)frame)[4];
    DWORD code = exception->ExceptionCode;
    bool is_unwinding = exception->ExceptionFlags & (EXCEPTION_UNWINDING | EXCEPTION_EXIT_UNWIND);
    if (guard->cleanup && is_unwinding)
        run_cleanup(guard);
    else if (!guard->cleanup && !is_unwinding && (code == GNU_THROW || code == MICROSOFT_THROW))
        catch_at(frame, exception, dispatcher, guard);
    else if (exception->ExceptionFlags & EXCEPTION_TARGET_UNWIND && code == MICROSOFT_THROW)
        destroy_microsoft_exception(exception);
    return ExceptionContinueSearch;
}

bool fy_catch(void (*body)(void *), void *argument) {
    struct guard guard = {0};
    fy_call_guarded(argument, body, &guard);
    if (guard.caught && guard.caught->exception_cleanup)
        guard.caught->exception_cleanup(_URC_FOREIGN_EXCEPTION_CAUGHT, guard.caught);
    return !guard.has_caught;
}
