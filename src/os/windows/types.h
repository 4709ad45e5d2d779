/* The types and constants of os.h on Windows. It leaves out windows.h, whose macros would take many plain names. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct fy_windows_thread *fy_thread;

/* An SRWLOCK, a CONDITION_VARIABLE and an INIT_ONCE. */
typedef struct {
    void *state;
} fy_mutex;
typedef struct {
    void *state;
} fy_cond;
typedef struct {
    void *state;
} fy_once_flag;

typedef struct {
    _Atomic uint32_t count;
} fy_semaphore;

typedef intptr_t fy_descriptor; /* a HANDLE */
typedef char fy_signal_mask;    /* nothing interrupts a thread */

struct fy_channel_handles {
    fy_descriptor memory; /* a file mapping, or 0. Its name goes with it. */
};

#define FY_MUTEX_INIT \
    { NULL }
#define FY_COND_INIT \
    { NULL }
#define FY_ONCE_INIT \
    { NULL }

/* Paths and the environment are in UTF-8. */
#define FY_PATH_BYTES 4096
#define FY_PATH_SEPARATOR "\\"
#define FY_LIST_SEPARATOR ";" /* between the paths in a variable */

#define FY_NO_CACHE_FOLDER "LOCALAPPDATA is not set to an absolute path"

#define FY_IS_WINDOWS true
#define FY_CAN_PIN_IN_PLACE false /* not even for one transfer */
#define FY_LIBRARY_SUFFIX ".dll"

#define FY_EXPORT __declspec(dllexport)
#define FY_HIDDEN

/* A DLL cannot take a symbol from its program, so such a function is always NULL. */
#define FY_WEAK(name, symbol, ...) __attribute__((unused)) static void (*name)(__VA_ARGS__)

#define FY_PRINTF_STYLE __MINGW_PRINTF_FORMAT

/* ExitProcess kills the other threads, and then runs the destructors and exit handlers of DLLs. */
#define FY_EXIT_KILLS_THREADS true
bool fy_exit_has_killed_threads(void);
